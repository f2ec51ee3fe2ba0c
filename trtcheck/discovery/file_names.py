"""Which files may say where engines are deployed, judged by their names alone."""

import re

MAX_TEXT_BYTES = 1024 * 1024  # of a file that is searched for the names of images

_DEPLOYMENT = re.compile(
    r"(?i).*(docker|container|make)file([._-].*)?|.*\.(ya?ml|sh|bash|ps1|bat|cmd|mk|tf|tfvars|hcl|nomad)"
)
_PROSE = "md markdown mdx rst txt adoc org tex html htm ipynb log pdf po patch diff"
_DATA = (
    "csv tsv jsonl lock sum map css svg jpg jpeg png gif bmp tif tiff webp ico mp3 mp4 avi mkv wav flac npy npz pkl "
    "parquet h5 tfrecord pbtxt safetensors zip gz tar whl pyc o a kept building"
)
_CODE = "py pyi js c cc cpp cu h hpp go rs java json xml toml sh bash ps1 bat cmd"
NEVER_A_PLAN = frozenset(f"{_PROSE} {_DATA} {_CODE}".split()) - {"txt"}  # a .txt file may be a DeepStream config
_NEVER = frozenset(f"{_PROSE} {_DATA} pt pth pb bin".split())
_SOURCE = frozenset(("", *"py go ts js java rs cs rb json jsonnet toml cfg conf ini env tpl j2".split()))
# A file with none of these words, in any case, tells no reader anything. A reader that learns a word adds it here.
TELLING_WORDS = (
    "triton tensorrt trtserver deepstream docker podman nerdctl "  # images and containers
    "trtexec --saveengine polygraphy -converter trtllm-build format=engine .export( ultralytics "  # builds
    "nvinfer cudaengine cuda_engine "  # programs that load engines
    "model-engine-file primary-gie secondary-gie infer_config"  # DeepStream
).split()
_PROSE_NAMES = ("readme", "changelog", "changes", "history", "news", "license", "notice")


def extension_of(name: str) -> str:
    _, dot, extension = name.rpartition(".")
    return extension.lower() if dot else ""


def is_deployment_name(name: str) -> bool:
    """Whether the name is a deployment file's.

    Such a file is read however many there are, and is an unknown target if it cannot be.
    """
    if extension_of(name) in ("md", "py", "go", "dockerignore"):  # these are about a Dockerfile
        return False
    return _DEPLOYMENT.fullmatch(name) is not None


def is_build_file_name(name: str) -> bool:
    """Whether it is a Dockerfile or a Makefile whose last part may be that of a model or a library."""
    return name.lower().startswith(("dockerfile.", "containerfile.", "makefile.")) and is_deployment_name(name)


def is_source_extension(extension: str) -> bool:
    """Whether a project may have very many such files without their being a data set."""
    return extension in _SOURCE


def may_name_an_image(name: str) -> bool:
    """Anything but prose, data, and hidden files such as a shell's history."""
    if name.startswith("."):
        return name == ".env"
    return extension_of(name) not in _NEVER and name.lower() not in _PROSE_NAMES

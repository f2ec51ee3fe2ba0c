"""What was measured in a container image, and the parts of any installation."""

from collections.abc import Mapping
from typing import NamedTuple


class OtherCopy(NamedTuple):
    """A TensorRT in the image besides the one that judges its engines."""

    version: str
    location: str
    loaded_by: str  # a program's name; empty if none finds it


class Part(NamedTuple):
    """A package or a library that one Python process can load. What is empty is not known, or does not apply."""

    package: str  # as package indexes normalise it; empty for a library that the dynamic linker finds
    version: str
    location: str  # a path, or the line that pins it
    holds: str = ""  # the runtime in it: nvinfer, nvinfer_lean, nvinfer_dispatch or tensorrt_rtx
    tensorrt: str = ""  # the version of that runtime
    binds: str = ""  # the runtime for which it has Python's bindings
    needs: str = ""  # the major version of the libnvinfer that it is linked with
    requires: str = ""  # the versions of pip's `tensorrt` that its record asks for
    cuda: str = ""  # the major version that a wheel of TensorRT is built for


Stack = tuple[Part, ...]  # in the order in which Python and the linker search


class ImageFacts(NamedTuple):
    """Paths are those inside the image."""

    digest: str  # of the manifest that was read
    platform: str  # as the matrix names it
    tensorrt: str | None = None  # the copy that Triton loads, or without Triton the image's own program
    product: str = "tensorrt"
    loaded_by: str = ""
    why_unknown: str | None = None  # a sentence, where `tensorrt` is None
    other_copies: tuple[OtherCopy, ...] = ()
    stack: Stack = ()  # that of its Python, if it has a wheel that holds or uses TensorRT
    cuda: str | None = None
    triton: str | None = None  # the server's version, such as 2.49.0
    release: str | None = None  # NVIDIA's monthly release, such as 24.08
    backends: tuple[str, ...] | None = None  # all of them; None if the layers that hold some were not read
    added_backends: tuple[str, ...] = ()  # those above NVIDIA's base; if `backends` is None, all that were seen
    triton_args: str | None = None  # None if the image does not start Triton, or a script hides how
    preload: tuple[str, ...] = ()
    library_path: tuple[str, ...] = ()
    working_directory: str = "/"
    doubts: tuple[str, ...] = ()
    origins: Mapping[str, str] = {}  # by field: the file or the variable that gave it
    missing_libraries: tuple[str, ...] = ()  # in the lock: those that a target's plugins need, and the image lacks


class ImageRepository(NamedTuple):
    """A model repository that the image's command names."""

    path: str
    models: tuple[str, ...] | None  # None if the layers that were read do not hold it


class ImageContents(NamedTuple):
    """What an image's layers hold for its server. Paths are those inside the image."""

    repositories: tuple[ImageRepository, ...]
    plans: tuple[str, ...]
    libraries: tuple[str, ...]

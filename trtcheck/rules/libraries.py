"""Whether a plugin library can be loaded, and whether its GPU code runs."""

import os
import re
from collections.abc import Iterable, Iterator, Set

from compat_matrix.cuda import symbol_version_limits
from compat_matrix.gpus import Gpu, is_tegra
from compat_matrix.runtimes import LINUX_ARM, TENSORRT, WINDOWS
from compat_matrix.versions import Bounds, agree, dotted, parse_version
from trtcheck.findings import Finding, Fix, Rule
from trtcheck.formats.libraries.facts import GpuCode, Library
from trtcheck.rules.load import DeclaredLibrary, Libraries
from trtcheck.rules.lock import check_provenance
from trtcheck.storage.paths import absolute, normalized
from trtcheck.targets.environment import Environment
from trtcheck.targets.hardware import platform_is_open
from trtcheck.text import listed, printable

LIBRARY_MISSING = Rule(
    "library-missing",
    "A library is absent, or needs a library, a symbol or a CPU that the target lacks.",
    "Triton only logs a library that fails to open, and the engine fails later for want of its plugin. A library is "
    "tied to one CPU, to one major version of TensorRT and of CUDA, and to a C library as new as its builder's. A "
    "check looks at plugin libraries. In a log, it is also TensorRT itself, CUDA, cuDNN or a Python module.",
    "Compile the library inside the serving image, and load the libraries that it depends on before it.",
    blocks_rebuild=True,
)
NO_KERNEL_IMAGE = Rule(
    "no-kernel-image",
    "A plugin library has no GPU code that runs on the target's GPU.",
    "A cubin runs on its own major version at an equal or later minor one, PTX on its capability or any later, and a "
    "target such as sm_90a on that one only. The engine still loads, and fails or returns nothing when it is run. "
    "A cubin for a desktop GPU is doubtful on a Jetson, and the reverse.",
    "Add the `-gencode` flag for the GPU to nvcc, and compile the library again.",
    spares_new_engine=True,
)

_RECOMPILE = "Compile it again inside the serving image."
_TENSORRT_LIBRARY = r"libnv(?:infer|infer_plugin|onnxparser|parsers)\.so\.(\d{1,2})"
_CUDA_LIBRARY = r"lib(?:cudart|cublas|cublasLt)\.so\.(\d{1,2}(?:\.\d{1,2})?)"
_USUAL_LIBRARY = r"(lib(c|m|dl|rt|z|util|gomp|pthread|gcc_s|stdc\+\+|cu\w+|nv\w+|npp\w+|nccl)|ld-linux[\w-]*)\.so.*"
_STANDARD_PREFIXES = ("_ZS", "_ZNS", "_ZNKS", "__")  # of symbols that many libraries export
# C++ names outside the standard library, the compiler's runtime and NVIDIA's own namespaces.
_OWN_SYMBOL = r"_Z(T[VIS])?N?K?\d+(?!\d|nvinfer1|nvonnxparser|nvuffparser|nvcaffeparser|__|cuda|cublas|cudnn).*"


def file_name(library: Library) -> str:
    return os.path.basename(library.path)


def answers_to(library: Library, needed: str) -> bool:
    return needed in (library.soname, file_name(library))


def may_hold_parser(needed: str) -> bool:
    """Whether a library is none of the system's, CUDA's or TensorRT's."""
    return "customparser" in needed or not re.fullmatch(_USUAL_LIBRARY, needed)


def check_library(
    declared: DeclaredLibrary, libraries: Libraries, environment: Environment | None
) -> Iterator[Finding]:
    library = declared.library
    if library:
        yield from check_provenance(library.path, library.provenance)
    if library is None or library.opaque:
        return
    if library.problem:
        fix = "Build or fetch it, or correct the path." if library.absent else _RECOMPILE
        yield _fault(library, f"The plugin library cannot be loaded: {library.problem}", fix)
    elif environment:
        yield from _load_faults(library, declared, libraries, environment)
        yield from _check_gpu_code(library, environment)


def _fault(library: Library, message: str, fix: Fix | str, *, lacks: str = "", sure: bool = True) -> Finding:
    return LIBRARY_MISSING.finding(
        "error" if sure else "warning",
        message,
        fix,
        doubt=not sure,
        undecided=not sure,
        path=library.path,
        library=lacks or file_name(library),
        absent=library.absent,
    )


def _load_faults(
    library: Library, declared: DeclaredLibrary, libraries: Libraries, environment: Environment
) -> Iterator[Finding]:
    cpu = environment.platform.partition("-")[2]
    if platform_is_open(environment.target) and f"linux-{library.cpu}" == LINUX_ARM:
        message = f"It is compiled for {LINUX_ARM}; the target's image exists for x86-64 too, and it names neither."
        yield _fault(library, message, "Name the platform with --platform, or the GPU with --gpu.", sure=False)
        return
    if library.cpu != cpu or environment.platform == WINDOWS:
        message = f"It is compiled for Linux on {library.cpu}; the target is {environment.platform}."
        yield _fault(library, message, _RECOMPILE)
        return
    loaded = [other.library for other in libraries.declared if other.library and other.library is not library]
    for needed in library.needed:
        if needed not in declared.found_needs and not any(answers_to(other, needed) for other in loaded):
            yield from _check_needed(library, needed, declared, libraries, environment)
    yield from _check_symbol_versions(library, environment)
    yield from _check_symbols(library, declared, libraries)


def _on_run_path(library: Library, other: Library) -> bool:
    origin = os.path.dirname(absolute(library.path))
    directories = (re.sub(r"\$\{?ORIGIN\}?", lambda _: origin, directory) for directory in library.run_paths)
    return os.path.dirname(absolute(other.path)) in map(normalized, directories)


def _check_needed(
    library: Library, needed: str, declared: DeclaredLibrary, libraries: Libraries, environment: Environment
) -> Iterator[Finding]:
    runtime, deployment = environment.runtime, environment.deployment
    siblings = [other for other in libraries.nearby if answers_to(other, needed)]
    if any(_on_run_path(library, sibling) for sibling in siblings):
        return
    if needed in declared.unmet_needs and not siblings:
        message = f"It needs {printable(needed)}, which is not on the image's library path."
        fix = Fix("Install that in the image, or add its directory to LD_LIBRARY_PATH.").otherwise(
            "compile this library again inside the image"
        )
        yield _fault(library, message, fix, lacks=needed, sure=not deployment.doubts)
        return
    tensorrt, cuda = re.fullmatch(_TENSORRT_LIBRARY, needed), re.fullmatch(_CUDA_LIBRARY, needed)
    sure = not deployment.doubts and not deployment.sets_library_path
    if tensorrt and runtime and runtime.nearest_version:
        exact = Bounds(runtime.tensorrt.version[:1], runtime.tensorrt.version[:1])
        bounds = runtime.bounds if runtime.bounds and not runtime.tensorrt.version else exact
        if runtime.product != TENSORRT or not bounds.admits((int(tensorrt[1]),)):
            has = environment.library_version if bounds is exact else f"TensorRT {bounds}"
            message = f"It needs {needed}; the target has {has}."
            yield _fault(library, message, _RECOMPILE, lacks=needed, sure=not deployment.doubts)
    elif cuda and runtime and runtime.cuda.version:
        # From CUDA 11 on, the number in the name is the same for every minor version.
        wanted = parse_version(cuda[1])
        if wanted >= (11,):
            wanted = wanted[:1]
        if not agree(wanted, runtime.cuda.version):
            message = f"It needs {needed}; the target has CUDA {dotted(runtime.cuda.version[:2])}."
            yield _fault(library, message, _RECOMPILE, lacks=needed, sure=sure)
    elif re.fullmatch(_USUAL_LIBRARY, needed):
        return
    elif siblings and declared.route != "unloaded":
        message = f"It needs {printable(needed)}, which lies at {printable(siblings[0].path)} but is not loaded."
        fix = Fix("Load that library before this one.").otherwise(
            "link this one with -Wl,-rpath,'$ORIGIN' and keep both together"
        )
        mounted = tuple(mount.container for mount in deployment.mounts)
        searches_project = any(path.startswith(mounted) for path in library.run_paths)
        searches_project |= bool(mounted) and library.has_unknown_run_paths
        yield _fault(library, message, fix, lacks=needed, sure=sure and not searches_project)
    elif not siblings:
        message = f"It needs {printable(needed)}. trtcheck cannot tell whether the target has that."
        fix = Fix("Run ldd on it inside the serving image.")
        yield LIBRARY_MISSING.note(message, fix, path=library.path, library=needed)


def _check_symbol_versions(library: Library, environment: Environment) -> Iterator[Finding]:
    ubuntu = environment.runtime.ubuntu if environment.runtime else ""
    for family, limit in symbol_version_limits(ubuntu).items():
        needed = library.symbol_versions.get(family, ())
        if needed > limit:
            yield _fault(
                library,
                f"It needs {family}_{dotted(needed)}; the target's Ubuntu {ubuntu} goes up to {dotted(limit)}.",
                _RECOMPILE,
                lacks="libc.so.6" if family == "GLIBC" else "libstdc++.so.6",
                sure=family == "GLIBC" or not environment.deployment.custom_image,
            )


def _check_symbols(library: Library, declared: DeclaredLibrary, libraries: Libraries) -> Iterator[Finding]:
    # Libraries that Triton's flag opens cannot see each other's symbols; preloaded ones can be seen by all.
    visible = [each.library for each in libraries.declared if each.library and each.route != "flag"]
    visible += [other for other in libraries.nearby if any(answers_to(other, name) for name in library.needed)]
    unresolved = library.unversioned.difference(*(other.exported for other in visible))
    if declared.route != "unloaded" and (fault := _unlinked_neighbour(library, unresolved, libraries.nearby)):
        yield fault
        return
    own = sorted(name for name in unresolved if re.fullmatch(_OWN_SYMBOL, name))
    knows_all = all(re.fullmatch(_USUAL_LIBRARY, name) for name in library.needed)
    if own and knows_all and all(each.library for each in libraries.declared):
        message = f"It uses {printable(own[0])}, which none of the libraries that it names is likely to define."
        yield _fault(library, message, "Link it with -Wl,--no-undefined to find what is missing.", sure=False)


def _unlinked_neighbour(library: Library, unresolved: Set[str], nearby: Iterable[Library]) -> Finding | None:
    for other in nearby:
        borrowed = {name for name in unresolved & other.exported if not name.startswith(_STANDARD_PREFIXES)}
        if borrowed and not re.fullmatch(_USUAL_LIBRARY, file_name(other)):
            message = f"It uses {printable(min(borrowed))} from {printable(other.path)}, but is not linked against it."
            preload = "put that library into LD_PRELOAD, not into the plugins flag"
            fix = Fix("Link it against that library.").otherwise(preload)
            return _fault(library, message, fix, lacks=file_name(other))
    return None


def runs_on(code: GpuCode, compute_capability: str) -> bool:
    major, minor = parse_version(compute_capability)
    architecture = major * 10 + minor
    if code.suffix == "a":
        return code.architecture == architecture
    same_major = code.architecture // 10 == major
    return code.architecture <= architecture and (same_major or (code.kind == "ptx" and not code.suffix))


def gencode_advice(compute_capability: str) -> Fix:
    number = compute_capability.replace(".", "")
    flag = f"-gencode arch=compute_{number},code=sm_{number}"
    return Fix("Compile it again, and give nvcc this as well:", snippet=(flag,))


def _crosses_tegra(code: GpuCode, gpu: Gpu) -> bool:
    built_for = dotted(divmod(code.architecture, 10))
    return code.kind == "cubin" and is_tegra(built_for) != is_tegra(gpu.compute_capability)


def _check_gpu_code(library: Library, environment: Environment) -> Iterator[Finding]:
    by_capability = {gpu.compute_capability: gpu for gpu in environment.gpus}
    for capability, gpu in by_capability.items():
        fitting = [code for code in library.gpu_code or () if runs_on(code, capability)]
        number = capability.replace(".", "")
        name = f"the {gpu}" if gpu.name else str(gpu)
        if fitting and all(_crosses_tegra(code, gpu) for code in fitting):
            yield NO_KERNEL_IMAGE.warning(
                f"Its only GPU code for {name} (sm_{number}) is {listed(map(str, fitting))}, which may not run there.",
                gencode_advice(capability),
                details=["CUDA does not promise that a cubin moves between a Jetson and a desktop or server GPU."],
                doubt=True,
                undecided=True,
                path=library.path,
                library=file_name(library),
                gpu_sm=capability,
            )
        elif library.gpu_code and not fitting:
            yield NO_KERNEL_IMAGE.error(
                f"It has no GPU code for {name} (sm_{number}), only {listed(map(str, library.gpu_code))}.",
                gencode_advice(capability),
                details=["The engine would load, and fail when it is run."],
                path=library.path,
                library=file_name(library),
                gpu_sm=capability,
            )

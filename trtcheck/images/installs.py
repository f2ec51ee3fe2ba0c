"""Finding every TensorRT in a file system, for images and for `doctor` alike."""

import os
import posixpath
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from compat_matrix.runtimes import TENSORRT, TENSORRT_RTX
from compat_matrix.versions import dotted
from trtcheck.formats.libraries.elf import read_library
from trtcheck.formats.libraries.facts import Library
from trtcheck.storage.local import LocalStore
from trtcheck.storage.paths import slashed
from trtcheck.storage.source import Store
from trtcheck.storage.stores import decode

PIP, SYSTEM_PACKAGE, ON_PATH, OFF_PATH = "pip", "system package", "library path", "not on the library path"

_MAX_RECORD_BYTES = 64 * 1024 * 1024

STATUS_FILE = "/var/lib/dpkg/status"

_FIELD = re.compile(r"^(Package|Status|Version): *(.*?) *$", re.MULTILINE)

RUNTIME_LIBRARY = re.compile(r"lib(nvinfer|nvinfer_lean|tensorrt_rtx)\.so\.(\d+(?:\.\d+)*)")

_RUNTIME_DLL = re.compile(r"(?i)(nvinfer|nvinfer_lean|tensorrt_rtx)((?:_\d+)*)\.dll")
_HEADER_NUMBER = r"(?m)^#define +(?:NV_TENSORRT_{0}|TRT_{0}_{1}) +(\d+)"

_TAR_DIRECTORY = re.compile(r"(?i)tensorrt(?:-rtx)?-(\d+\.\d+\.\d+\.\d+)")
_VERSION_SYMBOL = re.compile(r"\btensorrt(?:_rtx)?_version_(\d+_\d+_\d+_\d+)\b")

_DISTRIBUTION = re.compile(r"(?:nvidia_)?tensorrt(_rtx|_lean)?(?:_cu\d+)?(?:_libs|_bindings)?-([^-]+)\.dist-info")

TRTEXEC_PATHS = ("/usr/src/tensorrt/bin/trtexec", "/usr/bin/trtexec", "/opt/tensorrt/bin/trtexec")
SERVER_PATH = "/opt/tritonserver/bin/tritonserver"

_USUAL_INSTALLS = ("usr/local/[Tt]ensor[Rr][Tt]*/lib", "opt/[Tt]ensor[Rr][Tt]*/lib")


class Install(NamedTuple):
    """One copy of TensorRT."""

    product: str
    version: str
    kind: str  # one of the above, or "container" for what only a variable declares
    location: str
    lean: bool = False
    record: str = ""  # the package record that gave the version, if one did

    @property
    def major(self) -> str:
        return self.version.partition(".")[0]


class Program(NamedTuple):
    """A program that uses TensorRT, and the copy that it loads."""

    name: str
    path: str
    loads: Install | None


def is_within(version: str, shorter: str) -> bool:
    """Whether `shorter` is the version, or its first numbers."""
    return f"{version}.".startswith(f"{shorter}.")


@dataclass(frozen=True)
class FileSystem:
    """A store that holds an operating system, whose top is `root`."""

    store: Store
    root: str = "/"
    is_image: bool = False

    def rooted(self, path: str) -> str:
        return posixpath.join(self.root, path.lstrip("/"))

    def search_path(self, value: str) -> list[str]:
        """The directories of a variable such as PATH."""
        return [slashed(directory) for directory in value.split(":" if self.is_image else os.pathsep) if directory]

    def is_file(self, path: str) -> bool:
        try:
            return self.store.kind(path) == "file"
        except OSError:
            return False

    def real_path(self, path: str) -> str:
        try:
            return self.store.real_path(path)
        except OSError:
            return path

    def names(self, directory: str) -> list[str]:
        try:
            listing = self.store.listing(directory)
        except (OSError, ValueError):
            return []
        return sorted([*listing.files, *listing.directories])

    def find(self, directory: str, pattern: str) -> list[str]:
        """What matches a pattern such as `lib/*/site-packages` below a directory, in order."""
        found = [directory]
        for part in pattern.split("/"):
            found = [
                posixpath.join(each, name) for each in found for name in self.names(each) if fnmatchcase(name, part)
            ]
        return found

    def program(self, name: str, directory: str) -> str | None:
        paths = (posixpath.join(directory, name + suffix) for suffix in ("", ".exe"))
        return next(filter(self.is_file, paths), None)

    def text(self, path: str, largest: int = _MAX_RECORD_BYTES) -> str:
        try:
            if self.store.fingerprint(path).size > largest:
                return ""
            with self.store.open(path) as source:
                return decode(source.read(0, source.size))
        except OSError:
            return ""

    def symbol_tables(self, path: str) -> Library:
        """Reads a library's symbols. Empty in an image, where opening a library would fetch its layer again."""
        if self.is_image:
            return Library(path)
        try:
            with self.store.open(path) as source:
                return read_library(path, source)
        except OSError:
            return Library(path)


def installed_packages(status: str) -> dict[str, str]:
    """Reads each package's version, without Debian's epoch and revision."""
    packages = {}
    for record in status.split("\n\n"):
        fields = dict(_FIELD.findall(record))
        version = re.match(r"(?:\d+:)?(\d+(?:\.\d+)*)", fields.get("Version", ""))
        if version and "Package" in fields and fields.get("Status", "").endswith(" installed"):
            packages[fields["Package"]] = version[1]
    return packages


def runtime_versions(packages: dict[str, str]) -> list[str]:
    """The TensorRT versions among Debian's packages. Up to TensorRT 8.5, only the metapackage has the build number."""
    whole = packages.get("tensorrt", "")
    versions = [version for name, version in packages.items() if re.fullmatch(r"libnvinfer\d+", name)]
    return [whole if whole.startswith(f"{version}.") else version for version in versions]


class Linker:
    """The dynamic linker's view of a file system."""

    def __init__(self, files: FileSystem, library_path: str) -> None:
        self._files = files
        self._symbols: dict[str, str] = {}
        self.search_path = list(dict.fromkeys([*files.search_path(library_path), *self._system_directories()]))
        self.packages = installed_packages(files.text(files.rooted(STATUS_FILE)))
        self.packaged_versions = runtime_versions(self.packages)

    def _system_directories(self) -> Iterator[str]:
        files = self._files
        for file in (*files.find(files.root, "etc/ld.so.conf.d/*.conf"), files.rooted("etc/ld.so.conf")):
            yield from map(files.rooted, re.findall(r"^/\S*", files.text(file), re.MULTILINE))
        yield from files.find(files.root, "usr/lib/*-linux-gnu")
        yield from map(files.rooted, ("usr/lib64", "usr/lib"))

    def _symbol_version(self, library: str) -> str:
        if library not in self._symbols:
            found = _VERSION_SYMBOL.search(" ".join(self._files.symbol_tables(library).exported))
            self._symbols[library] = found[1].replace("_", ".") if found else ""
        return self._symbols[library]

    def _is_packaged(self, library: str, version: str) -> bool:
        is_in_place = library.startswith(self._files.rooted("usr/lib")) and "-packages" not in library
        return is_in_place and version in self.packaged_versions

    def _exact_version(self, library: str, named: str) -> str:
        """A file's name stops at the patch number. A symbol, a package or a tar's directory has the build too."""
        recorded = _TAR_DIRECTORY.findall(library)
        if named.count(".") >= 2:  # dpkg names its files in full, so a shorter name was copied over them
            recorded += [version for version in self.packaged_versions if self._is_packaged(library, version)]
        return self._symbol_version(library) or next((each for each in recorded if is_within(each, named)), named)

    def _dll(self, path: str, kind: str) -> Install | None:
        """A DLL's name has at most the first numbers. NVIDIA's zip has all of them in its header and its directory."""
        name = _RUNTIME_DLL.fullmatch(os.path.basename(path))
        if name is None or not self._files.is_file(path):
            return None
        real, named, is_rtx = self._files.real_path(path), name[2].replace("_", ".")[1:], "rtx" in name[1].lower()
        header = self._files.text(posixpath.join(os.path.dirname(os.path.dirname(real)), "include", "NvInferVersion.h"))
        patterns = (
            _HEADER_NUMBER.format(part, "RTX" if is_rtx else "ENTERPRISE")
            for part in ("MAJOR", "MINOR", "PATCH", "BUILD")
        )
        numbers = [found[1] for pattern in patterns if (found := re.search(pattern, header))]
        recorded = [".".join(numbers)] * (len(numbers) == 4) + _TAR_DIRECTORY.findall(real)[::-1]
        version = next((each for each in recorded if not named or is_within(each, named)), named)
        product = TENSORRT_RTX if is_rtx else TENSORRT
        return Install(product, version, kind, real, lean="lean" in name[1].lower()) if version else None

    def _install(self, path: str, kind: str) -> Install | None:
        if path.endswith(".dll"):
            return self._dll(path, kind)
        own_name = RUNTIME_LIBRARY.fullmatch(os.path.basename(path))
        if own_name is None or not self._files.is_file(path):
            return None
        real = self._files.real_path(path)
        library, named = (RUNTIME_LIBRARY.fullmatch(os.path.basename(real)) or own_name).groups()
        product = TENSORRT_RTX if "rtx" in library else TENSORRT
        install = Install(product, self._exact_version(real, named), kind, real, lean="lean" in library)
        if kind == ON_PATH and self._is_packaged(real, install.version):
            return install._replace(kind=SYSTEM_PACKAGE, record=STATUS_FILE)
        return install

    def in_directory(self, directory: str, kind: str) -> list[Install]:
        paths = reversed(self._files.find(directory, "lib*.so.*") + self._files.find(directory, "*.dll"))
        installs = list(dict.fromkeys(filter(None, (self._install(path, kind) for path in paths))))
        # The lean runtime that comes with a full one is the same install.
        full = {install.version for install in installs if not install.lean}
        return [install for install in installs if not (install.lean and install.version in full)]

    def on_path(self, first: Sequence[str] = ()) -> list[Install]:
        return [each for directory in (*first, *self.search_path) for each in self.in_directory(directory, ON_PATH)]

    def loadable(self, first: Sequence[str] = ()) -> list[Install]:
        """The libraries that a name such as libnvinfer.so.10 leads to, which is what a program asks for.

        In search order.
        """
        paths = [path for directory in (*first, *self.search_path) for path in self._files.find(directory, "lib*.so.*")]
        sonames = [path for path in paths if re.search(r"\.so\.\d+$", path)]
        return list(dict.fromkeys(filter(None, (self._install(path, ON_PATH) for path in sonames))))

    def linked(self, major: str | None, first: Sequence[str] = ()) -> Install | None:
        """The one that is found for libnvinfer.so.MAJOR."""
        found = (*self.loadable(first), *self.on_path(first))
        usable = (each for each in found if each.product == TENSORRT and not each.lean)
        return next((each for each in usable if major in (None, each.major)), None)


def in_site(site: str, files: FileSystem, linker: Linker) -> list[Install]:
    """The location is the library, or the package's directory if it brings none."""
    installs: dict[str, Install] = {}
    for path in files.find(site, "*tensorrt*.dist-info"):
        found = _DISTRIBUTION.fullmatch(os.path.basename(path))
        if found is None:
            continue
        try:
            version = dotted(Version(found[2]).release)
        except InvalidVersion:
            continue
        module = f"tensorrt{found[1] or ''}"
        directories = (posixpath.join(site, name) for name in (f"{module}_libs", module))
        own = next((each for directory in directories for each in linker.in_directory(directory, PIP)), None)
        if own is None:
            product = TENSORRT_RTX if found[1] == "_rtx" else TENSORRT
            own = Install(product, version, PIP, posixpath.join(site, module), lean=found[1] == "_lean")
        if is_within(version, own.version):  # a wheel's library is named by its major version only
            own = own._replace(version=version, record=path)
        installs[module] = own
    return list(installs.values())


def sites_of(python: str, files: FileSystem, variables: Mapping[str, str]) -> list[str]:
    """The directories where an interpreter looks for packages, in order."""
    prefix = os.path.dirname(os.path.dirname(python))
    version = re.search(r"python3\.\d+", files.real_path(python))
    name = version[0] if version else "python3*"
    sites = files.search_path(variables.get("PYTHONPATH", ""))
    if "HOME" in variables and not files.is_file(posixpath.join(prefix, "pyvenv.cfg")):
        sites += files.find(slashed(variables["HOME"]), f".local/lib/{name}/site-packages")
    for part in (f"local/lib/{name}/dist", f"lib/{name}/*", "lib/python3/dist", "Lib/site"):
        sites += files.find(prefix, f"{part}-packages")
    if python == slashed(sys.executable) and not files.is_image:
        sites.append(slashed(sysconfig.get_path("purelib")))
    return list(dict.fromkeys(sites))


class Installs:
    """The survey of an image, or else of the disk from `root` down."""

    def __init__(self, variables: Mapping[str, str], root: str = "/", *, image: Store | None = None) -> None:
        self._variables = variables
        self.files = FileSystem(LocalStore(), slashed(root)) if image is None else FileSystem(image, is_image=True)
        self._is_windows = os.name == "nt" and image is None
        self.linker = Linker(self.files, variables.get("PATH" if self._is_windows else "LD_LIBRARY_PATH", ""))

    def _on_path(self, name: str) -> list[str]:
        directories = self.files.search_path(self._variables.get("PATH", ""))
        return [path for directory in directories if (path := self.files.program(name, directory))]

    def which(self, name: str, *others: str) -> str | None:
        return next(filter(self.files.is_file, [*self._on_path(name), *map(self.files.rooted, others)]), None)

    def pythons(self) -> list[str]:
        found = self._on_path("python3")
        if self.files.root == "/" and not self.files.is_image:
            found.append(slashed(sys.executable))
        return list({self.files.real_path(os.path.dirname(python)): python for python in found}.values())

    def in_site(self, site: str) -> list[Install]:
        return in_site(site, self.files, self.linker)

    def sites_of(self, python: str) -> list[str]:
        return sites_of(python, self.files, self._variables)

    def wheels_of(self, python: str) -> list[Install]:
        return [each for site in self.sites_of(python) for each in self.in_site(site)]

    def of_python(self, python: str) -> list[Install]:
        """Bindings that bring no library of their own load the one that the linker finds."""
        by_module: dict[tuple[str, bool], Install] = {}
        for wheel in self.wheels_of(python):
            needs_library = wheel.product == TENSORRT and not wheel.lean and not self.files.is_file(wheel.location)
            linked = self.linker.linked(wheel.major) if needs_library else None
            by_module.setdefault((wheel.product, wheel.lean), linked or wheel)
        return list(by_module.values())

    def trtexec(self) -> Program | None:
        path = self.which("trtexec", *TRTEXEC_PATHS)
        return self.native_program("trtexec", path, path) if path else None

    def native_program(self, name: str, path: str, binary: str) -> Program:
        binary = self.files.real_path(binary)
        if self._is_windows:  # which looks beside the program first
            return Program(name, path, self._linked_dll(binary))
        elf = self.files.symbol_tables(binary)
        major = re.search(r"libnvinfer\.so\.(\d+)", " ".join((*elf.needed, *elf.strings)))
        run_paths = [directory.replace("$ORIGIN", os.path.dirname(binary)) for directory in elf.run_paths]
        wanted = major[1] if major else None
        return Program(name, path, self.linker.linked(wanted) or self.linker.linked(wanted, run_paths))

    def _linked_dll(self, program: str) -> Install | None:
        """The program holds the name of the DLL that it asks for."""
        names = re.findall(r"nvinfer(?:_\d+)?\.dll", self.files.text(program))
        found = self.linker.on_path([os.path.dirname(program)])
        usable = (each for each in found if each.product == TENSORRT and not each.lean)
        return next((each for each in usable if not names or os.path.basename(each.location) in names), None)

    def programs(self) -> list[Program]:
        programs = [Program("python", python, each) for python in self.pythons() for each in self.of_python(python)]
        if server := self.which("tritonserver", SERVER_PATH):
            backend = posixpath.join(os.path.dirname(server), "../backends/tensorrt/libtriton_tensorrt.so")
            programs.append(self.native_program("tritonserver", server, backend))
        if trtexec := self.trtexec():
            programs.append(trtexec)
        return programs

    def everything(self) -> list[Install]:
        files = self.files
        installs = [each for python in self.pythons() for each in self.wheels_of(python)]
        installs += self.linker.on_path()
        elsewhere = [path for pattern in _USUAL_INSTALLS for path in files.find(files.root, pattern)]
        if trtexec := self.which("trtexec", *TRTEXEC_PATHS):
            elsewhere.append(posixpath.join(os.path.dirname(files.real_path(trtexec)), "../lib"))
        installs += [each for directory in elsewhere for each in self.linker.in_directory(directory, OFF_PATH)]
        declared = re.match(r"\d+(\.\d+){1,3}", self._variables.get("TRT_VERSION", ""))
        if declared and not any(install.version == declared[0] for install in installs):
            installs.append(Install(TENSORRT, declared[0], "container", "TRT_VERSION"))
        by_location: dict[str, Install] = {}
        for install in installs:
            by_location.setdefault(install.location, install)
        return list(by_location.values())

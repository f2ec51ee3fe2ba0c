"""The wheels and libraries that one Python can load, from package records and ELF headers."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from compat_matrix.frameworks import ONNX_RUNTIME, TENSORRT_LLM, TORCH_TENSORRT
from trtcheck.discovery.pins.packages import cuda_in_name, runtime_of
from trtcheck.discovery.pins.pins import parse_pin
from trtcheck.formats.image import Part, Stack
from trtcheck.images.installs import PIP, RUNTIME_LIBRARY, Install, Installs, is_within
from trtcheck.origin import NOWHERE

_RECORD = re.compile(r"([^-]+)-(([0-9]{1,9}(?:\.[0-9]{1,9})*)[^-]*)\.dist-info")
_LISTED_LIBRARY = re.compile(r"^[^,\n]*\.so[0-9.]*(?=,)", re.MULTILINE)
_MATTERS = re.compile("nvinfer|tensorrt")
_BINDINGS = re.compile(r"tensorrt\w*/tensorrt\w*\.so")
_LINKED_WITH_TENSORRT = ("libonnxruntime_providers_tensorrt.so", "libtorchtrt.so")


def stack_of(installs: Installs, sites: Sequence[str], linked: Sequence[Install], paths: Sequence[str] = ()) -> Stack:
    """The parts in `sites`, and then the `linked` libraries. Empty if no wheel has to do with TensorRT.

    An image's `paths` stand in for the lists of files in the records, since opening one would fetch its layer again.
    """
    parts: list[Part] = []
    earlier: set[str] = set()  # a package hides its namesakes in later directories
    for site in sites:
        records = filter(None, map(_RECORD.fullmatch, installs.files.names(site)))
        visible = [record for record in records if _module(record[1]) not in earlier]
        earlier.update(_module(record[1]) for record in visible)
        below = [path.removeprefix(f"{site}/") for path in paths if path.startswith(f"{site}/")]
        parts += [part for record in visible for part in _parts(installs, site, record, below)]
    system = (Part("", each.version, each.location, _runtime(each), each.version) for each in linked)
    return tuple(dict.fromkeys((*parts, *system))) if parts else ()


def _module(name: str) -> str:
    return re.sub(r"-cu[0-9]+", "", canonicalize_name(name))


def _runtime(install: Install) -> str:
    return runtime_of(f"{install.product}-lean" if install.lean else install.product)


def _parts(installs: Installs, site: str, record: re.Match[str], paths: Sequence[str]) -> Iterator[Part]:
    files, package, version = installs.files, canonicalize_name(record[1]), record[2]
    directory = posixpath.join(site, record[0])
    if files.is_image:
        own = [path for path in paths if _module(path.partition("/")[0].removesuffix(".libs")) == _module(package)]
    else:
        own = _LISTED_LIBRARY.findall(files.text(posixpath.join(directory, "RECORD")))
    own = [path for path in own if _MATTERS.search(path) and files.is_file(posixpath.join(site, path))]
    libraries = [posixpath.join(site, path) for path in own if RUNTIME_LIBRARY.fullmatch(os.path.basename(path))]
    part = Part(package, version, directory)
    if runtime := runtime_of(package):
        if libraries or package.endswith("-libs"):
            yield part._replace(holds=runtime, tensorrt=record[3], cuda=cuda_in_name(package))
        elif package.endswith("-bindings") or any(map(_BINDINGS.fullmatch, own)):
            yield part._replace(binds=runtime)
        return
    for folder in dict.fromkeys(map(os.path.dirname, libraries)):
        copies = installs.linker.in_directory(folder, PIP)
        for copy in copies:
            # A wheel has no links, so it holds one library under several names.
            if not any(each.version != copy.version and is_within(each.version, copy.version) for each in copies):
                yield part._replace(location=copy.location, holds=_runtime(copy), tensorrt=copy.version)
    if package in (ONNX_RUNTIME, TORCH_TENSORRT, TENSORRT_LLM):
        binaries = [posixpath.join(site, path) for path in own if os.path.basename(path) in _LINKED_WITH_TENSORRT]
        needed = " ".join(name for path in binaries for name in files.symbol_tables(path).needed)
        major = re.search(r"libnvinfer\.so\.([0-9]+)", needed)
        if needed and not major:
            return  # built for TensorRT-RTX, or with a renamed library of its own
        metadata = "" if files.is_image else files.text(posixpath.join(directory, "METADATA"))
        yield part._replace(needs=major[1] if major else "", requires=_required(metadata))


def _required(metadata: str) -> str:
    """The versions of `tensorrt` that a package asks for, unless they depend on the platform or on an extra."""
    lines = re.findall(r"^Requires-Dist: *(tensorrt.*)", metadata, re.MULTILINE)
    pins = filter(None, (parse_pin(line, NOWHERE) for line in lines if "extra" not in line))
    specifiers = {pin.specifier for pin in pins if _module(pin.package) == "tensorrt"}
    return specifiers.pop() if len(specifiers) == 1 else ""

"""conda's environment files."""

import re
from dataclasses import replace

from trtcheck.discovery.pins.pins import Pin, PinFile, parse_pin, unread_file
from trtcheck.discovery.pins.requirements import MAX_INCLUDES, read_requirements
from trtcheck.discovery.project import UnreadableError
from trtcheck.discovery.yaml_nodes import Node, documents
from trtcheck.origin import Origin
from trtcheck.storage.paths import normalized, parent
from trtcheck.storage.stores import Storage

_PACKAGE = re.compile(r"(?:\S+::)?(?P<name>[\w.-]+)\s*(?P<version>.*)")
_ONE_VERSION = re.compile(r"={0,2}\s*([0-9]+(?:\.[0-9]+)*)(\.?\*)?([=\s].*)?")  # a build may follow
_INCLUDE = re.compile(r"(-r|--requirement)[\s=]*(?:file:)?(.+)")


def read_environment(path: str, text: str, storage: Storage) -> PinFile:
    try:
        dependencies = [item for document in documents(path, text) for item in document["dependencies"].items]
    except UnreadableError as error:
        return unread_file(path, f"cannot be read: {error}", error.line)
    pins = list(filter(None, map(_conda_pin, dependencies)))
    included: list[PinFile] = []
    unread: list[tuple[Origin, str]] = []
    for line in (line for dependency in dict.fromkeys(dependencies) for line in dependency["pip"].items):
        include = _INCLUDE.fullmatch(line.text)
        if include is None:
            pins += filter(None, [parse_pin(line.text, line.origin)])
        elif len(included) < MAX_INCLUDES:
            included.append(read_requirements(normalized(parent(path), include[2]), storage))
        else:
            unread = [(line.origin, f"After {MAX_INCLUDES} included files, the rest were not read.")]
    return PinFile(
        path,
        pins=(*pins, *(pin for file in included for pin in file.pins)),
        included=tuple(each for file in included for each in (file.path, *file.included)),
        unread=(*unread, *(each for file in included for each in file.unread)),
    )


def _conda_pin(dependency: Node) -> Pin | None:
    """conda's `=10.3` allows every 10.3, and its packages are not pip's wheels."""
    found = _PACKAGE.fullmatch(dependency.text.strip())
    if found is None:
        return None
    name = "tensorrt" if found["name"].startswith("libnvinfer") else found["name"]
    one = _ONE_VERSION.fullmatch(found["version"])
    pin = parse_pin(f"{name}=={one[1]}" if one else f"{name}{found['version']}", dependency.origin)
    return pin and replace(pin, is_system=True)

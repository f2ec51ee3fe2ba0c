"""Paths, URLs and the addresses of images.

A path has forward slashes on every system, so that reports and locks are the same everywhere. Windows accepts them.
`os.path` would bring backslashes back, so other modules make their paths with the functions here.
"""

import os
import posixpath
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

REGISTRY, LAYOUT, LAYOUT_ARCHIVE, SAVED = "docker://", "oci:", "oci-archive:", "docker-archive:"
TRANSPORTS = (REGISTRY, LAYOUT, LAYOUT_ARCHIVE, SAVED)

ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.zst", ".oci")

_URL = re.compile(r"[a-z][a-z0-9]+://")


StoreKind = Literal["disk", "archive", "remote", "image"]


class ImageAddress(NamedTuple):
    """Where an image is."""

    transport: str
    location: str  # a directory, a file, or a registry's whole reference
    tag: str = ""  # within a directory or a file

    def __str__(self) -> str:
        return f"{self.transport}{self.location}:{self.tag}" if self.tag else f"{self.transport}{self.location}"


def parse_address(text: str) -> ImageAddress:
    transport = next(transport for transport in TRANSPORTS if text.startswith(transport))
    rest = text.removeprefix(transport)
    if transport == REGISTRY:
        return ImageAddress(transport, rest)
    drive = rest[:2] if rest[1:3] in (":\\", ":/") else ""
    location, _, tag = rest.removeprefix(drive).partition(":")
    return ImageAddress(transport, drive + location, tag)


class Location(NamedTuple):
    """Where a file or a plan lies: a path, the member within it if it is a carrier or an archive, and its store."""

    path: str
    member: str | None = None
    store: StoreKind = "disk"

    @classmethod
    def parse(cls, path: str, member: str | None = None) -> "Location":
        """Makes a location from the spelling of a path alone.

        Only a run's `Storage` knows which paths lead into archives.
        """
        return cls(path, member, store_of(path))


def store_of(path: str) -> StoreKind:
    """The one place where a path's spelling is read for the kind of store that holds it."""
    if ":" not in path:
        return "disk"
    return "image" if path.startswith(TRANSPORTS) else "remote" if _URL.match(path) else "disk"


def is_address(path: str) -> bool:
    """Whether it is spelt as a URL or as an image's address."""
    return store_of(path) != "disk"


def member_name(file: str, member: str | None) -> str:
    """Names a plan in an archive, by its file's path there and its name within that file."""
    return file.lstrip("/") if member is None else f"{file.lstrip('/')}:{member}"


def slashed(path: str) -> str:
    """A path that comes from the user or from the system, with forward slashes."""
    return path.replace(os.sep, "/")


def join(directory: str, *names: str) -> str:
    if is_address(directory):
        return posixpath.join(directory, *names)
    return slashed(os.path.join(*names) if directory == "." and names else os.path.join(directory, *names))


def normalized(*parts: str) -> str:
    """Joins the parts of a path on a disk, and takes out each `.` and `..`."""
    return slashed(os.path.normpath(os.path.join(*parts)))


def explicit(path: str) -> str:
    """Starts a relative path with ./, so that it is not taken for a bare name."""
    return slashed(os.path.join(".", path))


def absolute(path: str) -> str:
    return relocated(path.rstrip("/"), absolute) if is_address(path) else slashed(os.path.abspath(path))


def path_from(path: str, start: str = ".") -> str:
    """The way from a directory to a path, which may lead upward. A path on another drive is spelt whole."""
    try:
        return slashed(os.path.relpath(path, start))
    except ValueError:
        return absolute(path)


def base_name(path: str) -> str:
    name = os.path.basename(path)
    return name if name not in ("", ".", "..") else os.path.basename(absolute(path))


def parent(path: str) -> str:
    if is_address(path):
        return posixpath.dirname(path.rstrip("/"))
    trimmed = path.rstrip("/") or path
    if os.path.basename(trimmed) in (".", ".."):
        return normalized(trimmed, "..")
    return os.path.dirname(trimmed) or "."


def beside(file: str, written: str) -> str:
    """A path that is written in a file, and so starts from that file's directory."""
    if is_address(written) or is_address(file):
        return written if is_address(written) else join(parent(file), written)
    if written.startswith("/"):  # it may be a container's, and gets no drive
        return posixpath.normpath(written)
    return normalized(os.path.dirname(file), written)


def is_written_as_file(image: str) -> bool:
    """Whether text that names an image is a path, and not a reference or an address."""
    return not is_address(image) and (image.lower().endswith(ARCHIVE_SUFFIXES) or image.startswith((".", "/")))


def relocated(address: str, move: Callable[[str], str]) -> str:
    """An image's address with `move` applied to its file or directory. Other text is left as it is."""
    if store_of(address) != "image" or address.startswith(REGISTRY):
        return address
    parsed = parse_address(address)
    return str(parsed._replace(location=move(parsed.location)))


def path_key(path: str) -> str:
    """A key that is equal for all spellings of a path, and a prefix of the key of everything below it."""
    return _key(path, "" if path.startswith("/") and os.sep == "/" else os.getcwd())


@lru_cache(maxsize=8192)
def _key(path: str, working_directory: str) -> str:
    """Case counts on every system, except on the way to the working directory, which Windows spells as it was typed."""
    key = absolute(path).replace("\\", "/").rstrip("/") + "/"
    if os.sep == "/" or is_address(path):
        return key
    names = key.split("/")
    for number, own in enumerate(working_directory.split(os.sep)[: len(names)]):
        if names[number].lower() != own.lower():
            break
        names[number] = own
    return "/".join([names[0].upper(), *names[1:]])


def within(path: str, directory: str) -> bool:
    return path_key(path).startswith(path_key(directory))


def relative(path: str, directory: str) -> str:
    """Spells a path from a directory; a path outside the directory is left as it is."""
    inside = not is_address(path) and within(path, directory)
    return path_from(path, directory) if inside else path


class PathSet:
    """Paths, searchable by what lies above or below them without a pass over all. The first spelling is kept."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._paths: dict[str, str] = {}
        for path in paths:
            self._paths.setdefault(path_key(path), path)
        self._order = {key: number for number, key in enumerate(self._paths)}
        self._sorted = sorted(self._paths)

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths.values())

    def __len__(self) -> int:
        return len(self._paths)

    def __contains__(self, path: str) -> bool:
        return path_key(path) in self._paths

    def get(self, path: str) -> str | None:
        return self._paths.get(path_key(path))

    def below(self, *directories: str) -> list[str]:
        """The paths at or below any of the directories, in the order in which they were given."""
        keys: set[str] = set()
        for key in map(path_key, directories):
            end = key[:-1] + chr(ord("/") + 1)
            keys.update(self._sorted[bisect_left(self._sorted, key) : bisect_left(self._sorted, end)])
        return [self._paths[key] for key in sorted(keys, key=self._order.__getitem__)]

    def any_below(self, directory: str) -> bool:
        key = path_key(directory)
        index = bisect_left(self._sorted, key)
        return index < len(self._sorted) and self._sorted[index].startswith(key)

    def above(self, path: str) -> list[str]:
        """The paths at or above the path, the outermost first."""
        if not self._paths:
            return []
        key = path_key(path)
        prefixes = (key[: slash.end()] for slash in re.finditer("/", key))
        return [self._paths[prefix] for prefix in prefixes if prefix in self._paths]

"""What readers work on, and what a disk, a bucket or any other holder of files must offer."""

import errno
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol

EntryKind = Literal["file", "directory", "dangling"]


class ByteSource(Protocol):
    size: int

    def read(self, offset: int, length: int) -> bytes:
        """Reads a range. Fewer bytes than asked for only at the end of the source. Raises OSError."""


class Slice:
    """A part of a source, read as if it were a file of its own."""

    def __init__(self, source: ByteSource, start: int, size: int) -> None:
        self._source, self._start, self.size = source, start, size

    def read(self, offset: int, length: int) -> bytes:
        return self._source.read(self._start + offset, max(0, min(length, self.size - offset)))


class Listing(NamedTuple):
    files: list[str]
    directories: list[str]
    links: frozenset[str] = frozenset()  # those of the directories that are symbolic links
    dangling: tuple[str, ...] = ()


class Memory:
    """Bytes that are at hand."""

    def __init__(self, data: bytes) -> None:
        self._data, self.size = data, len(data)

    def read(self, offset: int, length: int) -> bytes:
        return self._data[offset : offset + max(0, length)]


class EncodingError(OSError):
    """The bytes are not what their encoder wrote."""

    def __init__(self, why: str) -> None:
        super().__init__(errno.EILSEQ, why)


class Fingerprint(NamedTuple):
    """What names a file's bytes."""

    size: int
    sha256: str | None = None
    md5: str | None = None
    etag: str | None = None  # opaque: equal ones mean equal bytes, and others mean nothing


class Store(Protocol):
    """A tree of files. A path is whole, as the user spelt it. A file's own faults are raised as OSError."""

    def kind(self, path: str) -> EntryKind | None:
        """The kind of what the path leads to; None if there is no such entry."""

    def listing(self, path: str) -> Listing: ...

    def open(self, path: str) -> AbstractContextManager[ByteSource]: ...

    def fingerprint(self, path: str) -> Fingerprint:
        """Gives as much as the store tells without the file being read."""

    def real_path(self, path: str) -> str:
        """Gives the path with every link resolved."""


def link_loop() -> OSError:
    """The error for links that lead in a circle. Windows has no words for its number."""
    return OSError(errno.ELOOP, "Too many levels of symbolic links")

"""Files on a disk."""

import errno
import glob
import os
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from trtcheck.storage.paths import join, slashed
from trtcheck.storage.source import ByteSource, EntryKind, Fingerprint, Listing

# Without O_NONBLOCK, opening a named pipe waits for a writer.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_A_DIRECTORY = "It is a directory"
_APPLE_DOUBLE = b"\x00\x05\x16\x07"


class _LocalFile:
    # Plain reads, because a mapped file that shrinks kills the process.
    def __init__(self, descriptor: int, size: int) -> None:
        self._descriptor, self.size = descriptor, size

    def read(self, offset: int, length: int) -> bytes:
        length = min(length, self.size - offset)
        if length <= 0:
            return b""
        os.lseek(self._descriptor, offset, os.SEEK_SET)
        data = b""
        while len(data) < length:
            more = os.read(self._descriptor, length - len(data))
            if not more:
                raise OSError(errno.EIO, "The file shrank while it was being read")
            data += more
        return data


def _descriptor(path: str) -> int:
    """Opens a file. Windows' errors for a directory and for a name that it forbids become those of Linux."""
    try:
        return os.open(path, _OPEN_FLAGS)
    except OSError as error:
        if error.errno == errno.EINVAL and not os.path.lexists(path):  # a cloud's placeholder gives it too
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT)) from error
        if error.errno == errno.EACCES and os.path.isdir(path):
            raise IsADirectoryError(errno.EISDIR, _A_DIRECTORY) from error
        raise


@contextmanager
def open_file(path: str) -> Iterator[ByteSource]:
    descriptor = _descriptor(path)
    try:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(errno.EISDIR, _A_DIRECTORY)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "It is a pipe, a socket or a device, not a file")
        yield _LocalFile(descriptor, status.st_size)
    finally:
        os.close(descriptor)


def read_small_file(path: str, largest: int) -> bytes | None:
    """A whole file, at a third of the cost of `open_file`. None for one that is larger, or cannot be read."""
    try:
        descriptor = os.open(path, _OPEN_FLAGS)
    except OSError:
        return None
    try:
        size = os.lseek(descriptor, 0, os.SEEK_END)  # a pipe refuses this, before anything is taken from it
        if size > largest:
            return None
        os.lseek(descriptor, 0, os.SEEK_SET)
        data = os.read(descriptor, size)
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return data if len(data) == size else None


def is_finder_file(path: str) -> bool:
    """Whether it is a `._` file, in which macOS keeps another file's attributes on a foreign disk."""
    if not os.path.basename(path).startswith("._"):
        return False
    try:
        with open_file(path) as source:
            return source.read(0, len(_APPLE_DOUBLE)) == _APPLE_DOUBLE
    except OSError:
        return False


def _name(entry: os.DirEntry[str]) -> str:
    """macOS may list a name with its accents apart. It finds the composed name too, which is what git commits."""
    if entry.name.isascii() or (composed := unicodedata.normalize("NFC", entry.name)) == entry.name:
        return entry.name
    with suppress(OSError):
        if os.path.samestat(os.lstat(entry.path), os.lstat(join(os.path.dirname(entry.path), composed))):
            return composed
    return entry.name


def list_directory(path: str) -> Listing:
    with os.scandir(path) as scan:
        entries = [entry for entry in scan if entry.name[:2] != "._" or not is_finder_file(entry.path)]
    files = [_name(entry) for entry in entries if entry.is_file(follow_symlinks=False)]
    if len(files) == len(entries):  # most directories of a large project
        return Listing(files, [])
    directories: list[str] = []
    links: list[str] = []
    dangling: list[str] = []
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            directories.append(_name(entry))
        elif entry.is_symlink() and os.path.isdir(entry.path):
            directories.append(_name(entry))
            links.append(_name(entry))
        elif not entry.is_file(follow_symlinks=False):
            (files if os.path.exists(entry.path) else dangling).append(_name(entry))
    return Listing(files, sorted(directories), frozenset(links), tuple(sorted(dangling)))


class LocalStore:
    """The file system of this machine."""

    def kind(self, path: str) -> EntryKind | None:
        try:
            mode = os.lstat(path).st_mode
        except (OSError, ValueError):
            return None
        if stat.S_ISREG(mode):
            return "file"
        if os.path.isdir(path):
            return "directory"
        return "file" if os.path.exists(path) else "dangling"

    def listing(self, path: str) -> Listing:
        return list_directory(path)

    def open(self, path: str) -> AbstractContextManager[ByteSource]:
        return open_file(path)

    def fingerprint(self, path: str) -> Fingerprint:
        return Fingerprint(os.stat(path).st_size)

    def real_path(self, path: str) -> str:
        return path if "\0" in path else slashed(os.path.realpath(path))

    def glob(self, pattern: str) -> Iterator[str]:
        return map(slashed, glob.iglob(pattern))

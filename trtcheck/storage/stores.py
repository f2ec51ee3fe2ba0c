"""One run's view of every store: the disk, the addresses that it may contact, and the archives that it has opened."""

import copy
import errno
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from trtcheck.errors import TrtcheckError
from trtcheck.storage.disk import Disk
from trtcheck.storage.local import LocalStore
from trtcheck.storage.overlay import Overlay, RecordedFile
from trtcheck.storage.paths import (
    ARCHIVE_SUFFIXES,
    Location,
    PathSet,
    absolute,
    is_address,
    join,
    member_name,
    parent,
    path_key,
    slashed,
    store_of,
)
from trtcheck.storage.source import ByteSource, EntryKind, Fingerprint, Listing, Memory, Store

if TYPE_CHECKING:
    from trtcheck.images.image import ImageProgress, Images
    from trtcheck.storage.archives import Archive
    from trtcheck.storage.remote.schemes import RemoteStores

NAMED_ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip", ".mar", ".whl")

MAX_TEXT_FILE_BYTES = 4 * 1024 * 1024
MAX_KEPT_BYTES = 16 * 1024 * 1024

Result = TypeVar("Result")


def refuse_daemon(address: str) -> None:
    if address.startswith(("docker:", "docker-daemon:")) and store_of(address) != "image":
        raise TrtcheckError(
            f"{address}: trtcheck does not talk to a Docker daemon. Write the image to a file with "
            "`docker save IMAGE -o image.tar` and name that, or name it in its registry, as docker://IMAGE."
        )


class Network:
    """Until it is restricted, any address is one that the user gave."""

    def __init__(self, announce: Callable[[str], None] | None) -> None:
        self._announce = announce
        self._given: PathSet | None = None
        self._online = False
        self._announced: set[str] = set()
        self._remote: RemoteStores | None = None
        self._lock = threading.Lock()  # a bucket's files are read by several threads

    @property
    def _stores(self) -> "RemoteStores":
        from trtcheck.storage.remote.schemes import RemoteStores  # most runs have no address

        with self._lock:
            self._remote = self._remote or RemoteStores()
            return self._remote

    def without_secrets(self, path: str) -> str:
        """A path that the user gave, without the password or the signed query that only the requests need."""
        refuse_daemon(path)
        return self._stores.without_secrets(path) if store_of(path) == "remote" else path

    def restrict(self, given: Iterable[str], *, online: bool) -> None:
        """Restricts the run to what the user gave.

        `online` also allows what a project's files name, and announces each host.
        """
        self._given, self._online = PathSet(filter(is_address, given)), online

    def may_contact(self, url: str) -> bool:
        return self._given is None or self._online or bool(self._given.above(url))

    def store_for(self, url: str) -> Store | None:
        """The store that holds an address. None for an address that must not be contacted."""
        if not self.may_contact(url):
            return None
        if self._online:
            self.announce(self._stores.host_of(url))
        return self._stores.store_for(url)

    def announce(self, host: str) -> None:
        with self._lock:
            if self._online and self._announce and host not in self._announced:
                self._announced.add(host)
                self._announce(host)


def is_archive_name(path: str) -> bool:
    return path.lower().endswith(NAMED_ARCHIVE_SUFFIXES)


class MountedTree:
    """A tree as a store of paths that start with the path or address of its holder."""

    def __init__(self, path: str, view: Store) -> None:
        self.path, self._view = path, view

    def inside(self, path: str) -> str:
        return "/" + path.removeprefix(self.path).strip("/")

    def kind(self, path: str) -> EntryKind | None:
        return self._view.kind(self.inside(path))

    def listing(self, path: str) -> Listing:
        return self._view.listing(self.inside(path))

    def open(self, path: str) -> AbstractContextManager[ByteSource]:
        return self._view.open(self.inside(path))

    def fingerprint(self, path: str) -> Fingerprint:
        return self._view.fingerprint(self.inside(path))

    def real_path(self, path: str) -> str:
        return self.path + self._view.real_path(self.inside(path)).rstrip("/")


class MountedArchive(MountedTree):
    """An archive, whose path has more spellings than an image's address."""

    def __init__(self, path: str, archive: "Archive") -> None:
        super().__init__(absolute(path), archive)
        self.as_given, self.archive = path, archive

    def inside(self, path: str) -> str:
        return super().inside(absolute(path))


class Archives:
    """Once mounted, an archive is a directory to everything that reads through the run's storage."""

    def __init__(self) -> None:
        self._mounted: dict[str, MountedArchive] = {}
        self._faults: dict[str, OSError] = {}
        self._open_files = ExitStack()
        weakref.finalize(self, self._open_files.close)

    def __iter__(self) -> Iterator[MountedArchive]:
        return iter(self._mounted.values())

    def mount(self, path: str, file: AbstractContextManager[ByteSource]) -> bool:
        """Opens an archive as a directory.

        False for a file of another kind, and for one with a fault, which is kept.
        """
        from trtcheck.storage.archives import read_archive  # most runs have no archive

        try:
            archive = read_archive(self._open_files.enter_context(file))
        except OSError as error:
            self._faults[path_key(path)] = error
            return False
        if archive:
            self._mounted[path_key(path)] = MountedArchive(path, archive)
        return archive is not None

    def unmount(self, path: str) -> None:
        del self._mounted[path_key(path)]

    def clear(self) -> None:
        self._mounted.clear()
        self._faults.clear()
        self._open_files.close()

    def fault(self, path: str) -> OSError | None:
        return self._faults.get(path_key(path)) if self._faults else None

    def holder(self, path: str) -> MountedArchive | None:
        """The archive that is at or above a path."""
        key = path_key(path) if self._mounted else ""
        return next((mount for top, mount in self._mounted.items() if key.startswith(top)), None)


def decode(data: bytes) -> str:
    """A text file as editors save it: UTF-8, or what its byte order mark says, with any line ending."""
    import webencodings  # a check of a bare repository reads no text

    text: str = webencodings.decode(data, webencodings.UTF8)[0]
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


class _Downloads:
    """The first configuration files that a run fetched. Its listing has fixed their bytes, so none goes stale."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self._room = MAX_KEPT_BYTES
        self._lock = threading.Lock()

    def keep(self, url: str, data: bytes) -> None:
        with self._lock:
            if len(data) <= self._room:
                self.files[url] = data
                self._room -= len(data)


class Storage:
    """Hands each path to the store that holds it. A run has one, so that a bucket is listed only once."""

    def __init__(
        self,
        announce: Callable[[str], None] | None = None,
        *,
        image_progress: "ImageProgress | None" = None,
        disk: LocalStore | None = None,
    ) -> None:
        """Starts with no store open. `announce` is told of each host before an online run first contacts it."""
        self._disk = Disk(disk or LocalStore())
        self.network = Network(announce)
        self.archives = Archives()
        self.image_budget: int | None = None  # in bytes; None for the default
        self._image_progress = image_progress
        self._downloads = _Downloads()
        self._overlay: Overlay | None = None
        self.real = self  # without the recorded files

    def with_overlay(self, overlay: Overlay) -> "Storage":
        view = copy.copy(self.real)
        view._overlay = overlay
        return view

    @cached_property
    def images(self) -> "Images":
        from trtcheck.images.image import Images  # most runs have no image

        if self is not self.real:
            return self.real.images
        return Images(self.network, self.image_budget, self._image_progress)

    def close(self) -> None:
        """Closes the archives, which Windows would not let anyone move or remove."""
        self.archives.clear()

    def admit_file(self, path: str) -> str:
        """A path that the user gave: without its secrets, and in the case that it has on the disk."""
        path = self.network.without_secrets(slashed(path))
        return path if is_address(path) else self._disk.admit(path)

    def admit(self, path: str) -> str:
        """A path that the user gave: without its secrets, and as an address if it names an image."""
        path = self.admit_file(path)
        if is_address(path):
            may_be_image = store_of(path) == "image"
        else:
            is_archive = path.lower().endswith(ARCHIVE_SUFFIXES) and self.is_file(path)
            may_be_image = is_archive or os.path.isfile(join(path, "oci-layout"))
        return self.images.address_of(path) if may_be_image else path

    def locate(self, path: str, member: str | None = None) -> Location:
        """Finds where a path leads. A file in a mounted archive is a member of that archive."""
        mount = self.archives.holder(path)
        if mount is None or mount.inside(path) == "/":
            return Location.parse(path, member)
        return Location(mount.as_given, member_name(mount.inside(path), member), "archive")

    def _store(self, path: str) -> Store | None:
        if archive := self.archives.holder(path):
            return archive
        if store_of(path) == "image":
            return self.images.store_for(path)
        return self.network.store_for(path) if is_address(path) else self._disk

    def is_contacted(self, path: str) -> bool:
        """Whether it is an address, and one that this run reads."""
        if store_of(path) == "image":
            return self.images.store_for(path) is not None
        return is_address(path) and self.network.may_contact(path)

    def _overlay_at(self, path: str) -> Overlay | None:
        """What a bucket that is contacted does not list is gone, and not only absent."""
        return None if self.is_contacted(path) else self._overlay

    def recorded(self, path: str) -> RecordedFile | None:
        overlay = self._overlay_at(path)
        return overlay.file(path) if overlay else None

    def can_answer(self, url: str) -> bool:
        return self.network.may_contact(url) or self.exists(url)

    def _kind(self, path: str) -> EntryKind | None:
        store, overlay = self._store(path), self._overlay_at(path)
        kind = store.kind(path) if store else None
        if overlay and kind in (None, "dangling"):
            return overlay.kind(path) or kind
        return kind

    def is_directory(self, path: str) -> bool:
        return self._kind(path) == "directory"

    def is_file(self, path: str) -> bool:
        return self._kind(path) == "file"

    def exists(self, path: str) -> bool:
        return self._kind(path) in ("file", "directory")

    def has_entry(self, path: str) -> bool:
        """Whether anything is at the path, be it a link that points nowhere."""
        return self._kind(path) is not None

    def real_path(self, path: str) -> str:
        if archive := self.archives.holder(path):
            return archive.real_path(path)
        if store_of(path) == "image" and (image := self.images.store_for(path)):
            return image.real_path(path)
        return path if is_address(path) else self._disk.real_path(path)

    def _reachable(self, path: str) -> Store:
        store = self._store(path)
        if store is None:
            raise FileNotFoundError(errno.ENOENT, "It was not contacted. --online reads it")
        return store

    def listing(self, path: str) -> Listing:
        overlay = self._overlay_at(path)
        if overlay is None:
            return self._reachable(path).listing(path)
        try:
            real = self._reachable(path).listing(path)
        except FileNotFoundError:
            real = None
        return overlay.under(path, real)

    def fingerprint(self, path: str) -> Fingerprint:
        recorded = self.recorded(path)
        if recorded and not self.real.exists(path):
            return Fingerprint(recorded.size)
        return self._reachable(path).fingerprint(path)

    def glob(self, pattern: str) -> Iterator[str]:
        """Matches a pattern on the disk and among the recorded files, in no order.

        A path that is both may come twice.
        """
        yield from self._disk.glob(pattern)
        if self._overlay:
            yield from self._overlay.glob(pattern)

    def open(self, path: str) -> AbstractContextManager[ByteSource]:
        recorded = self.recorded(path)
        if recorded and recorded.text is not None and not self.real.exists(path):
            return nullcontext(Memory(recorded.text.encode()))
        return self._reachable(path).open(path)

    def read_bytes(self, path: str, largest: int = MAX_TEXT_FILE_BYTES) -> bytes:
        """A whole configuration file. One in a bucket is fetched once for all its readers."""
        with self.open(path) as source:
            if source.size > largest:
                raise OSError(errno.EFBIG, f"It is larger than the {largest >> 10:,} KiB that trtcheck reads")
            if store_of(path) != "remote" or not self.is_contacted(path):
                return source.read(0, source.size)
            data = self._downloads.files.get(path)
            if data is None:
                data = source.read(0, source.size)
                self._downloads.keep(path, data)
            return data

    def read_text(self, path: str, largest: int = MAX_TEXT_FILE_BYTES) -> str:
        return decode(self.read_bytes(path, largest))

    def map(self, read: Callable[[str], Result], paths: Sequence[str]) -> Iterator[Result]:
        """Reads many files, in order. Threads help only where the time goes into waiting for a network."""
        stores = {self.locate(path).store for path in paths}
        if "remote" not in stores or "archive" in stores:  # the members of an archive share one stream
            yield from map(read, paths)
            return
        from trtcheck.storage.remote.client import map_concurrently

        yield from map_concurrently(read, paths)


def is_checkout(directory: str, storage: Storage) -> bool:
    return storage.exists(join(directory, ".git"))


def ancestors(path: str, storage: Storage) -> list[str]:
    """The directory of a path and those above it, up to the top of its checkout. A URL starts from here."""
    if is_address(path):
        path = "."
    is_directory = storage.is_directory(path) and not storage.archives.holder(path)
    directories = [path if is_directory else parent(path)]
    while not is_checkout(directories[-1], storage):
        above = parent(directories[-1])
        if absolute(above) == absolute(directories[-1]):
            break
        directories.append(above)
    return directories

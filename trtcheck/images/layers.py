"""Reading an image's layers, and the cache of what rules have read of them."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import cached_property
from itertools import chain, islice

from trtcheck.images.manifests import Blobs
from trtcheck.storage.entries import MAX_FILE, LayerFacts, Selection, Spool, TreeEntry, may_be_cached, scan
from trtcheck.storage.local import open_file
from trtcheck.storage.paths import join
from trtcheck.storage.source import ByteSource, Memory, Slice
from trtcheck.storage.streams import CHUNK, LayerDescriptor, LayerStream
from trtcheck.storage.tar import ImageError, faults_of

MAX_CACHE = 32 * 1024**3
_EVICT_EVERY = 64 * 1024**2  # bytes written
_FORMAT = "layers-v2"
_UNSAFE_FORMAT = "layers-v1"  # it holds every small file of an image, credentials included
_CHECKSUM_SIZE = 32


def cache_directory(name: str = _FORMAT) -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    return join(os.environ.get("TRTCHECK_CACHE_DIR") or join(home, "trtcheck"), name)


def remove_unsafe_cache() -> None:
    shutil.rmtree(cache_directory(_UNSAFE_FORMAT), ignore_errors=True)


class LayerCache:
    """A layer's list of entries, and single files by their number. Each is stored with a checksum after it."""

    def __init__(self, diff_id: str) -> None:
        self._directory = cache_directory()
        self._stem = diff_id.removeprefix("sha256:")
        self._intact: set[tuple[str, int]] = set()  # names that were proved, with their sizes
        self._until_eviction = 0

    def load(self) -> LayerFacts | None:
        with ExitStack() as stack:
            source = self._open(f"{self._stem}.facts", stack)
            if source is None:
                return None
            count, _, packed_entries = source.read(0, source.size).partition(b"\n")
        return LayerFacts(packed_entries=packed_entries, entry_count=int(count), extents={}, spool="")

    def store(self, facts: LayerFacts) -> None:
        self._write(f"{self._stem}.facts", [b"%d\n" % facts.entry_count, facts.packed_entries])

    def open_file(self, number: int, stack: ExitStack) -> ByteSource | None:
        """Opens a file of the layer. It stays open until the stack closes."""
        return self._open(f"{self._stem}.{number}.file", stack)

    def store_file(self, number: int, source: ByteSource) -> None:
        self._write(f"{self._stem}.{number}.file", _chunks(source))

    def _open(self, name: str, stack: ExitStack) -> ByteSource | None:
        path = join(self._directory, name)
        try:
            with ExitStack() as own:  # Windows would not let a damaged file be replaced while it is open
                stored = own.enter_context(open_file(path))
                content = Slice(stored, 0, max(0, stored.size - _CHECKSUM_SIZE))
                if (name, stored.size) not in self._intact:
                    checksum = hashlib.sha256()
                    for chunk in chain([name.encode()], _chunks(content)):
                        checksum.update(chunk)
                    if checksum.digest() != stored.read(content.size, _CHECKSUM_SIZE):
                        return None
                    self._intact.add((name, stored.size))
                stack.enter_context(own.pop_all())
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)  # marks it as recently used
        return content

    def _write(self, name: str, chunks: Iterable[bytes]) -> None:
        with suppress(OSError):
            os.makedirs(self._directory, mode=0o700, exist_ok=True)
            checksum = hashlib.sha256(name.encode())
            with closing(Spool(self._directory)) as spool:
                for chunk in chunks:
                    checksum.update(chunk)
                    spool.write(chunk)
                spool.write(checksum.digest())
            if spool.error is None:
                os.replace(spool.path, join(self._directory, name))
                self._intact.add((name, spool.size))
            self._until_eviction -= spool.size
            if self._until_eviction < 0:
                self._until_eviction = _EVICT_EVERY
                self._evict()

    def _evict(self) -> None:
        """The least recently used go first. The newest file stays, whatever its size."""
        with os.scandir(self._directory) as scan:
            files = sorted(((entry.stat().st_mtime, entry.stat().st_size, entry.path) for entry in scan), reverse=True)
        total = 0
        for place, (_, size, path) in enumerate(files):
            total += size
            if place and total > MAX_CACHE:
                os.remove(path)


def _chunks(source: ByteSource) -> Iterator[bytes]:
    return (source.read(offset, CHUNK) for offset in range(0, source.size, CHUNK))


class Layer:
    """One layer. `subject` names it in errors, and `advance` is told how many stored bytes have been read.

    The layers of an image share `lock`, as they share its blobs. Threads that read a bucket may open its files too.
    """

    def __init__(
        self,
        blobs: Blobs,
        descriptor: LayerDescriptor,
        *,
        subject: str,
        cache: LayerCache | None,
        advance: Callable[[int], None],
        lock: AbstractContextManager[object],
    ) -> None:
        self.subject = subject
        self._blobs, self._descriptor, self._cache, self._advance = blobs, descriptor, cache, advance
        self._lock = lock
        self._fetched: LayerFacts | None = None
        self._spool: Spool | None = None  # held so that its file lasts

    @cached_property
    def _cached(self) -> LayerFacts | None:
        return self._cache.load() if self._cache else None

    @property
    def cost(self) -> int:
        """The stored bytes that reading it takes."""
        return 0 if self._cached else self._descriptor.size

    def load(self) -> LayerFacts:
        return self._fetched or self._cached or self._fetch(Selection())

    def entries(self) -> Iterator[TreeEntry]:
        return self.load().entries()

    def sha256(self, number: int) -> str | None:
        extent = self.load().extents.get(number)
        return extent.sha256 if extent else None

    @contextmanager
    def open(self, number: int, size: int) -> Iterator[ByteSource]:
        if not size:
            yield Memory(b"")
            return
        with ExitStack() as stack:
            with self._lock:
                cached = self._cache.open_file(number, stack) if self._cache else None
                source = cached or self._from_blob(number, size, stack)
            yield source

    def _from_blob(self, number: int, size: int, stack: ExitStack) -> ByteSource:
        """Fetches a file from the layer's blob. Only a file that is opened can reach the cache."""
        if not self._is_spooled(number, size):
            self._fetch_file(number, size)
        facts = self.load()
        extent = facts.extents[number]
        source = Slice(stack.enter_context(open_file(facts.spool)), extent.offset, size)
        if self._cache and may_be_cached(extent.path, source):
            self._cache.store_file(number, source)
        return source

    def _is_spooled(self, number: int, size: int) -> bool:
        """A full disk cuts the spool short."""
        facts = self.load()
        return number in facts.extents and facts.extents[number].offset + size <= os.path.getsize(facts.spool)

    def _fetch_file(self, number: int, size: int) -> None:
        entry = next(islice(self.entries(), number, None))
        with faults_of(self.subject):
            if size > MAX_FILE:
                raise ImageError(f"{entry.path} has {size:,} bytes, and the limit for one file is {MAX_FILE:,}")
            self._fetch(Selection({number, *self.load().extents}, demanded=entry.path))
            if not self._is_spooled(number, size):
                raise ImageError(f"there is no room for {entry.path} in the temporary directory")

    def _fetch(self, selection: Selection) -> LayerFacts:
        with (
            faults_of(self.subject),
            closing(Spool()) as spool,
            self._blobs.open(self._descriptor.digest, self._descriptor.size) as blob,
        ):
            facts = scan(LayerStream(blob, self._descriptor, self._advance), selection, spool)
        if self._cache and not (self._cached or self._fetched):
            self._cache.store(facts)
        self._fetched, self._spool = facts, spool
        return facts

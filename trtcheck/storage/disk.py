"""The disk as a clone on Linux has it, whatever system the checkout is on.

Engines are served on Linux, so a name in another case finds nothing, and a link that git wrote as text is a link.
"""

import errno
import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from trtcheck.storage.local import LocalStore, read_small_file
from trtcheck.storage.paths import absolute, join, normalized, path_key, within
from trtcheck.storage.source import ByteSource, EntryKind, Fingerprint, Listing, link_loop

MAX_LINKS = 40  # on the way to one file, as in Linux
MAX_LINK_BYTES = 4096
MAX_GIT_CONFIG_BYTES = 1024 * 1024

# A hook inherits these, and they would lead git to the wrong one of two nested checkouts.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def run_git(directory: str, *arguments: str, stdin: bytes = b"") -> bytes:
    """What git prints; nothing if it is not installed or refuses. It runs none of the checkout's programs."""
    import subprocess  # a check with all its files asks git nothing

    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    environment["GIT_NO_LAZY_FETCH"] = "1"
    command = ["git", "-C", directory, "-c", "core.fsmonitor=false", *arguments]
    try:
        return subprocess.run(command, input=stdin, capture_output=True, env=environment).stdout
    except OSError:
        return b""


def _text_links(top: Path) -> dict[str, str]:
    """The links of a checkout that lie on the disk as text files, by their keys, each with where it points."""
    config = read_small_file(str(top / ".git" / "config"), MAX_GIT_CONFIG_BYTES)  # a worktree has none
    may_have_some = sys.platform == "win32" or (top / ".git").is_file() or b"symlinks" in (config or b"").lower()
    listed = os.fsdecode(run_git(str(top), "ls-files", "-z", "--stage")) if may_have_some else ""
    links = {}
    for name in re.findall(r"(?<![^\0])120000 \w+ 0\t([^\0]+)", listed):
        path = str(top / name)
        text = None if os.path.islink(path) else read_small_file(path, MAX_LINK_BYTES)
        if text and b"\0" not in text and b"\n" not in text:  # else the user has put a real file in its place
            links[path_key(path)] = text.decode(errors="replace")
    return links


def _ignores_case() -> bool:
    """Linux does too in a directory that Windows or macOS shares with it."""
    if sys.platform in ("win32", "darwin"):
        return True
    with suppress(OSError):
        above, name = os.path.split(os.getcwd())
        return name != name.swapcase() and os.path.samefile(".", join(above, name.swapcase()))
    return False


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


class Disk:
    """A `Store` over the local one. Where case counts and links are links, it only hands each call on."""

    def __init__(self, store: LocalStore) -> None:
        self._store = store
        self._ignores_case = _ignores_case()
        self._spellings: dict[str, dict[str, list[str]]] = {}  # by directory, and then by the name in lower case
        self._links: dict[str, str] = {}
        self._asked: set[Path] = set()

    def admit(self, path: str) -> str:
        """Takes note of the checkout that holds a path of the user's, and spells that path as the disk does."""
        with suppress(OSError, ValueError):
            start = Path(absolute(path))
            top = next((each for each in (start, *start.parents) if os.path.exists(each / ".git")), None)
            if top and top not in self._asked:
                self._asked.add(top)
                self._links |= _text_links(top)
        return self._respelled(path) if self._ignores_case and os.path.lexists(path) else path

    def _respelled(self, path: str) -> str:
        """The path with each name in the case that it has on the disk. The way to the working directory is left."""
        place, spelled = PurePath(path).anchor, path[: len(PurePath(path).anchor)]
        for name in re.split("(/)", path[len(place) :]):
            if name not in ("", "/"):
                if name not in (".", "..") and not within(".", join(place, name)):
                    name = self._spelling(place or ".", name)
                place = join(place, name)
            spelled += name
        return spelled

    def _spelling(self, directory: str, name: str) -> str:
        if directory not in self._spellings:
            found = self._spellings[directory] = {}
            with suppress(OSError, ValueError):
                for each in map(_composed, os.listdir(directory)):
                    found.setdefault(each.lower(), []).append(each)
        spellings = self._spellings[directory].get(_composed(name).lower(), [])
        return name if not spellings or _composed(name) in spellings else spellings[0]

    def _followed(self, path: str) -> str:
        """Where a path leads through the links that are text."""
        for _ in range(MAX_LINKS if self._links else 0):
            key = path_key(path)
            prefixes = (key[: slash.end()] for slash in re.finditer("/", key))
            link = next((prefix for prefix in prefixes if prefix in self._links), None)
            if link is None:
                return path
            path = normalized(link, os.pardir, self._links[link], key[len(link) :])
        if self._links:
            raise link_loop()
        return path

    def _on_disk(self, path: str) -> str:
        path = self._followed(path)
        if self._ignores_case and self._respelled(path) != path:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        return path

    def kind(self, path: str) -> EntryKind | None:
        kind = None
        with suppress(OSError):
            kind = self._store.kind(self._on_disk(path))
        if kind is None and self._links:
            with suppress(OSError):
                directory, name = os.path.split(absolute(path))
                return "dangling" if path_key(join(self._on_disk(directory), name)) in self._links else None
        return kind

    def listing(self, path: str) -> Listing:
        real = self._on_disk(path)
        listing = self._store.listing(real)
        if not self._links:
            return listing
        paths = {name: join(real, name) for name in listing.files}
        kinds = {name: self.kind(each) for name, each in paths.items() if path_key(each) in self._links}
        directories = [name for name, kind in kinds.items() if kind == "directory"]
        return Listing(
            [name for name in listing.files if kinds.get(name, "file") == "file"],
            sorted([*listing.directories, *directories]),
            listing.links.union(directories),
            tuple(sorted([*listing.dangling, *(name for name, kind in kinds.items() if kind == "dangling")])),
        )

    def open(self, path: str) -> AbstractContextManager[ByteSource]:
        return self._store.open(self._on_disk(path))

    def fingerprint(self, path: str) -> Fingerprint:
        return self._store.fingerprint(self._on_disk(path))

    def real_path(self, path: str) -> str:
        with suppress(OSError):
            path = self._followed(path)
        return self._store.real_path(path)

    def glob(self, pattern: str) -> Iterator[str]:
        for path in self._store.glob(pattern):
            if not self._ignores_case or (
                self._respelled(path) == path
                and all(map(fnmatchcase, PurePath(path).parts[::-1], PurePath(pattern).parts[::-1]))
            ):
                yield path

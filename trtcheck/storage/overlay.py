"""Files that are known only from a record of them, laid under the real ones."""

import errno
import fnmatch
import glob
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from trtcheck.storage.paths import absolute, base_name, is_address, join, parent, path_key
from trtcheck.storage.source import EntryKind, Listing


class RecordedFile(NamedTuple):
    """What is known of a file's content."""

    size: int
    text: str | None = None
    is_engine: bool = False


class Overlay:
    """A tree of recorded files and directories, with every directory above them."""

    def __init__(self, files: Mapping[str, RecordedFile], directories: Iterable[str]) -> None:
        self._files = {path_key(path): file for path, file in files.items()}
        self._file_names: dict[str, set[str]] = defaultdict(set)
        self._directories: dict[str, set[str]] = {}
        for path in map(absolute, files):
            directory = parent(path)
            self._file_names[path_key(directory)].add(base_name(path))
            self._add_directory(directory)
        for path in directories:
            self._add_directory(absolute(path))

    def _add_directory(self, path: str) -> None:
        child = None
        while True:
            key = path_key(path)
            is_known = key in self._directories
            self._directories.setdefault(key, set()).update([child] if child else [])
            if is_known:
                return
            above, child = parent(path), os.path.basename(path)
            if not child or is_address(above) != is_address(path):
                return
            path = above

    def file(self, path: str) -> RecordedFile | None:
        return self._files.get(path_key(path))

    def directories(self) -> list[str]:
        return [key.rstrip("/") for key in self._directories]

    def kind(self, path: str) -> EntryKind | None:
        key = path_key(path)
        if key in self._files:
            return "file"
        return "directory" if key in self._directories else None

    def glob(self, pattern: str) -> list[str]:
        """Matches a pattern as on a disk, and spelled as the pattern is."""
        top, *parts = pattern.split("/")
        found, parts = ([top + "/"], parts) if os.path.isabs(pattern) else ([""], [top, *parts])
        for part in filter(None, parts):
            found = [match for directory in found for match in self._matches(directory, part)]
        return [path for path in found if path and self.kind(path)]

    def _matches(self, directory: str, part: str) -> Iterator[str]:
        if not glob.has_magic(part):
            yield join(directory, part)
            return
        key = path_key(directory or os.curdir)
        names = {*self._directories.get(key, ()), *self._file_names.get(key, ())}
        if part == "**":
            yield directory
        for name in (name for name in names if fnmatch.fnmatchcase(name, part)):
            path = join(directory, name)
            yield from self._matches(path, part) if part == "**" else [path]

    def under(self, path: str, real: Listing | None) -> Listing:
        """The real listing with the recorded names that it lacks."""
        key = path_key(path)
        if key not in self._directories:
            if real is None:
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
            return real
        real = real or Listing([], [])
        taken = {*real.files, *real.directories}
        files = self._file_names.get(key, set()) - taken
        directories = self._directories[key] - taken - files
        return real._replace(
            files=[*real.files, *sorted(files)],
            directories=sorted([*real.directories, *directories]),
            dangling=tuple(name for name in real.dangling if name not in files and name not in directories),
        )

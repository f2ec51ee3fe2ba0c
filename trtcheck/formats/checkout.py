"""What git, Git LFS and DVC say of the project's paths."""

import errno
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from trtcheck.storage.disk import run_git
from trtcheck.storage.paths import absolute, base_name, beside, is_address, join, parent, path_key, relative
from trtcheck.storage.source import Fingerprint
from trtcheck.storage.stores import Storage, decode, is_checkout

MAX_POINTER_BYTES = 1024
_VERSIONS = ("version https://git-lfs", "version https://hawser.github.com")

LOCK_FILE = "dvc.lock"
_PIPELINE_FILE = "dvc.yaml"


def read_pointer(path: str, storage: Storage) -> Fingerprint | None:
    """The bytes that a pointer names; None for any other file."""
    try:
        text = storage.read_text(path, MAX_POINTER_BYTES)
    except OSError:
        return None
    size = re.search(r"^size ([0-9]{1,19})$", text, re.MULTILINE)
    # With extensions, the oid is that of the transformed bytes, and the first extension has the file's own hash.
    hashes = re.findall(r"^(ext-[0-9]-\S+|oid) sha256:([0-9a-f]{64})$", text, re.MULTILINE)
    if not (text.startswith(_VERSIONS) and size and hashes):
        return None
    return Fingerprint(int(size[1]), sha256=min(hashes)[1])


class DvcOutput(NamedTuple):
    """A file or a directory that `dvc pull` fetches."""

    path: str  # with the working directory applied
    listed_in: str
    md5: str | None = None  # a directory's ends in .dir, and an output in a cloud may have none
    size: int | None = None


def is_dvc_file(name: str) -> bool:
    return name == LOCK_FILE or name.endswith(".dvc")


def read_outputs(path: str, storage: Storage) -> list[DvcOutput]:
    """Reads what a DVC file tracks. Raises OSError for a file that cannot be read or is not YAML."""
    document = _read_yaml(path, storage)
    if base_name(path) != LOCK_FILE:
        return list(_outputs(document, document.get("wdir"), path))
    pipeline = beside(path, _PIPELINE_FILE)
    declared = _table(_read_yaml(pipeline, storage).get("stages")) if storage.is_file(pipeline) else {}
    outputs: list[DvcOutput] = []
    for name, stage in _table(document.get("stages")).items():
        # A stage that `foreach` makes is named group@item, and declared under the group's `do`.
        group = _table(declared.get(name.partition("@")[0]))
        outputs += _outputs(_table(stage), _table(group.get("do", group)).get("wdir"), path)
    return outputs


def _outputs(stage: dict[str, Any], wdir: object, listed_in: str) -> Iterator[DvcOutput]:
    entries = stage.get("outs")
    for entry in map(_table, entries if isinstance(entries, list) else ()):
        path, size = _text(entry.get("path")), _text(entry.get("size"))
        if path:
            yield DvcOutput(
                path=beside(listed_in, join(_text(wdir), path)),
                listed_in=listed_in,
                md5=_text(entry.get("md5")) or None,
                size=int(size) if re.fullmatch(r"[0-9]{1,20}", size) else None,
            )


def _read_yaml(path: str, storage: Storage) -> dict[str, Any]:
    import yaml

    try:
        # Every scalar stays a string, also a hash that has only digits.
        return _table(yaml.load(storage.read_text(path), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise OSError(errno.EINVAL, "It is not valid YAML") from error


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


class IgnoreLine(NamedTuple):
    """A pattern that makes git ignore a path, and where it stands."""

    path: str
    line: int
    pattern: str


class Checkout:
    """Each of their files is read once. Outside git, `root` stands for the top."""

    def __init__(self, root: str, storage: Storage) -> None:
        self._root, self._storage = absolute(root), storage
        self._chains: dict[str, list[str]] = {}
        self._dvc_outputs: dict[str, dict[str, DvcOutput]] = {}

    def _directories_above(self, path: str) -> list[str]:
        """The directories above a path, from the top down. Outside the root and every checkout, only the path's own."""
        own = directory = parent(path)
        below: list[str] = []
        while directory not in self._chains:
            above = parent(directory)
            if directory == self._root or self._is_top(directory):
                self._chains[directory] = [directory]
            elif above == directory:
                self._chains[directory] = []
            else:
                below.append(directory)
                directory = above
        chain = self._chains[directory]
        for directory in reversed(below):
            chain = self._chains[directory] = [*chain, directory] if chain else []
        return chain or [own]

    def _is_top(self, directory: str) -> bool:
        return is_checkout(directory, self._storage)

    def dvc_output(self, path: str) -> DvcOutput | None:
        """The output that is this file, or a directory above it."""
        if is_address(path):
            return None
        directories = self._directories_above(absolute(path))
        for outputs in filter(None, map(self._outputs_listed_in, directories)):
            for key in map(path_key, (path, *directories)):
                if key in outputs:
                    return outputs[key]
        return None

    def _outputs_listed_in(self, directory: str) -> dict[str, DvcOutput]:
        if directory not in self._dvc_outputs:
            outputs = self._dvc_outputs[directory] = {}
            names: list[str] = []
            with suppress(OSError):  # a version directory may be absent
                names = self._storage.listing(directory).files
            for path in (join(directory, name) for name in sorted(filter(is_dvc_file, names))):
                try:
                    outputs.update((path_key(output.path), output) for output in read_outputs(path, self._storage))
                except OSError:
                    # X.dvc is about X, whose bytes it now fails to name.
                    outputs[path_key(path.removesuffix(".dvc"))] = DvcOutput(path.removesuffix(".dvc"), path)
        return self._dvc_outputs[directory]

    def ignoring_lines(self, paths: Iterable[str]) -> dict[str, IgnoreLine]:
        """Asks git why it ignores each of the paths, which need not exist."""
        by_top: dict[str, dict[str, str]] = defaultdict(dict)
        for path in paths:
            real = join(self._storage.real_path(parent(absolute(path))), os.path.basename(absolute(path)))
            top = self._directories_above(real)[0]
            if "\0" not in path and self._is_top(top):
                by_top[top][f"./{relative(real, top)}"] = path
        lines = {}
        for top, names in by_top.items():
            question = os.fsencode("\0".join(names))
            answer = run_git(top, "check-ignore", "--no-index", "--verbose", "-z", "--stdin", stdin=question)
            fields = iter(os.fsdecode(answer).split("\0"))
            for source, line, pattern, name in zip(fields, fields, fields, fields, strict=False):
                if not pattern.startswith("!"):
                    lines[names[name]] = IgnoreLine(join(top, source), int(line), pattern)
        return lines

    @cached_property
    def _git_files(self) -> dict[str, str]:
        """Lists each file that is committed or would be, with the tag that `git ls-files -t` gives it."""
        listed = run_git(self._root, "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard")
        return {line[2:]: line[0] for line in os.fsdecode(listed).split("\0") if line}

    def is_in_git(self, path: str) -> bool:
        """Whether a fresh clone would have it, once it is committed. A submodule's files do not count."""
        return not is_address(path) and relative(path, self._root) in self._git_files and not self.dvc_output(path)

    def is_left_out(self, path: str) -> bool:
        """Whether git has the file, and a sparse checkout leaves it off this disk."""
        return self._git_files.get(relative(path, self._root)) == "S"

    @cached_property
    def _index(self) -> dict[str, tuple[str, int, int]]:
        # `git status` would say the same, and run the checkout's filters for it.
        listed = os.fsdecode(run_git(self._root, "ls-files", "-z", "--stage", "--debug"))
        entry = r"\d+ (\w+) 0\t([^\0]*)\0 +ctime: (\d+):(\d+)\n +mtime: (\d+):(\d+)\n"
        return {
            name: (blob, int(c) * 10**9 + int(c_ns), int(m) * 10**9 + int(m_ns))
            for blob, name, c, c_ns, m, m_ns in re.findall(entry, listed)
        }

    def blob_id(self, path: str) -> str | None:
        """Git's name for a file's content, if the file has not been touched since git read it."""
        blob, *times = self._index.get(relative(path, self._root), (None, 0, 0))
        found = os.stat(self._storage.real_path(path))
        return blob if times == [found.st_ctime_ns, found.st_mtime_ns] else None

    def never_had(self, path: str) -> bool:
        """Whether the checkout has its whole history, and no commit has the file."""
        is_whole = run_git(self._root, "rev-parse", "--is-shallow-repository").strip() == b"false"
        return is_whole and not run_git(self._root, "rev-list", "-1", "--all", "--", f":(literal){absolute(path)}")

    def merge_stages(self, path: str) -> list[str]:
        """The base, our side and their side of a file with a conflict. One that git lacks is empty."""
        name = os.path.basename(path)
        return [decode(run_git(parent(path), "cat-file", "blob", f":{stage}:./{name}")) for stage in (1, 2, 3)]

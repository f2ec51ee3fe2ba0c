"""The entries of one or more archives as one tree of files."""

import errno
import os
import posixpath
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from trtcheck.storage import entries
from trtcheck.storage.entries import TreeEntry
from trtcheck.storage.source import ByteSource, EntryKind, Fingerprint, Listing, link_loop
from trtcheck.storage.tar import ImageError, faults_of

MAX_HOPS = 40  # as in Linux
MAX_MEMORY = 88 * 1024 * 1024
_MAX_LINK_STEPS = 5_000_000
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_NODE_BYTES, _DIRECTORY_BYTES = 140, 300  # beside its name


class File(NamedTuple):
    """A file. `level` is the layer that put it here, and `origin` the one with its content, if that can be read."""

    level: int
    origin: int | None
    number: int
    size: int


class Link(NamedTuple):
    """A symbolic link."""

    level: int
    target: str


@dataclass(slots=True)
class Directory:
    """A directory. `level` is the newest layer that wrote in it, and `cleared` the newest that hid its past."""

    level: int
    cleared: int = -1
    children: dict[str, "Node"] = field(default_factory=dict)


Node = File | Link | Directory


class Resolved(NamedTuple):
    """Where a path leads. After a loop of links, there are no parts."""

    parts: list[str] | None
    node: Node | None


class Tree:
    """Layers are applied oldest first, each with a higher level than the last."""

    def __init__(self, *, is_whole: bool) -> None:
        self.root = Directory(level=0)
        self.removed: set[str] = set()
        self._is_whole = is_whole
        self._memory = self._link_steps = 0

    def resolve(self, path: str) -> Resolved:
        """Follows links as in a chroot: neither `..` nor an absolute link leaves the image."""
        pending = path.split("/")[::-1]
        parts: list[str] = []
        nodes: list[Node | None] = [self.root]
        hops = 0
        while pending:
            name, parent = pending.pop(), nodes[-1]
            if name in ("", "."):
                continue
            if name == "..":
                if parts:
                    del parts[-1], nodes[-1]
                continue
            node = parent.children.get(name) if isinstance(parent, Directory) else None
            if not isinstance(node, Link):
                parts.append(name)
                nodes.append(node)
                continue
            hops += 1
            if hops > MAX_HOPS or not node.target:
                return Resolved(None, None)
            if node.target.startswith("/"):
                del parts[:], nodes[1:]
            pending += node.target.split("/")[::-1]
            self._link_steps += node.target.count("/") + 1
        return Resolved(parts, nodes[-1])

    def entry(self, path: str) -> Node | None:
        """Looks a path up with its last part not followed."""
        directory, name = posixpath.split(path.rstrip("/"))
        parent = self.resolve(directory).node
        return parent.children.get(name) if isinstance(parent, Directory) else None

    def apply(self, level: int, number: int, entry: TreeEntry) -> None:
        directory, _, name = entry.path.rpartition("/")
        if not name:
            return
        parts, parent = self.resolve(directory)
        if parts is None or self._link_steps > _MAX_LINK_STEPS:
            raise ImageError(f"{entry.path} lies behind a loop of links, or behind too many")
        if name.startswith(_WHITEOUT):
            self._white_out(level, parts, parent, name)
            return
        children = self._make_directories(level, parts).children
        existing = children.get(name)
        if entry.kind == entries.DIRECTORY and isinstance(existing, Directory):
            existing.level = level
        else:
            children[name] = self._node(level, number, entry)
            self._spend(name, _NODE_BYTES)

    def _node(self, level: int, number: int, entry: TreeEntry) -> Node:
        if entry.kind == entries.DIRECTORY:
            self._spend("", _DIRECTORY_BYTES)
            return Directory(level)
        if entry.kind == entries.SYMBOLIC_LINK:
            self._spend(entry.link, 0)
            return Link(level, entry.link)
        if entry.kind == entries.FILE:
            return File(level=level, origin=level, number=number, size=entry.size)
        if entry.kind == entries.HARD_LINK:
            target = self.entry(entry.link)
            if isinstance(target, File | Link):
                return target._replace(level=level)
            if target is not None or self._is_whole:
                raise ImageError(f"{entry.path} is a hard link to {entry.link}, which is not a file in it")
        return File(level=level, origin=None, number=number, size=0)

    def _make_directories(self, level: int, parts: list[str]) -> Directory:
        directory = self.root
        for name in parts:
            child = directory.children.get(name)
            if not isinstance(child, Directory):
                child = directory.children[name] = Directory(level)
                self._spend(name, _NODE_BYTES + _DIRECTORY_BYTES)
            child.level = level
            directory = child
        return directory

    def _white_out(self, level: int, parts: list[str], parent: Node | None, name: str) -> None:
        """A whiteout hides only what lower layers hold, wherever it stands in its own."""
        hidden = name.removeprefix(_WHITEOUT)
        path = "/" + "/".join(parts if name == _OPAQUE else [*parts, hidden])
        self.removed.add(path)
        self._spend(path, _NODE_BYTES)
        if not isinstance(parent, Directory):
            return
        node = parent if name == _OPAQUE else parent.children.get(hidden)
        if node is not None and node is not parent and node.level < level:
            del parent.children[hidden]
        elif isinstance(node, Directory):
            _clear(node, level)

    def _spend(self, text: str, overhead: int) -> None:
        self._memory += sys.getsizeof(text) + overhead
        if self._memory > MAX_MEMORY:
            raise ImageError(f"with it, the entries of the layers read pass the limit of {MAX_MEMORY >> 20} MiB")


def _clear(top: Directory, level: int) -> None:
    pending = [top]
    while pending:
        directory = pending.pop()
        if directory.cleared != level:
            directory.cleared = level
            directory.children = {name: node for name, node in directory.children.items() if node.level == level}
            pending += [node for node in directory.children.values() if isinstance(node, Directory)]


class LayerContent(Protocol):
    """A list of entries, whose content is found by its number."""

    @property
    def subject(self) -> str: ...

    def entries(self) -> Iterator[TreeEntry]: ...

    def open(self, number: int, size: int) -> AbstractContextManager[ByteSource]: ...

    def sha256(self, number: int) -> str | None: ...


class MergedView:
    """A `Store` over layers, given oldest first. Unless it is whole, a link into the layers left out dangles."""

    def __init__(self, layers: Sequence[LayerContent], *, is_whole: bool) -> None:
        self.is_whole = is_whole
        self._layers = layers
        self._tree = Tree(is_whole=is_whole)
        for level, layer in enumerate(layers):
            with faults_of(layer.subject):
                for number, entry in enumerate(layer.entries()):
                    self._tree.apply(level, number, entry)
        self.removed = frozenset(self._tree.removed)

    def paths(self) -> Iterator[str]:
        """Every file and link. No link is followed."""
        pending = [("", self._tree.root)]
        while pending:
            path, directory = pending.pop()
            for name, node in directory.children.items():
                if isinstance(node, Directory):
                    pending.append((f"{path}/{name}", node))
                else:
                    yield f"{path}/{name}"

    def kind(self, path: str) -> EntryKind | None:
        node = self._tree.resolve(path).node
        if node is None:
            return "dangling" if isinstance(self._tree.entry(path), Link) else None
        return "directory" if isinstance(node, Directory) else "file"

    def listing(self, path: str) -> Listing:
        directory = self._existing(path)
        if not isinstance(directory, Directory):
            raise _os_error(errno.ENOTDIR)
        names: dict[EntryKind | None, list[str]] = {"file": [], "directory": [], "dangling": []}
        for name in sorted(directory.children):
            names[self.kind(posixpath.join(path, name)) or "dangling"].append(name)
        links = frozenset(name for name in names["directory"] if isinstance(directory.children[name], Link))
        return Listing(names["file"], names["directory"], links, tuple(names["dangling"]))

    def open(self, path: str) -> AbstractContextManager[ByteSource]:
        layer, file = self._content(path)
        return layer.open(file.number, file.size)

    def fingerprint(self, path: str) -> Fingerprint:
        layer, file = self._content(path)
        return Fingerprint(file.size, sha256=layer.sha256(file.number))

    def real_path(self, path: str) -> str:
        parts = self._tree.resolve(path).parts
        return path if parts is None else "/" + "/".join(parts)

    def _existing(self, path: str) -> File | Link | Directory:
        parts, node = self._tree.resolve(path)
        if node is None:
            raise link_loop() if parts is None else _os_error(errno.ENOENT)
        return node

    def _content(self, path: str) -> tuple[LayerContent, File]:
        file = self._existing(path)
        if not isinstance(file, File):
            raise IsADirectoryError(errno.EISDIR, "It is a directory")
        if file.origin is None:
            raise OSError(errno.EINVAL, "It is a device, a pipe, a sparse file or a hard link into an unread layer")
        return self._layers[file.origin], file


def _os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))

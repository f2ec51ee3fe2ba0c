"""Images on this machine: OCI layouts, their archives, and what `docker save` writes."""

import json
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from typing import BinaryIO, Protocol, cast

from trtcheck.images.manifests import (
    Document,
    diff_ids_of,
    digest_of,
    field,
    items,
    parse,
    read_document,
    typed,
    verified,
)
from trtcheck.storage import tar
from trtcheck.storage.local import open_file
from trtcheck.storage.paths import LAYOUT_ARCHIVE, SAVED, ImageAddress, join
from trtcheck.storage.source import ByteSource, Slice
from trtcheck.storage.tar import ForwardReader, ImageError
from trtcheck.text import listed

MAX_MEMBERS = 10_000
_MAX_NAME = 1024
_MAX_HOPS = 8
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"BZh", b"\xfd7zXZ")
_LAYOUT_BLOB = re.compile("blobs/sha256/[0-9a-f]{64}")
_SAVED_BLOB = re.compile(r"sha256:[0-9a-f]{64}|[0-9a-f]{64}(/layer\.tar|\.tar|\.tar\.gz|\.json)")

_NAME_ANNOTATIONS = ("org.opencontainers.image.ref.name", "io.containerd.image.name")


class Files(Protocol):
    """Files by their names within an image's directory or archive."""

    def open(self, name: str) -> AbstractContextManager[ByteSource]: ...


@contextmanager
def open_stream(files: Files, name: str) -> Iterator[BinaryIO]:
    with files.open(name) as source:
        yield cast(BinaryIO, ForwardReader(source))


class ImageDirectory:
    """An OCI layout's files."""

    def __init__(self, path: str) -> None:
        if os.path.isfile(path):
            raise ImageError(f"it is a file, not a directory. An archive is named by {LAYOUT_ARCHIVE} or {SAVED}")
        os.stat(path)
        self._path = path

    def open(self, name: str) -> AbstractContextManager[ByteSource]:
        path = join(self._path, name)
        if not os.path.exists(path):
            raise ImageError(f"{name} is missing")
        return open_file(path)


class ImageArchive:
    """A tar's files."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._members: dict[str, tuple[int, tar.TarMember]] = {}
        with open_file(path) as source:
            if source.read(0, 8).startswith(_COMPRESSED):
                raise ImageError("the archive is compressed as a whole. Decompress it first")
            cursor = ForwardReader(source)
            for count, member in enumerate(tar.members(cursor)):
                if count == MAX_MEMBERS:
                    raise ImageError(f"the archive has more than {MAX_MEMBERS:,} members")
                if len(member.name) + len(member.link) > _MAX_NAME:
                    raise ImageError(f"a name in the archive is longer than {_MAX_NAME:,} characters")
                self._members[posixpath.normpath(member.name)] = cursor.position, member

    @contextmanager
    def open(self, name: str) -> Iterator[ByteSource]:
        start, size = self._find(name)
        with open_file(self._path) as source:
            yield Slice(source, start, size)

    def _find(self, name: str) -> tuple[int, int]:
        for _ in range(_MAX_HOPS):
            name = posixpath.normpath(name)
            if name not in self._members:
                raise ImageError(f"{name} is missing from the archive")
            start, member = self._members[name]
            if member.type == tar.SYMBOLIC_LINK:
                name = posixpath.join(posixpath.dirname(name), member.link)
            elif member.type == tar.HARD_LINK:
                name = member.link
            else:
                return start, member.size
        raise ImageError(f"{name} is a loop of links in the archive")


def is_layout(directory: str) -> bool:
    return os.path.isfile(join(directory, "oci-layout"))


def recognise_archive(path: str) -> ImageAddress | None:
    """Recognises an image's archive by its members' names, so that an archive which is cut short is still reported as
    an image.
    """
    names = set()
    with suppress(OSError, ValueError, ImageError), open_file(path) as source:
        for member in islice(tar.members(ForwardReader(source)), MAX_MEMBERS):
            names.add(posixpath.normpath(member.name[:_MAX_NAME]))
    has_layout_blobs = any(map(_LAYOUT_BLOB.fullmatch, names))
    if "oci-layout" in names:
        return ImageAddress(LAYOUT_ARCHIVE, path)
    if any(map(_SAVED_BLOB.fullmatch, names)) or (has_layout_blobs and "manifest.json" in names):
        return ImageAddress(SAVED, path)
    if has_layout_blobs:
        return ImageAddress(LAYOUT_ARCHIVE, path)
    return None


class Layout:
    """An OCI layout, in a directory or in a tar."""

    def __init__(self, files: Files, tag: str) -> None:
        self._files, self._tag = files, tag

    def manifest(self, digest: str | None) -> bytes:
        if digest:
            return _document(self._files, _blob_name(digest))
        entries = items(parse(_document(self._files, "index.json"), dict, "index.json"), "manifests", dict)
        names = [_names(entry) for entry in entries]
        if self._tag:
            entries = [entries[number] for number in _tagged(names, self._tag)]
        elif not _is_one_image(entries, names):
            raise _several(names)
        return json.dumps({"manifests": entries}).encode()

    def open(self, digest: str, size: int) -> AbstractContextManager[BinaryIO]:
        return open_stream(self._files, _blob_name(digest))


class SavedImage:
    """What `docker save` writes. It records no digests of stored layers, so they go by their diff ids."""

    def __init__(self, files: Files, tag: str) -> None:
        self._files, self._tag = files, tag
        self._members: dict[str, str] = {}

    def manifest(self, digest: str | None) -> bytes:
        image = self._image()
        name, layers = field(image, "Config", str), items(image, "Layers", str)
        config = _document(self._files, name)
        if stated := re.search("[0-9a-f]{64}", name):
            verified(config, f"sha256:{stated[0]}", "the config")
        diff_ids = diff_ids_of(parse(config, dict, "the config"), len(layers))
        manifest = {
            "config": self._descriptor(digest_of(config), name),
            "layers": [self._descriptor(diff_id, layer) for diff_id, layer in zip(diff_ids, layers, strict=True)],
        }
        return json.dumps(manifest).encode()

    def open(self, digest: str, size: int) -> AbstractContextManager[BinaryIO]:
        return open_stream(self._files, self._members[digest])

    def _descriptor(self, digest: str, name: str) -> Document:
        with self._files.open(self._members.setdefault(digest, name)) as source:
            return {"digest": digest, "size": source.size}

    def _image(self) -> Document:
        listing = parse(_document(self._files, "manifest.json"), list, "manifest.json")
        images = [typed(image, dict, "an item of manifest.json") for image in listing]
        names = [items(image, "RepoTags", str) for image in images]
        if not images:
            raise ImageError("manifest.json lists no image")
        if self._tag:
            return images[_tagged(names, self._tag)[0]]
        if len(images) > 1:
            raise _several(names)
        return images[0]


def _document(files: Files, name: str) -> bytes:
    with open_stream(files, name) as stream:
        return read_document(stream, name)


def _blob_name(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def _names(entry: Document) -> list[str]:
    annotations = field(entry, "annotations", dict)
    return [field(annotations, key, str) for key in _NAME_ANNOTATIONS if key in annotations]


def _is_one_image(entries: list[Document], names: list[list[str]]) -> bool:
    """Whether they are one image under several tags, or for several platforms."""
    if len({field(entry, "digest", str) for entry in entries}) <= 1:
        return True
    platforms = {str(entry.get("platform")) for entry in entries}
    return len(platforms) == len(entries) and all(each == names[0] for each in names)


def _tagged(names: list[list[str]], tag: str) -> list[int]:
    """The places of the images with this name. Its registry and repository may be left out if one name fits."""
    known = {name for each in names for name in each}
    fitting = {tag} & known or {name for name in known if name.endswith((f":{tag}", f"/{tag}", f"/{tag}:latest"))}
    if not fitting:
        raise ImageError(f"it has no tag {tag}. {_choices(names)}")
    places = [number for number, each in enumerate(names) if fitting.intersection(each)]
    if len(fitting) > 1 and len(places) > 1:
        raise _several([fitting])
    return places


def _several(names: Iterable[Iterable[str]]) -> ImageError:
    return ImageError(f"it holds several images, so end the address with the tag of one. {_choices(names)}")


def _choices(names: Iterable[Iterable[str]]) -> str:
    tags = sorted({name for each in names for name in each})
    return f"It has {listed(tags)}" if tags else "It has no tags"

"""What an engine was built from, and how: the `recipe` table of its entry."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from trtcheck.formats.checkout import read_pointer
from trtcheck.formats.onnx import OnnxError, read_outline
from trtcheck.formats.plan.facts import Plan
from trtcheck.lock.document import RECIPE, Lock, fingerprint_table
from trtcheck.lock.values import Table
from trtcheck.secrets import MASK, has_secret_name, masked, storable_build_arguments
from trtcheck.settings import ModelSettings
from trtcheck.storage.hashing import hash_source
from trtcheck.storage.paths import base_name, beside, is_address, parent, path_from, within
from trtcheck.storage.source import ByteSource
from trtcheck.storage.stores import Storage

MAX_CANDIDATES = 8  # for the source of one engine
_HERE = "{lock}"  # in an argument, the lock's directory
_SAMPLES, _SAMPLE_BYTES, _CHUNK = 64, 4096, 4 * 1024 * 1024


def recipe_of(lock: Lock, entry: Table) -> ModelSettings | None:
    """An entry's recipe, with paths that lead to the files from the working directory."""
    recipe = entry.get(RECIPE)
    if recipe is None:
        return None
    source, calibration = (lock.path_of(recipe[key]) if key in recipe else None for key in ("source", "calibration"))
    return ModelSettings(
        source=source,
        precision=recipe.get("precision"),
        shapes=tuple(recipe.get("shapes", ())),
        calibration=calibration,
        plugins=tuple(map(lock.path_of, recipe.get("plugins", ()))),
        args=tuple(word.replace(_HERE, lock.path_of(".")) for word in recipe.get("args", ())),
        key_env=recipe.get("key_env"),
        command=(MASK,) if recipe.get("own_command") else (),
    )


def sample_of(source: ByteSource) -> str:
    """A digest of evenly spread pieces. Retraining keeps a model's size, and changes most of its bytes."""
    last = max(0, source.size - _SAMPLE_BYTES)
    offsets = sorted({last * number // (_SAMPLES - 1) for number in range(_SAMPLES)})
    return hashlib.sha256(b"".join(source.read(offset, _SAMPLE_BYTES) for offset in offsets)).hexdigest()[:16]


def _blob_id(source: ByteSource) -> str:
    digest = hashlib.sha1(b"blob %d\0" % source.size, usedforsecurity=False)
    for offset in range(0, source.size, _CHUNK):
        digest.update(source.read(offset, _CHUNK))
    return digest.hexdigest()


def blob_ids(file: Table) -> tuple[str, str]:
    """The names that git may have for a recorded file: that of its bytes, and that of its Git LFS pointer."""
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{file['sha256']}\nsize {file['size']}\n".encode()
    return file["git_blob"], hashlib.sha1(b"blob %d\0%s" % (len(pointer), pointer), usedforsecurity=False).hexdigest()


def _distance(source: str, engine: str) -> tuple[bool, int]:
    """A source that is named like the engine or its model is nearest, and then one in a nearer directory."""
    names = {base_name(engine).partition(".")[0], base_name(parent(parent(engine)))} - {"model"}
    is_named = not names.isdisjoint((base_name(source).partition(".")[0], base_name(parent(source))))
    return not is_named, path_from(source, parent(engine)).split("/").count("..")


class RecipeWriter:
    """Makes recipe tables. A source that serves several engines is hashed once."""

    def __init__(self, lock: Lock, root: str, storage: Storage, sources: Callable[[], Iterable[str]]) -> None:
        self._lock, self._root, self._storage, self._sources = lock, root, storage, sources
        self._files: dict[str, list[Table]] = {}

    def table(self, settings: ModelSettings) -> Table:
        """A user's own command is left out: any word of it may be a secret, and a lock holds nothing to run."""
        source, plugins = self._key(settings.source), [self._key(path) for path in settings.plugins]
        recipe = {
            "source": source,
            "precision": settings.precision,
            "shapes": list(settings.shapes),
            "calibration": self._key(settings.calibration),
            "plugins": plugins if all(plugins) else None,  # a part of them would be taken for all
            "args": self._arguments(settings),
            "key_env": settings.key_env if os.getenv(settings.key_env or "") else None,  # or it may be the key
            "own_command": bool(settings.command),
            "files": self.files(settings.source) if source and settings.source else None,
        }
        return {key: value for key, value in recipe.items() if value}

    @cached_property
    def _candidates(self) -> list[str]:
        return [path for path in self._sources() if not is_address(path) and self._key(path)]

    @cached_property
    def _by_tensors(self) -> dict[frozenset[str], list[str]]:
        sources: dict[frozenset[str], list[str]] = {}
        for path in self._candidates:
            with suppress(OSError, OnnxError), self._storage.open(path) as file:
                names = frozenset(tensor.name for tensor in read_outline(file, reads_nodes=False).tensors)
                sources.setdefault(names, []).append(path)
        return sources

    def found(self, plan: Plan, engine: str) -> Table:
        """The recipe of an engine that was built elsewhere: only the source, if the plan has all its weights.

        A source of which some are missing may have been retrained already, and its hash would hide that for good.
        """
        from trtcheck.formats.weights import WeightsSearch

        candidates = self._by_tensors.get(frozenset(tensor.name for tensor in plan.tensors or ()), ())
        ranks = {path: _distance(path, engine) for path in candidates}
        nearest = sorted(ranks, key=ranks.__getitem__)[:MAX_CANDIDATES]
        matches = WeightsSearch(nearest, self._storage).matches(plan)
        agreeing = [path for path in nearest if matches[path].agrees and not matches[path].missing]
        if not agreeing or (agreeing[1:] and ranks[agreeing[0]] == ranks[agreeing[1]]):
            return {}
        return self.table(ModelSettings(source=agreeing[0]))

    def followed(self, recipe: Table) -> Table:
        """The recipe, with the new place of a source that has been moved."""
        files = recipe.get("files")
        if not files or self._storage.exists(self._lock.path_of(files[0]["path"])):
            return recipe
        for path in self._candidates:
            with suppress(OSError):
                moved = self.files(path) if self._storage.fingerprint(path).size == files[0]["size"] else []
                if [each["sha256"] for each in moved] == [each["sha256"] for each in files]:
                    return recipe | {"source": self._key(path), "files": moved}
        return recipe

    def _key(self, path: str | None) -> str | None:
        """None for a path outside the project, which another clone does not have."""
        if not path or is_address(path):
            return path and self._lock.key_of(path)
        return self._lock.key_of(path) if within(path, self._root) or within(path, parent(self._lock.path)) else None

    def _arguments(self, settings: ModelSettings) -> list[str]:
        names = (name for name in os.environ if name == settings.key_env or has_secret_name(name))
        # A short value is part of many words, and the working directory is no secret.
        secrets = [value for value in map(os.environ.__getitem__, names) if value[5:] and not os.path.isdir(value)]
        return [masked(word, secrets) for word in storable_build_arguments(list(map(self._portable, settings.args)))]

    def _portable(self, word: str) -> str:
        """Spells the files that an argument names from the lock. A path that is not on this disk is an image's."""

        def spelled(found: re.Match[str]) -> str:
            if not (re.search(r"[./\\]", found[0]) and found[0] != "/" and os.path.exists(found[0])):
                return found[0]
            key = self._key(found[0])
            return f"{_HERE}/{key}" if key else MASK

        return re.sub(r"[^=,]+", spelled, word)

    def files(self, source: str) -> list[Table]:
        """The fingerprints of a source and of its external data. A file that is not on this disk has none."""
        if source not in self._files:
            self._files[source] = [table for path in self._paths(source) for table in self._fingerprint(path)]
        return self._files[source]

    def _paths(self, source: str) -> Iterator[str]:
        if is_address(source):
            return
        yield source
        with suppress(OSError, OnnxError), self._storage.open(source) as file:
            names = sorted(read_outline(file, reads_nodes=False).weight_files)
            yield from filter(self._key, (beside(source, name) for name in names))

    def _fingerprint(self, path: str) -> Iterator[Table]:
        with suppress(OSError), self._storage.open(path) as file:
            if read_pointer(path, self._storage) is None:
                hashes = fingerprint_table(hash_source(file))
                yield {"path": self._lock.key_of(path), **hashes, "git_blob": _blob_id(file), "sample": sample_of(file)}

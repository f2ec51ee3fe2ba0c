"""Letting the lock's entries stand in for the files that a checkout lacks."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from trtcheck.findings import Finding
from trtcheck.formats.carriers.member import Wrapper
from trtcheck.formats.checkout import Checkout, DvcOutput, read_pointer
from trtcheck.formats.engines import Engine
from trtcheck.formats.libraries.facts import Library
from trtcheck.formats.plan.facts import ABSENT, LFS_POINTER, UNREADABLE, Plan
from trtcheck.formats.provenance import Provenance, State
from trtcheck.formats.triton.repository import Model, read_model
from trtcheck.lock.document import (
    ENGINES,
    FILES,
    LIBRARIES,
    MODELS,
    RECIPE,
    SOURCES,
    Lock,
    fingerprint_of,
    syntax_error_of,
)
from trtcheck.lock.facts import contradicts, file_table, library_from
from trtcheck.lock.recipes import blob_ids, recipe_of, sample_of
from trtcheck.lock.values import Table
from trtcheck.report import Skipped
from trtcheck.rules.load import Load, Slot
from trtcheck.rules.lock import altered_entry, no_entry, overruled_entry, stale_engine
from trtcheck.storage.hashing import hash_source
from trtcheck.storage.overlay import Overlay, RecordedFile
from trtcheck.storage.paths import Location, PathSet, is_address, join, parent, path_key, relative, store_of, within
from trtcheck.storage.source import Fingerprint
from trtcheck.storage.stores import Storage
from trtcheck.text import counted

MAX_HASHED_BYTES = 256 * 1024 * 1024  # in one check; past that, a file is compared by its size and its facts
_WORTH_ASKING_GIT = 4 * 1024 * 1024  # a smaller file is hashed before git has started


class LockedFiles:
    """The lock, held against the checkout. `storage` has the real files only.

    With `only_compares`, no entry stands in for a file, and every present file is hashed.
    """

    def __init__(self, lock: Lock, checkout: Checkout, storage: Storage, *, only_compares: bool = False) -> None:
        self.lock, self._checkout, self._storage = lock, checkout, storage
        self._only_compares = only_compares
        self._hashed_bytes = 0
        self._unhashed: list[str] = []
        self._sampled: list[str] = []
        self._changed: dict[tuple[str, str], bool] = {}  # by a source's key and recorded hash
        self._overruled: dict[str, str] = {}  # by model, the absent file that the lock would have it serve by
        self._directory_hashes: dict[str, str | None] = {}

    @cached_property
    def _absent_configs(self) -> dict[str, str]:
        """The config of each model that was in git when it was locked, and is not here."""
        models = ((path, entry.get("checked_in")) for path, entry in self.lock.by_path(MODELS).items())
        configs = ((path, join(path, config)) for path, config in models if config)
        return {path: config for path, config in configs if not self._storage.has_entry(config)}

    @cached_property
    def never_checked_in(self) -> PathSet:
        """The models that a version 1 lock says are in git, although git ignored them in a way that it missed."""
        suspects = self._absent_configs.items() if self.lock.version == 1 else ()
        return PathSet(path for path, config in suspects if self._checkout.never_had(config))

    @cached_property
    def removed_models(self) -> PathSet:
        """The models whose config was in git and is gone. Their entries must not bring them back."""
        absent = (path for path, config in self._absent_configs.items() if not self._checkout.dvc_output(config))
        return PathSet(path for path in absent if path not in self.never_checked_in)

    def is_deleted(self, path: str) -> bool:
        """Whether it is in a model that was deleted from git, and not only left out of a sparse checkout."""
        configs = (self._absent_configs[model] for model in self.removed_models.above(path))
        return any(not self._checkout.is_left_out(config) for config in configs)

    def is_in_locked_model(self, path: str) -> bool:
        return any(map(self._engine_paths.any_below, self._model_paths.above(path)[-1:]))

    @cached_property
    def _engine_paths(self) -> PathSet:
        return PathSet(path for path, _ in self._live_entries(ENGINES))

    @cached_property
    def _model_paths(self) -> PathSet:
        return PathSet(path for path, _ in self._live_entries(MODELS))

    def stand_in(self, address: str) -> str | None:
        entry = self.lock.find(SOURCES, address)
        return self.lock.path_of(entry["at"]) if entry else None

    def skipped(self) -> Iterator[Skipped]:
        for path in self.removed_models:
            why = f"The model {self.lock.key_of(path)} is gone from the checkout. `trtcheck lock` drops its entries."
            yield Skipped(self.lock.path, self.lock.line_of(MODELS, path), why)
        if self._unhashed:
            why = (
                f"After {MAX_HASHED_BYTES >> 20} MiB, {counted(len(self._unhashed), 'file')} had only the size and "
                "the facts compared with the lock. `trtcheck lock --check` hashes all."
            )
            yield Skipped(self.lock.path, None, why)
        if self._sampled:
            why = (
                f"After {MAX_HASHED_BYTES >> 20} MiB, {counted(len(self._sampled), 'source file')} had only the size "
                "and a sample compared with the lock. `trtcheck check --no-lock` hashes all."
            )
            yield Skipped(self.lock.path, None, why)

    def findings(self, loads: Sequence[Load], checked: PathSet, named: PathSet) -> Iterator[Finding]:
        """Reports where the lock and this checkout would be judged differently, beyond what each file's provenance
        says.
        """
        unusable = PathSet(load.slot.path for load in loads if load.slot.served and _is_unusable(load.engine))
        for section, path in self.lock.altered():
            if (is_address(path) or checked.above(path)) and path not in unusable and not self._only_compares:
                yield altered_entry(self._provenance("altered", section, path), path)
        for model, absent in self._overruled.items():
            yield overruled_entry(self._provenance("stands-in", MODELS, model), absent, model)
        present = (load.slot for load in loads if load.slot.served and load.plan.is_sound_engine)
        for slot in {slot.path: slot for slot in present}.values():
            if (slot.model or slot.path not in named) and self._lacks_entry(slot):
                yield no_entry(slot.path)
        recipes = {load.slot.path: load.engine.provenance for load in loads if load.slot.served}
        for path, provenance in recipes.items():
            source = provenance.recipe.source if provenance and provenance.recipe else None
            if source and (changed := self.changed_sources(path)):
                yield stale_engine(path, source, changed)

    def changed_sources(self, engine: str) -> list[str]:
        """The files of an engine's recorded source that are known to have other bytes now."""
        files = (self.lock.find(ENGINES, engine) or {}).get(RECIPE, {}).get("files", ())
        for file in files:
            if (key := (file["path"], file["sha256"])) not in self._changed:
                self._changed[key] = self._has_changed(self.lock.path_of(file["path"]), file)
        return [self.lock.path_of(file["path"]) for file in files if self._changed[file["path"], file["sha256"]]]

    def _has_changed(self, path: str, recorded: Table) -> bool:
        """Asks the cheapest witness first. An absent file that no pointer names may only be kept elsewhere."""
        if is_address(path):
            return False
        if not self._storage.exists(path):
            output = self._checkout.dvc_output(path)
            is_the_file = output is not None and path_key(output.path) == path_key(path)
            return bool(output and is_the_file and self._dvc_agrees(output, path, fingerprint_of(recorded)) is False)
        if pointer := read_pointer(path, self._storage):
            return bool(pointer.sha256 != recorded["sha256"])
        with suppress(OSError), self._storage.open(path) as source:
            if source.size != recorded["size"] or sample_of(source) != recorded["sample"]:
                return True
            if source.size > _WORTH_ASKING_GIT and self._checkout.blob_id(path) in blob_ids(recorded):
                return False
            if self._may_hash(source.size):
                return bool(hash_source(source).sha256 != recorded["sha256"])
            self._sampled.append(path)
        return False

    def _may_hash(self, size: int) -> bool:
        if not self._only_compares and self._hashed_bytes + size > MAX_HASHED_BYTES:
            return False
        self._hashed_bytes += size
        return True

    def _lacks_entry(self, slot: Slot) -> bool:
        """The lock does not answer for an image, or for a bucket or an archive that it knows nothing of."""
        if self.lock.has(ENGINES, slot.path) or store_of(slot.path) == "image":
            return False
        if is_address(slot.path) or self._storage.archives.holder(slot.path):
            return slot.model is not None and self._engine_paths.any_below(parent(slot.model.path))
        return within(slot.path, parent(self.lock.path))

    def as_served(self, model: Model, config_name: str | None) -> Model:
        """Corrects a model that was read through the overlay. No entry keeps a present engine from being served."""
        if self._only_compares or self._storage.is_contacted(model.path):
            return model
        config = model.config_path if model.config_path and not self._storage.exists(model.config_path) else None
        if config and (error := syntax_error_of(self.lock.find(FILES, config) or {})):
            model = model._replace(syntax_error=error)
        versions = [join(model.path, str(version)) for version in model.versions]
        absent = [path for path in versions if not self._storage.exists(path)]
        if not (config or absent) or not self._storage.is_directory(model.path):
            return model
        if len(absent) == len(model.listing.directories):  # as in a clone: no directory is here, and so no plan
            return model
        real = read_model(model.path, self._storage, config_name)
        hidden = _plan_files(real) - _plan_files(model)
        if not hidden:
            return model
        is_outranked = absent and any(version not in model.versions for version, _ in hidden)
        self._overruled[model.path] = absent[-1] if is_outranked else config or model.path
        # The other files of these versions, such as another GPU's plan, are still the lock's to give.
        return real._replace(contents={name: model.contents[name] for name in real.contents})

    def _live_entries(self, section: str) -> Iterator[tuple[str, Table]]:
        for path, entry in self.lock.by_path(section).items():
            if not self.removed_models.above(path):
                yield path, entry

    @cached_property
    def overlay(self) -> Overlay:
        files = {
            path: RecordedFile(entry["size"], entry.get("text"), is_engine=section == ENGINES)
            for section in (FILES, LIBRARIES, ENGINES)
            for path, entry in self._live_entries(section)
        }
        for section, path in self.lock.altered():
            if section in (ENGINES, LIBRARIES) and not self.removed_models.above(path):
                files[path] = RecordedFile(0, is_engine=section == ENGINES)
        models = self._live_entries(MODELS)
        return Overlay(files, [join(path, name) for path, entry in models for name in ("", *entry["directories"])])

    def engines_for(self, path: str) -> tuple[Engine, ...] | None:
        """Gives a file's engines from its entry. None where the real bytes are there, or no entry is."""
        entry, provenance = self.lock.find(ENGINES, path), self._standing_in(ENGINES, path)
        if provenance is None:
            return None
        if entry is None:
            return (Engine(Location.parse(path), Plan(path, ABSENT), provenance=provenance),)
        recorded = self.lock.engines(path, entry)
        if provenance.state == "pointer-moved":
            first, _ = recorded[0]
            wrapper = Wrapper(first.wrapper.carrier) if first.wrapper else None  # other bytes, for the same loader
            return (Engine(Location.parse(path), Plan(path, ABSENT), provenance=provenance, wrapper=wrapper),)
        provenance = provenance._replace(recipe=recipe_of(self.lock, entry))
        return tuple(
            engine._replace(provenance=provenance._replace(unrecorded=provenance.unrecorded + unrecorded))
            for engine, unrecorded in recorded
        )

    def library_for(self, path: str) -> Library | None:
        entry, provenance = self.lock.find(LIBRARIES, path), self._standing_in(LIBRARIES, path)
        if provenance is None:
            return None
        if provenance.is_unusable:
            return Library(path, opaque=True, provenance=provenance)
        return library_from(path, entry)._replace(provenance=provenance)

    def compared_engines(self, path: str, engines: tuple[Engine, ...]) -> tuple[Engine, ...]:
        """Real engines, marked if their entry is of other bytes, and with its recipe if it is of these."""
        entry, first = self.lock.find(ENGINES, path), engines[0]
        if entry is None or first.plan.kind in (UNREADABLE, LFS_POINTER):
            return engines
        if contradicts(entry, file_table(engines)) or self._has_other_bytes(path, entry):
            return (first._replace(provenance=self._provenance("bytes-differ", ENGINES, path)), *engines[1:])
        if recipe := recipe_of(self.lock, entry):
            provenance = self._provenance("agrees", ENGINES, path)._replace(recipe=recipe)
            return tuple(engine._replace(provenance=provenance) for engine in engines)
        return engines

    def compared_library(self, library: Library) -> Library:
        entry = self.lock.find(LIBRARIES, library.path)
        if entry and not library.absent and self._has_other_bytes(library.path, entry):
            return library._replace(provenance=self._provenance("bytes-differ", LIBRARIES, library.path))
        return library

    def _provenance(self, state: State, section: str, path: str, pointer: str | None = None) -> Provenance:
        return Provenance(state, self.lock.path, self.lock.line_of(section, path), pointer)

    def _has_other_bytes(self, path: str, entry: Table) -> bool:
        recorded = fingerprint_of(entry)
        with suppress(OSError), self._storage.open(path) as source:
            if source.size != recorded.size:
                return True
            # A changed ETag is no proof of other bytes, and hashing an object would download it.
            if recorded.sha256 is None or is_address(path):
                return False
            if self._may_hash(source.size):
                return hash_source(source).sha256 != recorded.sha256
            self._unhashed.append(path)
        return False

    def _standing_in(self, section: str, path: str) -> Provenance | None:
        """How the entry stands for its file. None where the real bytes are there, or no entry is."""
        if self._only_compares or not self.lock.has(section, path) or self._storage.is_contacted(path):
            return None
        entry, is_here = self.lock.find(section, path), self._storage.exists(path)
        pointer = read_pointer(path, self._storage) if is_here else None
        if is_here and pointer is None:
            return None
        if entry is None:
            return self._provenance("altered", section, path)
        if pointer:
            recorded = fingerprint_of(entry)
            # A pointer with extensions gives the size of the transformed bytes, so the hash alone decides.
            agrees = pointer.sha256 == recorded.sha256 if recorded.sha256 else _agrees_in_size(pointer.size, recorded)
            return self._by_pointer(agrees, section, path, path)
        if output := self._checkout.dvc_output(path):
            agrees = self._dvc_agrees(output, path, fingerprint_of(entry))
            return self._by_pointer(agrees, section, path, output.listed_in)
        return self._provenance("stands-in", section, path)

    def _by_pointer(self, agrees: bool | None, section: str, path: str, pointer: str) -> Provenance:
        provenance = self._provenance("pointer-moved" if agrees is False else "stands-in", section, path, pointer)
        return provenance._replace(unrecorded=("hash",)) if agrees is None else provenance

    def _dvc_agrees(self, output: DvcOutput, path: str, recorded: Fingerprint) -> bool | None:
        """Whether a DVC pointer names the recorded bytes. None where the two have no hash in common."""
        is_the_file = path_key(output.path) == path_key(path)
        md5 = recorded.md5 if is_the_file else self._directory_hash(output.path)
        if md5 and output.md5:
            return md5 == output.md5
        return _agrees_in_size(output.size, recorded) if is_the_file else None

    @cached_property
    def _md5s(self) -> dict[str, str | None]:
        sections = (self.lock.by_path(section) for section in (ENGINES, LIBRARIES, FILES))
        return {path: entry.get("md5") for entries in sections for path, entry in entries.items()}

    @cached_property
    def _paths(self) -> PathSet:
        return PathSet(self._md5s)

    def _directory_hash(self, directory: str) -> str | None:
        """Hashes a directory as DVC takes it, from the list of the directory's files."""
        if directory not in self._directory_hashes:
            md5s = {relative(path, directory): self._md5s[path] for path in self._paths.below(directory)}
            listing = json.dumps([{"md5": md5, "relpath": name} for name, md5 in sorted(md5s.items())])
            digest = hashlib.md5(listing.encode(), usedforsecurity=False).hexdigest()
            self._directory_hashes[directory] = f"{digest}.dir" if all(md5s.values()) else None
        return self._directory_hashes[directory]


def _is_unusable(engine: Engine) -> bool:
    return engine.provenance is not None and engine.provenance.is_unusable


def _plan_files(model: Model) -> set[tuple[int, str]]:
    """The version and the name of each listed file that Triton would open on some GPU."""
    names = {model.default_filename, *model.filenames_by_gpu.values()}
    listings = ((version, model.contents.get(str(version))) for version in model.versions)
    return {(version, name) for version, listing in listings if listing for name in names.intersection(listing.files)}


def _agrees_in_size(size: int | None, recorded: Fingerprint) -> bool | None:
    """An equal size proves nothing."""
    return False if size not in (None, recorded.size) else None

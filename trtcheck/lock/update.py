"""From the old lock and the files to the new lock."""

import os
import posixpath
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from trtcheck.checker.project import Project, Request, open_project, with_nested
from trtcheck.checker.targets import Targets, find_targets
from trtcheck.errors import TrtcheckError, reason
from trtcheck.formats.plan.facts import Plan
from trtcheck.formats.triton.repository import version_number
from trtcheck.lock import IMAGES
from trtcheck.lock.comparison import LockedFiles
from trtcheck.lock.document import (
    ENGINES,
    FILES,
    LIBRARIES,
    MAX_LOCK_BYTES,
    MODELS,
    RECIPE,
    SEAL,
    SOURCE,
    SOURCES,
    VERSION,
    Lock,
    Sections,
    lock_text,
    merged,
    read_lock,
)
from trtcheck.lock.facts import BUILD_SETTINGS, PLANS, contradicts, image_from, image_table, plan_tables
from trtcheck.lock.recipes import RecipeWriter
from trtcheck.lock.recording import (
    EntryReader,
    LockContents,
    Progress,
    image_contents,
    is_config,
    project_contents,
    source_contents,
)
from trtcheck.lock.redaction import config_facts
from trtcheck.lock.values import Table
from trtcheck.settings import ModelSettings
from trtcheck.storage.paths import PathSet, base_name, is_address, parent, relative, slashed, store_of, within
from trtcheck.storage.stores import Storage
from trtcheck.storage.writing import replace_content
from trtcheck.targets.target import Measurement

Status = Literal[
    "added",
    "changed",
    "removed",
    "unchanged",
    "kept",  # the file is absent, and its entry stays
    "stale",  # the entry was altered, or a pointer names other bytes, and the file is not here to be read
    "missing",  # neither the file nor an entry is here
]
_OPTIONAL_KEYS = ("checked_in", "text", "syntax_error", "damage", "unread", "problem")
_CURRENT = ("unchanged", "kept")
MAX_WAIT_SECONDS = 30


@dataclass(frozen=True)
class Change:
    """What became of one entry."""

    section: str
    key: str
    status: Status
    tensorrt: str | None = None
    previous_tensorrt: str | None = None
    was_compared: bool = True  # with its file, or with a pointer to it
    source: str | None = None  # of an engine, if this run has found it


@dataclass(frozen=True)
class LockUpdate:
    """A new lock, which has not been written yet."""

    old: Lock
    sections: Sections
    changes: tuple[Change, ...]
    unfetched: TrtcheckError | None = None  # why some images were left as they were

    @property
    def is_current(self) -> bool:
        return not self.old.has_conflict and all(change.status in _CURRENT for change in self.changes)

    def write(self) -> bool:
        """Writes the changes on top of what another run has written meanwhile. False if there were none."""
        old, sections = self.old, self.sections
        if sections == old.sections and old.version == VERSION and not old.has_conflict:
            return False
        try:
            with _turn_to_write(old.path):
                storage = Storage()
                if storage.exists(old.path) and storage.read_text(old.path, MAX_LOCK_BYTES) != old.text:
                    sections = merged(old.sections, sections, read_lock(old.path, storage).sections)
                replace_content(old.path, lock_text(sections).encode())
        except UnicodeEncodeError as error:
            name = ascii(error.object[max(0, error.start - 40) : error.end + 20].split("\n")[-1])
            raise TrtcheckError(f"TOML cannot hold a name that is not UTF-8: {name}. Rename or exclude it.") from error
        except OSError as error:
            raise TrtcheckError(f"{old.path} cannot be written: {reason(error)}.") from error
        return True


@contextmanager
def _turn_to_write(path: str) -> Iterator[None]:
    """Keeps other runs from writing the lock. Making a directory is atomic on every file system."""
    marker, deadline = f"{slashed(os.path.realpath(path))}.writing", time.monotonic() + MAX_WAIT_SECONDS
    while True:
        try:
            os.mkdir(marker)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise TrtcheckError(
                    f"Another trtcheck is writing {path}. If none is running, remove {marker}."
                ) from None
            time.sleep(0.02)
    try:
        yield
    finally:
        os.rmdir(marker)


def update_locks(
    request: Request,
    storage: Storage,
    *,
    at: str | None = None,
    prune: bool = False,
    progress: Progress | None = None,
    recipes: Mapping[str, ModelSettings] | None = {},
) -> list[LockUpdate]:
    """The project's new lock, and then those of the projects inside it. With `recipes` None, no source is sought."""
    request = request._replace(is_locking=True)
    if at is None:
        return [_update(project, prune, progress, recipes) for project in with_nested(open_project(request, storage))]
    if len(request.paths) != 1 or is_address(at):
        raise TrtcheckError("--at takes one source, and a directory of the project: trtcheck lock out --at models")
    project = open_project(request._replace(paths=[at]), storage, search=False)
    source, editor = storage.admit(request.paths[0]), _Editor(project)
    for each in (
        image_contents(source, at, project) if store_of(source) == "image" else [source_contents(source, at, project)]
    ):
        editor.take(each, prune=prune, progress=progress)
    editor.take_recipes(recipes)
    return [editor.result()]


def _update(
    project: Project, prune: bool, progress: Progress | None, recipes: Mapping[str, ModelSettings] | None
) -> LockUpdate:
    targets = find_targets(project)
    unfetched = _unfetched(targets)
    if unfetched and prune:  # it would take the image for one that is gone
        raise unfetched
    editor = _Editor(project)
    for each in project_contents(project, targets):
        editor.take(each, prune=prune, progress=progress)
    editor.take_recipes(recipes)
    return replace(editor.result(), unfetched=unfetched)


def _unfetched(targets: Targets) -> TrtcheckError | None:
    environments = [*(each.environment for each in targets.scoped), targets.fallback]
    images = (environment.target.measured for environment in environments if environment)
    failures = dict.fromkeys(image.failure for image in images if image and image.failure)
    return TrtcheckError("\n".join(failures)) if failures else None


def refresh_entries(paths: Sequence[str], request: Request, recipes: Mapping[str, ModelSettings] = {}) -> str | None:
    """Updates the lock after these models or files have been changed. `recipes` are those of the new engines, by path.

    Returns the lock's path if there is one and it was written.
    """
    request = request._replace(paths=paths, options=request.options._replace(model_repositories=()), no_lock=False)
    storage = Storage()  # a run's own has seen the files as they were
    if not paths or open_project(request, storage, search=False).locked is None:
        return None
    updates = update_locks(request._replace(online=False), storage, recipes=recipes)
    written = [update.old.path for update in updates if update.write()]
    return written[0] if written else None


class _Editor:
    """Applies fresh entries to a copy of the lock."""

    def __init__(self, project: Project) -> None:
        self._project, self._storage = project, project.storage.real
        self._old = _migrated(project.locked) if project.locked else Lock(project.lock_path)
        self._sections = {name: dict(entries) for name, entries in self._old.sections.items()}
        self._agreeing_pointers: set[tuple[str, str]] = set()
        self._statuses: dict[tuple[str, str], Status] = {}
        self._recipes = RecipeWriter(self._old, project.root, self._storage, lambda: project.sources)
        self._plans: dict[str, Plan] = {}
        self._found_sources: dict[str, str] = {}

    def take(self, contents: LockContents, *, prune: bool, progress: Progress | None) -> None:
        entries = (entry for entry in self._sections.get(ENGINES, {}).values() if SEAL not in entry)
        plans = (plan for entry in entries for plan in plan_tables(entry))
        plugins = [plugin["name"] for plan in plans for plugin in plan.get("plugins", ())]
        fresh = EntryReader(contents, self._project, plugins).read(progress)
        for path, why in fresh.unreadable.items():
            raise TrtcheckError(f"{path} cannot be read, so the lock was left as it is: {why}.")
        self._plans |= fresh.plans
        source = self._source_name(contents.source) if contents.source else None
        if source and not fresh.tables and not any(self._from_source(source)):
            raise TrtcheckError(f"Nothing to lock in {contents.source}: no engine or model directory was found.")
        tables = {
            (section, self._old.key_of(path)): entry
            for (section, path), entry in fresh.tables.items()
            if self._is_in_reach(section, path)
        }
        for (section, key), entry in tables.items():
            self._set(section, key, entry, source)
        if contents.source and contents.at and store_of(contents.source) == "remote":
            self._set(SOURCES, self._old.key_of(contents.source), {"at": self._old.key_of(contents.at)})
        for image in contents.images:
            self._take_image(image, prune=prune)
        self._sweep(contents, PathSet(fresh.pointers), prune=prune)
        implied = _directories_of((section, key) for section, keys in self._sections.items() for key in keys)
        for key in (key for section, key in tables if section == MODELS):
            is_whole = prune or bool(source) or is_address(key)
            self._set(MODELS, key, self._with_directories(key, tables[MODELS, key], implied, is_whole=is_whole), source)
        for path in (*fresh.pointers, *contents.absent):
            self._statuses.setdefault((ENGINES, self._old.key_of(path)), "missing")

    def take_recipes(self, recipes: Mapping[str, ModelSettings] | None) -> None:
        """Records the given recipes, and looks for the other engines' sources. No entry is stale for lack of one."""
        if recipes is None:
            return
        for path, settings in recipes.items():
            key = self._old.key_of(path)
            if self._statuses.get((ENGINES, key)) in ("added", "changed", "unchanged"):
                self._set_recipe(key, self._recipes.table(settings))
        entries = self._sections.get(ENGINES, {})
        plans = {self._old.key_of(path): plan for path, plan in self._plans.items()}
        for key in (key for section, key in self._statuses if section == ENGINES and key in entries):
            old, recipe = entries[key].get(RECIPE), {}
            if old and SEAL not in entries[key]:
                recipe = self._recipes.followed(old)
            elif key in plans:
                recipe = self._recipes.found(plans[key], self._old.path_of(key))
            if recipe and recipe != old:
                entries[key] = entries[key] | {RECIPE: recipe}
                self._found_sources[key] = recipe["source"]

    def _set_recipe(self, key: str, recipe: Table) -> None:
        entry = self._sections[ENGINES][key]
        if recipe and recipe != entry.get(RECIPE):
            self._sections[ENGINES][key] = entry | {RECIPE: recipe}
            if self._statuses[ENGINES, key] == "unchanged":
                self._statuses[ENGINES, key] = "changed"

    def _source_name(self, source: str) -> str:
        """Spells a source as entries name it.

        Of a directory outside the project, only the name is the same on every machine.
        """
        is_inside = is_address(source) or within(source, parent(self._old.path))
        return self._old.key_of(source) if is_inside else base_name(source)

    def _from_source(self, source: str) -> Iterator[tuple[str, str]]:
        for section, entries in self._old.sections.items():
            yield from ((section, key) for key, entry in entries.items() if entry.get(SOURCE) == source)

    def _with_directories(self, key: str, entry: Table, implied: set[str], *, is_whole: bool) -> Table:
        """Leaves out the directories that other entries show, so that two new versions do not both edit this one."""
        old = self._old.entries(MODELS).get(key, {})
        names = {*entry["directories"], *(() if is_whole or SEAL in old else old.get("directories", ()))}
        return entry | {"directories": sorted(name for name in names if _key_below(key, name) not in implied)}

    def _take_image(self, image: Measurement, *, prune: bool) -> None:
        key = self._old.key_of(image.root)
        if image.facts and image.is_read:
            entry, old = image_table(image.facts), self._old.entries(IMAGES).get(key)
            if old and SEAL not in old and image_from(old) == image_from(entry):
                self._statuses[IMAGES, key] = "unchanged"
            else:
                self._sections.setdefault(IMAGES, {})[key] = entry
                self._statuses[IMAGES, key] = "changed" if old else "added"
        elif image.facts and prune:
            self._sections[IMAGES].pop(key, None)
            self._statuses[IMAGES, key] = "removed"
        elif image.facts:
            self._statuses[IMAGES, key] = "kept"

    def _is_in_reach(self, section: str, path: str) -> bool:
        """A key must mean the same in every clone."""
        if is_address(path) or within(path, self._project.root) or within(path, parent(self._old.path)):
            return True
        if section == LIBRARIES:  # this machine's own
            return False
        raise TrtcheckError(f"{path} lies outside the project of {self._old.path}. Say what it stands for, with --at.")

    def _set(self, section: str, key: str, entry: Table, source: str | None = None) -> None:
        old = self._old.entries(section).get(key)
        if old and SEAL not in old and _says_the_same(old, entry):
            later = {name: entry[name] for name in BUILD_SETTINGS if name in entry}  # an older trtcheck left them out
            entry, self._statuses[section, key] = old | later, "unchanged"
        else:
            self._statuses[section, key] = "changed" if old else "added"
            if old and SEAL not in old and RECIPE in old and _is_same_engine(old, entry):
                entry = entry | {RECIPE: old[RECIPE]}
        self._sections.setdefault(section, {})[key] = entry | {SOURCE: source} if source else entry

    def _sweep(self, contents: LockContents, pointers: PathSet, *, prune: bool) -> None:
        """Keeps or drops the entries below the contents' paths that got no fresh one."""
        tops, has_left = PathSet(contents.tops), self._source_test(contents)
        for section, key in list(self._unvisited()):
            entry = self._old.entries(section)[key]
            path = self._old.path_of(str(entry.get("at", key)) if section == SOURCES else key)
            is_contacted = self._storage.is_contacted(path)
            was_listed = is_contacted and bool(tops.above(path))  # what a bucket no longer lists is gone
            if store_of(path) == "image":  # only what its targets load is listed
                was_listed = is_contacted and not self._storage.exists(path)
            is_in_scope = tops.above(path) or (is_address(path) and contents.source is None and self._project.is_whole)
            if not (is_in_scope or was_listed) or self._project.nested.above(path):
                continue
            is_gone = prune or has_left(path, entry) or self._has_left_checkout(path, contents)
            if was_listed or (is_gone and path not in pointers and section != SOURCES):
                del self._sections[section][key]
                self._statuses[section, key] = "removed"
            else:
                self._statuses[section, key] = self._status_of_absent(section, key, path)

    def _source_test(self, contents: LockContents) -> Callable[[str, Table], bool]:
        """Tells whether an entry that a source does not have now came from it, or would be served in its place."""
        if contents.source is None:
            return lambda *_: False
        source = self._source_name(contents.source)
        numbers = {
            contents.destination(model.path): [version_number(name) or 0 for name in model.listing.directories]
            for model in contents.models
        }
        models = PathSet(path for path in numbers if numbers[path])

        def has_left(path: str, entry: Table) -> bool:
            if self._storage.is_file(path):
                return False
            for model in models.above(path):
                directory, slash, _ = relative(path, model).partition("/")
                if slash and (version_number(directory) or 0) > max(numbers[model]):
                    return True
            return entry.get(SOURCE) == source

        return has_left

    def _has_left_checkout(self, path: str, contents: LockContents) -> bool:
        """Whether its model was deleted from git, or a DVC directory, which is fetched whole, lacks it."""
        if contents.source or self._project.locked is None:
            return False
        output = self._project.checkout.dvc_output(path)
        if output and self._storage.is_directory(output.path) and not self._storage.has_entry(path):
            return True
        return self._project.locked.is_deleted(path)

    def _unvisited(self) -> Iterator[tuple[str, str]]:
        """A section of a later trtcheck's is left alone."""
        for section in (ENGINES, LIBRARIES, FILES, IMAGES, MODELS, SOURCES):
            entries = self._sections.get(section, {})
            yield from ((section, key) for key in entries if self._statuses.get((section, key), "kept") == "kept")

    def _status_of_absent(self, section: str, key: str, path: str) -> Status:
        locked = self._project.locked
        if SEAL in self._old.entries(section)[key]:
            return "stale"
        if locked is None or section not in (ENGINES, LIBRARIES):
            return "kept"
        found = next(iter(locked.engines_for(path) or ()), None) if section == ENGINES else locked.library_for(path)
        provenance = found.provenance if found else None
        if provenance and provenance.pointer and "hash" not in provenance.unrecorded:
            self._agreeing_pointers.add((section, key))
        return "stale" if provenance and provenance.is_unusable else "kept"

    def result(self) -> LockUpdate:
        changes = [
            Change(
                section,
                key,
                status,
                tensorrt=_tensorrt(section, self._sections.get(section, {}).get(key, {})),
                previous_tensorrt=_tensorrt(section, self._old.entries(section).get(key, {})),
                was_compared=status != "kept" or (section, key) in self._agreeing_pointers,
                source=self._found_sources.get(key) if section == ENGINES else None,
            )
            for (section, key), status in sorted(self._statuses.items())
        ]
        sections = {name: entries for name, entries in self._sections.items() if entries}
        return LockUpdate(self._old, sections, tuple(changes))


def _key_below(model: str, name: str) -> str:
    return name if model == "." else f"{model}/{name}"


def _directories_of(keys: Iterable[tuple[str, str]]) -> set[str]:
    """The keys of the directories that hold a locked file."""
    return {posixpath.dirname(key) for section, key in keys if section in (ENGINES, LIBRARIES, FILES)}


def _migrated(locked: LockedFiles) -> Lock:
    """Brings the entries of version 1 into today's form. Configs lose the values that no rule reads."""
    lock = locked.lock
    if lock.version > 1 and not lock.has_conflict:
        return lock
    sections = {name: {key: dict(entry) for key, entry in entries.items()} for name, entries in lock.sections.items()}
    implied = _directories_of((section, key) for section in sections for key in sections[section])
    for key, entry in sections.get(FILES, {}).items():
        if key.endswith(".pbtxt") and "text" in entry and not entry.keys() & {SEAL, "syntax_error"}:
            text = entry.pop("text")
            entry |= config_facts(text.encode()) if is_config(key) else {}
    for key, entry in sections.get(MODELS, {}).items():
        if SEAL not in entry:
            entry["directories"] = [name for name in entry["directories"] if _key_below(key, name) not in implied]
        if lock.path_of(key) in locked.never_checked_in:
            del entry["checked_in"]
    return replace(lock, sections=sections)


def _tensorrt(section: str, entry: Table) -> str | None:
    """The TensorRT of an entry, or of a carrier's first plan that has one."""
    tables = [] if SEAL in entry else plan_tables(entry) if section == ENGINES else [entry]
    return next((each["tensorrt"] for each in tables if "tensorrt" in each), None)


def _is_same_engine(old: Table, new: Table) -> bool:
    """An engine that has been uploaded has no hash in common with its old entry, so its size and facts decide."""
    shared = next((key for key in ("sha256", "etag") if key in old and key in new), None)
    return bool(old[shared] == new[shared]) if shared else not contradicts(old, new)


def _says_the_same(old: Table, new: Table) -> bool:
    """An entry that was made from a bucket has an ETag, and one from a disk hashes. Either may have later facts."""
    has_lost_a_fact = any(key in old and key not in new for key in _OPTIONAL_KEYS)
    plans, old_plans = new.get(PLANS, {}), old.get(PLANS, {})
    compared = (key for key in new if key != PLANS and (key in old or key not in BUILD_SETTINGS))
    if has_lost_a_fact or any(old.get(key) != new[key] for key in compared):
        return False
    return plans.keys() == old_plans.keys() and all(_says_the_same(old_plans[name], plans[name]) for name in plans)

"""Stage 1: the settings, the lock, and what lies at and around the paths that the user gave."""

import copy
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from trtcheck.checker.search import Index, Inventory, Search, locked_archives, open_path, skip_nested_files
from trtcheck.discovery.file_names import is_deployment_name
from trtcheck.errors import TrtcheckError
from trtcheck.formats.checkout import Checkout
from trtcheck.formats.contents import FileContents, read_contents, recorded_contents
from trtcheck.formats.engines import Engine, read_engines
from trtcheck.formats.libraries.elf import read_library_file
from trtcheck.formats.libraries.facts import Library
from trtcheck.formats.plan.facts import ABSENT, LFS_POINTER
from trtcheck.formats.triton.repository import Model, read_model
from trtcheck.lock import LOCK_FILE
from trtcheck.rules.catalog import RULES, find_rule
from trtcheck.settings import FILE_NAME, Settings, find_settings, load_settings
from trtcheck.storage.paths import (
    PathSet,
    absolute,
    base_name,
    is_address,
    join,
    normalized,
    parent,
    path_from,
    path_key,
    relative,
    store_of,
    within,
)
from trtcheck.storage.stores import Storage, ancestors, is_checkout
from trtcheck.targets.target import Target

if TYPE_CHECKING:
    from trtcheck.lock.comparison import LockedFiles

_USUAL_DIRECTORIES = "deploy deployment docker k8s kubernetes helm charts scripts plugins onnx weights export".split()


class Reader:
    """The readers of formats/, with a memory, and with the lock behind them."""

    def __init__(self, storage: Storage, locked: "LockedFiles | None") -> None:
        self._storage, self._locked = storage, locked
        self._models: dict[tuple[str, str | None], Model] = {}
        self._engines: dict[str, tuple[Engine, ...]] = {}
        self._libraries: dict[str, Library] = {}

    def models(self, paths: Sequence[str], config_name: str | None) -> list[Model]:
        unread = [path for path in paths if (path, config_name) not in self._models]
        for model in self._storage.map(lambda path: read_model(path, self._storage, config_name), unread):
            served = self._locked.as_served(model, config_name) if self._locked else model
            self._models[model.path, config_name] = self._named(served)
        return [self._models[path, config_name] for path in paths]

    def _named(self, model: Model) -> Model:
        """A model at the top of an archive has no directory yet, so only its config names it."""
        archive = self._storage.archives.holder(model.path)
        if archive and archive.inside(model.path) == "/" and model.config and model.config.message.name:
            return model._replace(name=model.config.message.name)
        return model

    def engines(self, paths: Sequence[str]) -> Iterator[tuple[Engine, ...]]:
        """Reads the engines of each file in turn."""
        return self._storage.map(self._engines_of, paths)

    def _engines_of(self, path: str) -> tuple[Engine, ...]:
        if path not in self._engines:
            self._engines[path] = self._read_engines(path)
        return self._engines[path]

    def _read_engines(self, path: str) -> tuple[Engine, ...]:
        if self._locked is None:
            return read_engines(path, self._storage)
        return self._locked.engines_for(path) or self._locked.compared_engines(path, read_engines(path, self._storage))

    def library(self, path: str) -> Library:
        key = self._storage.real_path(path)
        if key not in self._libraries:
            self._libraries[key] = self._read_library(path)
        return self._libraries[key]

    def _read_library(self, path: str) -> Library:
        if self._locked is None:
            return read_library_file(path, self._storage)
        return self._locked.library_for(path) or self._locked.compared_library(read_library_file(path, self._storage))


class Request(NamedTuple):
    """What the command line, or a caller of the API, asks for."""

    paths: Sequence[str] = ()
    options: Target = Target()
    target_names: Sequence[str] = ()
    config: str | None = None
    no_config: bool = False
    ignore: Sequence[str] = ()
    exclude: Sequence[str] = ()
    absent_engines: str | None = None
    absent_default: str = "error"  # where the settings do not say
    deployments: Sequence[str] = ()
    no_lock: bool = False
    online: bool = False  # the addresses in the settings and deployment files are followed too
    is_locking: bool = False  # an address that a directory stands for is then read apart from the project
    image_budget: int | None = None  # in bytes
    lists_containers: bool = True  # the text report needs no list of the containers that fit
    stdin: str = ""  # what a deployment of "-" holds
    arguments: Sequence[str] = ()  # the words that name the target, for the commands that findings suggest
    # What each checkout holds, for a command that opens its project again and writes only inside the checked paths.
    surroundings: dict[object, Inventory] | None = None


@dataclass(frozen=True)
class Project:
    """The checked paths, and the checkout around them, which may hold deployment files and plugin libraries."""

    request: Request
    paths: tuple[str, ...]
    settings: Settings
    inventory: Inventory  # of the checked paths
    storage: Storage
    reader: Reader
    root: str  # the top of the checkout; outside one, the settings' or the working directory
    checkout: Checkout
    lock_path: str
    locked: "LockedFiles | None"  # None with --no-lock too
    compared: "LockedFiles | None" = None  # the lock that present files are held against, also with --no-lock
    lock_damage: str | None = None  # why --no-lock has none to compare with
    nested: PathSet = field(default_factory=PathSet)  # directories that are checked by their own settings or lock

    @property
    def images(self) -> list[str]:
        """The checked paths that are images."""
        return list(PathSet(path for path in self.paths if store_of(path) == "image"))

    @property
    def is_whole(self) -> bool:
        """Whether the project was named, and not only some of its models."""
        return any(within(parent(self.lock_path), path) for path in self.paths) or any(
            is_deployment_name(base_name(path)) for path in self.inventory.deployment_files
        )

    def with_arguments(self, arguments: Sequence[str]) -> "Project":
        """Changes the words that suggested commands repeat. Unlike `replace`, it keeps what was searched."""
        project = copy.copy(self)
        vars(project)["request"] = self.request._replace(arguments=arguments)
        return project

    def owns(self, file: str) -> bool:
        """Whether a file is this project's. Settings or a lock mark off a project within a larger checkout."""
        if self.nested.above(file):
            return False
        marks = (self.settings.path, self.compared and self.lock_path)
        return all(within(file, parent(mark)) for mark in marks if mark) or bool(self.as_given(file))

    @cached_property
    def index(self) -> Index:
        """Of the inventory, which is complete once the targets are found."""
        return Index(self.inventory)

    @cached_property
    def _around(self) -> Inventory:
        search = Search(self.storage, self.settings.excludes, opens_files=False)
        if any(within(self.root, path) for path in self.inventory.walked):
            return search.found
        if is_checkout(self.root, self.storage):
            searched, key = self.request.surroundings, (self.root, self.settings.path)
            if searched is None:
                search.walk(self.root, known=PathSet(self.inventory.walked))
                return search.found
            if key not in searched:
                search.walk(self.root)
                searched[key] = search.found
            return searched[key]
        for directory in _directories(self.paths[0], self.settings, self.storage):
            search.walk(directory, deepest=0)
            for name in _USUAL_DIRECTORIES:
                search.walk(join(directory, name), deepest=3)
        return search.found

    @cached_property
    def deployment_files(self) -> PathSet:
        return _united(self.inventory.deployment_files, self._around.deployment_files)

    @cached_property
    def readmes(self) -> PathSet:
        return _united(self.inventory.readmes, self._around.readmes)

    @cached_property
    def models(self) -> PathSet:
        return _united(self.inventory.models, self._around.models)

    @cached_property
    def libraries(self) -> PathSet:
        return _united(self.inventory.libraries, self._around.libraries)

    @cached_property
    def sources(self) -> PathSet:
        """The models from which an engine could be built."""
        around = [path for path in self._around.sources if not self.siblings.above(path)]
        return _united(self.inventory.sources, around)

    @cached_property
    def siblings(self) -> PathSet:
        """The other projects of the checkout: directories with settings or a lock, and none of the checked paths."""
        marks = (path for path in self._around.settings_files if base_name(path) in (FILE_NAME, LOCK_FILE))
        used = PathSet([*self.paths, self.lock_path, *filter(None, [self.settings.path])])
        return PathSet(directory for directory in map(parent, marks) if not used.any_below(directory))

    @cached_property
    def own_models(self) -> PathSet:
        return PathSet(path for path in self.models if not self.siblings.above(path))

    @cached_property
    def _checked(self) -> PathSet:
        return PathSet(self.paths)

    def as_given(self, path: str) -> str | None:
        """A path in the spelling of the checked path that holds it; None if none does."""
        holders = self._checked.above(path)
        if not holders:
            return None
        below = absolute(path)[len(absolute(holders[0])) :].lstrip("/")
        return join(holders[0], below) if below else holders[0]

    @cached_property
    def _top(self) -> str:
        in_checkout = is_checkout(self.root, self.storage)
        return self.storage.real_path(self.root if in_checkout else os.environ.get("CI_PROJECT_DIR", "."))

    def path_in_checkout(self, path: str) -> str:
        """Spells a path as a code host does."""
        return path if is_address(path) else relative(self.storage.real_path(path), self._top)


def open_project(request: Request, storage: Storage, *, search: bool = True) -> Project:
    """Reads the settings and the lock, and searches the paths.

    Without `search` the paths are not walked, which is enough for finding the targets.
    """
    request = request._replace(options=Target(name=request.options.name).overridden_by(request.options))
    storage = storage.real
    storage.archives.clear()
    storage.image_budget = request.image_budget
    request = request._replace(paths=[storage.admit(path) for path in request.paths])
    repositories = tuple(
        path if is_address(path) else storage.admit_file(path) for path in request.options.model_repositories
    )
    request = request._replace(options=request.options._replace(model_repositories=repositories))
    paths = (*request.paths, *repositories) or (storage.admit_file("."),)
    given = [*paths, *request.options.plugins, *request.deployments, request.options.image or ""]
    storage.network.restrict(given, online=request.online)
    settings = _settings(request, paths, storage)
    directories = _directories(paths[0], settings, storage)
    checkout = Checkout(directories[-1], storage)
    lock_path = _lock_path(paths[0], settings, directories[-1], storage)
    compared, lock_damage = None, None
    try:
        compared = _open_lock(lock_path, request, checkout, storage) if storage.has_entry(lock_path) else None
    except TrtcheckError as error:
        if not request.no_lock:
            raise
        lock_damage = str(error)
    locked = None if request.no_lock else compared
    if locked:
        storage = storage.with_overlay(locked.overlay)
    walker = Search(storage, settings.excludes)
    if search:
        for path in paths:
            if store_of(path) != "image":  # its target says where to look
                open_path(path, walker)
        for path in list(locked_archives(locked.overlay, walker.found.walked, storage)) if locked else ():
            if not settings.excludes(path):
                open_path(path, walker)
        skip_nested_files(walker.found, storage)
    return Project(
        request=request,
        paths=paths,
        settings=settings,
        inventory=walker.found,
        storage=storage,
        reader=Reader(storage, compared),
        root=directories[-1],
        checkout=checkout,
        lock_path=lock_path,
        locked=locked,
        compared=compared,
        lock_damage=lock_damage,
    )


def read_named(paths: Sequence[str], storage: Storage) -> list[FileContents]:
    """Reads single files as a check would: with the plans in an archive, and from the lock where one is absent."""
    found = list(storage.map(partial(read_contents, storage=storage), paths))
    for number, (path, contents) in enumerate(zip(paths, found, strict=True)):
        if store_of(path) == "disk" and (contents.file.plan.kind == LFS_POINTER or not storage.exists(path)):
            locked = open_project(Request([path]), Storage(), search=False).locked
            engines = locked.engines_for(path) if locked else None
            if engines and engines[0].plan.kind != ABSENT:
                found[number] = recorded_contents(engines)
    return found


def with_nested(project: Project) -> Iterator[Project]:
    """The project, and then each directory below it that has settings or a lock of its own.

    They share one storage, so finish with each before asking for the next.
    """
    nested = PathSet(_nested_directories(project))
    outermost = [path for path in nested if len(nested.above(path)) == 1]
    yield replace(project, nested=PathSet(outermost)) if outermost else project
    request = project.request._replace(options=project.request.options._replace(model_repositories=()))
    for directory in outermost:
        yield from with_nested(open_project(request._replace(paths=[directory]), project.storage))


def _nested_directories(project: Project) -> Iterator[str]:
    request = project.request
    if request.target_names:  # they are names of this project's targets
        return
    for path in sorted(project.inventory.settings_files):
        directory = parent(path)
        if within(project.paths[0], directory) or path_key(path) == path_key(project.lock_path):
            continue
        if base_name(path) == LOCK_FILE:
            yield directory
        elif not (request.config or request.no_config):
            own = find_settings(directory, RULES, project.storage)
            if own.path and within(own.path, directory) and path_key(own.path) != path_key(project.settings.path or ""):
                yield directory


def _open_lock(path: str, request: Request, checkout: Checkout, storage: Storage) -> "LockedFiles":
    from trtcheck.lock.comparison import LockedFiles  # with the hashes and the format, it is slow to import
    from trtcheck.lock.document import read_lock

    lock = read_lock(path, storage, partial(checkout.merge_stages, path) if request.is_locking else None)
    return LockedFiles(lock, checkout, storage, only_compares=request.no_lock)


def _directories(path: str, settings: Settings, storage: Storage) -> list[str]:
    """The directories from a path up to the project's root."""
    own, *above = directories = ancestors(path, storage)
    if is_checkout(directories[-1], storage):
        return directories
    return [own, *(directory for directory in above if within(directory, settings.directory))]


def _lock_path(path: str, settings: Settings, root: str, storage: Storage) -> str:
    """The nearest lock. A first one goes beside the settings, or else to the root."""
    usual = normalized(settings.directory if settings.path else root, LOCK_FILE)
    others = [normalized(directory, LOCK_FILE) for directory in _directories(path, settings, storage)]
    nearer = [other for other in others if within(other, parent(usual))]
    return next(filter(storage.has_entry, (*nearer, usual, *others)), usual)


def _settings(request: Request, paths: Sequence[str], storage: Storage) -> Settings:
    if request.config:
        settings = load_settings(request.config, RULES, storage)
    elif request.no_config:
        settings = Settings()
    else:
        settings = _settings_of_all(paths, storage)
    return settings._replace(
        ignore=(*settings.ignore, *(find_rule(name).id for name in request.ignore)),
        exclude_options=tuple(request.exclude),
        absent_engines=request.absent_engines or settings.absent_engines or request.absent_default,
        no_lock=request.no_lock,
    )


def _settings_of_all(paths: Sequence[str], storage: Storage) -> Settings:
    """A path with no settings above it goes by the first path's."""
    settings = find_settings(paths[0], RULES, storage)
    starts = PathSet(path if storage.is_directory(path) else parent(path) for path in paths[1:] if not is_address(path))
    for start in starts:
        own = find_settings(start, RULES, storage).path
        if own and (settings.path is None or absolute(own) != absolute(settings.path)):
            raise TrtcheckError(
                f"{start} has its own settings, {own}, and a run has one settings file. "
                f"Check it apart from {paths[0]}, or choose the settings for both with --config or --no-config."
            )
    return settings


def _united(checked: Sequence[str], around: Sequence[str]) -> PathSet:
    """A search from above the working directory comes back through it, which its paths need not show."""
    return PathSet([*checked, *(path_from(path) if path.startswith(os.pardir) else path for path in around)])

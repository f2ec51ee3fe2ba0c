"""Stage 4: reading the engines in the slots, and the plugin libraries that their targets load."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from compat_matrix.frameworks import ULTRALYTICS
from compat_matrix.runtimes import LINUX_ARM
from trtcheck.checker.placement import Placement
from trtcheck.checker.programs import Programs
from trtcheck.checker.project import Project
from trtcheck.checker.search import Search, is_past_a_limit
from trtcheck.errors import TrtcheckError
from trtcheck.findings import Fix
from trtcheck.formats.carriers.member import ONNX_RUNTIME, Wrapper
from trtcheck.formats.carriers.named_files import named_file
from trtcheck.formats.engines import Engine
from trtcheck.formats.libraries.facts import Library
from trtcheck.formats.plan.facts import ABSENT, ENGINE, UNREADABLE, Plan
from trtcheck.rules.load import DeclaredLibrary, Libraries, Load, Slot
from trtcheck.rules.support import builder_refusal
from trtcheck.storage.paths import Location, PathSet, is_address, parent
from trtcheck.targets.environment import Environment, PluginPath, deployment_of, server_of
from trtcheck.targets.hardware import platform_is_open
from trtcheck.targets.resolve import resolve
from trtcheck.text import path_argument

MAX_LIBRARIES = 200

Progress = Callable[[int, int], None]

_REBUILD_ELSEWHERE = {
    "archive": Fix("Build the engine again for the target, and pack the archive again."),
    "image": Fix("Build the engine again for the target, and then the image that holds it."),
    "remote": Fix("Build it again for the target, upload it, and run `trtcheck lock` if the project has a lock."),
}


class Filled(NamedTuple):
    """A slot with one of its engines."""

    slot: Slot
    engine: Engine


def filled_slots(slots: Sequence[Slot], engines: Mapping[str, Sequence[Engine]], project: Project) -> list[Filled]:
    filled = []
    named: dict[tuple[object, ...], Slot] = {}  # several nodes, and several models, may name one file
    for slot in slots:
        for engine in _engines_in(slot, engines.get(slot.path, ())):
            if other := _named_slot(slot, engine, project):
                named.setdefault((other.path, other.served, other.gpus), other)
            else:
                filled.append(Filled(slot, engine))
    followed = [slot for slot in named.values() if not project.settings.excludes(slot.path)]
    return [*filled, *_read(followed, project)]


def _engines_in(slot: Slot, engines: Sequence[Engine]) -> Sequence[Engine]:
    if slot.presence != "present":
        return [Engine(Location(slot.path), Plan(slot.path, ABSENT))]
    first = engines[0]
    if not slot.wants_bare_plan or first.location.member is None:
        return engines
    # TensorRT is handed the whole file, so the plans in it do not count.
    kind = "unknown" if first.file_kind == ENGINE else first.file_kind
    return [first._replace(location=Location(slot.path), plan=Plan(slot.path, kind), embedded=())]


def _named_slot(slot: Slot, engine: Engine, project: Project) -> Slot | None:
    path = named_file(engine)
    if path is None or slot.wants_bare_plan or engine.plan.damage:
        return None
    is_there = project.storage.is_file(path)
    return slot._replace(path=path, presence="present" if is_there else "absent", backend=None, named_by=slot.path)


def _read(slots: Sequence[Slot], project: Project) -> Iterator[Filled]:
    paths = [slot.path for slot in slots if slot.presence == "present"]
    engines = dict(zip(paths, project.reader.engines(paths), strict=True))
    for slot in slots:
        for engine in _engines_in(slot, engines.get(slot.path, ())):
            yield Filled(slot, engine._replace(wrapper=Wrapper(ONNX_RUNTIME)))


class LibraryFinder:
    """The libraries of one target."""

    def __init__(self, project: Project, environment: Environment | None) -> None:
        self._project, self._environment = project, environment
        self._found: dict[tuple[PluginPath, ...], Libraries] = {}

    def libraries(self, more: tuple[PluginPath, ...] = (), *, searches_project: bool = False) -> Libraries:
        """The libraries that it loads, with `more`, and those that only lie in the project if they may matter."""
        plugins = (*(self._environment.plugins if self._environment else ()), *more)
        if not plugins and not searches_project:
            return Libraries()
        if plugins not in self._found:
            declared = tuple(map(self._declared, plugins))
            self._found[plugins] = Libraries(declared, self._nearby(declared))
        return self._found[plugins]

    def _declared(self, plugin: PluginPath) -> DeclaredLibrary:
        library, environment = self._read(plugin), self._environment
        if library is None or environment is None or environment.image_facts is None:
            return DeclaredLibrary(plugin.written, plugin.route, library)
        from trtcheck.checker.images import look_up_needs  # most runs have no image

        needs = dict(look_up_needs(library, environment, self._project.storage))
        found = frozenset(name for name, is_there in needs.items() if is_there)
        return DeclaredLibrary(
            plugin.written, plugin.route, library, found_needs=found, unmet_needs=frozenset(needs) - found
        )

    def _nearby(self, declared: tuple[DeclaredLibrary, ...]) -> tuple[Library, ...]:
        project = self._project
        beside = Search(project.storage, project.settings.excludes, opens_files=False)
        for each in declared:
            if each.library and not is_address(each.library.path):
                beside.walk(parent(each.library.path), deepest=0)
        is_baked_in = self._environment and self._environment.name in project.images
        paths = list(PathSet([*beside.found.libraries, *(() if is_baked_in else project.libraries)]))[:MAX_LIBRARIES]
        # Links to one file give one library.
        return tuple({library.path: library for library in map(project.reader.library, paths)}.values())

    def _read(self, plugin: PluginPath) -> Library | None:
        arguments = server_of(self._environment).arguments
        if plugin.route == "flag" and "=" in plugin.written and arguments.joined_settings:
            return Library(plugin.written, "Triton misreads the flag.")
        path = self._path_in_image(plugin) or self._path_in_project(plugin)
        return self._project.reader.library(path) if path else None

    def _path_in_image(self, plugin: PluginPath) -> str | None:
        """Finds a plugin library in the measured image. None also where a mount hides the image's file."""
        environment, storage = self._environment, self._project.storage
        if environment is None or environment.image_facts is None or plugin.route == "plugin":
            return None
        if "/" in plugin.written and environment.deployment.host_path(plugin.written, storage):
            return None
        from trtcheck.checker.images import library_in_image

        return library_in_image(plugin.written, environment, storage)

    def _path_in_project(self, plugin: PluginPath) -> str | None:
        written, storage = plugin.written, self._project.storage
        deployment = self._environment.target.deployment if self._environment else None
        if plugin.route == "plugin":
            return written
        if deployment:
            mapped = deployment.host_path(written, storage)
            is_made_by_build = mapped and deployment.makes_files and not storage.has_entry(mapped)
            return None if is_made_by_build else mapped
        if not written.startswith("/") or storage.exists(written):
            return written
        # The path is the server's. Only a user's own word ties it to a file of the same name.
        namesakes = [path for path in self._project.libraries if os.path.basename(path) == os.path.basename(written)]
        return namesakes[0] if len(namesakes) == 1 else None


class TargetLoads(NamedTuple):
    """All that the rules need to know of one placement."""

    placement: Placement
    libraries: Libraries
    loads: tuple[Load, ...]


def load_engines(project: Project, placements: Sequence[Placement], progress: Progress | None) -> list[TargetLoads]:
    slots = (slot for placement in placements for slot in placement.slots)
    paths = list(dict.fromkeys(slot.path for slot in slots if slot.presence == "present"))
    engines = {}
    for path, found in zip(paths, project.reader.engines(paths), strict=True):
        engines[path] = found
        if progress:
            progress(len(engines), len(paths))
    filled = [filled_slots(placement.slots, engines, project) for placement in placements]
    # A file that an EPContext model names is judged as that model uses it, and not again by itself.
    named = PathSet(slot.path for each in filled for slot, _ in each if slot.named_by)
    loads, programs = [], Programs(project)
    for placement, own in zip(placements, filled, strict=True):
        kept = [each for each in own if each.slot.wants_bare_plan or each.slot.path not in named]
        if kept or not own or placement.models:
            loads.append(_target_loads(placement, kept, project, programs))
    return loads


def _target_loads(placement: Placement, filled: Sequence[Filled], project: Project, programs: Programs) -> TargetLoads:
    finder = LibraryFinder(project, placement.environment)
    loads = []
    for slot, engine in filled:
        may_skip_prefix = bool(engine.plan.prefix_bytes) and not slot.wants_bare_plan
        location = project.storage.locate(slot.path, engine.location.member)
        load = Load(
            engine,
            slot,
            placement.environment,
            finder.libraries(slot.plugins, searches_project=bool(engine.plan.plugins)),
            rebuild=_REBUILD_ELSEWHERE.get(location.store) or _rebuild_fix(slot, project),
            location=location,
            skips_prefix=may_skip_prefix
            and (_installs_ultralytics(slot.path, placement.environment, project) or programs.loads_with_ultralytics),
            registers_plugins=bool(engine.plan.plugins) and slot.is_loose and programs.registers_stock_plugins,
            is_past_limit=engine.plan.kind == UNREADABLE and is_past_a_limit(slot.path, project.storage),
        )
        environment = _narrowed(load)
        refusal = builder_refusal(environment, engine.plan) if environment else None
        loads.append(load._replace(environment=environment, rebuild=(refusal and refusal.fix) or load.rebuild))
    return TargetLoads(placement, finder.libraries(), tuple(loads))


def _installs_ultralytics(path: str, environment: Environment | None, project: Project) -> bool:
    from trtcheck.discovery.pins.packages import frameworks_near  # few plans have a prefix

    if ULTRALYTICS in dict(deployment_of(environment).frameworks):
        return True
    return ULTRALYTICS in dict(frameworks_near(path, project.root, project.storage))


def _narrowed(load: Load) -> Environment | None:
    """The target as this engine meets it: the image or build that it needs, and only the GPUs that open its file."""
    environment = load.environment
    if environment and load.is_llm:
        environment = environment.for_llm()
    if environment and environment.target.deepstream and platform_is_open(environment.target) and load.plan.is_for_arm:
        with suppress(TrtcheckError):  # not every release has a build for Jetson
            environment = resolve(environment.target._replace(platform=LINUX_ARM))._replace(target=environment.target)
    if environment and load.slot.gpus:
        environment = environment._replace(gpus=load.slot.gpus)
    return environment


def _rebuild_fix(slot: Slot, project: Project) -> Fix:
    config = slot.model or slot.nvinfer
    subject = path_argument(config.path if config else slot.path)
    return Fix(command=("trtcheck", "rebuild", subject, *project.request.arguments))

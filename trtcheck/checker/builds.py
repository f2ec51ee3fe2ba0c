"""The project's builds and Python programs: the TensorRT of each, and the targets that depend on it."""

from collections.abc import Sequence
from typing import NamedTuple

from compat_matrix.runtimes import Runtime
from trtcheck.checker.project import Project
from trtcheck.checker.scope import platform_of
from trtcheck.discovery.results import Discovery, FoundBuild, PythonProgram
from trtcheck.errors import TrtcheckError
from trtcheck.formats.build_calls import PYTHON_TOOLS
from trtcheck.report import BuildSummary
from trtcheck.storage.paths import join
from trtcheck.targets.environment import Environment
from trtcheck.targets.resolve import resolve
from trtcheck.targets.target import UPGRADES_ALL, Target


class PlacedBuild(NamedTuple):
    """A build, with the environment that it runs in where that is known."""

    build: FoundBuild
    environment: Environment | None = None
    is_guessed: bool = False  # the environment is only a container that has its file

    @property
    def runtime(self) -> Runtime | None:
        """Its TensorRT. An image in which a step replaces that has none that is known."""
        return runtime_of(self.environment)

    @property
    def summary(self) -> BuildSummary:
        build, runtime = self.build, None if self.is_guessed else self.runtime
        return BuildSummary(
            path=build.origin.file,
            line=build.origin.line,
            tool=build.call.tool,
            tensorrt=(runtime and str(runtime.tensorrt)) or None,
            source=build.source,
            output=build.outputs[-1] if build.outputs else None,
            args=build.call.args,
        )

    @property
    def is_certain(self) -> bool:
        """Whether its TensorRT is that one, or one that an upgrade made newer still."""
        doubts = self.environment.deployment.doubts if self.environment else ("",)
        has_doubt = not all(doubt.endswith(UPGRADES_ALL) for doubt in doubts)
        return not (has_doubt or self.is_guessed or self.build.is_from_readme)


class PlacedProgram(NamedTuple):
    """A Python file, with the environments that it runs in."""

    program: PythonProgram
    environments: tuple[Environment, ...]

    @property
    def loads_engines(self) -> bool:
        return any(use.name.endswith("deserialize_cuda_engine") for use in self.program.uses)


class Builds(NamedTuple):
    """All that a project builds with, or calls, TensorRT."""

    builds: tuple[PlacedBuild, ...] = ()
    programs: tuple[PlacedProgram, ...] = ()
    applications: tuple[Environment, ...] = ()  # that have no engine to load yet


def runtime_of(environment: Environment | None) -> Runtime | None:
    is_replaced = environment and environment.deployment.replacements and not environment.target.tensorrt
    return environment.runtime if environment and not is_replaced else None


def find_builds(discovery: Discovery, project: Project) -> Builds:
    """Places what lies in the checked paths, or makes engines for them."""
    places = _Places(project)
    builds = [
        places.of_build(build)
        for build in discovery.builds
        if _is_checked(build.origin.file, project) or any(_is_checked(path, project) for path in build.outputs)
    ]
    programs = [
        PlacedProgram(each, places.of_program(each)) for each in discovery.programs if _is_checked(each.path, project)
    ]
    idle = [target for target in discovery.idle if _is_checked(target.found_at.file, project)]
    if not (project.inventory.models or project.inventory.plans or idle) and project.inventory.walked:
        idle += filter(None, [places.nearest_pin(join(project.inventory.walked[0], "any"))])
    return Builds(tuple(builds), tuple(programs), tuple(filter(None, map(places.resolved, idle))))


def _is_checked(path: str, project: Project) -> bool:
    is_inside = project.as_given(path) or (project.is_whole and project.owns(path))
    return bool(is_inside) and not project.nested.above(path) and not project.settings.excludes(path)


class _Places:
    """Looks up each container and each directory's pins once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._pins: dict[str, Target | None] = {}
        self._resolved: dict[Target, Environment | None] = {}

    def of_build(self, build: FoundBuild) -> PlacedBuild:
        if build.container:
            return PlacedBuild(build, self.resolved(build.container))
        # pip installs no trtexec.
        pinned = self.resolved(self.nearest_pin(build.origin.file)) if build.call.tool in PYTHON_TOOLS else None
        holder = self._holder(build.holders)
        if holder and not (pinned and pinned.runtime):
            return PlacedBuild(build, holder, is_guessed=True)
        return PlacedBuild(build, pinned)

    def of_program(self, program: PythonProgram) -> tuple[Environment, ...]:
        if program.containers:
            return tuple(filter(None, map(self.resolved, program.containers)))
        pinned = self.resolved(self.nearest_pin(program.path))
        chosen = pinned if pinned and pinned.runtime else self._holder(program.holders) or pinned
        return (chosen,) if chosen else ()

    def _holder(self, holders: Sequence[Target]) -> Environment | None:
        """One of the containers that have a file, if all of them have the same TensorRT."""
        found = [each for each in map(self.resolved, holders) if each]
        return found[0] if len({each.library_version for each in found}) == 1 else None

    def nearest_pin(self, file: str) -> Target | None:
        from trtcheck.discovery.pins.packages import directories_above  # many projects have no build

        for directory in directories_above(file, self._project.root):
            if directory not in self._pins:
                self._pins[directory] = self._pinned_in(directory)
            if self._pins[directory]:
                return self._pins[directory]
        return None

    def _pinned_in(self, directory: str) -> Target | None:
        from trtcheck.discovery.pins.packages import pin_files_in

        project = self._project
        files = [file for file in pin_files_in(directory, project.storage) if not project.settings.excludes(file.path)]
        if not files:
            return None
        from trtcheck.discovery.pins.pinned import pinned_target  # with `packaging`, it is slow to import

        return pinned_target(files, platform_of(project))[0]

    def resolved(self, target: Target | None) -> Environment | None:
        if target is None:
            return None
        key = target._replace(name=f"{target.name} {target.found_at}")
        if key not in self._resolved:
            try:
                self._resolved[key] = resolve(target._replace(triton_args=None))
            except TrtcheckError:  # a builder's image that is misspelt is no reason to stop the check
                self._resolved[key] = None
        return self._resolved[key]

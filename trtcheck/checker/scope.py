"""Which of the models and engines that were found a server or an application applies to."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from compat_matrix.runtimes import LINUX_X86
from trtcheck.checker.project import Project
from trtcheck.discovery.file_names import NEVER_A_PLAN, extension_of
from trtcheck.discovery.results import Discovery
from trtcheck.errors import TrtcheckError
from trtcheck.origin import FROM_OPTIONS
from trtcheck.report import Idle, Skipped
from trtcheck.storage.paths import (
    PathSet,
    base_name,
    beside,
    is_address,
    join,
    normalized,
    parent,
    path_key,
    relative,
    store_of,
    within,
)
from trtcheck.targets.environment import Environment
from trtcheck.targets.images import parse_reference
from trtcheck.targets.resolve import wanted_platform
from trtcheck.targets.target import Deployment, Target

# A file below one of these belongs to the directory above it.
_DEPLOYMENT_DIRECTORIES = frozenset(
    "docker dockerfiles containers compose deploy deployment deployments infra ops devops scripts tools bin ci k8s "
    "kubernetes helm chart charts manifests".split()
)
_PROJECT_FILES = ("Dockerfile", "pyproject.toml", "setup.py", "package.json", "requirements.txt", "README.md")

_UNFILLED = r"[${*]"  # a variable with no value, or a masked secret


class DefaultScopes:
    """`found` are the project's models and loose engines, and `targets` those that were discovered."""

    def __init__(self, project: Project, found: PathSet, targets: Sequence[Target]) -> None:
        self._project, self._found = project, found
        local = (each for each in targets if not each.effective_deployment.on_cluster)
        self._homes = PathSet(self._home(each.effective_deployment.pinned_in or each.found_at.file) for each in local)
        self._paths: dict[tuple[str, bool], tuple[str, ...]] = {}

    def _home(self, file: str) -> str:
        root = self._project.root
        if not within(file, root):
            return root
        home = parent(file)
        names = relative(home, root).split("/")
        # Further down than deploy/docker/triton, a directory is a project of its own.
        for levels in (3, 2, 1):
            if len(names) >= levels and names[-levels].lstrip(".").lower() in _DEPLOYMENT_DIRECTORIES:
                return normalized(home, *[os.pardir] * levels)
        return home

    def of(self, target: Target) -> tuple[str, ...]:
        """The paths that a target applies to. No paths mean everything."""
        file = target.found_at.file
        home = top = self._home(file)
        while not self._found.any_below(top) and not within(self._project.root, top):
            top = parent(top)
        if target.effective_deployment.on_cluster:  # a cluster serves what any team puts on its volumes
            return () if within(self._project.root, top) else (top,)
        key = (path_key(top), top == home)
        if key not in self._paths:
            self._paths[key] = self._own_paths(top, is_home=top == home)
        if self._paths[key] == (top,) and within(self._project.root, top):
            return ()
        return self._paths[key] or (file,)  # which holds no model

    def _own_paths(self, top: str, *, is_home: bool) -> tuple[str, ...]:
        found = self._found.below(top)
        foreign = PathSet(path for path in found if self._is_foreign(path, top, is_home=is_home))
        if not foreign:
            return (top,)
        own = []
        for path in found:
            if path not in foreign:
                while not foreign.any_below(parent(path)):
                    path = parent(path)
                own.append(path)
        return tuple(PathSet(own))

    def _is_foreign(self, path: str, top: str, *, is_home: bool) -> bool:
        """Whether it lies in a directory with a container of its own or, seen from a sibling, in another project."""
        if any(not within(top, home) for home in self._homes.above(path)):
            return True
        # A model's parent is its repository, where a README is no sign of a project.
        directory = parent(parent(path)) if path in self._project.models else parent(path)
        while not is_home and not within(top, directory):
            if any(self._project.storage.exists(join(directory, name)) for name in _PROJECT_FILES):
                return True
            directory = parent(directory)
        return False


def loose_engines(project: Project) -> PathSet:
    """The engines outside every Triton model.

    What a DeepStream config names is taken from them when they are placed.
    """
    inventory = project.inventory
    found = (*inventory.plans, *inventory.named_files, *inventory.dangling_plans)
    return PathSet(path for path in found if not project.models.above(path))


def is_application(target: Target) -> bool:
    return bool(target.deployment and target.deployment.is_application)


def platform_of(project: Project) -> str:
    """The one for which markers are read."""
    with suppress(TrtcheckError):  # reported when the targets are looked up
        return wanted_platform(project.settings.defaults.overridden_by(project.request.options)) or LINUX_X86
    return LINUX_X86


def with_pins(discovery: Discovery, project: Project, *, keeps_idle: bool) -> Discovery:
    """Adds the applications that Python pins make.

    Only the directories above an engine are looked at, so a pin with nothing to judge is never read.
    """
    engines = loose_engines(project)
    if not (engines or keeps_idle or project.request.target_names):
        return _without_applications(discovery)
    from trtcheck.discovery.pins.packages import directories_above, pin_files_in

    expected = [join(project.paths[0], "any.engine")] * keeps_idle
    one_in_each = {parent(path): path for path in (*engines, *expected)}.values()
    directories = PathSet(each for path in one_in_each for each in directories_above(path, project.root))
    installed = PathSet(discovery.installed)
    targets, skipped = list(discovery.targets), list(discovery.skipped)
    for directory in sorted(directories):
        found = [file for file in pin_files_in(directory, project.storage) if not project.settings.excludes(file.path)]
        if any(file.path in installed and file.pins for file in found):
            why = "A container installs the requirements in this directory."
            skipped += [Skipped(file.path, None, why) for file in found if file.pins and file.path not in installed]
        elif found:
            from trtcheck.discovery.pins.pinned import pinned_target  # with `packaging`, it is slow to import

            target, passed_over = pinned_target(found, platform_of(project))
            targets += filter(None, [target])
            skipped += passed_over
    return discovery._replace(targets=tuple(targets), skipped=tuple(dict.fromkeys(skipped)))


def _without_applications(discovery: Discovery) -> Discovery:
    why = "It runs no server, and no engine lies outside a model."
    idle = (Idle.at(each.found_at, why) for each in discovery.targets if is_application(each))
    servers = tuple(each for each in discovery.targets if not is_application(each))
    applications = tuple(filter(is_application, discovery.targets))
    return discovery._replace(
        targets=servers, idle=applications, skipped=tuple(dict.fromkeys((*discovery.skipped, *idle)))
    )


class ApplicationEngines:
    """Shares out the loose engines. `served` are the paths that servers say they serve."""

    def __init__(self, project: Project, targets: Sequence[Target], served: PathSet) -> None:
        self._project = project
        self._engines = loose_engines(project)
        self._unserved = PathSet(path for path in self._engines if not served.above(path))
        self._files = [each.effective_deployment.pinned_in or each.found_at.file for each in targets]
        self._default_scopes = DefaultScopes(project, self._unserved, targets)

    def of(self, target: Target, stated: Sequence[str]) -> list[str]:
        """The engines that an application loads. `stated` are the paths that the settings give every target."""
        engines = self._own(target)
        limits = PathSet(stated)
        return [path for path in engines if not limits or limits.above(path)]

    def _own(self, target: Target) -> list[str]:
        pinned_in = target.effective_deployment.pinned_in
        if pinned_in is None:
            mounts = target.deployment.mounts if target.deployment else ()
            if held := self._engines.below(*(mount.host for mount in mounts if mount.host)):
                return held
        if self._project.request.deployments:
            return list(self._unserved)
        if pinned_in:
            return self._by_nearest[path_key(parent(pinned_in))]
        paths = self._default_scopes.of(target)
        return self._unserved.below(*paths) if paths else list(self._unserved)

    @cached_property
    def _by_nearest(self) -> dict[str, list[str]]:
        """The engines, by the nearest directory above them that has an application."""
        homes = PathSet(map(parent, self._files))
        engines = defaultdict(list)
        for path in self._unserved:
            for home in homes.above(path)[-1:]:
                engines[path_key(home)].append(path)
        return engines


class Scope(NamedTuple):
    """The paths that a target applies to."""

    paths: tuple[str, ...] = ()  # none means everything
    named: tuple[str, ...] = ()  # repositories that the user named
    mounted: tuple[str, ...] = ()  # repositories that a deployment file names
    unread: tuple[str, ...] = ()  # addresses that may not be contacted, and that the lock does not have
    is_stated: bool = False  # the target says what it serves, so its paths are no guess
    image: str | None = None  # the one that holds the paths
    at_run_time: tuple[str, ...] = ()  # repositories that the image serves and does not hold
    repositories: tuple[str, ...] | None = None  # where not all of its models count, the directories of those that do

    def coverage(self) -> Callable[[str], bool]:
        """Tells whether it applies to a path."""
        paths = PathSet(self.paths)
        return lambda path: bool(paths.above(path)) if paths else store_of(path) != "image"

    def among(self, found: PathSet) -> list[str]:
        return found.below(*self.paths) if self.paths else list(found)


class Scopes:
    """Works out the scopes of one project's targets."""

    def __init__(self, project: Project, environments: Sequence[Environment]) -> None:
        self._project, self._storage = project, project.storage
        self._servers = [each for each in environments if not is_application(each.target)]
        self._applications = [each.target for each in environments if is_application(each.target)]
        discovered = [each.target for each in self._servers if each.target.deployment]
        self._default_scopes = DefaultScopes(project, self._found, discovered)

    def of(self, environment: Environment) -> Scope:
        """An address that was locked with --at is answered by the directory that stands for it, unless it is read."""
        if is_application(environment.target):
            return self._of_application(environment.target)
        scope = self._of_pipeline(self._in_project(environment), environment)
        if not (self._project.is_whole and self._is_own(environment.target)):
            return scope
        answered, unread = [], []
        for address in environment.addresses:
            stand_in = self._project.locked and self._project.locked.stand_in(address)
            if stand_in and (self._project.request.is_locking or not self._storage.network.may_contact(address)):
                answered.append(stand_in)
            elif not re.search(_UNFILLED, address) and self._storage.can_answer(address):
                answered.append(address)
            else:
                unread.append(address)
        if answered:
            stated = scope.paths if scope.is_stated else ()
            paths, mounted = dict.fromkeys([*stated, *answered]), dict.fromkeys([*scope.mounted, *answered])
            scope = scope._replace(paths=tuple(paths), mounted=tuple(mounted), is_stated=True)
        return scope._replace(unread=tuple(unread))

    def _of_pipeline(self, scope: Scope, environment: Environment) -> Scope:
        """Limits a DeepStream container to the Triton models that it is given, or that a config of its own names."""
        target = environment.target
        _, tag, family = parse_reference(target.image or "")
        if family != "deepstream" or target.deployment is None or target.paths or environment.arguments.repositories:
            return scope
        covers, roots = scope.coverage(), []
        for config, root in self._project.inventory.server_configs.items():
            if covers(config) or not scope.is_stated:
                places = (
                    target.deployment.host_path(root, self._storage),
                    beside(config, root),
                    *self._namesakes([root]),
                )
                roots.append(next((path for path in places if path and self._storage.is_directory(path)), ""))
        if "" in roots:  # it serves a repository that cannot be placed
            return scope
        given = scope.paths if scope.is_stated and re.search("triton|gc", tag) else ()
        paths = tuple(dict.fromkeys((*scope.paths, *roots))) if scope.paths else ()
        return scope._replace(paths=paths, repositories=(*given, *roots))

    def _is_own(self, target: Target) -> bool:
        """Whether this project's lock answers for the addresses that the target serves."""
        project = self._project
        if target.deployment is None or project.request.deployments or project.settings.deployments:
            return project.settings.path is None or bool(project.request.config) or project.owns(project.settings.path)
        return project.owns(target.found_at.file)

    def _of_application(self, target: Target) -> Scope:
        """The engines themselves, so that no model or pipeline in the same directory comes with them."""
        stated = [match for path in target.paths for match in self._storage.glob(path)]
        engines = self._application_engines.of(target, stated)
        return Scope(tuple(engines) or (target.found_at.file,))  # that file holds no engine

    @cached_property
    def _application_engines(self) -> ApplicationEngines:
        scopes = map(self._in_project, self._servers)
        served = PathSet(path for scope in scopes if scope.is_stated for path in scope.paths)
        return ApplicationEngines(self._project, self._applications, served)

    def empty_repositories(self, environment: Environment) -> list[str]:
        """The repositories that it is told to serve and that hold no model, while the project has some that nobody
        serves.
        """
        empty = [] if is_application(environment.target) else self._empty(self._as_stated(environment))
        return empty if empty and self._has_unserved else []

    def _empty(self, scope: Scope) -> list[str]:
        repositories = PathSet((*scope.mounted, *scope.named))
        has_single_models = scope.mounted and len(scope.paths) > len(scope.mounted)  # mounted over the repository
        if has_single_models or not scope.is_stated:
            return []
        bare = (path for path in scope.paths if path in repositories or not self._found.any_below(path))
        return [path for path in bare if not is_address(path) and self._has_no_directory(path)]

    def _has_no_directory(self, path: str) -> bool:
        try:
            return not self._storage.listing(path).directories
        except OSError:
            return False

    @cached_property
    def _served(self) -> PathSet:
        """What the servers say that they serve, and is not empty."""
        scopes = [scope for scope in map(self._as_stated, self._servers) if scope.is_stated]
        empty = {path for scope in scopes for path in self._empty(scope)}
        return PathSet(path for scope in scopes for path in scope.paths if path not in empty)

    @cached_property
    def _has_unserved(self) -> bool:
        inventory = self._project.inventory
        return any(not self._served.above(path) for path in (*inventory.models, *inventory.plans))

    def _in_project(self, environment: Environment) -> Scope:
        """An empty mount is filled at deploy time, as one that does not exist is, so it says nothing by itself."""
        scope, target = self._as_stated(environment), environment.target
        if not (scope.mounted and self._empty(scope)) or self._served or environment.addresses:
            return scope
        return Scope() if self._project.request.deployments else self._around(target)

    def _around(self, target: Target) -> Scope:
        return Scope(self._default_scopes.of(target))

    def _as_stated(self, environment: Environment) -> Scope:
        target = environment.target
        named = tuple(target.model_repositories)
        paths = tuple(match for path in target.paths for match in sorted(set(self._storage.glob(path))) or [path])
        if named and not paths and target.origins.get("model_repositories") == FROM_OPTIONS:
            return Scope(named=named)
        if paths or named:
            return Scope(paths + named, named, is_stated=True)
        if target.deployment is None:
            return Scope()
        scope = self._of_deployment(target.deployment, environment.arguments.repositories)
        if scope.is_stated or self._project.request.deployments:
            return scope
        around = scope if scope.paths else self._around(target)
        # A mount that is yet to be generated is not the repository that another container mounts.
        mapped = (target.deployment.host_path(path, self._storage) for path in environment.arguments.repositories)
        generated = tuple(filter(None, mapped))
        is_taken = generated and self._found and all(map(self._mounted.above, around.among(self._found)))
        # But engines may be copied into it, so any that exist are judged.
        return Scope(generated) if is_taken and not self._may_have_engines else around

    @cached_property
    def _may_have_engines(self) -> bool:
        patterns = (join(glob.escape(model), "[0-9]*", "*") for model in self._project.models)
        names = (base_name(path) for pattern in patterns for path in self._storage.glob(pattern))
        return bool(self._project.inventory.plans) or any(extension_of(name) not in NEVER_A_PLAN for name in names)

    @cached_property
    def _mounted(self) -> PathSet:
        """The repositories that the project's containers are seen to mount."""
        return PathSet(
            path
            for each in self._servers
            if each.target.deployment
            for path in self._of_deployment(each.target.deployment, each.arguments.repositories).mounted
        )

    def _of_deployment(self, deployment: Deployment, served: Sequence[str]) -> Scope:
        """The scope that a container's mounts give it. `served` are the repositories as the server sees them."""
        mapped = (deployment.host_path(path, self._storage) for path in served)
        mounted = tuple(path for path in mapped if path and self._storage.is_directory(path))
        mounts = [
            mount.host
            for mount in deployment.mounts
            if mount.host and (not served or any(within(mount.container, path) for path in served))
        ]
        holding = [mount for mount in mounts if self._found.any_below(mount) or self._is_repository(mount)]
        remote = [path for path in served if is_address(path) and self._project.models.below(path)]
        paths = tuple(dict.fromkeys([*mounted, *holding, *remote]))
        return Scope(paths or self._namesakes(served), mounted=mounted, is_stated=bool(paths))

    @cached_property
    def _found(self) -> PathSet:
        inventory = self._project.inventory
        configs = (config.path for config in inventory.nvinfer_configs)
        return PathSet([*self._project.models, *inventory.plans, *inventory.named_files, *configs])

    def _is_repository(self, path: str) -> bool:
        """Whether a mount holds models. It lies outside the checked paths, so the search has not seen it."""
        patterns = ("config.pbtxt", "*/config.pbtxt", "*/[0-9]*/model.plan")
        return any(any(self._storage.glob(join(glob.escape(path), pattern))) for pattern in patterns)

    @cached_property
    def _repositories_by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for repository in PathSet(map(parent, self._project.models)):
            by_name[base_name(repository)].append(repository)
        return by_name

    def _namesakes(self, served: Sequence[str]) -> tuple[str, ...]:
        """A cluster's volumes cannot be followed, but /models/vision points at the one repository called vision."""
        namesakes = [self._repositories_by_name.get(base_name(path), []) for path in served]
        if any(len(paths) != 1 for paths in namesakes):
            return ()
        return tuple(paths[0] for paths in namesakes)

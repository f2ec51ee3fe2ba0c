"""Stage 2: the targets, looked up in the matrix, each with what it applies to, and the settings that none uses."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from compat_matrix.runtimes import TRITON
from compat_matrix.table import NotInMatrixError
from trtcheck.checker.builds import Builds, find_builds
from trtcheck.checker.project import Project, Request, open_project
from trtcheck.checker.scope import Scope, Scopes, is_application, platform_of, with_pins
from trtcheck.checker.search import Search
from trtcheck.discovery.file_names import is_deployment_name
from trtcheck.discovery.results import Discovery
from trtcheck.errors import TrtcheckError, reason
from trtcheck.findings import Finding
from trtcheck.origin import NOWHERE
from trtcheck.report import Idle, Skipped
from trtcheck.rules.conflicts import unchecked_release, unmatched_path, unused_settings
from trtcheck.rules.layout import empty_repository
from trtcheck.settings import FILE_NAME
from trtcheck.storage.paths import PathSet, absolute, base_name, beside, is_address, parent, within
from trtcheck.storage.stores import Storage, ancestors
from trtcheck.targets.environment import Environment
from trtcheck.targets.images import image_runtime, release_of
from trtcheck.targets.resolve import DEFAULT_NAME, named_targets, resolve, select_targets, server_arguments
from trtcheck.targets.target import RUNTIME_FIELDS, Target
from trtcheck.text import listed, quoted

STDIN = "<stdin>"


def find_deployments(project: Project, *, keeps_idle: bool = False) -> Discovery:
    """Finds the containers and pins. An application with no engine to load is left out, unless `keeps_idle`."""
    named = project.request.deployments or project.settings.deployments
    discovery = _find_containers(named, project)
    mounted = (mount.host for target in discovery.targets for mount in target.effective_deployment.mounts if mount.host)
    served = (beside(config, root) for config, root in project.inventory.server_configs.items())
    Search(project.storage, project.settings.excludes, project.inventory).add_hidden([*mounted, *served])
    return discovery if named else with_pins(discovery, project, keeps_idle=keeps_idle)


def _find_containers(named: Sequence[str], project: Project) -> Discovery:
    if not (named or project.deployment_files or project.readmes):
        return Discovery()
    # It brings a YAML parser along, which a bare model repository does not need.
    from trtcheck.discovery import discover

    if not named:
        paths = [path for path in project.deployment_files if is_deployment_name(base_name(path)) or project.owns(path)]
        settings = project.settings
        is_named = (
            settings.targets or settings.defaults.overridden_by(project.request.options).given().keys() & RUNTIME_FIELDS
        )
        readmes = list(filter(project.owns, project.readmes))
        found = discover.discover(
            paths, project.root, project.storage, platform_of(project), readmes=readmes, needs_targets=not is_named
        )
        mentions = (each for each in found.mentions if project.owns(each.path))
        return found._replace(
            targets=tuple(each for each in found.targets if not _is_a_siblings(each, project)),
            skipped=tuple(each for each in found.skipped if not project.siblings.above(each.path)),
            mentions=tuple(each for each in mentions if not project.siblings.above(each.path)),
        )
    texts = {}
    for path in named:
        try:
            if path == "-":
                texts[STDIN] = project.request.stdin
            else:
                texts[path] = project.storage.read_text(path, discover.MAX_DEPLOYMENT_FILE_BYTES)
        except OSError as error:
            raise TrtcheckError(f"The deployment {path} cannot be read: {reason(error)}.") from error
    return discover.read_deployments(texts, project.root, project.storage, platform_of(project))


def find_conflicts(discovery: Discovery, environments: Sequence[Environment], project: Project) -> Iterator[Finding]:
    """Reports releases that the files name and no target has. One for each file and release."""
    checked = list(dict.fromkeys(each.runtime.name for each in environments if each.runtime))
    environments = [each for each in environments if not _has_own_library(each, discovery)]
    releases = set(map(_release_of, environments))
    # A target that names only a library stands for every image that has it.
    libraries = {each.runtime.tensorrt.version for each in environments if each.runtime and not _release_of(each)}
    libraries.discard(())
    named = [
        (target.found_at.file, target.found_at.line, target.image or "", True)
        for target in discovery.targets
        if _concerns(target, project)
    ]
    named += [(mention.path, mention.line, mention.image, False) for mention in discovery.mentions]
    said = set()
    for path, line, image, is_replaced in named:
        release = release_of(image)
        if release and release not in releases and (path, release) not in said:
            said.add((path, release))
            if not _has_library_of(image, libraries):
                yield unchecked_release(path, line, image, checked, is_replaced=is_replaced)


def _concerns(target: Target, project: Project) -> bool:
    """Whether a container may serve this project. Another project's does not if it says that it serves other files."""
    file = target.origins["image"].file
    hosts = [mount.host for mount in target.effective_deployment.mounts if mount.host]
    if project.owns(file) or not hosts:
        return not project.nested.above(file)
    own = (host for host in hosts if not project.nested.above(host))
    return any(within(host, path) or within(path, host) for host in own for path in project.paths)


def _is_a_siblings(target: Target, project: Project) -> bool:
    """Whether it is another project's container, and mounts and serves only that project's models and files."""
    deployment = target.effective_deployment
    hosts = [mount.host for mount in deployment.mounts if mount.host]
    is_apart = all(map(project.siblings.above, (target.found_at.file, *hosts)))
    if not (is_apart and any(map(project.models.any_below, hosts))):
        return False
    # A volume or a store may hold this project's models.
    served = server_arguments(target.triton_args or "", None).repositories
    return all(deployment.host_path(path, project.storage) for path in served)


def _has_own_library(environment: Environment, discovery: Discovery) -> bool:
    """Whether it is an application as it was found, which checks nothing for a server with the same TensorRT."""
    target = environment.target
    found = (each for each in discovery.targets if each.name == target.name and is_application(each))
    return any(all(getattr(each, name) == getattr(target, name) for name in RUNTIME_FIELDS) for each in found)


def _release_of(environment: Environment) -> tuple[str, str] | None:
    if environment.release:
        return release_of(f"{TRITON}:{environment.release}")
    target = environment.target
    return release_of(f"deepstream:{target.deepstream}" if target.deepstream else target.image or "")


def _has_library_of(image: str, libraries: set[tuple[int, ...]]) -> bool:
    with suppress(NotInMatrixError):
        return image_runtime(image, "").tensorrt.version in libraries
    return False


def check_settings(project: Project, targets: Sequence[Target]) -> Iterator[Finding]:
    """Reports settings that have no effect. Raises TrtcheckError for a target that applies to nothing at all."""
    request, inventory = project.request, project.inventory
    if not (inventory.walked or inventory.named_files or inventory.models or inventory.nvinfer_configs):
        return  # nothing was searched: `add` asks about a path that it has yet to make
    for target in targets:
        yield from _check_paths(target, project)
    if not (request.config or request.no_config):
        for path in inventory.settings_files:
            is_used = absolute(path) == absolute(project.settings.path or "") or project.nested.above(path)
            if base_name(path) == FILE_NAME and not is_used:
                yield unused_settings(path, parent(path))


def _check_paths(target: Target, project: Project) -> Iterator[Finding]:
    storage, name = project.storage, target.name or ""
    for field in ("paths", "model_repositories"):
        written = [path for path in getattr(target, field) if not is_address(path)]
        unmatched = [path for path in written if not storage.has_entry(path) and not any(storage.glob(path))]
        origin = target.origins.get(field, NOWHERE)
        if unmatched and len(unmatched) == len(getattr(target, field)):
            raise TrtcheckError(
                f"{origin}: the {field} of the target {quoted(name)} match nothing: {listed(map(quoted, unmatched))}."
            )
        for path in unmatched:
            yield unmatched_path(origin.file, origin.line, name, path)


class ScopedTarget(NamedTuple):
    """A target, and the part of the project that it applies to."""

    environment: Environment
    scope: Scope

    def skipped(self, why: str) -> Skipped | None:
        """Lists the target as skipped. None for the target of the options, which no file names."""
        target = self.environment.target
        origin = target.found_at or next(iter(target.origins.values()), NOWHERE)
        return Idle.at(origin, why) if origin.line else None


class Targets(NamedTuple):
    """All targets of a run."""

    scoped: tuple[ScopedTarget, ...]
    fallback: Environment | None = None  # judges what the others do not apply to
    checks_the_rest: bool = True  # false with --target
    skipped: tuple[Skipped, ...] = ()
    conflicts: tuple[Finding, ...] = ()
    builds: Builds = Builds()
    moves_builds: bool = False  # the targets are a runtime to move to, so the builds are held against it


def find_targets(project: Project) -> Targets:
    """An image among the paths is a target of its own, and the project's targets do not apply to it."""
    own = tuple(image_target(address, project) for address in project.images)
    if len(own) == len(PathSet(project.paths)):
        named_targets([each.environment.target for each in own], project.request.target_names)
        return Targets(own, checks_the_rest=False)
    targets = _project_targets(project)
    return targets._replace(scoped=(*targets.scoped, *own))


def image_target(address: str, project: Project) -> ScopedTarget:
    from trtcheck.checker.images import (
        TargetImages,
        served_repositories,  # most runs have no image
    )

    environment = resolve(TargetImages(project).own_target(address))
    inside, outside = served_repositories(address, environment, project.storage)
    scope = Scope(tuple(inside) or (address,), mounted=tuple(inside), at_run_time=tuple(outside), image=address)
    return ScopedTarget(environment, scope)


def _environment(target: Target, project: Project, *, is_chosen: bool = True) -> Environment:
    if target.image is None:
        return resolve(target)
    from trtcheck.checker.images import TargetImages

    return resolve(TargetImages(project).measured(target, is_chosen=is_chosen))


def _project_targets(project: Project) -> Targets:
    settings, request = project.settings, project.request
    discovery = find_deployments(project)
    # Named deployments are the targets. Declared targets stand beside those that the settings name, and replace others.
    declared = () if request.deployments else settings.targets
    uses_discovery = not declared or settings.deployments
    discovered = discovery.targets if uses_discovery else ()
    targets = select_targets(declared, settings.defaults, discovered, request.options)
    chosen = {target.name for target in named_targets(targets, request.target_names)}
    environments = [_environment(target, project, is_chosen=target.name in chosen) for target in targets]
    scopes = Scopes(project, environments)
    scoped, duplicates = _distinct(
        [ScopedTarget(each, scopes.of(each)) for each in environments if each.name in chosen]
    )
    skipped = [*discovery.skipped, *duplicates]
    if not uses_discovery:
        # Another release is reported as a conflict, but a pool that the settings lack is not.
        skipped += [
            (Skipped if target.gpus else Idle).at(target.found_at, "The settings name the targets.")
            for target in discovery.targets
        ]
    asks_what_if = request.options.given().keys() & RUNTIME_FIELDS
    return Targets(
        scoped,
        fallback=None if request.target_names else _fallback(project, targets),
        checks_the_rest=not request.target_names,
        skipped=tuple(skipped),
        builds=find_builds(discovery, project),
        moves_builds=bool(asks_what_if),
        conflicts=(
            *(() if asks_what_if else find_conflicts(discovery, environments, project)),
            *check_settings(project, [each.environment.target for each in scoped]),
            *(
                empty_repository(path, each.environment.name)
                for each in scoped
                for path in scopes.empty_repositories(each.environment)
            ),
        ),
    )


def _distinct(targets: list[ScopedTarget]) -> tuple[tuple[ScopedTarget, ...], list[Skipped]]:
    """Containers that would get the same verdicts are one target."""
    firsts: dict[object, ScopedTarget] = {}
    duplicates = []
    for scoped in targets:
        environment, target = scoped.environment, scoped.environment.target
        key: object = environment.name
        if target.deployment:
            key = (
                environment.runtime and environment.runtime._replace(image=None),
                frozenset(environment.gpus),
                (environment.platform, target.driver, environment.allow_host_code, environment.plugins),
                environment.arguments._replace(repositories=()),
                target.deployment,
                target.measured and target.measured.root,
                scoped.scope,
            )
        first = firsts.setdefault(key, scoped)
        if first is not scoped:
            duplicates.append(Idle.at(target.found_at, f"It is the same as the target {first.environment.name}."))
    return tuple(firsts.values()), duplicates


def _fallback(project: Project, others: list[Target]) -> Environment | None:
    """What the options and the top of the settings say, if they say anything."""
    targets = select_targets((), project.settings.defaults, (), project.request.options)
    if not targets:
        return None
    is_taken = any(other.name == DEFAULT_NAME for other in others)
    return _environment(targets[0]._replace(name="other") if is_taken else targets[0], project)


def environments_for(path: str, request: Request, storage: Storage) -> list[Environment]:
    """The targets that would apply to a path, which need not exist yet."""
    existing = next(directory for directory in ancestors(path, storage) if storage.is_directory(directory))
    targets = find_targets(open_project(request._replace(paths=[existing]), storage, search=False))
    applying = [target.environment for target in targets.scoped if target.scope.coverage()(path)]
    if applying or targets.fallback is None:
        return applying
    return [targets.fallback]


def environment_for_log(request: Request, storage: Storage) -> Environment | None:
    """A log may come from anywhere, so the project's targets count only when one is named."""
    if request.target_names or request.deployments:
        return find_targets(open_project(request, storage, search=False)).scoped[0].environment
    targets = select_targets((), Target(), (), request.options)
    if targets and targets[0].image:
        return _environment(targets[0], open_project(request._replace(no_config=True), storage, search=False))
    return resolve(targets[0]) if targets else None

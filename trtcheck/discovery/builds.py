"""The builds that a project's containers, scripts and Python files run, each followed to where its engine goes."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property, partial

from trtcheck.discovery.launch import traced
from trtcheck.discovery.project import LeftOut, ProjectFiles, UnreadableError
from trtcheck.discovery.results import FoundBuild, PythonProgram
from trtcheck.discovery.service import RunStep, Service, StageCopy
from trtcheck.discovery.shell_words import SCRIPT_DIRECTORY, SHELLS, START_DIRECTORY, joined_path
from trtcheck.discovery.targets import environment_of
from trtcheck.discovery.variables import is_resolved
from trtcheck.formats.build_calls import PYTHON_TOOLS, BuildCall, read_call
from trtcheck.formats.python import PythonFile, read_python
from trtcheck.origin import Origin
from trtcheck.secrets import has_secret_name, masked, masked_build_arguments
from trtcheck.storage.paths import PathSet, normalized, parent, path_key
from trtcheck.targets.target import Deployment, Target

Locate = Callable[[str], str | None]  # from a path as a builder sees it to the project's

MAX_MODULES = 300  # that are followed from one program

_USES = re.compile(
    r"""^[ \t]*(?:from +([\w.]+) +)?import +\(?\s*([\w., ]+)|["']([\w./-]{1,200}\.py)["']""", re.MULTILINE
)
_ENGINE_NAME = re.compile(r".*\.(plan|engine|trt)")


class BuildFinder:
    """Collects the builds and the Python programs of one project. `python` has the files that mention TensorRT."""

    def __init__(self, project: ProjectFiles, python: Mapping[str, str]) -> None:
        self._project, self._texts = project, python
        self._paths = PathSet(python)
        self._found: dict[tuple[object, ...], FoundBuild] = {}
        self._runners: dict[str, list[Service]] = defaultdict(list)  # by Python file
        self._environments: dict[tuple[int, bool], Target | None] = {}
        self._used: dict[str, list[str]] = {}
        self._parsed: dict[tuple[str, ...], PythonFile] = {}

    def find(self) -> tuple[tuple[FoundBuild, ...], tuple[PythonProgram, ...]]:
        for service, steps in self._project.runs:
            self._add_run(service, [*traced(service, service.steps, self._project), *steps])
            for stage in service.stages:
                self._add_run(stage, traced(stage, stage.steps, self._project))
        self._add_host_steps()
        programs = tuple(self._programs())
        # A program that runs in an image with TensorRT and in one without builds only in the first.
        able = {each.origin for each in self._found.values() if not _is_unknown(each)}
        kept = (each for each in self._found.values() if not (_is_unknown(each) and each.origin in able))
        builds = sorted(kept, key=lambda each: (each.origin.file, each.origin.line or 0))
        return tuple(builds), programs

    # What runs where

    def _add_run(self, service: Service, steps: Sequence[RunStep]) -> None:
        secrets = service.secrets | {value for name, value in service.variables.items() if has_secret_name(name)}
        for number, step in enumerate(steps):
            for origin, call in self._calls(step, service):
                paths = _moved(_absolute(call.output, step.directory), steps[number + 1 :] if call.output else ())
                view = Deployment(tuple(service.mounts), working_directory=step.directory)
                locate = partial(view.host_path, storage=self._project.storage)
                build = FoundBuild(
                    origin,
                    call._replace(args=tuple(masked(word, secrets) for word in call.args)),
                    container=self._environment(service, call) or _unknown_container(service),
                    source=call.source and locate(call.source),
                    outputs=self._moved_on_host(
                        [path for path in map(locate, paths) if path], service.origins.get("triton_args")
                    ),
                    deliveries=tuple(each for path in paths for each in self._deliveries(service, path)),
                    is_from_readme=service.is_from_readme,
                )
                self._add(build)

    def _calls(self, step: RunStep, service: Service) -> Iterator[tuple[Origin, BuildCall]]:
        """The build that a step is, or those of the Python program that it starts."""
        if call := step.call or _call_of(step):
            yield step.origin, call
            return
        view = Deployment(tuple(service.mounts), working_directory=step.directory)
        script, argv = self._python_script(step, view)
        pending = [script] if script else []
        for path in pending:
            pending += [each for each in self._used_by(path) if each not in pending][: MAX_MODULES - len(pending)]
            if path not in self._texts:
                continue
            self._runners[path].append(service)
            home = view.container_path(parent(path)) or "${script}"
            for line, call in self._python(path, argv if path == script else ()).builds:
                if not call.container:
                    yield Origin(path, line), _with_home(call, home)

    def _add_host_steps(self) -> None:
        """Adds what scripts run themselves, and what they run in a container that another file describes."""
        named = self._containers
        in_containers = {build.origin for build in self._found.values()}
        # In a README, what follows the start of a shell is typed into it.
        opened = [
            (each.origins["image"], each)
            for each, steps in self._project.runs
            if each.is_from_readme and _is_shell(each, steps)
        ]
        opened += [
            (step.origin, named[name])
            for name, step in self._project.host_steps
            if name in named and step.words[-1] in SHELLS
        ]
        for name, step in self._project.host_steps:
            is_readme = step.origin.file.lower().endswith(".md")
            earlier = [
                each for at, each in opened if at.file == step.origin.file and (at.line or 0) < (step.origin.line or 0)
            ]
            service = named.get(name) if name else earlier[-1] if earlier and is_readme else None
            if service:
                directory = posixpath.join(service.working_directory, step.directory if name else "")
                before = set(self._found)
                self._add_run(service, traced(service, [step._replace(directory=directory)], self._project))
                for key in self._found.keys() - before if is_readme else ():
                    self._found[key] = self._found[key]._replace(is_from_readme=True)
            elif (call := _call_of(step)) and step.origin not in in_containers:
                locate = partial(self._on_host, step) if not name else lambda _: None
                self._add_on_host(step.origin, call, locate, is_from_readme=is_readme)

    @cached_property
    def _containers(self) -> dict[str, Service]:
        return {alias: service for service, _ in self._project.runs for alias in service.aliases}

    def _add_on_host(self, origin: Origin, call: BuildCall, locate: Locate, *, is_from_readme: bool = False) -> None:
        output = call.output and locate(call.output)
        build = FoundBuild(
            origin,
            call,
            holders=() if is_from_readme else self._holders(origin.file, for_python=call.tool in PYTHON_TOOLS),
            source=call.source and locate(call.source),
            outputs=self._moved_on_host([output] if output else [], origin),
            is_from_readme=is_from_readme,
        )
        self._add(build)

    def _add(self, build: FoundBuild) -> None:
        """Makes one build of the candidates that a script's branches give for one engine."""
        args = tuple(word.replace(START_DIRECTORY, ".").replace(SCRIPT_DIRECTORY, ".") for word in build.call.args)
        call = build.call._replace(args=masked_build_arguments(args))
        key = (build.origin, build.container and (build.container.image, build.container.tensorrt), call.output)
        if earlier := self._found.get(key):
            optional = call.optional | earlier.call.optional | set(call.args).symmetric_difference(earlier.call.args)
            call = call._replace(
                args=tuple(dict.fromkeys((*earlier.call.args, *call.args))) if optional else call.args,
                optional=frozenset(optional),
            )
            build = build._replace(
                outputs=tuple(dict.fromkeys(earlier.outputs + build.outputs)),
                deliveries=tuple(dict.fromkeys(earlier.deliveries + build.deliveries)),
            )
        self._found[key] = build._replace(call=call)

    def _environment(self, service: Service, call: BuildCall | None) -> Target | None:
        for_python = call is None or call.tool in PYTHON_TOOLS
        if (id(service), for_python) not in self._environments:
            self._environments[id(service), for_python] = environment_of(service, self._project, for_python=for_python)
        return self._environments[id(service), for_python]

    @cached_property
    def _mounted(self) -> tuple[PathSet, dict[str, list[Service]]]:
        by_path = defaultdict(list)
        for service, _ in self._project.runs:
            for host in {path_key(mount.host) for mount in service.mounts if mount.host and not service.only_builds}:
                by_path[host].append(service)
        return PathSet(by_path), by_path

    def _holders(self, path: str, *, for_python: bool) -> tuple[Target, ...]:
        hosts, by_path = self._mounted
        call = None if for_python else BuildCall("trtexec")
        found = (self._environment(service, call) for host in hosts.above(path) for service in by_path[host])
        return tuple(dict.fromkeys(filter(None, found)))

    # Where an engine goes

    def _on_host(self, step: RunStep, written: str) -> str | None:
        return self._project.host_path(joined_path(step.directory, written), step.origin.file, is_new=True)

    def _moved_on_host(self, paths: list[str], after: Origin | None) -> tuple[str, ...]:
        """Adds the places that later lines of the same script copy or move an engine to."""
        for step in self._host_moves.get(after.file, ()) if after and paths else ():
            if after and (step.origin.line or 0) >= (after.line or 0):
                operands = [word for word in step.words[1:] if not word.startswith("-")]
                located = [f"{self._on_host(step, word)}{'/' * word.endswith('/')}" for word in operands]
                paths += [each for path in paths if (each := _destination(path, located))]
        return tuple(dict.fromkeys(map(normalized, paths)))

    @cached_property
    def _host_moves(self) -> dict[str, list[RunStep]]:
        moves = defaultdict(list)
        for name, step in self._project.host_steps:
            if not name and step.words[0] in ("cp", "mv"):
                moves[step.origin.file].append(step)
        return moves

    def _deliveries(self, builder: Service, path: str) -> Iterator[tuple[Origin, str]]:
        """The containers that get a file: the builder itself, those that share its volume, and later stages."""
        yield builder.origins["image"], path
        for directory, volume in builder.volumes.items():
            shared = _rebased(path, directory, volume) or ""
            for origin, name, home in self._volumes.get(volume.partition("/")[0], ()):
                if place := _rebased(shared, name, home):
                    yield origin, place
        for origin, copy in self._copies.get(builder.stage, ()):
            if place := _destination(path, [copy.source, copy.destination], merges=True):
                yield origin, place

    @cached_property
    def _volumes(self) -> dict[str, list[tuple[Origin, str, str]]]:
        users = defaultdict(list)
        for service, _ in self._project.runs:
            for directory, volume in service.volumes.items():
                users[volume.partition("/")[0]].append((service.origins["image"], volume, directory))
        return users

    @cached_property
    def _copies(self) -> dict[Origin, list[tuple[Origin, StageCopy]]]:
        copies = defaultdict(list)
        for service, _ in self._project.runs:
            for copy in service.copies:
                copies[copy.stage].append((service.origins["image"], copy))
        return copies

    # Python

    def _python(self, path: str, argv: Sequence[str] = ()) -> PythonFile:
        key = (path, *argv)
        if key not in self._parsed:
            self._parsed[key] = read_python(self._texts[path], argv)
        return self._parsed[key]

    def _python_script(self, step: RunStep, view: Deployment) -> tuple[str | None, Sequence[str]]:
        """The file of the project that a step starts, and its arguments."""
        words = step.words if self._texts else ()
        for number, word in enumerate(words[:6]):
            is_module = number and (words[number - 1] == "-m" or re.fullmatch(r"[\w.]+:\w+", word))
            name = word.partition(":")[0].replace(".", "/") + ".py" if is_module else word
            if name.endswith(".py") and (
                number == 0 or re.match(r"python|uv|poetry|gunicorn|torchrun", posixpath.basename(words[0]))
            ):
                host = view.host_path(name, self._project.storage)
                is_found = host and self._project.storage.is_file(host)
                # A file that no mount explains is the project's one file of that name.
                path = self._paths.get(host) or host if host and is_found else self._named(name)
                if path or not is_module:
                    return path, words[number + 1 :]
        return None, ()

    def _named(self, name: str) -> str | None:
        files = self._by_name.get(posixpath.basename(name), [])
        return files[0] if len(files) == 1 else None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for path in self._texts:
            files[os.path.basename(path)].append(path)
        return files

    def _used_by(self, path: str) -> list[str]:
        """The project's files that a Python file imports, or names in a string to start them."""
        if path not in self._used:
            names = []
            for module, members, file in _USES.findall(self._text(path)):
                modules = [module, *(f"{module}.{each.split()[0]}" for each in members.split(",") if each.strip())]
                names += [file] if file else [f"{each.strip('.').replace('.', '/')}.py" for each in modules if each]
            starts = self._project.starting_points(path)
            near = ([normalized(start, name) for start in starts] for name in dict.fromkeys(names))
            found = (next(filter(self._project.storage.is_file, paths), None) for paths in near)
            self._used[path] = [self._paths.get(each) or each for each in found if each]
        return self._used[path]

    def _text(self, path: str) -> str:
        with suppress(UnreadableError):  # the search has listed it as skipped
            return self._texts.get(path) or self._project.text(path)
        return ""

    def _programs(self) -> Iterator[PythonProgram]:
        """Yields each file that uses the API, and adds the builds of those that no container is seen to run."""
        for path in self._texts:
            parsed, runners = self._python(path), self._runners.get(path, ())
            if parsed.unread:
                line, why = parsed.unread
                self._project.left_out.append(
                    LeftOut(Origin(path, line), f"The Python file cannot be parsed: {why}.", "")
                )
            for line, call in parsed.builds:
                step = RunStep(("",), Origin(path, line), START_DIRECTORY)
                if service := self._containers.get(call.container):
                    self._add_run(service, [step._replace(directory=service.working_directory, call=call)])
                elif call.container:
                    self._add(FoundBuild(step.origin, call))
                elif not runners:
                    self._add_on_host(step.origin, _with_home(call, SCRIPT_DIRECTORY), partial(self._on_host, step))
            if parsed.uses:
                containers = dict.fromkeys(filter(None, (self._environment(each, None) for each in runners)))
                holders = () if containers else self._holders(path, for_python=True)
                yield PythonProgram(path, parsed.uses, tuple(containers), holders)


def _call_of(step: RunStep) -> BuildCall | None:
    call = read_call(step.words)
    return call and call._replace(lines=dict(zip(step.words, step.lines, strict=False)))


def _is_shell(service: Service, steps: Sequence[RunStep]) -> bool:
    """Whether the container starts a shell to type into."""
    return not (service.entrypoint or service.command) or [step.words[-1] for step in steps] in (
        [name] for name in SHELLS
    )


def _unknown_container(service: Service) -> Target:
    """A container whose TensorRT is not known. It is still not the host, whose pins would say."""
    deployment = Deployment(unknown_runtime=f"{service.origins['image']} names an image that is not known.")
    origin = service.origins["image"]
    return Target(name=service.name, image="unknown", origins={"image": origin}, deployment=deployment, found_at=origin)


def _is_unknown(build: FoundBuild) -> bool:
    return build.call.tool in PYTHON_TOOLS and build.container is not None and build.container.image == "unknown"


def _with_home(call: BuildCall, home: str) -> BuildCall:
    """Fills in the directory of the Python file."""
    source, output = (path and path.replace("${script}", home) for path in (call.source, call.output))
    return call._replace(source=source, output=output)


def _absolute(path: str | None, directory: str) -> str | None:
    return posixpath.normpath(posixpath.join(directory, path)) if path else None


def _moved(path: str | None, later: Sequence[RunStep]) -> list[str]:
    """A container's path, and those that its later steps copy or move the file to."""
    paths = [path] if path else []
    for step in later:
        if step.words[0] in ("cp", "mv", "install"):
            operands = [posixpath.join(step.directory, word) for word in step.words[1:] if not word.startswith("-")]
            paths += [each for old in paths if (each := _destination(old, operands)) and each not in paths]
    return paths


def _destination(path: str, operands: Sequence[str], *, merges: bool = False) -> str | None:
    """Where a copy with these operands puts a file. With `merges`, only a directory's contents are copied."""
    *sources, destination = operands or [""]
    for source in map(posixpath.normpath, sources):
        if fnmatchcase(posixpath.normpath(path), source) and is_resolved(source):
            is_renamed = len(sources) == 1 and _ENGINE_NAME.fullmatch(destination)
            return posixpath.normpath(
                destination if is_renamed else posixpath.join(destination, posixpath.basename(path))
            )
        is_inside = not merges and destination.endswith("/")
        if moved := _rebased(path, source, posixpath.join(destination, posixpath.basename(source) * is_inside)):
            return moved
    return None


def _rebased(path: str, old: str, new: str) -> str | None:
    """A path below `old`, as it is below `new`."""
    is_below = path.startswith(f"{old.rstrip('/')}/")
    return posixpath.normpath(f"{new}/{path[len(old) :].lstrip('/')}") if is_below else None

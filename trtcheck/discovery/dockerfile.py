"""Dockerfiles: their instructions, the container that each stage makes, and which stages are deployed."""

import copy
import glob
import json
import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from trtcheck.discovery.pins.packages import installs_in
from trtcheck.discovery.project import LeftOut, ProjectFiles, UnreadableError
from trtcheck.discovery.service import RunStep, Service, StageCopy, note_commands, note_copy
from trtcheck.discovery.shell import Shell
from trtcheck.discovery.shell_words import SHELLS, inline_script, split_words, unwrapped
from trtcheck.discovery.variables import is_resolved, substitute
from trtcheck.formats.build_calls import read_call
from trtcheck.origin import Origin
from trtcheck.storage.paths import absolute, join, normalized
from trtcheck.storage.stores import Storage
from trtcheck.targets.images import parse_reference
from trtcheck.targets.target import Deployment

_DIRECTIVE = re.compile(r"\s*#\s*(syntax|escape|check)\s*=\s*(\S.*)", re.IGNORECASE)
_WORD = re.compile(r"""(?:\d*<<-?[ \t]*)?(?:\$\(\([^()]*\)\)|"(?:\\.|[^"\\])*"?|'[^']*'?|\\.|[^\s"'\\])+""")
_HEREDOC = re.compile(r"\d*<<(-?)\s*([^<\s][^<]*)")

_MAY_BUILD = re.compile(r"python[\d.]*|(ba)?sh|cp|mv|.*\.(sh|py)")

MAX_STAGES = 100
MAX_COPIES = 5000  # of files and directories that COPY names, or passes through to match a pattern

_NAME = re.compile(r"(?i)(docker|container)file(?!.*\.(md|rst|py|go|dockerignore)$)")
_FIRST_INSTRUCTION = re.compile(r"(?:[ \t\r]*(?:#.*)?\n)*[ \t]*(?:ARG \w+(?:=|\s*\n)|FROM (?:--|\S+[:/]))")
_FOR_DEVELOPERS = re.compile(r"(.*[-_])?(test(s|ing)?|dev(el|elop|elopment)?|debug|lint|ci)([-_].*)?")


@dataclass(frozen=True)
class Instruction:
    """One instruction, with its continued lines joined."""

    keyword: str
    text: str
    line: int
    heredocs: tuple[str, ...] = ()


def json_words(text: str) -> list[str] | None:
    try:
        words = json.loads(text) if text.startswith("[") else None
    except (ValueError, RecursionError):
        return None
    return words if isinstance(words, list) and all(isinstance(word, str) for word in words) else None


def _escape_character(lines: list[str]) -> str:
    for line in lines:
        directive = _DIRECTIVE.match(line)
        if directive is None:
            break
        if directive[1].lower() == "escape":
            return directive[2][0]
    return "\\"


def _heredoc_openings(keyword: str, text: str) -> list[re.Match[str]]:
    """Finds the heredocs that an instruction opens. Only a whole, unquoted word opens one."""
    if keyword not in ("RUN", "COPY", "ADD", "ONBUILD") or "<<" not in text or json_words(text):
        return []
    return [opening for word in _WORD.findall(text) if (opening := _HEREDOC.fullmatch(word))]


def _heredoc(opening: re.Match[str], lines: Iterator[tuple[int, str]], path: str, start: int) -> str:
    name = re.sub(r"""["'\\]""", "", opening[2])
    body: list[str] = []
    for _, line in lines:
        if (line.lstrip("\t") if opening[1] else line) == name:
            return "\n".join(body)
        body.append(line)
    raise UnreadableError(path, "no line ends its heredoc", start)


def _continued(first: str, lines: Iterator[tuple[int, str]], escape: str) -> str:
    parts = [first.rstrip()]
    while parts[-1].endswith(escape):
        parts[-1] = parts[-1].removesuffix(escape)
        parts.append(next((line.rstrip() for _, line in lines if _has_content(line)), ""))
    return "".join(parts)


def _has_content(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def instructions(path: str, text: str, first_line: int = 1) -> Iterator[Instruction]:
    all_lines = [line.removesuffix("\r") for line in text.split("\n")]
    escape, lines = _escape_character(all_lines), enumerate(all_lines, first_line)
    for number, line in lines:
        if _has_content(line):
            keyword, rest, *_ = [*_continued(line, lines, escape).split(None, 1), "", ""]
            keyword = keyword.upper()
            heredocs = tuple(_heredoc(opening, lines, path, number) for opening in _heredoc_openings(keyword, rest))
            yield Instruction(keyword, rest, number, heredocs)


@dataclass
class Stage:
    """The image as it is after the instructions read so far."""

    name: str
    origin: Origin
    service: Service
    arguments: dict[str, str] = field(default_factory=dict)
    has_command: bool = False  # of its own, not its parent's
    runs_commands: bool = False
    is_parent: bool = False
    is_copied_from: bool = False

    @property
    def variables(self) -> dict[str, str]:
        return self.arguments | self.service.variables


class ImageBuild:
    """Applies a Dockerfile's instructions, for one build context."""

    def __init__(self, path: str, context: str, storage: Storage, arguments: Mapping[str, str]) -> None:
        self.path, self.context, self.storage, self.given = path, context, storage, arguments
        self.stages: list[Stage] = []
        self._outer: dict[str, str] = {}
        self._copies = 0
        self._line = 1

    @property
    def _origin(self) -> Origin:
        return Origin(self.path, self._line)

    def stage(self, name: str) -> Stage | None:
        return next((stage for stage in reversed(self.stages) if name and stage.name == name.lower()), None)

    def apply(self, instruction: Instruction) -> None:
        self._line = instruction.line
        if instruction.keyword == "ARG":
            self._declare(instruction.text)
        elif instruction.keyword == "FROM":
            self._start_stage(split_words(instruction.text, self._outer))
        elif self.stages:
            self._change(self.stages[-1], instruction)

    def _declare(self, text: str) -> None:
        scope = self.stages[-1].arguments if self.stages else self._outer
        for word in split_words(text, self.stages[-1].variables if self.stages else scope):
            name, has_default, default = word.partition("=")
            value = self.given.get(name, default if has_default else self._outer.get(name))
            if value is not None:
                scope[name] = value

    def _start_stage(self, words: list[str]) -> None:
        if len(self.stages) == MAX_STAGES:
            raise UnreadableError(self.path, f"it has more than {MAX_STAGES} stages", self._line)
        image, *alias = [word for word in words if not word.startswith("--")] or [""]
        stage = Stage(alias[-1].lower() if alias else "", self._origin, Service(self.path, image))
        if parent := self.stage(image):
            parent.is_parent = True
            stage.service, stage.arguments = copy.deepcopy(parent.service), dict(parent.arguments)
            stage.runs_commands = parent.runs_commands
        else:
            stage.service.origins["image"] = self._origin
            if is_resolved(image) and not parse_reference(image).family:
                stage.service.working_directory = "/"
        for platform in _option(words, "--platform"):
            stage.service.set_platform(platform, self._origin)
        stage.service.stage = self._origin
        self.stages.append(stage)

    def _change(self, stage: Stage, instruction: Instruction) -> None:
        service, keyword, text = stage.service, instruction.keyword, instruction.text
        service.custom_image |= keyword in ("RUN", "COPY", "ADD")
        if keyword == "ENV":
            words = split_words(text, stage.variables)
            is_legacy = bool(words) and "=" not in words[0]
            for assignment in [f"{words[0]}={' '.join(words[1:])}"] if is_legacy else words:
                name, _, value = assignment.partition("=")
                service.set_variable(name, value, self._origin)
        elif keyword == "WORKDIR":
            directory = "".join(split_words(text, stage.variables))
            service.working_directory = posixpath.join(service.working_directory, directory)
        elif keyword in ("COPY", "ADD"):
            self._copy(stage, instruction)
        elif keyword == "RUN":
            stage.runs_commands = True
            run = _run_commands(instruction, stage.variables)
            note_commands(service, run, self._origin)
            programs = [unwrapped(command)[0] for command in run]
            service.steps += _steps(programs, self._origin, service.working_directory)
            service.installs += installs_in(programs, self._origin, partial(self._project_file, service, text))
        elif keyword in ("CMD", "ENTRYPOINT"):
            listed = json_words(text)
            words = ["sh", "-c", text] if listed is None else listed
            if keyword == "CMD":
                stage.has_command = True
                service.set_command(None, words, self._origin)
            else:
                service.set_command(words, service.command if stage.has_command else None, self._origin)

    def _project_file(self, service: Service, run: str, path: str) -> str | None:
        """The file that a RUN sees at `path`. One that it binds for itself is looked for in the context."""
        view = Deployment(tuple(service.mounts), working_directory=service.working_directory)
        candidates = [view.host_path(path, self.storage)]
        if "type=bind" in run:
            name = posixpath.basename(path)
            sources = [each for each in re.findall(r"\b(?:source|src)=([^,\s]+)", run) if each.endswith(name)]
            candidates += [join(self.context, each.lstrip("/")) for each in (*sources, name)]
        found = (each for each in candidates if each and "\0" not in each and self.storage.is_file(each))
        return next(map(normalized, found), None)

    def _copy(self, stage: Stage, instruction: Instruction) -> None:
        service, text = stage.service, instruction.text
        words = split_words(text, stage.variables)
        listed = [substitute(word, stage.variables) for word in json_words(text[max(0, text.find("[")) :]) or ()]
        *sources, destination = listed or [word for word in words if not word.startswith("--")] or [""]
        if instruction.heredocs:
            name = re.sub(r"^\d*<<-?", "", sources[-1]) if sources and destination.endswith("/") else ""
            path = posixpath.normpath(posixpath.join(service.working_directory, destination, name))
            service.mount(None, path, self._origin)
            service.inline_files[path] = instruction.heredocs[-1]
            return
        images = _option(words, "--from")
        for source in sources:
            if images:
                self._copy_from(images[0], service, posixpath.normpath(posixpath.join("/", source)), destination)
            elif "$" in source or "://" in source or "\0" in source:
                self._place(service, source, destination, is_visible=False)
            else:
                for host in self._matches(self.context, source):
                    self._place(service, host, destination, is_visible=True)

    def _copy_from(self, image: str, service: Service, source: str, destination: str) -> None:
        """What the other stage took from the project is still the project's."""
        other = self.stage(image) or next((s for number, s in enumerate(self.stages) if str(number) == image), None)
        mounts = list(other.service.mounts) if other else []
        host = Deployment(tuple(mounts)).host_path(source, self.storage)
        hosts = [match for match in self._matches(*os.path.split(host)) if self.storage.exists(match)] if host else []
        inside = [mount for mount in mounts if mount.container.startswith(f"{source.rstrip('/')}/")]
        if other:
            other.is_copied_from = True
            into = posixpath.join(service.working_directory, destination)
            service.copies.append(
                StageCopy(other.origin, source, into, other.service.image, other.service.origins["image"])
            )
            service.makes_files |= other.runs_commands and bool(hosts or inside)
        for match in hosts:
            self._place(service, match, destination, is_visible=True)
        if not hosts:
            self._place(service, source, destination, is_visible=False)
            note_copy(service, source, service.mounts[-1].container, self._origin)
        self._count(len(inside))
        for mount in inside:
            below = posixpath.relpath(mount.container, source)
            service.mount(mount.host, posixpath.join(destination, below), self._origin)
        for path, text in list(other.service.inline_files.items()) if other else ():
            if path == source:
                service.inline_files[service.mounts[-1].container] = text

    def _place(self, service: Service, source: str, destination: str, *, is_visible: bool) -> None:
        name = os.path.basename(source)
        is_library = ".so" in name
        is_file = is_library or (is_visible and self.storage.is_file(source))
        into_directory = destination.endswith(("/", ".")) or (is_library and ".so" not in destination)
        container = posixpath.join(destination, name if is_file and into_directory else "")
        service.mount(source if is_visible else None, container, self._origin)

    def _matches(self, directory: str, pattern: str) -> Sequence[str]:
        """Expands a pattern of COPY. One level at a time, so that links which lead in circles meet the limit early."""
        paths = [directory]
        for part in filter(None, pattern.split("/")):
            if re.search(r"[*?[]", part):
                parents, paths = paths, []
                for parent in parents:
                    found = sorted(self.storage.glob(join(glob.escape(parent), part)))
                    self._count(len(found))
                    paths += found
            else:
                paths = [join(path, part) for path in paths]
        if len(paths) > 1:
            paths = [path for path in paths if self.storage.has_entry(path)]
        return [normalized(path) for path in paths or [join(directory, pattern.lstrip("/"))]]

    def _count(self, copies: int) -> None:
        self._copies += copies
        if self._copies > MAX_COPIES:
            raise UnreadableError(self.path, f"COPY matches more than {MAX_COPIES:,} paths", self._line)


def _option(words: list[str], name: str) -> list[str]:
    return [word.partition("=")[2] for word in words if word.startswith(f"{name}=")]


def _steps(commands: list[list[str]], origin: Origin, directory: str) -> list[RunStep]:
    """Those commands of a RUN that may build an engine or move one, each with its directory."""
    steps = []
    for words in filter(None, commands):
        if words[0] == "cd" and words[1:]:
            directory = posixpath.join(directory, words[1])
        elif _MAY_BUILD.fullmatch(posixpath.basename(words[0])) or read_call(words):
            steps.append(RunStep(tuple(words), origin, directory))
    return steps


def _run_commands(instruction: Instruction, variables: dict[str, str]) -> list[list[str]]:
    line = re.sub(r"^(--\S+\s+)+", "", instruction.text)
    listed = json_words(line)
    shell = Shell(variables)

    def commands(script: str) -> list[list[str]]:
        return [[word.text for word in command.words] for command in shell.run(script)]

    found = [listed] if listed else commands(line)
    scripts = list(filter(None, map(inline_script, found)))
    if not found or posixpath.basename(found[0][0]) in SHELLS:
        scripts += instruction.heredocs
    return found + [words for script in scripts for words in commands(script)]


def _build(
    path: str, steps: Sequence[Instruction], context: str, project: ProjectFiles, arguments: Mapping[str, str]
) -> ImageBuild:
    build = ImageBuild(path, context, project.storage, arguments)
    for step in steps:
        build.apply(step)
    return build


def _is_builder(stage: Stage) -> bool:
    return "build" in stage.name or (stage.is_copied_from and not _sets_command(stage))


def _sets_command(stage: Stage) -> bool:
    return bool(stage.service.entrypoint or stage.service.command)


def _deployed(stages: list[Stage]) -> list[Stage]:
    """The last stage, or what it is a variant of for developers, and any other that is an end in itself."""
    *earlier, last = stages
    products = [stage for stage in earlier if not _is_builder(stage) and not _FOR_DEVELOPERS.fullmatch(stage.name)]
    chosen = [stage for stage in products if stage.name and not stage.is_parent and _sets_command(stage)]
    if products and _FOR_DEVELOPERS.fullmatch(last.name):
        chosen = chosen or products[-1:]
        if any(stage.service.image == last.service.image for stage in chosen):
            return chosen
    return [*chosen, last]


def _skip_others(stages: list[Stage], chosen: list[Stage], project: ProjectFiles) -> None:
    used = {stage.service.origins["image"] for stage in chosen}
    for stage in stages:
        if stage.origin == stage.service.origins["image"] and stage.origin not in used:
            is_idle = _is_builder(stage)
            why = "only builds files for another" if is_idle else "is not the one that is deployed"
            if any("tensorrt" in each.text or each.kind == "system" for each in stage.service.installs):
                project.left_out.append(LeftOut(stage.origin, f"This stage {why}.", stage.service.image, is_idle))
            else:
                project.skip(stage.origin, f"This stage {why}.", stage.service.image, is_idle=is_idle)


def built_image(
    project: ProjectFiles,
    dockerfile: str,
    context: str,
    arguments: Mapping[str, str],
    stage: str | None,
    text: str | None = None,
    first_line: int = 1,
) -> Service | None:
    """The image that another file builds. `text` and `first_line` are for a Dockerfile inside that file."""
    steps = list(instructions(dockerfile, project.text(dockerfile) if text is None else text, first_line))
    build = _build(dockerfile, steps, context, project, arguments)
    if not build.stages:
        return None
    chosen = build.stage(stage or "") or build.stages[-1]
    if stage and chosen.name != stage.lower():
        chosen.service.unknown = f"{dockerfile} has no stage named {stage}."
    _skip_others(build.stages, [chosen], project)
    chosen.service.files.add(absolute(dockerfile))
    chosen.service.stages = [each.service for each in build.stages if each is not chosen and each.service.steps]
    return chosen.service


def handles(path: str, text: str) -> bool:
    if _NAME.search(os.path.basename(path)):
        return "from" in text.lower()
    return _FIRST_INSTRUCTION.match(text[:4096]) is not None


def read(path: str, text: str, project: ProjectFiles) -> list[Service]:
    """Reads the stages that are deployed.

    No file says where its build context is, so take the directory in which most of what it copies exists.
    """
    steps = list(instructions(path, text))
    readings: list[tuple[int, ImageBuild]] = []
    for context in project.starting_points(path):
        build = _build(path, steps, context, project, {})
        hosts = {mount.host for stage in build.stages for mount in stage.service.mounts if mount.host}
        readings.append((sum(not project.storage.exists(host) for host in hosts), build))
        if readings[-1][0] == 0:
            break
    stages = min(readings, key=lambda reading: reading[0])[1].stages
    chosen = _deployed(stages) if stages else []
    _skip_others(stages, chosen, project)
    others = [stage.service for stage in stages if stage not in chosen and stage.service.steps]
    for stage in chosen:
        stage.service.stages = others
    return [stage.service for stage in chosen]

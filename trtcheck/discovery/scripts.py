"""The containers that shell scripts and Makefiles start or build."""

import copy
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from trtcheck.discovery.dockerfile import built_image
from trtcheck.discovery.makefile import Makefile, is_makefile
from trtcheck.discovery.project import SUGGESTS_A_SERVER, LeftOut, ProjectFiles, UnreadableError
from trtcheck.discovery.service import RunStep, Service
from trtcheck.discovery.shell import Shell
from trtcheck.discovery.shell_words import (
    PRINTERS,
    SCRIPT_DIRECTORY,
    START_DIRECTORY,
    Word,
    inline_script,
    joined_path,
    unwrapped,
)
from trtcheck.discovery.variables import is_resolved, parse_env_file
from trtcheck.formats.build_calls import mentions_a_builder, read_call
from trtcheck.origin import Origin
from trtcheck.secrets import has_secret_name, masked
from trtcheck.storage.paths import join, normalized
from trtcheck.targets.images import parse_reference

MAX_NESTED_SCRIPTS = 200
MAX_SOURCED_FILES = 100
MAX_SCRIPT_DEPTH = 20

_PROGRAMS = ("docker", "podman", "nvidia-docker", "nerdctl")
_CLIENT_OPTIONS = ("-H", "--host", "-c", "--context", "--config")
_SHORT_SWITCHES = "ditPqT"
_SWITCHES = {"rm", "detach", "interactive", "tty", "privileged", "init", "read-only", "publish-all", "no-healthcheck"}
_SWITCHES |= {"oom-kill-disable", "quiet", "sig-proxy", "replace", "no-cache", "load", "push", "force-rm", "compress"}
_SWITCHES |= {"no-deps", "service-ports", "no-TTY", "build", "disable-content-trust", "use-api-socket"}
_LONG_NAMES = {"v": "volume", "e": "env", "w": "workdir", "f": "file", "t": "tag"}

MAX_CONTAINERS = 100

_SHEBANG = re.compile(r"#![^\n]{0,100}\b(ba|da|z|k|a)?sh\b")
_RUNTIMES = ("docker", "podman", "nerdctl")
# The program or the verb may be in a variable. A pattern that starts with fixed text is searched many times faster.
_PROGRAM_AND_VERB = [
    re.compile(name + r"(?![./])(?:.{0,300}\s(?:run|create|build|exec)\b|\S{0,40} +\"?\$)") for name in _RUNTIMES
]
_VARIABLE_AND_VERB = re.compile(
    r"\$\S{1,100}(?:[ \t]+(?:[-$\"]\S{1,100}|container|image|buildx)){0,8}[ \t]+(?:run|create|build)\s"
)


class Option(NamedTuple):
    """An option of docker's, by its long name."""

    name: str
    value: str
    line: int


class Call(NamedTuple):
    """One `docker run`, `create` or `build`."""

    verb: str
    options: tuple[Option, ...]
    others: tuple[Word, ...]
    line: int
    directory: str  # where docker is called
    is_one_of: bool = False  # of several that this command may be


def _split_options(words: list[Word], *, building: bool) -> tuple[list[Option], list[Word]]:
    """The options, and the other words. For `run`, everything after the image belongs to the container."""
    options: list[Option] = []
    others, rest = [], iter(words)
    last_tagged = next((word for word in reversed(words) if ":" in word.text), None)
    before_a_tag = set(words[: words.index(last_tagged)]) if last_tagged else set()
    for word in rest:
        text = word.text
        if text.startswith("--"):
            name, equals, value = text[2:].partition("=")
            is_complete = bool(equals) or name in _SWITCHES or (building and name == "pull")
        elif text.startswith("-"):
            letters = text[1:].lstrip("q" if building else _SHORT_SWITCHES)
            name, value = _LONG_NAMES.get(letters[:1], letters[:1]), letters[1:].removeprefix("=")
            is_complete = bool(value) or not name
        elif building:
            others.append(word)
            continue
        elif not is_resolved(text) and ":" not in text and word in before_a_tag:
            continue  # a variable that holds options
        else:
            return options, [word, *rest]
        options.append(Option(name, value if is_complete else next(rest, word).text, word.line))
    return options, others


def _is_docker(word: str, later: list[Word]) -> bool:
    if is_resolved(word):
        return os.path.basename(word) in _PROGRAMS
    references = (parse_reference(each.text) for each in later)
    return "docker" in word.lower() or any(reference.family and reference.tag for reference in references)


def _call_in(command: list[Word]) -> tuple[str, list[Word]] | None:
    """The verb and what follows it. Any program may stand before `docker`, for projects write their own wrappers."""
    texts = [word.text for word in command]
    start = next((n for n, text in enumerate(texts) if os.path.basename(text) in _PROGRAMS), 0)
    verb = next((n for n, text in enumerate(texts) if n > start and text in ("run", "create", "build", "exec")), None)
    if verb is None or texts[0] in PRINTERS:
        return None
    if "compose" in " ".join(texts[start:verb]) and texts[verb] in ("run", "exec"):
        return "exec", command[verb + 1 :]  # in a container that another file describes
    program = verb - 1 - (texts[verb - 1] in ("container", "image", "buildx"))
    while program > 0 and texts[program].startswith("-"):
        program -= 1
    if program > 1 and texts[program - 1] in _CLIENT_OPTIONS:
        program -= 2
    is_docker = program >= 0 and _is_docker(texts[program], command[verb:])
    return (texts[verb], command[verb + 1 :]) if is_docker else None


class Script:
    """Finds the calls of `docker` in one file."""

    def __init__(self, path: str, project: ProjectFiles) -> None:
        self.path, self.project = path, project
        self.secrets: set[str] = set()
        self.is_filled_in = False  # as for a `Service`
        self.unread: tuple[int, str] | None = None  # as for a `Shell`
        self.steps: list[RunStep] = []  # its own commands that build an engine, or may move one
        self._running: set[str] = set()  # the texts that are handed to other shells, or sourced
        self._nested = self._sourced = 0
        self._text = cache(self._read_text)  # each test for a file asks again

    def calls(self, text: str, line: int = 1, variables: Mapping[str, str] | None = None) -> Iterator[Call]:
        shell = Shell({"PWD": START_DIRECTORY, **(variables or {})}, self._text)
        yield from self._calls(text, shell, line)
        self.unread = self.unread or shell.unread

    def calls_of_makefile(self, text: str) -> Iterator[Call]:
        makefile = Makefile(text, self._text, self.path)
        self.is_filled_in |= any(map(has_secret_name, makefile.names))
        for script, variables in makefile.scripts():
            shell = Shell({**variables, "PWD": START_DIRECTORY}, self._text)
            yield from self._calls(script.text, shell, script.line)
            if SUGGESTS_A_SERVER.search(script.text):
                self.unread = self.unread or shell.unread
        self.unread = self.unread or makefile.unread

    def call_in(self, command: list[Word], variables: Mapping[str, str]) -> Call | None:
        if not (call := _call_in(command)):
            return None
        options, others = _split_options(call[1], building=call[0] == "build")
        self.is_filled_in = self.is_filled_in or any(map(has_secret_name, variables))
        options = [_completed(option, variables) for option in options]
        return Call(call[0], tuple(options), tuple(others), command[0].line, _directory(variables))

    def _read_text(self, written: str) -> str:
        """Reads a file from which the script takes values."""
        path = self.project.host_path(joined_path(".", written), self.path)
        text = self.project.text(path) if path else ""
        values = parse_env_file(text)
        self.secrets.update(value for name, value in values.items() if has_secret_name(name))
        self.is_filled_in |= bool(values)
        return text

    def _calls(self, text: str, shell: Shell, line: int, *, calls_all: bool = True) -> Iterator[Call]:
        for command, variables, is_one_of in shell.run(text, line, calls_all=calls_all):
            words = unwrapped([word.text for word in command])[0]
            if words[1:] and words[0] in ("source", "."):
                self._source(joined_path(_directory(variables), words[1]), shell, command[0].line)
            nested = words[-1] if words[:1] == ["ssh"] and " " in words[-1] else inline_script(words)
            found: Iterable[Call] = ()
            if nested is None and (call := self.call_in(command, variables)):
                found = [call]
            elif nested is None and words and (words[0] in ("cp", "mv") or read_call(words)):
                lines = tuple(word.line for word in command[-len(words) :])
                self.steps.append(RunStep(tuple(words), Origin(self.path, lines[0]), _directory(variables), lines))
            elif nested and nested not in self._running:
                found = self._nested_calls(nested, shell if words[0] == "eval" else shell.child(), command[-1].line)
            yield from (each._replace(is_one_of=is_one_of or each.is_one_of) for each in found)

    def _nested_calls(self, text: str, shell: Shell, line: int) -> Iterator[Call]:
        self._nested += 1
        if self._nested > MAX_NESTED_SCRIPTS or len(self._running) > MAX_SCRIPT_DEPTH:
            raise UnreadableError(self.path, f"it hands more than {MAX_NESTED_SCRIPTS} scripts to other shells", line)
        self._running.add(text)
        yield from self._calls(text, shell, line)
        self._running.remove(text)
        if SUGGESTS_A_SERVER.search(text):
            self.unread = self.unread or shell.unread

    def _source(self, written: str, shell: Shell, line: int) -> None:
        """Takes in the variables and functions of another script. Its own calls are read when it is found itself."""
        text = self._text(written)
        if not text or text in self._running:
            return
        self._sourced += 1
        if self._sourced > MAX_SOURCED_FILES or len(self._running) > MAX_SCRIPT_DEPTH:
            raise UnreadableError(self.path, f"it reads in other scripts more than {MAX_SOURCED_FILES} times")
        outer, unread = shell.state.get("BASH_SOURCE"), shell.unread
        shell.assign("BASH_SOURCE", written)
        self._running.add(text)
        steps = len(self.steps)
        list(self._calls(text, shell, line=1, calls_all=False))
        del self.steps[steps:]
        self._running.remove(text)
        shell.assign("BASH_SOURCE", outer)
        shell.unread = unread or (shell.unread and (line, "the script that it reads in is not understood"))


def _directory(variables: Mapping[str, str]) -> str:
    """The directory where a command runs. A directory that depends on the machine is most likely the project's own."""
    directory = variables.get("PWD", "")
    return directory if directory.startswith("\0") and is_resolved(directory) else START_DIRECTORY


def _completed(option: Option, variables: Mapping[str, str]) -> Option:
    """Fills in an option's value. `-e NAME` passes on the value that the variable has at the time."""
    name = option.value
    if option.name not in ("env", "build-arg") or "=" in name:
        return option
    if name in variables:
        return option._replace(value=f"{name}={variables[name]}")
    return option._replace(value=f"{name}=${{host {name}}}") if option.name == "env" else option


def handles(path: str, text: str) -> bool:
    is_script = path.endswith((".sh", ".bash")) or _SHEBANG.match(text) or is_makefile(path)
    return bool(is_script) and (_may_call_docker(text) or mentions_a_builder(text))


def _may_call_docker(text: str) -> bool:
    """Install scripts fill megabytes and name images, but start no container."""
    text = text.encode("ascii", "replace").lower().decode()  # one emoji would make each pass several times slower
    if not any(word in text for word in (*_RUNTIMES, "tritonserver:", "deepstream:")):
        return False
    text = text.replace("\\\n", " ")
    return any(pattern.search(text) for pattern in (*_PROGRAM_AND_VERB, _VARIABLE_AND_VERB))


def read(path: str, text: str, project: ProjectFiles) -> Iterator[Service]:
    script = Script(path, project)
    return services_of(script, script.calls_of_makefile(text) if is_makefile(path) else script.calls(text), text)


def services_of(script: Script, every: Iterable[Call], text: str) -> Iterator[Service]:
    """The containers of some calls. What the script runs itself, or by `docker exec`, goes to the project."""
    path, project = script.path, script.project
    found: dict[Call, Call] = {}  # a loop or a function may repeat one
    for call in every:
        if call.verb == "exec":
            project.host_steps.extend(_executed(call, path))
            continue
        found.setdefault(call._replace(is_one_of=False), call)
        if len(found) > MAX_CONTAINERS:
            break
    calls = list(found.values())
    project.host_steps.extend(("", _masked_step(step, script.secrets)) for step in dict.fromkeys(script.steps))
    for service in _services(calls[:MAX_CONTAINERS], path, project):
        service.secrets |= script.secrets
        service.is_filled_in = script.is_filled_in
        yield service
    if len(calls) > MAX_CONTAINERS:
        yield _unread(path, calls[-1].line, f"the file calls docker more than {MAX_CONTAINERS} times")
    elif script.unread and (SUGGESTS_A_SERVER.search(text) or any(map(_runs_a_server, calls))):
        yield _unread(path, *script.unread)
    elif script.unread:
        line, why = script.unread
        project.left_out.append(LeftOut(Origin(path, line), f"The script was not read whole: {why}.", ""))


def _executed(call: Call, path: str) -> list[tuple[str, RunStep]]:
    """The command of `docker exec`, with the container's name."""
    if len(call.others) < 2:
        return []
    name, *command = call.others
    directory = next((option.value for option in call.options if option.name == "workdir"), "")
    words, lines = tuple(_as_text(word.text) for word in command), tuple(word.line for word in command)
    return [(name.text, RunStep(words, Origin(path, lines[0]), directory, lines))]


def _masked_step(step: RunStep, secrets: set[str]) -> RunStep:
    return step._replace(words=tuple(masked(word, secrets) for word in step.words))


def _runs_a_server(call: Call) -> bool:
    return any(SUGGESTS_A_SERVER.search(word.text) for word in call.others)


def _located(written: str, call: Call, script: str, project: ProjectFiles) -> str | None:
    return project.host_path(joined_path(call.directory, written), script)


def _mounted(written: str, call: Call, script: str, project: ProjectFiles) -> str | None:
    """A bare name is a volume's."""
    return _located(written, call, script, project) if written.startswith((".", "/", "\0")) else None


def _as_text(word: str) -> str:
    """A directory of the host means nothing within the container."""
    return word.replace(START_DIRECTORY, ".").replace(SCRIPT_DIRECTORY, ".")


def _unread(path: str, line: int, cause: str) -> Service:
    place = Origin(path, line)
    return Service(path, "unknown", {"image": place}, unknown=f"{place} is not read: {cause}.")


def _services(calls: list[Call], path: str, project: ProjectFiles) -> list[Service]:
    """Makes each container, and each image that is built here to be run elsewhere."""
    images = [_build(call, path, project) if call.verb == "build" else None for call in calls]
    # A rule or a function that runs an image may stand above the one that builds it.
    built: dict[str, list[Service]] = defaultdict(list)
    for each in filter(None, images):
        for tag in each.tags:
            built[tag].append(each)
    since_run: dict[str, list[Service]] = defaultdict(list)  # a run has the image of one of the builds before it
    containers: dict[int, list[Service]] = defaultdict(list)  # by the line of their call
    for call, image in zip(calls, images, strict=True):
        for tag in image.tags if image else ():
            since_run[tag] += filter(None, [image])
        if call.verb != "build" and call.others:
            tag = call.others[0].text.removesuffix(":latest")
            built[tag] = since_run.pop(tag, built[tag])
            for service in [_run(call, path, project, own) for own in built[tag]] or [_run(call, path, project, None)]:
                containers[call.line] += [service] * (service not in containers[call.line])
    for call in calls:
        if call.is_one_of and len(containers[call.line]) > 1:
            doubt = f"{path}:{call.line} starts one of several containers, as the branches before it decide."
            for service in containers[call.line]:
                service.doubts.append(doubt)
    started = [service for services in containers.values() for service in services]
    run = {id(service.image_alone) for service in started}
    return started + [image for image in images if image and id(image) not in run]


def _build(call: Call, path: str, project: ProjectFiles) -> Service | None:
    options, others = call.options, call.others
    last = {option.name: option.value for option in options}

    context = _located(others[-1].text, call, path, project) if others else None
    dockerfile = (
        _located(last["file"], call, path, project) if "file" in last else context and join(context, "Dockerfile")
    )
    if not context or not dockerfile:
        return None
    arguments = dict(_as_text(o.value).split("=", 1) for o in options if o.name == "build-arg" and "=" in o.value)
    service = built_image(project, normalized(dockerfile), context, arguments, last.get("target"))
    if service:
        service.tags = {option.value.removesuffix(":latest") for option in options if option.name == "tag"}
        if re.search("(?i)test|dev|build|lint", last.get("target", "")):
            service.files.clear()  # such a stage is not what is deployed, so the Dockerfile's own last one counts too
        if arguments or "target" in last:
            service.name = f"{service.name} ({path}:{call.line})"
    return service


def _run(call: Call, path: str, project: ProjectFiles, own_image: Service | None) -> Service:
    image, *command = call.others
    place = Origin(path, image.line)
    pulled = Service(path, _as_text(image.text), {"image": place})
    pulled.why_image_unknown = image.why_unknown
    service = copy.deepcopy(own_image or pulled)
    service.name, service.image_alone = path, own_image
    for name, value, line in call.options:
        origin = Origin(path, line)
        if name == "volume" and ":" in value:
            host, container = value.split(":")[:2]
            service.mount(_mounted(host, call, path, project), _as_text(container), origin)
            service.volumes |= {service.mounts[-1].container: host} if re.fullmatch(r"\w[\w.-]*", host) else {}
        elif name == "mount":
            keys = {key: text for key, _, text in (part.partition("=") for part in value.split(","))}
            container = keys.get("target") or keys.get("destination") or keys.get("dst") or "/"
            host = keys.get("source") or keys.get("src") or ""
            service.mount(_mounted(host, call, path, project), _as_text(container), origin)
        elif name == "env":
            key, _, text = value.partition("=")
            service.set_variable(key, _as_text(text), origin)
        elif name == "workdir":
            service.working_directory = _as_text(value)
        elif name == "entrypoint":
            service.set_command([_as_text(value)] if value else [], None, origin)
        elif name == "name":
            service.aliases.add(value)
        elif name == "platform":
            service.set_platform(value, origin)
    if command:
        service.set_command(None, [_as_text(word.text) for word in command], Origin(path, command[0].line))
        service.command_lines = [word.line for word in command]
    return service

"""The files of a Compose project: their variables, what they include, and how they merge."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from trtcheck.discovery.project import LeftOut, ProjectFiles, UnreadableError, has_server_word
from trtcheck.discovery.variables import DOLLAR, malformed_env_line, names_in, parse_env_file, substitute
from trtcheck.discovery.yaml_nodes import Node, documents
from trtcheck.secrets import has_secret_name, secret_parts
from trtcheck.storage.paths import absolute, beside, normalized, parent

_EXAMPLE_SUFFIXES = (".example", ".sample", ".template", ".dist")
_NO_VALUE = re.compile(r"\$\{(\w+)\}")

MAX_EXTENDS_DEPTH = 20
MAX_INCLUDES = 1000
MAX_INCLUDE_DEPTH = 20

# Both in Compose's order of preference.
BASE_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_OVERRIDE_NAMES = (
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
)
COMPOSE_NAME = re.compile(r"((?:docker-)?compose)([._-].+)?\.ya?ml")


@dataclass(frozen=True)
class Hint:
    """A value from a file such as .env.example, which Compose itself does not read."""

    value: str
    path: str


@dataclass(frozen=True, eq=False)
class ComposeVariables:
    """What `${NAME}` stands for in the files of one Compose project."""

    values: Mapping[str, str] = field(default_factory=dict)
    hints: Mapping[str, Hint] = field(default_factory=dict)

    def expand(self, text: str, doubts: list[str] | None = None) -> str:
        """A hint fills in only what has neither a value nor a default, and adds a doubt."""

        def hinted(reference: re.Match[str]) -> str:
            hint = self.hints.get(reference[1])
            if hint and doubts is not None:
                doubts.append(f"{reference[1]} is taken from {hint.path}, which is only an example.")
            return hint.value if hint else reference[0]

        expanded = substitute(text.replace("$$", DOLLAR), self.values)
        return _NO_VALUE.sub(hinted, expanded).replace(DOLLAR, "$")

    def secrets(self, text: str, *, is_a_name: bool = False) -> set[str]:
        """What may be secret in the values that the text refers to."""
        names = set(names_in(text.replace("$$", ""))) - {"PWD"}
        return {secret for name in names for secret in self.secrets_of(name, is_a_name=is_a_name)}

    def secrets_of(self, name: str, *, is_a_name: bool = False) -> set[str]:
        value = self.values.get(name, self.hints[name].value if name in self.hints else "")
        # One value may have been put together from others.
        taken_in = {secret for secret in self._named_secrets if secret in value}
        return secret_parts(name, value, is_a_name=is_a_name) | taken_in

    @cached_property
    def _named_secrets(self) -> set[str]:
        named = [name for name in self.values if name != "PWD" and has_secret_name(name)]
        return {part for name in named for part in secret_parts(name, self.values[name])}


def read_env_file(path: str, project: ProjectFiles, outer: Mapping[str, str]) -> dict[str, str]:
    """Reads the variables of an env file. Raises UnreadableError, which never quotes the file."""
    text = project.text(path)
    if line := malformed_env_line(text):
        raise UnreadableError(path, "the line is not NAME=value, or its quote is not closed", line)
    return parse_env_file(text, outer)


def read_variables(env_files: Sequence[str], project: ProjectFiles, outer: ComposeVariables) -> ComposeVariables:
    """A later file wins over an earlier one, and `outer` over all."""
    values: dict[str, str] = {}
    hints: dict[str, Hint] = {}
    for path in env_files:
        values |= read_env_file(path, project, {**values, **outer.values})
        for example in (normalized(path + suffix) for suffix in _EXAMPLE_SUFFIXES):
            for name, value in parse_env_file(project.text(example)).items():
                if value and not has_secret_name(name):
                    hints.setdefault(name, Hint(value, example))
    return ComposeVariables({**values, **outer.values}, {**hints, **outer.hints})


@dataclass(frozen=True)
class Stack:
    """Files as `docker compose -f A -f B` takes them."""

    paths: Sequence[str]
    variables: ComposeVariables
    is_overlay: bool = False  # the last file is one choice among others, so it replaces nothing for good


@dataclass(frozen=True)
class ComposeLayer:
    """One file's definition of a service."""

    node: Node
    directory: str  # where its relative paths start
    variables: ComposeVariables

    def path(self, written: str) -> str:
        return normalized(self.directory, self.variables.expand(written).replace("\\", "/"))


def stack_of(path: str, project: ProjectFiles) -> Stack:
    """The files that are read when this one is deployed."""
    variables = _variables_in(parent(path), project)
    if listed := _listed_stack(path, project):
        return listed
    name = os.path.basename(path)
    if name in BASE_NAMES:
        return Stack([path, *_existing(path, _OVERRIDE_NAMES, project)[:1]], variables)
    if overlay := COMPOSE_NAME.fullmatch(name):
        same_stem_first = sorted(BASE_NAMES, key=lambda base: not base.startswith(overlay[1]))
        if bases := _existing(path, same_stem_first, project):
            return Stack([bases[0], path], variables, is_overlay=True)
    return Stack([path], variables)


def _existing(path: str, names: Sequence[str], project: ProjectFiles) -> list[str]:
    return [beside(path, name) for name in names if project.storage.is_file(beside(path, name))]


def _variables_in(directory: str, project: ProjectFiles) -> ComposeVariables:
    shell = ComposeVariables({"PWD": absolute(directory)})
    return read_variables([normalized(directory, ".env")], project, shell)


def _listed_stack(path: str, project: ProjectFiles) -> Stack | None:
    """COMPOSE_FILE, in a .env beside the file or above it."""
    for directory in project.starting_points(path):
        with suppress(UnreadableError):  # the .env beside the file has been read; one above may be another tool's
            variables = _variables_in(directory, project)
            separator = variables.values.get("COMPOSE_PATH_SEPARATOR")
            names = re.split(re.escape(separator) if separator else "[:;]", variables.values.get("COMPOSE_FILE", ""))
            paths = [normalized(directory, name) for name in names if name]
            whole = list(map(absolute, paths))
            if absolute(path) in whole:
                paths[whole.index(absolute(path))] = path
                return Stack(paths, read_variables([beside(paths[0], ".env")], project, variables))
    return None


class ComposeFiles:
    """Follows `include` and `extends`, and parses each file once."""

    def __init__(self, path: str, text: str, project: ProjectFiles) -> None:
        self._project = project
        self._documents = {absolute(path): documents(path, text)}
        self._includes = 0
        self._with_a_server = {path: has_server_word(text)}
        self.files: set[str] = set()  # of the stack, and those that it includes
        self.failures: list[UnreadableError] = []  # of includes, which leave the other services readable

    def documents(self, path: str) -> list[Node]:
        key = absolute(path)
        if key not in self._documents:
            if not self._project.storage.exists(path):
                raise UnreadableError(path, "a Compose file needs it, and it is not in the project")
            self._documents[key] = documents(path, self._project.text(path))
        return self._documents[key]

    def services(
        self, paths: Sequence[str], directory: str, variables: ComposeVariables, includers: tuple[str, ...] = ()
    ) -> dict[str, list[ComposeLayer]]:
        """Collects each service's layers, the weakest first."""
        services: dict[str, list[ComposeLayer]] = {}
        for path in paths:
            for document in self.documents(path):
                for entry in document["include"].items:
                    included = self._included(ComposeLayer(entry, directory, variables), (*includers, absolute(path)))
                    for name, layers in included.items():
                        services.setdefault(name, []).extend(layers)
                for name, node in document["services"].entries.items():
                    services.setdefault(name, []).append(ComposeLayer(node, directory, variables))
            self.files.add(absolute(path))
        return services

    def _included(self, entry: ComposeLayer, includers: tuple[str, ...]) -> dict[str, list[ComposeLayer]]:
        node = entry.node
        self._includes += 1
        if self._includes > MAX_INCLUDES or len(includers) > MAX_INCLUDE_DEPTH:
            cause = f"it has more than {MAX_INCLUDES:,} includes, or they are more than {MAX_INCLUDE_DEPTH} deep"
            self.failures.append(UnreadableError(node.path, cause, node.line))
            return {}
        paths = [entry.path(each.text) for each in one_or_many(node["path"] or node)]
        try:
            if not all(map(self._project.storage.is_file, paths)) or not paths:
                if self._names_a_server(node.path):
                    raise UnreadableError(node.path, "it includes a file that is not in the project", node.line)
                why = "The included file is not in the project, and nothing here suggests a server."
                self._project.left_out.append(LeftOut(node.origin, why, ""))
                return {}
            if any(absolute(path) in includers for path in paths):
                raise UnreadableError(node.path, "its includes form a cycle", node.line)
            directory = entry.path(node["project_directory"].text) if node["project_directory"] else parent(paths[0])
            env_files = [entry.path(each.text) for each in one_or_many(node["env_file"])]
            default = normalized(directory, ".env")
            variables = read_variables(env_files or [default], self._project, entry.variables)
            return self.services(paths, directory, variables, includers)
        except UnreadableError as error:
            self.failures.append(error)
            return {}

    def _names_a_server(self, path: str) -> bool:
        if path not in self._with_a_server:
            self._with_a_server[path] = has_server_word(self._project.text(path))
        return self._with_a_server[path]

    def with_extended(self, layer: ComposeLayer) -> list[ComposeLayer]:
        """The layer, after those that it extends."""
        chain = [layer]
        while extends := layer.node["extends"]:
            if len(chain) > MAX_EXTENDS_DEPTH:
                cause = f"its `extends` form a cycle, or are more than {MAX_EXTENDS_DEPTH} deep"
                raise UnreadableError(extends.path, cause, extends.line)
            path = layer.node.path
            if extends["file"]:
                path = layer.path(extends["file"].text)
                layer = replace(layer, directory=parent(path))
            name = layer.variables.expand(extends.text or extends["service"].text)
            files = self.documents(path) if self._has(path) else []
            node = next((each["services"][name] for each in files if each["services"][name]), None)
            if node is None:
                raise UnreadableError(extends.path, "it extends a service that is not in the project", extends.line)
            layer = replace(layer, node=node)
            chain.insert(0, layer)
        return chain

    def _has(self, path: str) -> bool:
        return absolute(path) in self._documents or self._project.storage.is_file(path)


def one_or_many(node: Node) -> Sequence[Node]:
    if node.kind == "sequence":
        return node.items
    return [node] if node else []


_REPLACED_WHOLE = ("image", "container_name", "platform", "working_dir", "entrypoint", "command")
_CLEARING_TAGS = ("!reset", "!override")

Settings = dict[str, ComposeLayer]  # each value keeps the directory and the variables of the file that gave it


@dataclass(frozen=True)
class Definition:
    """The parts of a merged service that bear on engines."""

    settings: Settings = field(default_factory=dict)
    build: Settings = field(default_factory=dict)
    arguments: Settings = field(default_factory=dict)
    environment: Settings = field(default_factory=dict)
    env_files: Settings = field(default_factory=dict)
    volumes: Settings = field(default_factory=dict)  # by the path in the container
    profiles: Settings = field(default_factory=dict)  # by name


def merged(layers: Sequence[ComposeLayer]) -> Definition:
    definition = Definition()
    for layer in layers:
        node, build = layer.node, layer.node["build"]
        if node.tag in _CLEARING_TAGS:
            definition = Definition()
        if node.tag == "!reset":
            continue
        _merge(definition.settings, layer, node, ((key, node[key]) for key in _REPLACED_WHOLE if key in node.entries))
        _merge(definition.environment, layer, node["environment"], _pairs(node["environment"]))
        _merge(definition.env_files, layer, node["env_file"], _env_files(layer))
        _merge(definition.volumes, layer, node["volumes"], _volumes(layer))
        _merge(definition.profiles, layer, node["profiles"], _profiles(layer))
        _merge(definition.build, layer, build, iter(({"context": build} if build.text else build.entries).items()))
        if not build and layer.variables.expand(node["image"].text).startswith("nvcr.io/nvidia/"):
            definition.build.clear()  # Compose pulls before it builds, and NVIDIA's image can be pulled
        if build.tag in _CLEARING_TAGS:
            definition.arguments.clear()
        _merge(definition.arguments, layer, build["args"], _pairs(build["args"]))
    return definition


def _merge(settings: Settings, layer: ComposeLayer, collection: Node, entries: Iterator[tuple[str, Node]]) -> None:
    if collection.tag in _CLEARING_TAGS:
        settings.clear()
    if collection.tag == "!reset":
        return
    for key, node in entries:
        if node.tag == "!reset":
            settings.pop(key, None)
        else:
            settings[key] = replace(layer, node=node)


def _pairs(node: Node) -> Iterator[tuple[str, Node]]:
    """A mapping, or a list of NAME=value. A name alone has a null value."""
    yield from node.entries.items()
    for item in node.items:
        name, equals, value = item.text.partition("=")
        yield name, replace(item, kind="scalar" if equals else "null", text=value)


def _env_files(layer: ComposeLayer) -> Iterator[tuple[str, Node]]:
    for file in one_or_many(layer.node["env_file"]):
        yield layer.path(file.text or file["path"].text), file


def _profiles(layer: ComposeLayer) -> Iterator[tuple[str, Node]]:
    for profile in layer.node["profiles"].items:
        yield layer.variables.expand(profile.text), profile


def _volumes(layer: ComposeLayer) -> Iterator[tuple[str, Node]]:
    for volume in layer.node["volumes"].items:
        _, container = volume_ends(replace(layer, node=volume))
        if container:
            yield posixpath.normpath(container), volume


def volume_ends(volume: ComposeLayer, doubts: list[str] | None = None) -> tuple[str, str]:
    """The source, which is empty for an anonymous volume, and the path in the container."""
    node, expand = volume.node, volume.variables.expand
    if node.kind == "mapping":
        return expand(node["source"].text, doubts), expand(node["target"].text, doubts)
    parts = re.split(r"(?<!^[A-Za-z]):", expand(node.text, doubts))
    return (parts[0], parts[1]) if len(parts) > 1 else ("", parts[0])

"""The containers of a Compose project."""

import copy
import os
import re
from collections.abc import Sequence

from trtcheck.discovery.compose_files import (
    BASE_NAMES,
    COMPOSE_NAME,
    ComposeFiles,
    ComposeLayer,
    ComposeVariables,
    Definition,
    merged,
    one_or_many,
    read_env_file,
    stack_of,
    volume_ends,
)
from trtcheck.discovery.dockerfile import built_image
from trtcheck.discovery.project import ProjectFiles, UnreadableError
from trtcheck.discovery.service import Service
from trtcheck.discovery.shell_words import split_words
from trtcheck.discovery.variables import DOLLAR, interpolate, is_resolved
from trtcheck.discovery.yaml_nodes import Node, documents
from trtcheck.origin import Origin
from trtcheck.secrets import concealed
from trtcheck.storage.paths import absolute, normalized, parent, path_from, within
from trtcheck.targets.images import parse_reference

_NAMES_MODELS = re.compile(r"--(load-model|model-repository|model-store)[= ]\S+")
# People turn a service off by putting it in a profile that is never asked for.
_UNUSED_PROFILE = re.compile(r"(?i)[_.-]*(disabled?|never|(do[_-]?not|dont|no)[_-]?(start|run|use)|unused)")

MAX_SERVICES = 5000

_SERVICES_KEY = re.compile(r"services(?<!\wservices)[\"']?[ \t]*:")
_MAY_HOLD_A_SERVER = re.compile(r"(?i)build|extends|\$|triton|tensorrt|deepstream|pytorch|l4t-|ultralytics")


class ServiceReader:
    """Reads each build and each env file once, however many services share it."""

    def __init__(self, project: ProjectFiles) -> None:
        self._project = project
        self._builds: dict[object, Service | None] = {}
        self._env_files: dict[tuple[str, ComposeVariables], dict[str, str]] = {}

    def read(self, name: str, definition: Definition, origin: Origin) -> Service:
        notes = Service(name)  # collects doubts and secrets until the image is known
        service = self._built(definition, notes) or _pulled(definition, notes, origin)
        service.name = name
        service.doubts += notes.doubts
        service.secrets |= notes.secrets
        service.why_disabled = _why_disabled(definition)
        settings = definition.settings
        service.aliases = {name, _name(settings.get("container_name"), service)} - {""}
        service.working_directory = _name(settings.get("working_dir"), service) or service.working_directory
        if platform := settings.get("platform"):
            service.set_platform(_name(platform, service), platform.node.origin)
        # Docker mounts a directory before those inside it.
        for _, volume in sorted(definition.volumes.items(), key=lambda entry: entry[0].count("/")):
            self._mount(volume, service)
        self._set_environment(definition, service)
        entrypoint, command = settings.get("entrypoint"), settings.get("command")
        if start := command or entrypoint:
            service.set_command(_words(entrypoint, service), _words(command, service), start.node.origin)
        return service

    def _built(self, definition: Definition, notes: Service) -> Service | None:
        build = definition.build
        if not build:
            return None
        start = build.get("context") or next(iter(build.values()))
        context = normalized(start.directory, _name(build.get("context"), notes))
        context = self._shortened(context)
        path = normalized(context, _name(build.get("dockerfile"), notes) or "Dockerfile")
        stage = _name(build.get("target"), notes) or None
        arguments = {}
        for name, argument in definition.arguments.items():
            value = _name(argument, notes, _written(name, argument))
            if argument.node or value != f"${{{name}}}":
                arguments[name] = value
        text, first_line = None, 1
        if inline := build.get("dockerfile_inline"):
            lines = [_name(inline, notes, line) for line in inline.node.text.split("\n")]
            path, text, first_line = inline.node.path, "\n".join(lines), inline.node.line + 1
        key = (path, context, frozenset(arguments.items()), stage, text, first_line)
        if key not in self._builds:
            self._builds[key] = built_image(self._project, path, context, arguments, stage, text, first_line)
        image = self._builds[key]
        if image is None:
            return None
        if inline:
            image.files.discard(absolute(path))
        image.secrets |= notes.secrets
        service = copy.deepcopy(image)
        service.image_alone, service.tags = image, _tags(definition)
        return service

    def _shortened(self, path: str) -> str:
        """Makes a path relative again.

        `docker compose config` and $PWD give absolute paths, where the run has relative ones.
        """
        root = self._project.root
        return path_from(path) if os.path.isabs(path) and not os.path.isabs(root) and within(path, root) else path

    def _mount(self, volume: ComposeLayer, service: Service) -> None:
        node = volume.node
        source, container = volume_ends(volume, service.doubts)
        written = f"{node.text} {node['source'].text} {node['target'].text}"
        service.secrets |= volume.variables.secrets(written, is_a_name=True)
        is_bind = source.startswith((".", "/")) or os.path.isabs(source) or node["type"].text == "bind"
        host = None
        if is_bind and is_resolved(source) and not source.startswith("~"):
            path = normalized(volume.directory, source.replace("\\", "/"))
            if not os.path.isabs(source) or within(path, self._project.root) or within(path, volume.directory):
                host = self._shortened(path)
        service.mount(host, container, node.origin)
        if source and not is_bind:
            service.volumes[service.mounts[-1].container] = source

    def _set_environment(self, definition: Definition, service: Service) -> None:
        """Sets a service's variables.

        Most of an environment is never printed, and masking all its secrets would mangle words that equal one.
        """
        for path, file in definition.env_files.items():
            try:
                values = self._env_file(path, file.variables)
            except UnreadableError as error:
                values = {}
                if parse_reference(service.image).family:
                    service.unknown = why_unreadable(error)
            for name, value in values.items():
                service.set_variable(name, value, file.node.origin)
        for name, setting in definition.environment.items():
            written = _written(name, setting)
            value = setting.variables.expand(written, service.doubts)
            if setting.node or value != written:
                value = concealed(name, value, _secrets(written, setting.variables))
                service.set_variable(name, value, setting.node.origin)

    def _env_file(self, path: str, variables: ComposeVariables) -> dict[str, str]:
        if (path, variables) not in self._env_files:
            values = read_env_file(path, self._project, variables.values)
            known = ComposeVariables({**variables.values, **values})
            self._env_files[path, variables] = {
                name: concealed(name, value, known.secrets_of(name)) for name, value in values.items()
            }
        return self._env_files[path, variables]


def why_unreadable(error: UnreadableError) -> str:
    return f"{error.path}:{error.line} cannot be read: {error}."


def _why_disabled(definition: Definition) -> str | None:
    """Says why a service never starts. Any other profile counts, because a host may turn it on."""
    why = None
    for name, profile in definition.profiles.items():
        active = [each.strip() for each in profile.variables.values.get("COMPOSE_PROFILES", "").split(",")]
        if not _UNUSED_PROFILE.fullmatch(name) or name in active or "*" in active:
            return None
        why = f"{profile.node.origin} turns the service off, with the profile {name}."
    return why


def _pulled(definition: Definition, notes: Service, origin: Origin) -> Service:
    image = definition.settings.get("image")
    return Service(notes.name, _name(image, notes), {"image": image.node.origin if image else origin})


def _tags(definition: Definition) -> set[str]:
    tags: set[str] = set()
    for setting in filter(None, (definition.settings.get("image"), definition.build.get("tags"))):
        tags.update(setting.variables.expand(node.text) for node in one_or_many(setting.node))
    return tags


def _written(name: str, setting: ComposeLayer) -> str:
    """A name with no value takes the one in .env."""
    return setting.node.text if setting.node else f"${{{name}}}"


def _name(setting: ComposeLayer | None, service: Service, written: str | None = None) -> str:
    """The value of a setting that names an image, a path or the like."""
    if setting is None:
        return ""
    written = setting.node.text if written is None else written
    service.secrets |= setting.variables.secrets(written, is_a_name=True)
    return setting.variables.expand(written, service.doubts)


def _secrets(text: str, variables: ComposeVariables) -> set[str]:
    return variables.secrets(text, is_a_name=True) | variables.secrets(_NAMES_MODELS.sub("", text))


def _words(setting: ComposeLayer | None, service: Service) -> list[str] | None:
    if setting is None or not setting.node:
        return None
    node, variables = setting.node, setting.variables
    secrets = _secrets(" ".join([node.text, *node.texts]), variables)
    # Splitting a command into words takes the quotes and backslashes out of a secret too.
    service.secrets |= secrets | {word for secret in secrets for word in _split(secret) if word}
    if node.kind == "sequence":
        return [variables.expand(text, service.doubts) for text in node.texts]
    return _split(variables.expand(node.text, service.doubts))


def _split(command: str) -> list[str]:
    return [word.replace(DOLLAR, "$") for word in split_words(command.replace("$", DOLLAR), {})]


def handles(path: str, text: str) -> bool:
    if COMPOSE_NAME.fullmatch(os.path.basename(path)) and (_SERVICES_KEY.search(text) or "include" in text):
        return True
    if not path.endswith((".yaml", ".yml", ".json")) or "\nkind: CustomResourceDefinition" in text:
        return False
    if not _SERVICES_KEY.search(text) or not _MAY_HOLD_A_SERVER.search(text):
        return False
    try:
        services = [node for document in documents(path, text) for node in document["services"].entries.values()]
    except UnreadableError:
        return re.search(f"^[\"']?{_SERVICES_KEY.pattern}", text, re.MULTILINE) is not None
    return any(service["image"].text or service["build"] or service["extends"] for service in services)


def read(path: str, text: str, project: ProjectFiles) -> list[Service]:
    """An overlay gives only the services that it changes, because its base gives the others."""
    loader, reader = ComposeFiles(path, text, project), ServiceReader(project)
    stack = stack_of(path, project)
    directory = parent(stack.paths[0])
    # The base of an overlay, like a file that COMPOSE_FILE lists earlier, gives its own targets.
    below = loader.services(stack.paths[: stack.paths.index(path)], directory, stack.variables)
    not_taken_in = {absolute(path), *loader.files}
    loader.failures.clear()
    services = loader.services(stack.paths[stack.paths.index(path) :], directory, stack.variables)
    found = [_unknown(path, error) for error in loader.failures[:1]]
    used: set[Node] = set()
    for number, (name, own_layers) in enumerate(services.items()):
        place = own_layers[0].node
        if number == MAX_SERVICES:
            cause = f"trtcheck reads only the first {MAX_SERVICES:,} services"
            found.append(_unknown(path, UnreadableError(place.path, cause, place.line)))
            break
        try:
            layers = [each for layer in [*below.get(name, []), *own_layers] for each in loader.with_extended(layer)]
            definition = merged(layers)
            service = reader.read(name, definition, place.origin)
        except UnreadableError as error:
            found.append(_unknown(name, error))
            continue
        replaceable = [layer for layer in layers if not stack.is_overlay or layer.node.path == path]
        _skip_replaced(name, replaceable, definition, project)
        if stack.is_overlay and name in below:
            service.name = f"{name} ({os.path.basename(path)})"
        used.update(layer.node for layer in layers)
        found.append(service)
    if found:  # one service names the files for all, which keeps the cost linear
        found[0].files |= (loader.files | _templates(used, loader)) - not_taken_in
    return found


def _unknown(name: str, error: UnreadableError) -> Service:
    return Service(name, "unknown", {"image": Origin(error.path, error.line)}, unknown=why_unreadable(error))


def _templates(used: set[Node], loader: ComposeFiles) -> set[str]:
    """Files that are only there to be extended: each of their services is, and Compose would not find them."""
    templates = set()
    for path in {node.path for node in used}:
        services = {node for document in loader.documents(path) for node in document["services"].entries.values()}
        if services <= used and os.path.basename(path) not in BASE_NAMES:
            templates.add(absolute(path))
    return templates


def _skip_replaced(name: str, layers: Sequence[ComposeLayer], definition: Definition, project: ProjectFiles) -> None:
    final = definition.settings.get("image")
    final_image = final.variables.expand(final.node.text) if final else ""
    replacer = final.node.origin if final else "A later file"
    for layer in layers:
        node = layer.node["image"]
        image = layer.variables.expand(node.text)
        if image and image != final_image:
            project.skip(node.origin, f"{replacer} replaces the image of the service {name}.", image)
        # A default that .env replaces is named in the file too.
        default = interpolate(node.text, {})
        if default != image and is_resolved(default):
            project.skip(node.origin, f"An env file replaces the default image of the service {name}.", default)

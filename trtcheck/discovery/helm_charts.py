"""A chart's files and values, and the containers that it deploys with them."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from trtcheck.discovery.helm_templates import (
    PLACEHOLDER,
    Number,
    Partial,
    Piece,
    Renderer,
    Statement,
    TemplateError,
    Text,
    definitions_in,
    is_unknown,
    joined,
    parse,
    printed,
)
from trtcheck.discovery.kubernetes import container_service, services_in
from trtcheck.discovery.launch import SERVERS
from trtcheck.discovery.project import LeftOut, ProjectFiles, UnreadableError
from trtcheck.discovery.service import Service
from trtcheck.discovery.yaml_nodes import Node, documents
from trtcheck.errors import reason
from trtcheck.origin import Origin
from trtcheck.storage.paths import absolute, normalized, parent
from trtcheck.storage.stores import Storage
from trtcheck.targets.images import parse_reference

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "y": True, "n": False}
_PLAIN_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,5}(\.[0-9]{1,9})?|0\.[0-9]{1,4}")
_OTHER_NUMBER = re.compile(r"[-+]?(0[xob][0-9a-fA-F_]+|(\.[0-9]|[0-9][0-9_]*\.?)[0-9_]*([eE][-+]?[0-9]+)?)")

_ONLY_PLACEHOLDERS = re.compile(rf"( *)(?:{re.escape(PLACEHOLDER)} *)+")

CHART_FILE = "Chart.yaml"
VALUES_FILE = "values.yaml"
MAX_CHARTS = 500  # a chart and its dependencies
MAX_DEPENDENCY_DEPTH = 10

_SERVER_WORDS = (*SERVERS, "tensorrtserver", "deepstream")
_DEFINES_A_RESOURCE = re.compile(r"\nkind: CustomResourceDefinition\b")
_VERSION_AND_SUFFIX = re.compile(r"(-v?[0-9]+\.[0-9].*)?\.tgz$")

_ADVICE = "Check what Helm renders: `helm template . | trtcheck --deployment -`."
_SERVER_IMAGE = re.compile(r"(tritonserver|tensorrtserver|deepstream(-l4t)?)(:[\w.-]+)?")


def load(path: str, text: str) -> Node:
    return merged(Node(path), *filter(None, documents(path, text)))


def merged(base: Node, *overlays: Node) -> Node:
    """Mappings merge key by key, anything else is replaced, and null unsets."""

    @cache  # aliases are merged once
    def merge(lower: Node, upper: Node) -> Node:
        if lower.kind != "mapping" or upper.kind != "mapping":
            return upper
        changed = {key: merge(lower[key], value) for key, value in upper.entries.items()}
        return replace(lower, entries={**lower.entries, **changed})

    for overlay in filter(None, overlays):
        base = merge(base, overlay)
    return base


def as_data(values: Node) -> Any:
    """What a template sees."""

    @cache
    def convert(node: Node) -> Any:
        if node.kind == "mapping":
            return {key: convert(value) for key, value in node.entries.items() if value}
        if node.kind == "sequence":
            return [convert(item) for item in node.items]
        return scalar(node)

    return convert(values)


def scalar(node: Node) -> Text | bool | None:
    """Types a value as YAML 1.1 does, which Helm reads."""
    text = node.text
    if not node:
        return None
    if node.is_quoted or node.tag.endswith(":str"):
        return Text(text, {text: node.origin})
    if text.lower() in _BOOLEANS and text in (text.lower(), text.upper(), text.title()):
        return _BOOLEANS[text.lower()]
    if _PLAIN_NUMBER.fullmatch(text):
        text = text.rstrip("0").rstrip(".") if "." in text else text
        return Number(text, {text: node.origin})
    return Text(PLACEHOLDER, {}) if _OTHER_NUMBER.fullmatch(text) else Text(text, {text: node.origin})


def services_by_convention(name: str, values: Node, app_version: Node) -> Iterator[Service]:
    """The images under the keys that most charts use, for when no template tells."""
    for section in values.mappings():
        image = section["image"]
        repository = image if image.text else image["repository"] or image["imageName"] or image["name"]
        tags = (image["tag"], image["version"], section["imageTag"], section["tag"], app_version)
        tag = next((tag for tag in tags if tag.text), None)
        reference = "/".join(filter(None, (image["registry"].text, repository.text)))
        pod = section if section["nodeSelector"] or section["affinity"] else values
        if repository.text and parse_reference(reference).tag:
            yield container_service(name, section, pod, reference, repository)
        elif repository.text and tag:
            yield container_service(name, section, pod, f"{reference}:{printed(scalar(tag))}", tag)


@dataclass
class _Line:
    """Where a line of the output came from."""

    number: int
    is_certain: bool = True
    sources: list[dict[str, Origin]] = field(default_factory=list)


def manifests(path: str, pieces: list[Piece]) -> list[Node]:
    """Parses what a template rendered. Raises TemplateError."""
    lines = _lines(pieces)
    try:
        parsed = documents(path, _without_gaps("".join(piece.text for piece in pieces)))
    except UnreadableError as error:
        line = lines[min(error.line, len(lines)) - 1]
        raise TemplateError(f"what trtcheck renders of it is not YAML ({error})", line.number) from error
    done: dict[Node, Node] = {}

    def placed(node: Node, key: str = "") -> Node:
        if node not in done:
            line = lines[min(node.line, len(lines)) - 1]
            done[node] = replace(
                _scalar(node, key, line) if node.kind == "scalar" else replace(node, line=line.number),
                items=[placed(item) for item in node.items],
                entries={name: placed(value, name) for name, value in node.entries.items()},
            )
        return done[node]

    return [placed(document) for document in parsed]


def _lines(pieces: list[Piece]) -> list[_Line]:
    lines = [_Line(1)]
    for piece in pieces:
        for offset, part in enumerate(piece.text.split("\n")):
            if offset:
                lines.append(_Line(piece.line))
            if part.strip():
                lines[-1].number = piece.line + offset if piece.is_literal else piece.line
                lines[-1].is_certain &= piece.is_certain
                if isinstance(piece.text, Text):
                    lines[-1].sources.append(piece.text.sources)
    return lines


def _without_gaps(text: str) -> str:
    """A placeholder that is alone on its line stands for unknown keys or items, and would not parse."""
    lines, previous = [], ""
    for line in text.split("\n"):
        gap = _ONLY_PLACEHOLDERS.fullmatch(line)
        if gap is None or previous.endswith("image:"):
            lines.append(line)
        elif previous.endswith(("args:", "command:")) or previous.startswith(f"{gap[1]}- "):
            lines.append(f"{gap[1]}- {PLACEHOLDER}")
        else:
            lines.append("")
        previous = lines[-1].rstrip() or previous
    return "\n".join(lines)


def _scalar(node: Node, key: str, line: _Line) -> Node:
    if not line.is_certain and key not in ("kind", "name"):
        text = f"{parse_reference(node.text).repository}:{PLACEHOLDER}" if key == "image" else PLACEHOLDER
        return replace(node, line=line.number, text=text)
    origin = next((sources[node.text] for sources in line.sources if node.text in sources), None)
    if origin is None and key == "image":
        origin = _origin_of_tag(parse_reference(node.text).tag, line)
    if origin is None:
        return replace(node, line=line.number)
    return replace(node, path=origin.file, line=origin.line or 1)


def _origin_of_tag(tag: str, line: _Line) -> Origin | None:
    release = tag.partition("-")[0]
    found = (origin for sources in line.sources for text, origin in sources.items() if release in text)
    return next(found, None) if release else None


class UnreadDependency(NamedTuple):
    """A chart that another needs, and whose files cannot be had."""

    name: str
    origin: Origin
    cause: str

    @property
    def left_out(self) -> LeftOut:
        why = f"The dependency {self.name} {self.cause}, and nothing suggests that it is a server."
        return LeftOut(self.origin, why, "")


@dataclass(frozen=True)
class Chart:
    """The text of a chart. It is parsed only if it names a server."""

    directory: str
    metadata: Node
    values: str
    templates: dict[str, str]
    subcharts: tuple["Chart", ...] = ()
    unread: tuple[UnreadDependency, ...] = ()

    @property
    def name(self) -> str:
        return self.metadata["name"].text or os.path.basename(absolute(self.directory))

    @property
    def values_path(self) -> str:
        return normalized(self.directory, VALUES_FILE)

    def family(self) -> Iterator["Chart"]:
        """Yields its subcharts at any depth, and then itself."""
        for subchart in self.subcharts:
            yield from subchart.family()
        yield self

    def declarations(self, name: str) -> list[Node]:
        """The entries of `dependencies` for one chart, which may be used under several aliases."""
        return [each for each in self.metadata["dependencies"].items if each["name"].text == name]

    def names_a_server(self) -> bool:
        texts = (text for each in self.family() for text in (each.values, *each.templates.values()))
        names = (dependency.name for each in self.family() for dependency in each.unread)
        return any(map(names_a_server, texts)) or any(map(names_a_server, names))


def names_a_server(text: str) -> bool:
    lowered = text.lower()
    return any(word in lowered for word in ("triton", "modelformat", *_SERVER_WORDS))


def is_chart(directory: str, project: ProjectFiles) -> bool:
    return project.storage.is_file(normalized(directory, CHART_FILE))


def load_chart(directory: str, project: ProjectFiles) -> Chart:
    return _Loader(directory).chart(directory, project, depth=0)


class _Loader:
    """Follows dependencies, within limits."""

    def __init__(self, top: str) -> None:
        self._top, self._count = top, 0

    def chart(self, directory: str, project: ProjectFiles, depth: int) -> Chart:
        self._count += 1
        if self._count > MAX_CHARTS or depth > MAX_DEPENDENCY_DEPTH:
            cause = f"it has more than {MAX_CHARTS} dependencies, or they are more than {MAX_DEPENDENCY_DEPTH} deep"
            raise UnreadableError(normalized(self._top, CHART_FILE), cause)
        path = normalized(directory, CHART_FILE)
        texts = {file: project.text(file) for file in _template_files(normalized(directory, "templates"), project)}
        chart = Chart(
            directory=directory,
            metadata=load(path, project.text(path)),
            values=project.text(normalized(directory, VALUES_FILE)),
            # Resource definitions deploy nothing, and run to megabytes.
            templates={file: text for file, text in texts.items() if not _defines_only_resources(text)},
        )
        return self._with_dependencies(chart, project, depth + 1)

    def _with_dependencies(self, chart: Chart, project: ProjectFiles, depth: int) -> Chart:
        files, directories = entries(normalized(chart.directory, "charts"), project)
        subcharts = [self.chart(each, project, depth) for each in directories if is_chart(each, project)]
        unread = {}
        for archive in (file for file in files if file.endswith(".tgz")):
            try:
                subcharts.append(self.chart(*_unpacked(archive, project), depth))
            except OSError as error:
                name = _VERSION_AND_SUFFIX.sub("", os.path.basename(archive))
                unread[name] = UnreadDependency(name, Origin(archive, 1), f"cannot be read: {reason(error).lower()}")
        for dependency in chart.metadata["dependencies"].items:
            name, repository = dependency["name"].text, dependency["repository"].text
            if not name or name in unread or any(each.name == name for each in subcharts):
                continue
            source = normalized(chart.directory, repository.removeprefix("file://"))
            if repository.startswith("file://") and is_chart(source, project):
                subcharts.append(self.chart(source, project, depth))
            else:
                unread[name] = UnreadDependency(name, dependency.origin, "is not in charts/")
        return replace(chart, subcharts=tuple(subcharts), unread=tuple(unread.values()))


def _unpacked(archive: str, project: ProjectFiles) -> tuple[str, ProjectFiles]:
    """The chart's directory within the archive, and a project that reads from there. Raises OSError."""
    storage = Storage()  # in the run's own, the archive would count as one that the user named
    packed = replace(project, storage=storage)
    if storage.archives.mount(archive, project.storage.open(archive)):
        for directory in entries(archive, packed)[1]:
            if is_chart(directory, packed):
                return directory, packed
    raise storage.archives.fault(archive) or OSError("It is no packed chart")


def lone_template(path: str, text: str) -> Chart:
    return Chart(parent(path), Node(path), "", {path: text})


def entries(directory: str, project: ProjectFiles) -> tuple[list[str], list[str]]:
    """Lists its files and its directories, without links to directories, which may form a loop."""
    if not project.storage.is_directory(directory or "."):
        return [], []
    try:
        listing = project.storage.listing(directory or ".")
    except OSError as error:
        raise UnreadableError(directory, reason(error)) from error
    directories = set(listing.directories) - set(listing.links)
    return sorted(normalized(directory, name) for name in listing.files), sorted(
        normalized(directory, d) for d in directories
    )


def _defines_only_resources(text: str) -> bool:
    count = len(_DEFINES_A_RESOURCE.findall(text))
    return count > 0 and count == text.count("\nkind:") + text.startswith("kind:")


def _template_files(directory: str, project: ProjectFiles) -> Iterator[str]:
    files, directories = entries(directory, project)
    yield from (file for file in files if file.endswith((".yaml", ".yml", ".tpl", ".json")))
    for each in directories:
        if os.path.basename(each) != "tests":  # hooks of `helm test`
            yield from _template_files(each, project)


def deployed(chart: Chart, overlay: Node, project: ProjectFiles) -> list[Service]:
    """The containers of `helm template -f overlay`."""
    definitions: dict[str, list[Statement]] = {}
    for text in (text for each in chart.family() for text in each.templates.values() if "define" in text):
        try:
            definitions.update(definitions_in(parse(text)))
        except TemplateError:
            continue  # what includes it gets a placeholder, and `_rendered` reports the file
    return _deployed(chart, overlay, Renderer(definitions), project, release=chart.name)


def is_server(service: Service) -> bool:
    words = " ".join(service.entrypoint + service.command)
    return bool(parse_reference(service.image).family or service.unknown) or any(name in words for name in SERVERS)


def _deployed(chart: Chart, overlay: Node, renderer: Renderer, project: ProjectFiles, release: str) -> list[Service]:
    values = merged(load(chart.values_path, chart.values), overlay)
    context = _context(chart, values, release)
    skips = len(project.left_out)
    services = [each for path in chart.templates for each in _rendered(chart, path, renderer, context, project)]
    has_skipped_one = len(project.left_out) > skips
    own_values = dict(values.entries)
    below: list[Service] = []
    for subchart in chart.subcharts:
        for key, is_enabled in _uses(chart, subchart.name, values):
            own_values.pop(key, None)
            if not is_enabled:
                continue
            shared = Node(values.path, kind="mapping", entries={"global": values["global"]} if values["global"] else {})
            for service in _deployed(subchart, merged(shared, values[key]), renderer, project, release):
                service.files.add(absolute(subchart.values_path))
                below.append(service)
    for dependency in chart.unread:
        for key, is_enabled in _uses(chart, dependency.name, values):
            own_values.pop(key, None)
            if is_enabled:
                below += _of_unread(dependency, key, values[key], project)
    if not has_skipped_one and not any(map(is_server, services)):
        named = services_by_convention(chart.name, replace(values, entries=own_values), chart.metadata["appVersion"])
        services += filter(is_server, named)
    return services + below


def _of_unread(dependency: UnreadDependency, key: str, values: Node, project: ProjectFiles) -> list[Service]:
    """The containers of a dependency that is absent. Its parent's values may still name the image."""
    if named := list(filter(is_server, services_by_convention(key, values, Node(values.path)))):
        return named
    repositories = (section["image"]["repository"].text for section in values.mappings())
    if not any(map(names_a_server, (dependency.name, key, *repositories))):
        project.left_out.append(dependency.left_out)
        return []
    unknown = f"{dependency.origin}: the dependency {dependency.name} {dependency.cause}. Run `helm dependency build`."
    return [Service(key, "unknown", {"image": dependency.origin}, unknown=unknown)]


def _uses(chart: Chart, name: str, values: Node) -> Iterator[tuple[str, bool]]:
    """The keys that hold a subchart's values, and whether each use is turned on."""
    for dependency in chart.declarations(name) or [Node(chart.directory)]:
        switch = values
        for key in dependency["condition"].text.partition(",")[0].split("."):
            switch = switch[key]
        yield dependency["alias"].text or name, as_data(switch) is not False


def _context(chart: Chart, values: Node, release: str) -> dict[str, Any]:
    described = {key: chart.metadata[key] for key in ("name", "version", "appVersion")}
    about = {key[0].upper() + key[1:]: joined([printed(scalar(node))]) for key, node in described.items()}
    return {
        "Values": (as_data(values) or {}) if chart.metadata else PLACEHOLDER,
        "Chart": Partial(about) if chart.metadata else PLACEHOLDER,
        "Release": Partial(Name=release, Namespace="default", Service="Helm"),
        **dict.fromkeys(("Capabilities", "Files", "Template", "Subcharts"), PLACEHOLDER),
    }


def _rendered(
    chart: Chart, path: str, renderer: Renderer, context: dict[str, Any], project: ProjectFiles
) -> list[Service]:
    text, output = chart.templates[path], ""
    try:
        statements = parse(text)
        if os.path.basename(path).startswith("_"):
            return []
        pieces = renderer.render(statements, context)
        output = "".join(piece.text for piece in pieces)
        if "containers" not in output and "predictor" not in output:
            return []
        services = services_in(manifests(path, pieces), project)
    except TemplateError as error:
        has_container = "containers:" in text and not output
        image = _SERVER_IMAGE.search(f"{output}\n{text}\n{chart.values if has_container else ''}")
        if image is None:
            return []
        place = Origin(path, error.line)
        why = f"{place} cannot be rendered: {error}. {_ADVICE}"
        return [Service(chart.name, f"{image[1]}:{PLACEHOLDER}", {"image": place}, unknown=why)]
    for service in services:
        _mark_placeholders(service, chart)
    return services


def _mark_placeholders(service: Service, chart: Chart) -> None:
    if is_unknown(service.name):
        service.name = chart.name
    if not is_server(service):
        return
    reference = parse_reference(service.image)
    if not reference.repository:
        service.image = PLACEHOLDER
    if is_unknown(reference.tag) or (is_unknown(service.image) and not reference.family):
        service.unknown = (
            f"{service.origins['image']} computes its image in a way that trtcheck cannot follow. {_ADVICE}"
        )
    elif any(map(is_unknown, service.entrypoint + service.command)):
        place = service.origins["triton_args"]
        service.doubts.append(f"{place} computes arguments in a way that trtcheck cannot follow. {_ADVICE}")

"""Kustomize overlays: their bases, patches and images."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

from trtcheck.discovery.kubernetes import WORKLOADS, has_pod, resources_in, services_in, wanted_text
from trtcheck.discovery.project import LeftOut, ProjectFiles, UnreadableError, has_server_word
from trtcheck.discovery.service import Service
from trtcheck.discovery.yaml_nodes import Node, documents
from trtcheck.storage.paths import absolute, beside, join
from trtcheck.targets.images import parse_reference

_CONTAINER_LISTS = ("containers", "initContainers")
_MERGE_KEYS = {"containers": "name", "initContainers": "name", "env": "name", "volumeMounts": "mountPath"}

_MAX_REPEATS = 3  # in a pattern; Python's matcher may take very long with more
_CONDITION = re.compile(r"(!?)\s*([\w./-]+)\s*(?:(==?|!=|in\b|notin\b)\s*\(?([^()]*)\)?)?")

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
MAX_BASE_DEPTH = 20
MAX_INCLUSIONS = 2_000

_HARMLESS_TRANSFORMER = re.compile(r"(Label|Annotations|Namespace|Prefix|Suffix|PrefixSuffix|ReplicaCount)Transformer")
_SERVER_FIELD = re.compile(r"\b(args|command|env|nodeSelector|affinity)\b")
_IMAGE_FIELD = re.compile(r"(\bimage|runtimeVersion|spec|template|containers(\.(\d+|\*|\[[^\]]*\]))?)$")


def with_entry(node: Node, key: str, value: Node) -> Node:
    return replace(node, kind="mapping", entries={**node.entries, key: value})


def scalar(place: Node, text: str) -> Node:
    return Node(place.path, place.line, "scalar", text)


def merged(resource: Node, patch: Node) -> Node:
    """A null node if the patch deletes the resource. The lists of a custom resource are replaced, not merged."""
    merge_keys = _MERGE_KEYS if resource["kind"].text in WORKLOADS else {}

    @cache  # aliases may share a node many times
    def merge(old: Node, new: Node, key: str) -> Node:
        directive = new["$patch"].text
        if directive == "delete":
            return Node(new.path)
        if new.kind == "sequence" and key in merge_keys:
            return merge_list(old, new, merge_keys[key])
        if new.kind != "mapping" or directive == "replace":
            return new
        changed = {name: merge(old[name], value, name) for name, value in new.entries.items()}
        entries = {name: value for name, value in {**old.entries, **changed}.items() if value}
        return replace(new if old.kind != "mapping" else old, entries=entries)

    def merge_list(old: Node, new: Node, key: str) -> Node:
        """Kustomize puts the patch's items first."""
        is_replaced = any(item["$patch"].text == "replace" and not item[key] for item in new.items)
        rest = {} if is_replaced else {item[key].text: item for item in old.items}
        items = [merge(rest.pop(item[key].text, Node(new.path)), item, "") for item in new.items if item[key]]
        return replace(new, items=[*filter(None, items), *rest.values()])

    result = merge(resource, patch, "")
    if not result:
        return result
    # A patch with a target may call itself anything.
    metadata = with_entry(result["metadata"], "name", resource["metadata"]["name"])
    metadata = with_entry(metadata, "namespace", resource["metadata"]["namespace"])
    return with_entry(with_entry(result, "kind", resource["kind"]), "metadata", metadata)


def json_patched(resource: Node, operations: Node) -> Node:
    """RFC 6902."""
    for operation in operations.items:
        verb, value = operation["op"].text, operation["value"]
        try:
            if verb in ("copy", "move"):
                value = resource
                for step in _steps(operation["from"]):
                    value = value.items[int(step)] if value.kind == "sequence" else value.entries[step]
            if verb == "move":
                resource = _edited(resource, _steps(operation["from"]), "remove", value)
            if verb != "test":
                resource = _edited(resource, _steps(operation["path"]), verb, value)
        except (LookupError, ValueError) as error:
            cause = f"its patch of '{operation['path'].text}' does not fit {resource['metadata']['name'].text}"
            raise UnreadableError(operation.path, cause, operation.line) from error
    return resource


def _steps(pointer: Node) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.text.split("/")[1:]]


def _edited(node: Node, steps: list[str], verb: str, value: Node) -> Node:
    if not steps:
        return value
    step, *rest = steps
    if node.kind != "sequence":
        if verb == "remove" and not rest:
            return replace(node, entries={key: child for key, child in node.entries.items() if key != step})
        return with_entry(node, step, _edited(node[step], rest, verb, value))
    items = list(node.items)
    position = len(items) if step == "-" else int(step)
    if rest or verb == "replace":
        items[position] = _edited(items[position], rest, verb, value)
    elif verb == "remove":
        del items[position]
    else:
        items.insert(position, value)
    return replace(node, items=items)


def with_images(resource: Node, change: Callable[[Node], Node]) -> Node:
    """Replaces a resource's images. `change` is given the image of each container."""

    @cache
    def visit(node: Node, key: str) -> Node:
        if node.kind == "sequence":
            return replace(node, items=[visit(item, key) for item in node.items])
        if key in _CONTAINER_LISTS and node["image"]:
            return with_entry(node, "image", change(node["image"]))
        if node.kind == "mapping":
            return replace(node, entries={name: visit(child, name) for name, child in node.entries.items()})
        return node

    return visit(resource, "")


def changed_image(image: Node, change: Node) -> Node:
    """The image after one entry of `images`. It is the same node if the entry is for another."""
    name = change["name"].text
    if not image.text.startswith(name) or not re.fullmatch(r"(:[^/@]*)?(@.*)?", image.text[len(name) :]):
        return image
    repository = re.sub(r"(:[^/@:]*)?(@[^@]*)?$", "", image.text, count=1)
    tag, digest = change["newTag"], change["digest"]
    version = f":{tag.text}" if tag.text else ""
    version += f"@{digest.text}" if digest.text else ""
    version = version or image.text[len(repository) :] + change["tagSuffix"].text
    return scalar(tag or digest or change, (change["newName"].text or repository) + version)


@dataclass(frozen=True)
class Resource:
    """A manifest, with what the overlays so far have done to it."""

    node: Node
    earlier_names: tuple[str, ...] = ()
    earlier_namespaces: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    unknown: str | None = None  # why its images cannot be known

    def is_selected(self, selector: Node) -> bool:
        """Whether the `target` of a patch selects it. A name that it had in a base still counts."""
        metadata = self.node["metadata"]
        group, _, version = self.node["apiVersion"].text.rpartition("/")
        return (
            _matches(selector["name"], metadata["name"].text, *self.earlier_names)
            and _matches(selector["kind"], self.node["kind"].text)
            and _matches(selector["namespace"], metadata["namespace"].text or "default", *self.earlier_namespaces)
            and _matches(selector["group"], group)
            and _matches(selector["version"], version)
            and _has_labels(selector["labelSelector"], metadata["labels"])
            and _has_labels(selector["annotationSelector"], metadata["annotations"])
        )

    def renamed(self, kustomization: Node) -> "Resource":
        """A copy with the overlay's prefix, suffix, namespace and labels, which later patches may select by."""
        metadata = self.node["metadata"]
        name, namespace = metadata["name"], metadata["namespace"]
        new_name = kustomization["namePrefix"].text + name.text + kustomization["nameSuffix"].text
        metadata = with_entry(metadata, "name", scalar(name, new_name))
        metadata = with_entry(metadata, "namespace", kustomization["namespace"] or namespace)
        added = [("labels", each["pairs"]) for each in kustomization["labels"].items]
        added += [("labels", kustomization["commonLabels"]), ("annotations", kustomization["commonAnnotations"])]
        for key, pairs in added:
            entries = {**metadata[key].entries, **pairs.entries}
            metadata = with_entry(metadata, key, replace(metadata[key], kind="mapping", entries=entries))
        return replace(
            self,
            node=with_entry(self.node, "metadata", metadata),
            earlier_names=(*self.earlier_names, name.text),
            earlier_namespaces=(*self.earlier_namespaces, namespace.text or "default"),
        )


def own_selector(patch: Node) -> Node:
    """A patch with no `target` is for the resource that it names."""
    return with_entry(patch["metadata"], "kind", patch["kind"])


def _matches(pattern: Node, *values: str) -> bool:
    text = pattern.text
    if not text or text in values:
        return True
    if text.replace("-", "").isalnum():
        return False
    if len(re.findall(r"[*+?{]", text)) > _MAX_REPEATS or re.search(r"\)[*+{]", text):
        raise UnreadableError(pattern.path, f"the pattern '{text}' has too many repeats", pattern.line)
    try:
        return any(re.fullmatch(text, value) for value in values)
    except re.error as error:
        raise UnreadableError(pattern.path, f"'{text}' is no regular expression", pattern.line) from error


def _has_labels(selector: Node, labels: Node) -> bool:
    for absent, key, operator, listed in _CONDITION.findall(re.sub(r",(?![^()]*\))", "()", selector.text)):
        values = [value.strip() for value in listed.split(",")]
        holds = bool(labels[key]) and (not operator or labels[key].text in values)
        if holds == bool(absent or operator in ("!=", "notin")):
            return False
    return True


def handles(path: str, text: str) -> bool:
    return os.path.basename(path) in KUSTOMIZATIONS


def read(path: str, text: str, project: ProjectFiles) -> list[Service]:
    kustomization = _first_document(path, text)
    if kustomization["kind"].text == "Component":
        return []  # it has a meaning only in the overlays that list it
    build = _Build(project)
    try:
        layer = build.applied(kustomization, _Layer(), (absolute(path),))
    except RecursionError as error:
        raise UnreadableError(path, "its manifests or patches are nested too deeply") from error
    services = [service for resource in layer.resources for service in _services(resource, project)]
    for entry in layer.unseen:
        services += _unseen(entry, project)
    for service in services:
        service.files = build.files
    return services


def _first_document(path: str, text: str) -> Node:
    return next(filter(None, documents(path, text)), Node(path))


def _services(resource: Resource, project: ProjectFiles) -> list[Service]:
    services = services_in([resource.node], project)
    for service in services:
        service.doubts += resource.doubts
        if parse_reference(service.image).family or has_server_word(" ".join(service.entrypoint + service.command)):
            service.unknown = resource.unknown
    return services


def _unseen(entry: Node, project: ProjectFiles) -> list[Service]:
    """A remote base, chart or generator is an unknown target if anything in it suggests a server."""
    values = [entry.text, *(value.text for mapping in entry.mappings() for value in mapping.entries.values())]
    if not has_server_word(" ".join(values)):
        project.left_out.append(LeftOut(entry.origin, "a remote or absent base, a chart or a generator", ""))
        return []
    why = (
        f"{entry.origin} takes in manifests that trtcheck cannot see. Give --deployment the output of kustomize build."
    )
    return [Service(entry.path, "tritonserver", {"image": entry.origin}, unknown=why)]


@dataclass
class _Layer:
    """What a kustomization has gathered so far."""

    resources: list[Resource] = field(default_factory=list)
    unseen: list[Node] = field(default_factory=list)  # entries that add resources which lie in no file here


class _Build:
    """One overlay, with all that it takes in."""

    def __init__(self, project: ProjectFiles) -> None:
        self.files: set[str] = set()
        self._project = project
        self._inclusions = 0
        self._kustomizations: dict[str, Node] = {}

    def applied(self, kustomization: Node, layer: _Layer, chain: tuple[str, ...]) -> _Layer:
        """A base starts from an empty layer, and a component from that of its overlay."""
        for entry in (*kustomization["resources"].items, *kustomization["bases"].items):
            added = self._included(entry, _Layer(), chain)
            layer.resources += added.resources
            layer.unseen += added.unseen
        for key in ("helmCharts", "helmChartInflationGenerator", "generators"):
            layer.unseen += kustomization[key].items
        for entry in kustomization["components"].items:
            layer = self._included(entry, layer, chain)
        for entry in (*kustomization["patchesStrategicMerge"].items, *kustomization["patches"].items):
            self._patch(layer, entry)
        layer.resources = [resource.renamed(kustomization) for resource in layer.resources]
        for entry in kustomization["patchesJson6902"].items:
            self._patch(layer, entry)
        self._change_images(layer, kustomization["images"])
        for entry in kustomization["replacements"].items:
            for document in self._documents(entry["path"]) if entry["path"] else [entry]:
                for replacement in document.items or [document]:
                    _note_replacement(layer, replacement)
        for entry in kustomization["transformers"].items:
            kinds = [document["kind"].text for document in self._documents(entry)]
            if not kinds or not all(map(_HARMLESS_TRANSFORMER.fullmatch, kinds)):
                why = f"{entry.origin} names a transformer, which trtcheck does not run and which may change the image."
                layer.resources = [replace(resource, unknown=why) for resource in layer.resources]
        return layer

    def _text(self, path: str) -> str:
        text = self._project.text(path)
        if text:
            self.files.add(absolute(path))
        return text

    def _included(self, entry: Node, layer: _Layer, chain: tuple[str, ...]) -> _Layer:
        self._inclusions += 1
        if self._inclusions > MAX_INCLUSIONS:
            raise UnreadableError(entry.path, f"its overlay takes in more than {MAX_INCLUSIONS:,} files", entry.line)
        place = beside(entry.path, entry.text)
        storage = self._project.storage
        if "://" in entry.text or "\0" in entry.text or not storage.exists(place):
            layer.unseen.append(entry)
            return layer
        file = next(filter(storage.is_file, (join(place, name) for name in KUSTOMIZATIONS)), None)
        if file is None:
            pods = self._project.pods
            if place not in pods:
                pods[place] = resources_in(documents(place, wanted_text(self._project.text(place), has_pod)))
            self.files.add(absolute(place))
            layer.resources += map(Resource, pods[place])
            return layer
        if absolute(file) in chain:
            raise UnreadableError(entry.path, f"'{entry.text}' takes this file in again", entry.line)
        if len(chain) > MAX_BASE_DEPTH:
            raise UnreadableError(entry.path, f"its bases are nested more than {MAX_BASE_DEPTH} deep", entry.line)
        if file not in self._kustomizations:
            self._kustomizations[file] = _first_document(file, self._text(file))
        return self.applied(self._kustomizations[file], layer, (*chain, absolute(file)))

    def _documents(self, source: Node) -> list[Node]:
        """The documents in the file that `source` names, or those written in its place."""
        if "\n" in source.text or source.text.startswith(("[", "{")):
            lines_before = source.line if "\n" in source.text else source.line - 1
            return list(filter(None, documents(source.path, "\n" * lines_before + source.text)))
        path = beside(source.path, source.text)
        return list(filter(None, documents(path, self._text(path))))

    def _patch(self, layer: _Layer, entry: Node) -> None:
        source = entry["patch"] or entry["path"] or entry
        if not layer.resources and not layer.unseen:
            return
        patches = self._documents(source)
        if not patches:
            why = f"{source.origin} names a patch that is absent or empty."
            layer.resources = [replace(resource, unknown=why) for resource in layer.resources]
        for patch in patches:
            selector = entry["target"] or own_selector(patch)
            apply = json_patched if patch.kind == "sequence" else merged
            chosen = [number for number, each in enumerate(layer.resources) if each.is_selected(selector)]
            for number in reversed(chosen):
                resource = layer.resources[number]
                node = apply(resource.node, patch)
                layer.resources[number : number + 1] = [replace(resource, node=node)] if node else []
            if not chosen and layer.unseen and patch["kind"]:
                layer.resources.append(_part_of_unseen(patch, layer))

    def _change_images(self, layer: _Layer, changes: Node) -> None:
        if not changes.items:
            return
        used: set[Node] = set()

        def changed(image: Node) -> Node:
            for change in changes.items:
                before, image = image, changed_image(image, change)
                if image is not before:
                    used.add(change)
            return image

        layer.resources = [replace(each, node=with_images(each.node, changed)) for each in layer.resources]
        for change in changes.items:
            if change in used:
                continue
            image = changed_image(scalar(change, change["name"].text), change)
            if layer.unseen:
                layer.resources.append(_part_of_unseen(_pod(image), layer))
            else:
                self._project.skip(image.origin, "an entry of `images` that matches no container", image.text)


def _pod(image: Node) -> Node:
    containers = Node(image.path, image.line, "sequence", items=[with_entry(Node(image.path), "image", image)])
    return with_entry(with_entry(Node(image.path), "kind", scalar(image, "Pod")), "containers", containers)


def _part_of_unseen(node: Node, layer: _Layer) -> Resource:
    return Resource(node, doubts=(f"{layer.unseen[0].origin} takes in manifests that trtcheck cannot see.",))


def _note_replacement(layer: _Layer, replacement: Node) -> None:
    for target in replacement["targets"].items:
        fields = target["fieldPaths"].texts
        sentence = f"{target.origin} changes the container with a replacement, which trtcheck does not apply."
        for number, resource in enumerate(layer.resources):
            if not resource.is_selected(target["select"]):
                continue
            if any(map(_IMAGE_FIELD.search, fields)):
                layer.resources[number] = replace(resource, unknown=sentence)
            elif any(map(_SERVER_FIELD.search, fields)):
                layer.resources[number] = replace(resource, doubts=(*resource.doubts, sentence))

"""Kubernetes manifests and KServe services, with the GPUs that their node labels allow."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from compat_matrix.gpus import capability_of
from trtcheck.discovery.project import LeftOut, ProjectFiles, UnreadableError, has_server_word
from trtcheck.discovery.service import Service
from trtcheck.discovery.yaml_nodes import Node, documents
from trtcheck.origin import Origin
from trtcheck.storage.paths import join
from trtcheck.targets.images import parse_reference

WORKLOADS = ("Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob")

_WORKLOAD = re.compile(rf"kind[\"']?\s*:\s*[\"']?({'|'.join(WORKLOADS)}|Rollout|DeploymentConfig|Service)\b")
_POD_KEY = re.compile(r"(ontainers|predictor)[\"']?[ \t]*:")
_EXPRESSION = re.compile(r"\$?\{\{([^{}\n]{0,500})\}\}")
_STATEMENT_LINE = re.compile(r"^[ \t]*(\{[{%#].*[}%#]\}|%\{.*\})[ \t\r]*$", re.MULTILINE)

_GPU_LABEL = re.compile(r"nvidia\.com/gpu\.product|(.*[/-])?accelerator|.*/instance-gpu-name")
_MACHINE_LABEL = re.compile(r".*/instance-(type|family)")
_MAJOR, _MINOR = "nvidia.com/gpu.compute.major", "nvidia.com/gpu.compute.minor"
_DRIVER = "nvidia.com/cuda.driver-version.full"
_ARCHITECTURE = "kubernetes.io/arch"

MAX_CONTAINERS = 10_000

_FILE_NAME = re.compile(r"\.(ya?ml|json)(\.(j2|jinja2?|tpl|tmpl|template|tftpl|in|envsubst))?$", re.IGNORECASE)
_KIND = re.compile(r"kind[\"']?[ \t]*:[ \t]*[\"']?[A-Z]")
_TRITON_IMAGE = "nvcr.io/nvidia/tritonserver"
_KSERVE_MODELS = "/mnt/models"  # where KServe puts what a storageUri names


def has_pod(document: str) -> bool:
    return "\nkind: CustomResourceDefinition" not in document and _POD_KEY.search(document) is not None


def may_serve(document: str) -> bool:
    """A workload may run the project's own image under any name."""
    return has_pod(document) and bool(_WORKLOAD.search(document) or has_server_word(document))


def wanted_text(text: str, is_wanted: Callable[[str], bool]) -> str:
    """The text with the other documents blanked, so that lines keep their numbers."""
    parts = text.split("\n---")
    wanted = [is_wanted(part) for part in parts]
    while wanted and not wanted[-1]:
        wanted.pop()
    return "\n---".join(part if keep else "\n" * part.count("\n") for part, keep in zip(parts, wanted, strict=False))


def template_documents(path: str, text: str) -> tuple[list[Node], str | None]:
    """Reads `{{ name }}` as a variable with no value. Also gives a doubt, if statements had to be left out."""
    try:
        return documents(path, _EXPRESSION.sub(_as_variable, text)), None
    except UnreadableError:
        plain, statements = _STATEMENT_LINE.subn("", text)
        if not statements:
            raise
    doubt = f"{path} is a template whose statements trtcheck does not run."
    return documents(path, _EXPRESSION.sub(_as_variable, plain)), doubt


def _as_variable(expression: re.Match[str]) -> str:
    name = re.search(r"\w[\w.]*", expression[1])
    return f"${name[0] if name else 'template'}"


def resources_in(manifests: list[Node]) -> list[Node]:
    """Lists each resource, with those of a `kind: List` or a JSON array in its place."""
    resources = []
    for manifest in manifests:
        listed = manifest["items"] if manifest["kind"].text.endswith("List") else manifest
        resources += [resource for resource in listed.items or [manifest] if resource["kind"]]
    return resources


@dataclass(frozen=True)
class _Requirement:
    """A condition on one label of a node."""

    key: str
    operator: str
    values: list[str]
    origin: Origin

    def allows(self, value: str) -> bool:
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Gt", "Lt") and all(re.fullmatch(r"[0-9]{1,9}", each) for each in (value, *self.values)):
            return all(int(value) > int(b) if self.operator == "Gt" else int(value) < int(b) for b in self.values)
        return self.operator != "DoesNotExist"


class _Term:
    """Requirements that must all hold."""

    def __init__(self, requirements: list[_Requirement]) -> None:
        self._by_key: dict[str, list[_Requirement]] = {}
        for requirement in requirements:
            self._by_key.setdefault(requirement.key, []).append(requirement)

    def allows(self, key: str, value: str) -> bool:
        return all(requirement.allows(value) for requirement in self._by_key.get(key, ()))

    def choice(self, key: str) -> _Requirement | None:
        """The values that the label may have. None if they are not listed."""
        listed = next((each for each in self._by_key.get(key, ()) if each.operator == "In"), None)
        if listed is None:
            return None
        return _Requirement(key, "In", [value for value in listed.values if self.allows(key, value)], listed.origin)

    def gpus(self) -> _Requirement | None:
        """The GPUs that the requirements allow.

        None if any GPU will do. Labels spell a GPU differently, so they are compared by compute capability.
        """
        choices = self._gpu_choices()
        known = [choice for choice in choices if all(map(capability_of, choice.values))]
        if not known:
            return choices[0] if choices else None
        capabilities = set.intersection(*({capability_of(name) for name in choice.values} for choice in known))
        names = [name for name in known[0].values if capability_of(name) in capabilities and self._allows_gpu(name)]
        return _Requirement(known[0].key, "In", names, known[0].origin)

    def _gpu_choices(self) -> list[_Requirement]:
        """The most exact first."""
        cards = [self.choice(key) for key in self._by_key if _GPU_LABEL.fullmatch(key)]
        machines = [self.choice(key) for key in self._by_key if _MACHINE_LABEL.fullmatch(key)]
        choices = [card for card in cards if card]
        choices += [each for each in machines if each and (not each.values or any(map(capability_of, each.values)))]
        major, minor = self.choice(_MAJOR), self.choice(_MINOR)
        if major and minor:
            pairs = [f"{first}.{second}" for first in major.values for second in minor.values]
            choices.append(_Requirement(_MAJOR, "In", pairs, major.origin))
        return choices

    def _allows_gpu(self, name: str) -> bool:
        major, _, minor = capability_of(name).partition(".")
        return self.allows(_MAJOR, major) and self.allows(_MINOR, minor)


def place_on_nodes(service: Service, pod: Node) -> None:
    terms = _terms(pod)
    _set_gpus(service, [term.gpus() for term in terms])
    if architecture := _only_value(terms, _ARCHITECTURE):
        service.set_platform(architecture.values[0], architecture.origin)
    driver = _only_value(terms, _DRIVER)
    if driver and re.fullmatch(r"\d{3}(\.\d{1,3}){0,2}", driver.values[0]):
        service.driver, service.origins["driver"] = driver.values[0], driver.origin


def _terms(pod: Node) -> list[_Term]:
    """A node must meet the selector, and one of the affinity's terms."""
    selector = [_Requirement(key, "In", [node.text], node.origin) for key, node in pod["nodeSelector"].entries.items()]
    required = pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    terms = []
    for term in dict.fromkeys(required["nodeSelectorTerms"].items):
        expressions = [
            _Requirement(each["key"].text, each["operator"].text, each["values"].texts, each.origin)
            for each in dict.fromkeys(term["matchExpressions"].items)
        ]
        terms.append(_Term(selector + expressions))
    return terms or [_Term(selector)]


def _set_gpus(service: Service, alternatives: list[_Requirement | None]) -> None:
    """Names none if one alternative allows any GPU, because the pod may land on that."""
    choices = [choice for choice in alternatives if choice]
    if len(choices) < len(alternatives):
        return
    origins = {name: choice.origin for choice in choices for name in choice.values}
    if not origins:
        service.doubts.append(f"{choices[0].origin} asks for a GPU that the pod's other node labels rule out.")
    else:
        service.gpus, service.origins["gpus"] = list(origins), next(iter(origins.values()))


def _only_value(terms: list[_Term], key: str) -> _Requirement | None:
    choices = [term.choice(key) for term in terms]
    values = {tuple(choice.values) if choice else () for choice in choices}
    return choices[0] if len(values) == 1 and len(values.pop()) == 1 else None


def handles(path: str, text: str) -> bool:
    return bool(_FILE_NAME.search(path) and _KIND.search(text))


def read(path: str, text: str, project: ProjectFiles) -> list[Service]:
    wanted = wanted_text(text, may_serve)
    if not wanted or (_is_chart_template(path, project) and "{{" in text):
        return []
    manifests, doubt = template_documents(path, wanted)
    services = services_in(manifests, project)
    if doubt:
        for service in services:
            service.doubts.append(doubt)
    return services


def _is_chart_template(path: str, project: ProjectFiles) -> bool:
    """Whether a file is a chart's template. Such a file is read with its chart's values."""
    folders = [folder for folder in project.starting_points(path) if os.path.basename(folder) == "templates"]
    return any(project.storage.is_file(join(os.path.dirname(folder), "Chart.yaml")) for folder in folders)


def services_in(documents: list[Node], project: ProjectFiles | None = None) -> list[Service]:
    """The containers of these manifests that may serve. Those that do not are reported to the project."""
    services: list[Service] = []
    for resource in dict.fromkeys(resources_in(documents)):
        for service, why_not in _containers(resource):
            if why_not is None:
                services.append(service)
            elif project:
                project.skip(service.origins["image"], why_not, service.image)
                project.jobs.append(service)
            if len(services) > MAX_CONTAINERS:
                raise UnreadableError(resource.path, f"it has more than {MAX_CONTAINERS:,} containers", resource.line)
        services += _predictor(resource, project)
    return services


def _containers(resource: Node) -> Iterator[tuple[Service, str | None]]:
    """Yields each container, with the reason if it is no server."""
    is_job = resource["kind"].text in ("Job", "CronJob")
    for pod in resource.mappings():
        for key in ("initContainers", "containers"):
            for container in dict.fromkeys(pod[key].items):
                if not container["image"]:
                    continue
                service = container_service(_name(resource), container, pod)
                if key == "initContainers" and container["restartPolicy"].text != "Always":
                    yield service, "an init container"
                elif is_job and _runs_another_program(service):
                    yield service, "a Job that starts no server"
                else:
                    yield service, None


def _name(resource: Node) -> str:
    return resource["metadata"]["name"].text or resource.path


def _runs_another_program(service: Service) -> bool:
    """A DeepStream application may well run as a Job, so only its tools count, as they do anywhere."""
    words = service.entrypoint + service.command
    if not words or words[0].startswith("--") or parse_reference(service.image).family == "deepstream":
        return False
    return re.search(r"\b(triton|trt)server(\s|$)", " ".join(words)) is None


def container_service(
    name: str, container: Node, pod: Node, image: str | None = None, place: Node | None = None
) -> Service:
    service = Service(name, image or container["image"].text, {"image": (place or container["image"]).origin})
    for variable in container["env"].items:
        value = variable["value"].text
        if variable["valueFrom"]:
            value = "${from the cluster}"
        service.set_variable(variable["name"].text, value, variable.origin)
    service.working_directory = container["workingDir"].text or service.working_directory
    claims = {
        each["name"].text: each["persistentVolumeClaim"]["claimName"].text or each["hostPath"]["path"].text
        for each in pod["volumes"].items
    }
    for volume in container["volumeMounts"].items:
        if volume["mountPath"].text:
            service.mount(None, volume["mountPath"].text, volume.origin)
            shared = claims.get(volume["name"].text) or f"{pod.origin} {volume['name'].text}"
            service.volumes[service.mounts[-1].container] = posixpath.join(shared, volume["subPath"].text).rstrip("/")

    def words(node: Node) -> list[str] | None:
        known = service.variables
        return [re.sub(r"\$\((\w+)\)", lambda use: known.get(use[1], use[0]), word) for word in node.texts] or None

    command, arguments = container["command"], container["args"]
    service.set_command(words(command), words(arguments), (arguments or command).origin)
    place_on_nodes(service, pod)
    return service


def _predictor(resource: Node, project: ProjectFiles | None) -> list[Service]:
    """The server of a KServe InferenceService."""
    predictor = resource["spec"]["predictor"] or resource["spec"]["default"]["predictor"]
    model = predictor["model"]
    is_triton = "triton" in model["runtime"].text or model["modelFormat"]["name"].text.lower() in ("triton", "tensorrt")
    server = predictor["triton"] or (model if is_triton or model["image"] else None)
    if not server:
        return []
    version = server["runtimeVersion"]
    if server["image"]:
        service = container_service(_name(resource), server, predictor)
    elif version:
        service = container_service(_name(resource), server, predictor, f"{_TRITON_IMAGE}:{version.text}", version)
    elif project:
        reason = "a KServe predictor that takes its release from the cluster's serving runtime"
        project.left_out.append(LeftOut(server.origin, reason, _TRITON_IMAGE))
        return []
    else:
        service = container_service(_name(resource), server, predictor, _TRITON_IMAGE, server)
    if server["storageUri"].text and (is_triton or predictor["triton"]):
        _serve_storage(service, server["storageUri"])
    return [service]


def _serve_storage(service: Service, uri: Node) -> None:
    # A claim is no store that can be named to trtcheck, but the path inside it tells which directory is meant.
    repository = re.sub(r"^pvc://[^/]*", _KSERVE_MODELS, uri.text)
    words = service.entrypoint + service.command
    if any(word.startswith(("--model-store", "--model-repository")) for word in words):
        service.command = [word.replace(_KSERVE_MODELS, repository) for word in service.command]
    elif all(word.startswith("--") for word in words[:1]):
        service.set_command(None, [f"--model-repository={repository}", *service.command], uri.origin)

"""Containers that run an image which the project builds itself."""

import copy
import os
import re
from itertools import islice

from compat_matrix.runtimes import TRITON
from trtcheck.discovery.project import ProjectFiles
from trtcheck.discovery.service import Service
from trtcheck.storage.paths import absolute
from trtcheck.targets.images import has_tensorrt, parse_reference

MAX_CANDIDATES_NAMED = 5

_DOCKERFILE = re.compile(r"(docker|container)file", re.IGNORECASE)
_STARTS_TRITON = re.compile(r"(^|[\s;&])(\S*/bin/)?(triton|trt)server(\s|$)|^--model-(repository|store)\b")


_Key = tuple[str, str]  # the file that describes an image, and its base image
_Images = dict[_Key, Service]


def with_own_images(services: list[Service], project: ProjectFiles) -> list[Service]:
    """Gives each such container its Dockerfile's image. That image alone is then no target."""
    images = _OwnImages(services)
    joined = [service if _is_built(service) else images.applied_to(service) for service in services]
    started = {_start(service.image_alone) for service in services if service.image_alone and not service.only_builds}

    def is_run(image: Service) -> bool:
        # An image with models in it may be run as it is somewhere else.
        holds_files = any(mount.host and project.storage.is_directory(mount.host) for mount in image.mounts)
        return _key(image) in images.used or (_start(image) in started and not holds_files)

    return [
        after
        for before, after in zip(services, joined, strict=True)
        if not (_is_built(before) and before.image_alone is None and is_run(before))
    ]


def _start(image: Service) -> tuple[object, ...]:
    """Tells the stages of one Dockerfile apart."""
    return _key(image), *image.entrypoint, *image.command


def _key(service: Service) -> _Key:
    return service.origins["image"].file, service.image


def _is_built(service: Service) -> bool:
    return bool(service.tags or service.image_alone or _DOCKERFILE.search(os.path.basename(_key(service)[0])))


def _is_server(service: Service) -> bool:
    reference = parse_reference(service.image)
    return reference.family in (TRITON, "deepstream") and "sdk" not in reference.tag


def _is_application(service: Service) -> bool:
    return has_tensorrt(service.image) or any("tensorrt" in install.text for install in service.installs)


class _OwnImages:
    """The images with TensorRT that the project builds, by their tags and by the names that they are likely to have."""

    def __init__(self, services: list[Service]) -> None:
        self.used: set[_Key] = set()
        self._by_tag: dict[str, _Images] = {}
        self._by_repository: dict[str, _Images] = {}
        self._by_name: dict[str, _Images] = {}
        self._tritons: _Images = {}
        for service in services:
            if _is_built(service) and (_is_server(service) or _is_application(service)):
                self._add(service)
        self._by_name.pop("", None)

    def _add(self, service: Service) -> None:
        key, image = _key(service), service.image_alone or service
        for tag in service.tags:
            self._by_tag.setdefault(tag.removesuffix(":latest"), {}).setdefault(key, image)
            self._by_repository.setdefault(_repository_key(tag), {}).setdefault(key, image)
        names = [service.name]
        directory, file = os.path.split(absolute(key[0]))
        if _DOCKERFILE.search(file):
            names += [os.path.basename(directory), _DOCKERFILE.sub("", file)]
        for name in names:
            self._by_name.setdefault(_name_key(name), {}).setdefault(key, image)
        if parse_reference(service.image).family == TRITON:
            self._tritons.setdefault(key, image)

    def _candidates(self, container: Service) -> _Images:
        if tagged := self._by_tag.get(container.image.removesuffix(":latest")):
            return tagged
        repository, tag, family = parse_reference(container.image)
        names_a_release = family and (re.match(r"[rv]?\d\d\.\d\d", tag) or family != TRITON or "nvcr.io" in repository)
        if names_a_release:
            return {}
        name = _repository_key(container.image)
        named = self._by_repository.get(name) or self._by_name.get(name) or {}
        servers = {key: image for key, image in named.items() if _is_server(image)}
        if _STARTS_TRITON.search(" ".join(container.entrypoint + container.command)):
            return servers or self._tritons
        # Of several applications, each is a target already.
        return servers or (named if len(named) == 1 else {})

    def applied_to(self, container: Service) -> Service:
        candidates = {} if container.unknown else self._candidates(container)
        if len(candidates) == 1:
            [(key, image)] = candidates.items()
            is_by_tag = container.image.removesuffix(":latest") in self._by_tag
            runs = f"{container.origins['image']} runs {container.image}"
            if not is_by_tag and (release := _other_release(container, image)):
                container.unknown = f"{runs}, whose tag says {release}, and {image.origins['image']} has {image.image}."
                return container
            self.used.update([] if container.only_builds else [key])
            joined = _joined(image, container)
            joined.doubts += [] if is_by_tag else [f"{runs}, which is matched to {key[0]} by its name alone."]
            return joined
        if candidates:
            named = ", ".join(image.name for image in islice(candidates.values(), MAX_CANDIDATES_NAMED))
            container.unknown = (
                f"{container.origins['image']} runs {container.image}, "
                f"which any of {len(candidates)} Dockerfiles may build: {named}."
            )
            container.image = "tritonserver"
        return container


def _other_release(container: Service, image: Service) -> str | None:
    """The release that a container's tag names, if the Dockerfile builds on another."""
    _, base, family = parse_reference(image.image)
    pattern = (
        r"(?i)(?:ds|deepstream)[-_]?(\d\.\d)"
        if family == "deepstream"
        else r"(?<![\d.])([2-9]\d\.(?:0\d|1[0-2]))(?!\d)"
    )
    named = re.findall(pattern, parse_reference(container.image).tag)
    return named[0] if named and family and not any(release in base for release in named) else None


def _repository_key(image: str) -> str:
    return _name_key(parse_reference(image).repository.rpartition("/")[2])


def _name_key(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


def _joined(image: Service, container: Service) -> Service:
    service = copy.deepcopy(image)
    service.name = container.name
    service.origins = {**image.origins, **container.origins, "image": image.origins["image"]}
    if container.entrypoint or container.command:
        service.set_command(container.entrypoint or None, container.command or None, container.origins["triton_args"])
    if container.working_directory != Service("").working_directory:
        service.working_directory = container.working_directory
    service.variables |= container.variables
    service.mounts += container.mounts
    service.replaced_plugins += container.replaced_plugins
    service.doubts += container.doubts
    service.replacements += container.replacements
    service.on_cluster, service.only_builds = container.on_cluster, container.only_builds
    service.volumes, service.aliases, service.is_from_readme = (
        container.volumes,
        container.aliases,
        container.is_from_readme,
    )
    service.steps += container.steps
    service.secrets |= container.secrets
    service.is_filled_in, service.why_disabled = container.is_filled_in, container.why_disabled
    service.backends |= container.backends
    service.inline_files |= container.inline_files
    service.files |= container.files
    service.gpus, service.driver = container.gpus, container.driver
    service.platform = container.platform or image.platform
    return service

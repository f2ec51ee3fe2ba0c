"""Reading each deployment file with the reader for its kind."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from compat_matrix.runtimes import LINUX_X86
from trtcheck.discovery import compose, dockerfile, helm, kubernetes, kustomize, pipelines, scripts, windows_scripts
from trtcheck.discovery.file_names import MAX_TEXT_BYTES, is_deployment_name
from trtcheck.discovery.launch import SERVERS
from trtcheck.discovery.own_images import with_own_images
from trtcheck.discovery.project import (
    SUGGESTS_A_SERVER,
    LeftOut,
    ProjectFiles,
    UnreadableError,
    find_mentions,
    is_workflow,
)
from trtcheck.discovery.results import Discovery, FoundBuild, Mention, PythonProgram
from trtcheck.discovery.service import Service
from trtcheck.discovery.targets import as_targets, unreadable_target
from trtcheck.errors import TrtcheckError, reason
from trtcheck.formats.build_calls import mentions_a_builder
from trtcheck.origin import Origin
from trtcheck.report import Idle, Skipped
from trtcheck.storage.paths import absolute
from trtcheck.storage.stores import Storage
from trtcheck.targets.images import release_of
from trtcheck.targets.target import Target

MAX_DEPLOYMENT_FILE_BYTES = 64 * 1024 * 1024


class DeploymentReader(Protocol):
    """A module that reads one kind of deployment file."""

    def handles(self, path: str, text: str) -> bool: ...

    def read(self, path: str, text: str, project: ProjectFiles) -> Iterable[Service]: ...


READERS: tuple[DeploymentReader, ...] = (
    windows_scripts,
    pipelines,
    kustomize,
    helm,
    compose,
    kubernetes,
    scripts,
    dockerfile,
)


def discover(
    paths: Sequence[str],
    root: str,
    storage: Storage,
    platform: str = LINUX_X86,
    *,
    readmes: Sequence[str] = (),
    needs_targets: bool = False,
) -> Discovery:
    """Finds the targets and builds in files of any kind. With `needs_targets`, a README may give a server."""
    found = _Found(ProjectFiles(root, storage, platform=platform))
    for path in sorted(paths):
        is_likely = is_deployment_name(os.path.basename(path))
        try:
            text = storage.read_text(path, MAX_DEPLOYMENT_FILE_BYTES if is_likely else MAX_TEXT_BYTES)
        except OSError as error:
            if is_likely:
                found.add_unknown(UnreadableError(path, reason(error).lower()))
            continue
        if "\0" in text:
            line, cause = text.count("\n", 0, text.index("\0")) + 1, "it has a NUL byte"
            if is_likely and SUGGESTS_A_SERVER.search(text.replace("\0", "")):  # also UTF-16 with no byte order mark
                found.add_unknown(UnreadableError(path, cause, line))
            elif path.endswith(".py") and _mentions_tensorrt(text):
                found.project.left_out.append(LeftOut(Origin(path, line), f"It cannot be read: {cause}.", ""))
            continue
        try:
            found.read(path, text, _reader_for(path, text))
        except UnreadableError as error:
            # A broken file matters if a server may hide in it, or in the other file that it needs.
            if not pipelines.handles(path, text) and (error.path != path or SUGGESTS_A_SERVER.search(text)):
                found.add_unknown(error)
            elif pipelines.handles(path, text) or mentions_a_builder(text):
                found.project.left_out.append(LeftOut(Origin(path, error.line), f"It cannot be read: {error}.", ""))
    discovery = found.discovery()
    needs_targets = needs_targets and all(each.effective_deployment.is_application for each in discovery.targets)
    if readmes and (needs_targets or not discovery.builds):
        return _with_readmes(discovery, readmes, found.project, needs_targets=needs_targets)
    return discovery


def _with_readmes(discovery: Discovery, paths: Sequence[str], files: ProjectFiles, *, needs_targets: bool) -> Discovery:
    """Adds the READMEs' servers if they are needed, and their builds if no other file has any."""
    from trtcheck.discovery import readmes

    found = _Found(replace(files, left_out=[], jobs=[], host_steps=[], installed=[]))
    for path in sorted(paths):
        with suppress(UnreadableError):
            text = files.text(path)
            if mentions_a_builder(text) or (needs_targets and SUGGESTS_A_SERVER.search(text)):
                found.services += ((path, service) for service in readmes.read(path, text, found.project))
    if not (found.services or found.project.host_steps):
        return discovery
    more = found.discovery()
    servers = (each for each in more.targets if needs_targets and release_of(each.image or ""))
    builds = discovery.builds or tuple(each for each in more.builds if each.is_from_readme)
    return discovery._replace(targets=(*discovery.targets, *servers), builds=builds)


def read_deployments(texts: Mapping[str, str], root: str, storage: Storage, platform: str = LINUX_X86) -> Discovery:
    """Reads the targets of the files that the user named, which may have any name and must each give a target."""
    found = _Found(ProjectFiles(root, storage, texts=dict(texts), platform=platform))
    for path, text in texts.items():
        try:
            found.read(path, text, _reader_for(path, text) or _reader_by_content(text))
        except UnreadableError as error:
            raise TrtcheckError(f"{error.path}:{error.line} cannot be read: {error}.") from error
    for _, service in found.services:
        service.is_filled_in = True
    discovery = found.discovery()
    if not discovery.targets:
        skipped = "".join(f"\n{each.path}:{each.line}: {each.reason}" for each in discovery.skipped[:5])
        raise TrtcheckError(
            f"No Triton or DeepStream container was found in {', '.join(texts)}. "
            f"Give a Compose file, Kubernetes manifests, a Dockerfile or a script.{skipped}"
        )
    return discovery


def _mentions_tensorrt(python: str) -> bool:
    if (
        "import" in python
        and "tensorrt" in python
        and re.search(r"(import|from) +tensorrt\b|, *tensorrt\b|\(.tensorrt.\)", python)
    ):
        return True
    return mentions_a_builder(python) or (".export(" in python and re.search("engine|tensorrt", python) is not None)


def _reader_for(path: str, text: str) -> DeploymentReader | None:
    return next((reader for reader in READERS if reader.handles(path, text)), None)


def _reader_by_content(text: str) -> DeploymentReader:
    if re.search(r"""\bkind["']?\s?:""", text):
        return kubernetes
    if re.search(r"""\bservices["']?\s?:""", text):
        return compose
    return dockerfile if re.search(r"^FROM\s", text, re.MULTILINE) else scripts


class _Found:
    """Collects what the files hold."""

    def __init__(self, project: ProjectFiles) -> None:
        self.project = project
        self.services: list[tuple[str, Service]] = []
        self._unknown: dict[str, Target] = {}
        self._mentions: list[Mention] = []
        self._python: dict[str, str] = {}

    def read(self, path: str, text: str, reader: DeploymentReader | None) -> None:
        for service in reader.read(path, text, self.project) if reader else ():
            service.on_cluster = reader in (kustomize, helm, kubernetes)
            self.services.append((path, service))
        if not is_workflow(path):
            self._mentions += find_mentions(path, text)
        if path.endswith(".py") and _mentions_tensorrt(text):
            self._python[path] = text

    def add_unknown(self, error: UnreadableError) -> None:
        self._unknown.setdefault(error.path, unreadable_target(error.path, error.line, str(error)))

    def _builds(self) -> tuple[tuple[FoundBuild, ...], tuple[PythonProgram, ...]]:
        project = self.project
        steps = [step for _, step in project.host_steps]
        for service, own in project.runs:
            steps += [*own, *service.steps, *(step for stage in service.stages for step in stage.steps)]
        if not (self._python or any(step.words[0] not in SERVERS for step in steps)):
            return (), ()
        from trtcheck.discovery.builds import BuildFinder  # many projects only serve

        return BuildFinder(project, self._python).find()

    def discovery(self) -> Discovery:
        project = self.project
        taken_in = {file for _, service in self.services for file in service.files}
        services = [service for path, service in self.services if absolute(path) not in taken_in]
        services += (replace(job, only_builds=True) for job in project.jobs)
        targets = [target for service in with_own_images(services, project) for target in as_targets(service, project)]
        builds, programs = self._builds()
        left_out = {(each.origin.file, release_of(each.image)) for each in project.left_out}
        # One file may pass over a stage that another deploys.
        deployed = {target.origins["image"] for target in targets}
        skipped = (
            (Idle if each.is_idle else Skipped).at(each.origin, each.reason)
            for each in project.left_out
            if each.origin not in deployed
        )
        return Discovery(
            targets=tuple(_uniquely_named([*targets, *self._unknown.values()])),
            skipped=tuple(dict.fromkeys(skipped)),
            installed=tuple(project.installed),
            builds=builds,
            programs=programs,
            mentions=tuple(
                each
                for each in self._mentions
                if (each.path, release_of(each.image)) not in left_out and absolute(each.path) not in taken_in
            ),
        )


def _uniquely_named(targets: list[Target]) -> list[Target]:
    uses = Counter(target.name for target in targets)
    seen: Counter[str] = Counter()
    named = []
    for target in targets:
        name, origin = target.name or "", target.origins["image"]
        if uses[name] > 1:
            name = f"{name} ({origin})"
        seen[name] += 1
        named.append(target._replace(name=name if seen[name] == 1 else f"{name} #{seen[name]}"))
    return named

"""A target as an option, a setting or a deployment file declares it."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from compat_matrix.runtimes import TRITON, Runtime
from compat_matrix.versions import Bounds
from trtcheck.origin import FROM_OPTIONS, NOWHERE, Origin
from trtcheck.storage.paths import normalized, path_key, store_of, within
from trtcheck.targets.images import parse_reference, split_tag

if TYPE_CHECKING:
    from trtcheck.formats.image import ImageFacts, Stack
    from trtcheck.storage.stores import Storage

UPGRADES_ALL = "upgrades every package, which may bring another TensorRT."  # how that doubt ends
RUNTIME_FIELDS = ("triton", "image", "tensorrt", "tensorrt_rtx", "jetpack", "deepstream")
LIST_FIELDS = ("gpus", "plugins", "model_repositories", "paths")
OPTION_FIELDS = (*RUNTIME_FIELDS, *LIST_FIELDS, "driver", "platform", "allow_host_code", "triton_args")


class Mount(NamedTuple):
    host: str | None  # None for a volume or a build result, whose content we cannot see
    container: str

    def host_path(self, path: str) -> str | None:
        below = path[len(self.container) :].lstrip("/")
        if self.host and store_of(self.host) == "image":
            return posixpath.join(self.host, below)
        return self.host and normalized(self.host, below)


class StageFiles(NamedTuple):
    """What an image copies from another stage of its Dockerfile."""

    origin: Origin  # of the stage's image
    image: str
    source: str
    destination: str


class Deployment(NamedTuple):
    """What a deployment file or this machine knows about a target beyond the options."""

    mounts: tuple[Mount, ...] = ()
    preload: tuple[str, ...] = ()
    working_directory: str = "/opt/tritonserver"
    custom_image: bool = False
    image_tag: str | None = None  # that the project gives to the image that it builds
    makes_files: bool = False  # the image's build compiles or downloads, so it may have files that the project lacks
    sets_library_path: bool = False
    doubts: tuple[str, ...] = ()  # each lowers the confidence of the findings
    replacements: tuple[str, ...] = ()  # those of the doubts that put another TensorRT in the place of the image's
    on_cluster: bool = False
    is_from_readme: bool = False  # so that what rests on it is a warning at most
    pinned_in: str | None = None  # the file of Python pins that it stands for
    is_from_pip: bool = False  # its TensorRT is
    unknown_runtime: str | None = None  # why the image could not be made out
    pinned_between: Bounds | None = None  # what the pins still tell of a TensorRT that they leave open
    stacks: "tuple[Stack, ...]" = ()  # each set of pinned packages that may be installed together
    lean_pin: str | None = None  # where it installs the lean or the dispatch runtime, and no full one
    backends: tuple[str, ...] = ()  # those that the image's build installs
    unknown_gpus: tuple[str, ...] = ()  # node labels that it may run on, and that name no GPU of the matrix
    can_be_measured: bool = False  # the matrix lacks its image, which a registry has as it will run
    is_application: bool = False  # it runs no server, and loads the engines that none serves
    frameworks: tuple[tuple[str, str], ...] = ()  # what an application installs: a normalised name, and a release or ""

    def host_path(self, path: str, storage: "Storage") -> str | None:
        """The file of the project that the container sees at `path`. The last mount over it wins."""
        if "$" in path or "://" in path:
            return None
        path = posixpath.normpath(posixpath.join(self.working_directory, path))
        over = [mount for mount in self.mounts if f"{path}/".startswith(f"{mount.container.rstrip('/')}/")]
        hosts = [mount.host_path(path) for mount in over]
        # COPY merges directories, so an earlier source may hold the file.
        existing = [host for host in hosts if host and storage.has_entry(host)]
        return existing[-1] if existing and hosts[-1] else hosts[-1] if hosts else None

    def container_path(self, path: str) -> str | None:
        for mount in reversed(self.mounts):
            if mount.host and within(path, mount.host):
                below = path_key(path).removeprefix(path_key(mount.host))
                return posixpath.normpath(posixpath.join(mount.container, below))
        return None


class Measurement(NamedTuple):
    """What is known of an image from the image itself."""

    address: str
    root: str  # the start of the paths of its files, and its key in the lock
    facts: "ImageFacts | None" = None  # None if it was not contacted, and the lock does not have it
    is_read: bool = False  # in this run, so that its files can be opened
    is_whole: bool = False  # no layer was left unread
    entry: Origin | None = None  # the lock's file and line, where that stands in for the image or differs from it
    failure: str | None = None  # why `lock` could not fetch it; any other command stops there

    def applied_to(self, deployment: Deployment) -> Deployment:
        """What a deployment file says goes before what the image does."""
        if self.facts is None:
            return deployment
        has_own_directory = deployment.working_directory != Deployment().working_directory
        return deployment._replace(
            preload=deployment.preload or self.facts.preload,
            working_directory=deployment.working_directory if has_own_directory else self.facts.working_directory,
            custom_image=True,
            doubts=tuple(dict.fromkeys((*deployment.doubts, *self.facts.doubts))),
            backends=tuple(dict.fromkeys((*deployment.backends, *self.facts.added_backends))),
        )


class Target(NamedTuple):
    """Where engines will run. The fields are the command line's target options; an empty one is left unsaid."""

    name: str | None = None
    triton: str | None = None
    image: str | None = None
    tensorrt: str | None = None
    tensorrt_rtx: str | None = None
    jetpack: str | None = None
    deepstream: str | None = None
    gpus: Sequence[str] = ()
    driver: str | None = None
    platform: str | None = None
    plugins: Sequence[str] = ()
    allow_host_code: bool | None = None
    triton_args: str | None = None
    model_repositories: Sequence[str] = ()
    paths: Sequence[str] = ()
    origins: Mapping[str, Origin] = {}
    deployment: Deployment | None = None
    multiprocessors: Mapping[str, int] = {}  # measured, by GPU
    why_no_gpu: str | None = None  # it stands for this machine, on which none was found
    gpu_memory: Mapping[str, int] = {}  # measured, in bytes, by GPU
    measured: Measurement | None = None  # where `image` is not looked up in the matrix
    found_at: Origin = NOWHERE  # of a discovered container, even where an option replaces its image
    stage_files: tuple[StageFiles, ...] = ()
    mirror: str | None = None  # the user's repository of Triton's images, where `triton` has replaced one of them
    usual_platform: str | None = None  # where nothing names or implies one; None is Linux on x86-64

    def __hash__(self) -> int:
        return hash((self.name, *self.given().items()))

    def given(self) -> dict[str, Any]:
        """The fields that are said. A list may be written as any sequence, or as its only item."""
        values = {name: getattr(self, name) for name in OPTION_FIELDS}
        for name in LIST_FIELDS:
            is_single = isinstance(values[name], str | os.PathLike)
            values[name] = tuple(map(str, [values[name]] if is_single else values[name]))
        return {name: value for name, value in values.items() if value not in (None, ())}

    @property
    def names_host(self) -> bool:
        """Whether `jetpack` is the host of the runtime, and not the runtime."""
        return self.jetpack is not None and (self.image is not None or self.deepstream is not None)

    @property
    def effective_deployment(self) -> Deployment:
        """The deployment, with what its measured image adds."""
        deployment = self.deployment or Deployment()
        return self.measured.applied_to(deployment) if self.measured else deployment

    @property
    def _mirror(self) -> str | None:
        """The repository of a Triton image that is not NVIDIA's, and is tagged as NVIDIA's are."""
        repository, tag, family = parse_reference(self.image or self.triton or "")
        is_copy = family == TRITON and tag == "-".join(filter(None, split_tag(tag))) and split_tag(tag)[1]
        return repository if is_copy and not repository.startswith("nvcr.io/nvidia/") else self.mirror

    def mirrored(self, release: Runtime) -> Runtime:
        """A release of Triton, with its image in the target's mirror if it has one."""
        if not (self.mirror and release.image):
            return release
        return release._replace(image=f"{self.mirror}:{parse_reference(release.image).tag}")

    def overridden_by(self, other: "Target") -> "Target":
        """Lays another target over this one.

        Each field that `other` gives replaces this target's; a runtime replaces whichever one is named.
        """
        changes = other.given()
        origins = {**self.origins, **{name: other.origins.get(name, FROM_OPTIONS) for name in changes}}
        deployment = self.deployment
        if changes.keys() & RUNTIME_FIELDS:
            changes = dict.fromkeys((*RUNTIME_FIELDS, "measured")) | changes | {"mirror": self._mirror}
            deployment = deployment and deployment._replace(
                unknown_runtime=None, pinned_between=None, lean_pin=None, is_from_pip=False, can_be_measured=False
            )
        if deployment and "plugins" in changes:
            deployment = deployment._replace(preload=())
        if deployment and "gpus" in changes:
            deployment = deployment._replace(unknown_gpus=())
        why_no_gpu = None if "gpus" in changes else other.why_no_gpu or self.why_no_gpu
        measured = {**self.multiprocessors, **other.multiprocessors}
        return self._replace(
            **changes,
            origins=origins,
            deployment=deployment,
            multiprocessors=measured,
            gpu_memory={**self.gpu_memory, **other.gpu_memory},
            why_no_gpu=why_no_gpu,
        )

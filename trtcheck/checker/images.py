"""The images that targets name: measuring each or taking it from the lock, and searching its files."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from compat_matrix.runtimes import LINUX_X86
from trtcheck.checker.project import Project
from trtcheck.checker.search import Search
from trtcheck.errors import TrtcheckError
from trtcheck.formats.libraries.facts import Library
from trtcheck.lock import IMAGES
from trtcheck.origin import FROM_IMAGE, FROM_OPTIONS, NOWHERE, Origin
from trtcheck.storage.paths import (
    LAYOUT,
    LAYOUT_ARCHIVE,
    REGISTRY,
    SAVED,
    is_address,
    is_written_as_file,
    join,
    normalized,
    parent,
    store_of,
)
from trtcheck.storage.stores import Storage
from trtcheck.targets.environment import Environment
from trtcheck.targets.resolve import wanted_platform
from trtcheck.targets.target import Deployment, Measurement, Mount, Target

_SYSTEM_DIRECTORIES = frozenset("bin boot dev etc lib lib32 lib64 libx32 proc run sbin sys usr var".split())
_APPLICATION_DIRECTORIES = ("usr/src", "usr/app", "var/task")  # within those
_LOADER_DIRECTORIES = ("/lib/{cpu}-linux-gnu", "/usr/lib/{cpu}-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
_TRITON_LIBRARIES = "/opt/tritonserver/lib"  # the server has loaded these already
# The container runtime brings the driver's, and no program would start without the others.
_ALWAYS_THERE = r"(lib(cuda|nvcuvid|nvoptix|nvidia-[\w-]+|c|m|dl|rt|util|pthread|gcc_s|stdc\+\+)|ld-linux[\w-]*)\.so.*"

_HARDWARE_FIELDS = ("gpus", "driver", "platform")


def served_repositories(root: str, environment: Environment, storage: Storage) -> tuple[list[str], list[str]]:
    """The repositories that are in the image at `root`, and those that it gets only when it runs."""
    inside: list[str] = []
    outside: list[str] = []
    for written in environment.arguments.repositories:
        path = _inside(root, written, environment)
        if is_address(written):
            outside.append(written)
        elif storage.is_directory(path) and storage.listing(path).directories:  # an empty one is a mount point
            inside.append(path)
        else:
            outside.append(path)
    return inside, outside


def search_image(root: str, search: Search, storage: Storage) -> None:
    """Everywhere but among the system's own files."""
    search.walk(root, deepest=0)
    listing = storage.listing(root)
    names = [name for name in listing.directories if name not in _SYSTEM_DIRECTORIES and name not in listing.links]
    for name in (*names, *_APPLICATION_DIRECTORIES):
        if storage.is_directory(join(root, name)):
            search.walk(join(root, name))


def library_in_image(written: str, environment: Environment, storage: Storage) -> str | None:
    """A bare name is looked for as the loader does."""
    measured = environment.target.measured
    if measured is None or measured.facts is None:
        return None
    directories = [""] if "/" in written else _library_path(environment)
    paths = (_inside(measured.root, posixpath.join(directory, written), environment) for directory in directories)
    return next(filter(storage.is_file, paths), None)


def look_up_needs(library: Library, environment: Environment, storage: Storage) -> Iterator[tuple[str, bool]]:
    """Yields each needed library of which the image tells, and whether it is there."""
    measured, deployment = environment.target.measured, environment.deployment
    if measured is None or measured.facts is None:
        return
    if not measured.is_read:
        yield from ((needed, False) for needed in library.needed if needed in measured.facts.missing_libraries)
        return
    origin = parent(library.path)
    directories = []
    for written in (*library.run_paths, *_library_path(environment), _TRITON_LIBRARIES):
        from_origin = re.match(r"\$\{?ORIGIN\}?", written)
        if from_origin:
            directories.append(origin + written[from_origin.end() :])
        else:
            directories.append(deployment.host_path(written, storage) or _inside(measured.root, written, environment))
    sees_all = measured.is_whole and not (library.has_unknown_run_paths or deployment.sets_library_path)
    for needed in library.needed:
        paths = [_inside(measured.root, needed, environment)]
        if "/" not in needed:
            paths = [join(directory, needed) for directory in directories]
        if any(map(storage.is_file, paths)):
            yield needed, True
        elif sees_all and not re.fullmatch(_ALWAYS_THERE, needed):
            yield needed, False


def _library_path(environment: Environment) -> list[str]:
    facts, cpu = environment.image_facts, environment.platform.partition("-")[2]
    return [*(facts.library_path if facts else ()), *(each.format(cpu=cpu) for each in _LOADER_DIRECTORIES)]


def _inside(root: str, path: str, environment: Environment) -> str:
    whole = posixpath.normpath(posixpath.join("/", environment.deployment.working_directory, path))
    return f"{root}/{whole.strip('/')}".rstrip("/")


@dataclass(frozen=True)
class TargetImages:
    """Measures the images of one project's targets."""

    project: Project

    def own_target(self, address: str) -> Target:
        """The target of an image that is checked itself. Of the settings, only the hardware applies to it."""
        defaults, options = self.project.settings.defaults, self.project.request.options
        hardware = {name: getattr(defaults, name) for name in _HARDWARE_FIELDS}
        target = Target(name=address, image=address, origins={"image": FROM_OPTIONS})
        target = target.overridden_by(Target(origins=defaults.origins, **hardware))
        measured = self._read(address, wanted_platform(target.overridden_by(options)), root=address)
        deployment = Deployment(mounts=(Mount(address, "/"),), makes_files=not measured.is_whole)
        target = _with(target._replace(deployment=measured.applied_to(deployment)), measured)
        return self.measured(target.overridden_by(options))

    def measured(self, target: Target, *, is_chosen: bool = True) -> Target:
        """Unchanged unless its image is to be read. That of a target that is not chosen is left unread."""
        address = None if target.measured else self._address_of(target)
        if address is None:
            return target
        if not is_chosen:
            return _with(target, Measurement(address, address))
        platform, images = wanted_platform(target), self.project.storage.images
        recorded = self._recorded(address, platform)
        if images.is_reachable(address) or not (recorded or address.startswith(REGISTRY)):
            try:
                return _with(target, self._read(address, platform, root=_root(address, platform)))
            except TrtcheckError as error:
                failure = _failure(target, error)
                if not (self.project.request.is_locking and address.startswith(REGISTRY)):
                    raise TrtcheckError(failure) from error
                return _with(target, (recorded or Measurement(address, address))._replace(failure=failure))
        if recorded is None and _is_discovered(target):
            return target
        return _with(target, recorded or Measurement(address, address))

    def _address_of(self, target: Target) -> str | None:
        if target.image is None:
            return None
        if _is_discovered(target):
            return REGISTRY + target.image if target.deployment and target.deployment.can_be_measured else None
        image = self.project.storage.real.admit(target.image)
        if store_of(image) == "image":
            return image
        if not is_written_as_file(image):
            return None
        if self.project.storage.real.exists(image):
            raise TrtcheckError(f"{image} is no image: neither an OCI layout nor what `docker save` writes.")
        for transport in (SAVED, LAYOUT_ARCHIVE, LAYOUT):
            address = transport + normalized(image)
            if self._recorded(address, wanted_platform(target)):
                return address
        raise TrtcheckError(f"The image {image} does not exist, and no lock has it.")

    def _read(self, address: str, platform: str | None, *, root: str) -> Measurement:
        from trtcheck.images.measurement import measure_image

        images = self.project.storage.images
        facts, view = measure_image(images.open(address, platform))
        if platform and facts.platform and facts.platform != platform:
            raise TrtcheckError(f"{address} is built for {facts.platform} only, and the target is {platform}.")
        images.mount(root, view)
        recorded = self._recorded(address, platform)
        is_stale = recorded and recorded.facts and recorded.facts.digest != facts.digest
        entry = recorded.entry if recorded and is_stale else None
        return Measurement(address, root, facts, is_read=True, is_whole=view.is_whole, entry=entry)

    def _recorded(self, address: str, platform: str | None) -> Measurement | None:
        """An entry that was made with no platform named serves for the platform that it has, and the reverse."""
        if self.project.locked is None:
            return None
        from trtcheck.lock.facts import image_from

        lock = self.project.locked.lock
        for root in (_root(address, platform), address if platform else _root(address, LINUX_X86)):
            entry = lock.find(IMAGES, root)
            facts = image_from(entry) if entry else None
            if facts and (platform is None or facts.platform in ("", platform)):
                return Measurement(
                    address, root, facts, entry=Origin(lock.path, lock.line_of(IMAGES, root) or 1, "lock")
                )
        return None


def _root(address: str, platform: str | None) -> str:
    """An index has other files for each platform, so each needs a name of its own."""
    return f"{address}@{platform}" if platform else address


def _is_discovered(target: Target) -> bool:
    return target.origins.get("image", NOWHERE).kind == "deployment"


def _failure(target: Target, error: TrtcheckError) -> str:
    if not _is_discovered(target):
        return str(error)
    advice = "To do without it, name its runtime, as with --tensorrt or --triton."
    return f"{error}\n{target.origins['image']} names this image. {advice}"


def _with(target: Target, measured: Measurement) -> Target:
    deployment = target.deployment and target.deployment._replace(unknown_runtime=None)
    target = target._replace(measured=measured, deployment=deployment)
    if measured.facts and measured.facts.triton_args and target.triton_args is None:
        origins = {**target.origins, "triton_args": FROM_IMAGE}
        return target._replace(triton_args=measured.facts.triton_args, origins=origins)
    return target

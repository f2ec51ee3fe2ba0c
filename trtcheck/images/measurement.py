"""Measuring an image: how many layers to read, what it runs, and the engines that it holds."""

import posixpath
import re
import shlex
from typing import TYPE_CHECKING

from trtcheck.formats.image import ImageContents, ImageFacts, ImageRepository, OtherCopy, Stack
from trtcheck.formats.triton.arguments import parse_arguments
from trtcheck.images.evidence import (
    BACKEND_DIRECTORY,
    RAISE_THE_BUDGET,
    VERSION_FILE,
    Choice,
    Evidence,
    InstalledServer,
    agree,
    backend_directory,
    backends_in,
    claims_of,
    interpreter,
    linked_runtime,
    python_runtime,
    server_of,
)
from trtcheck.images.image import Image
from trtcheck.images.installs import OFF_PATH, PIP, SERVER_PATH, FileSystem, Install
from trtcheck.images.start import start_of
from trtcheck.images.wheels import stack_of
from trtcheck.storage.tree import MergedView

if TYPE_CHECKING:
    from trtcheck.storage.tree import MergedView

_PLAN_SUFFIXES = (".plan", ".engine", ".trt")

SERVER, PYTHON = "tritonserver", "python"


def contents_of(facts: ImageFacts, view: "MergedView") -> ImageContents:
    files = FileSystem(view, is_image=True)
    arguments = parse_arguments(shlex.split(facts.triton_args or ""))

    def inside(path: str) -> str:
        return path if "://" in path else posixpath.normpath(posixpath.join(facts.working_directory, path))

    repositories = [_repository(inside(path), view) for path in arguments.repositories]
    served = tuple(f"{files.real_path(repository.path)}/" for repository in repositories if repository.models)
    plans = [path for path in view.paths() if path.endswith(_PLAN_SUFFIXES)]
    libraries = [inside(path) for path in (*facts.preload, *arguments.plugins)]
    libraries += sorted(path for path in view.paths() if path.startswith(served) and path.endswith(".so"))
    return ImageContents(
        repositories=tuple(repositories),
        plans=tuple(sorted(filter(files.is_file, plans))),
        libraries=tuple(dict.fromkeys(filter(files.is_file, libraries))),
    )


def _repository(path: str, view: "MergedView") -> ImageRepository:
    if "://" in path or view.kind(path) != "directory":
        return ImageRepository(path, None)
    return ImageRepository(path, tuple(sorted(view.listing(path).directories)))


def measure_image(image: Image) -> tuple[ImageFacts, MergedView]:
    """The facts, and the layers that were read for them.

    NVIDIA's base is read only if the layers above it leave a question, or the user's budget covers all of it.
    """
    affordable = image.affordable_count
    count = affordable if image.added_count is None else min(image.added_count, affordable)
    measurement = _Measurement(image, count)
    added_backends = () if image.added_count is None else measurement.backends
    is_wanted_whole = image.budget is not None and affordable == image.layer_count
    if affordable > count and (is_wanted_whole or not measurement.is_settled):
        measurement = _Measurement(image, affordable)
    if not measurement.sees_every_backend:
        added_backends = measurement.backends
    return measurement.facts()._replace(added_backends=added_backends), measurement.view


class _Measurement:
    """What the newest `count` layers of an image tell."""

    def __init__(self, image: Image, count: int) -> None:
        view = image.view(count)
        self.image, self.view = image, view
        self.reaches_base = image.added_count is not None and count >= image.added_count
        self.working_directory = image.working_directory
        self.evidence = Evidence(view, image.variables)
        self.server = server_of(image, self.evidence)
        self.start = start_of(image, FileSystem(view, is_image=True), has_triton=self.server is not None)
        if self.start.variables != image.variables:
            self.evidence = Evidence(view, self.start.variables)
        if self.server is None and self.start.arguments is not None:
            self.server = InstalledServer()
        self.backend_directory = backend_directory(self.start.arguments or [], self.working_directory)
        self.backends = backends_in(self.backend_directory, self.evidence.files)
        self.linked = self._linked()
        self.wheel = python_runtime(self.evidence, self.start.python)
        self.uses_wheel = self.wheel is not None and (self.server is None or self.start.python is not None)
        self.choice = self.wheel if self.wheel and self.uses_wheel else self.linked

    def _linked(self) -> Choice:
        claims, major = claims_of(self.image), None
        if self.server and ("tensorrt" in self.backends or not self.view.is_whole):
            major = self.server.tensorrt_major
        if major is None and claims and not self.view.is_whole:
            major = claims[0].major
        choice = linked_runtime(self.evidence, claims, major=major, has_base=self.reaches_base)
        # A backend's run path may lead to its own directory.
        beside = self.evidence.linker.in_directory(f"{self.backend_directory}/tensorrt", OFF_PATH)
        for copy in beside:
            if (
                choice.install
                and copy.major == choice.install.major
                and not agree(copy.version, choice.install.version)
            ):
                why = f"Triton may load TensorRT {choice.install.version}, or the {copy.location} beside its backend."
                return Choice(why_unknown=f"{why} Remove one of them.")
        return choice

    @property
    def sees_every_backend(self) -> bool:
        """NVIDIA installs Triton after it has set its label, so a server above the base has no backend within it."""
        is_above_base = self.reaches_base and all(map(self.evidence.files.is_file, (SERVER_PATH, VERSION_FILE)))
        return self.view.is_whole or (is_above_base and self.backend_directory == BACKEND_DIRECTORY)

    def _removed_backends(self) -> list[str]:
        """Whiteouts that take away a backend of the layers that were not read."""
        if self.sees_every_backend or self.server is None:
            return []
        backend = re.compile(rf"{re.escape(self.backend_directory)}(?:/([^/]+)(?:/libtriton_[^/]*)?)?")
        found = filter(None, map(backend.fullmatch, self.view.removed))
        return sorted(each[0] for each in found if each[1] not in self.backends)

    @property
    def is_settled(self) -> bool:
        return self.view.is_whole or (self.choice.is_settled and (self.server is None or self.sees_every_backend))

    def facts(self) -> ImageFacts:
        install, server, start = self.choice.install, self.server or InstalledServer(), self.start
        cuda, cuda_origin = _cuda(self.evidence, self.image)
        facts = ImageFacts(
            digest=self.image.digest,
            platform=self.image.platform or "",
            why_unknown=self.choice.why_unknown,
            other_copies=self._other_copies(),
            stack=self._stack(),
            cuda=cuda,
            triton=server.version,
            release=server.release,
            backends=self.backends if self.sees_every_backend else None,
            triton_args=start.triton_args,
            preload=start.preload,
            library_path=start.library_path,
            working_directory=self.working_directory,
            doubts=self._doubts(),
        )
        if install:
            loaded_by = PYTHON if self.uses_wheel else self._native_program()
            facts = facts._replace(tensorrt=install.version, product=install.product, loaded_by=loaded_by)
        origins = {
            "platform": "the image's config",
            "tensorrt": install.record or install.location if install else "",
            "cuda": cuda_origin,
            "backends": self.backend_directory,
            "triton_args": start.origin,
            "preload": "LD_PRELOAD",
            "library_path": "LD_LIBRARY_PATH",
            **server.origins,
        }
        return facts._replace(origins={name: origin for name, origin in origins.items() if getattr(facts, name)})

    def _stack(self) -> Stack:
        evidence, linked = self.evidence, self.linked.install
        if not (self.view.is_whole or linked):
            return ()  # what a framework needs may lie in the layers below
        sites = evidence.installs.sites_of(interpreter(evidence, self.start.python))
        libraries = [*evidence.loadable(), *filter(None, [linked])]
        return stack_of(evidence.installs, sites, libraries, evidence.paths)

    def _native_program(self) -> str:
        return SERVER if self.server else ""

    def _other_copies(self) -> tuple[OtherCopy, ...]:
        chosen, linked = self.choice.install, self.linked.install
        copies: dict[tuple[str, str], OtherCopy] = {}
        for copy in filter(None, (linked, *self.evidence.copies())):
            if not (chosen and agree(copy.version, chosen.version)):
                other = OtherCopy(copy.version, copy.location, self._loader(copy))
                copies.setdefault((other.version, other.loaded_by), other)
        return tuple(copies.values())

    def _loader(self, copy: Install) -> str:
        if copy == self.linked.install:
            return self._native_program()
        return PYTHON if copy.kind == PIP else ""

    def _doubts(self) -> tuple[str, ...]:
        doubts = list(self.choice.doubts)
        if not (self.reaches_base or self.view.is_whole):
            doubts.append(f"Only the newest layers of the image were read. {RAISE_THE_BUDGET}")
        if self.server and not self.start.is_followed:
            doubts.append("The image may start the server in a way that trtcheck cannot follow.")
        doubts += [f"A layer removes {path}. {RAISE_THE_BUDGET}" for path in self._removed_backends()]
        chosen, linked = self.choice.install, self.linked.install
        is_python_alone = self.server is None and self.start.python is not None
        if self.uses_wheel and not is_python_alone and chosen and linked and not agree(chosen.version, linked.version):
            doubts.append(f"A program that is not Python loads the image's other TensorRT, {linked.version}.")
        if chosen and not self.view.is_whole and not self.evidence.changes_libraries(chosen.major):
            plugins = [path for path in self.evidence.paths if "/libnvinfer_plugin.so" in path]
            if any("-packages/" not in path for path in plugins):
                doubts.append("A layer replaces libnvinfer_plugin.")
        return tuple(doubts)


def _cuda(evidence: Evidence, image: Image) -> tuple[str | None, str]:
    """The version and its origin. The variable is the most exact, as long as the files agree with it."""
    link = evidence.files.real_path("/usr/local/cuda")
    found = dict.fromkeys(re.findall(r"^cuda-(\d+\.\d+)$", posixpath.basename(link)), link)
    for package in evidence.linker.packages:
        if not link.endswith(tuple(found)) and (named := re.fullmatch(r"cuda-cudart-(\d+)-(\d+)", package)):
            found[f"{named[1]}.{named[2]}"] = f"the package {package}"
    claimed = re.match(r"\d+\.\d+(\.\d+)?", image.variables.get("CUDA_VERSION", ""))
    if claimed and (not found or any(agree(claimed[0], version) for version in found)):
        return claimed[0], "CUDA_VERSION"
    return next(iter(found.items())) if len(found) == 1 else (None, "")

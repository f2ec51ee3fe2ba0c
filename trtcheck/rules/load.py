"""What the rules judge: one engine, as one target would load it."""

import re
from typing import Literal, NamedTuple

from compat_matrix.gpus import Gpu
from compat_matrix.runtimes import Runtime
from trtcheck.findings import REBUILD, Fix
from trtcheck.formats.deepstream import NvinferConfig
from trtcheck.formats.engines import Engine
from trtcheck.formats.libraries.facts import Library
from trtcheck.formats.plan.facts import Plan
from trtcheck.formats.triton.repository import Model
from trtcheck.storage.paths import Location
from trtcheck.targets.environment import Environment, PluginPath, Route

_REBUILD = Fix(command=REBUILD)

Presence = Literal[
    "present",
    "absent",
    "no-directory",  # TensorRT-LLM's directory of engines does not exist
    "incomplete",  # it does, with some of its engines but not this file
    "pending",  # the config or the version directory is still to be made, so the path is only the usual one
    "on-server",  # the path is the server's, and nothing ties it to the project
    "not-contacted",  # the path is the address of a repository, which neither the run nor the lock has read
    "at-run-time",  # the path is a repository that an image serves and does not hold
]


class Slot(NamedTuple):
    """A path at which a server or an application expects an engine."""

    path: str
    presence: Presence = "present"
    served: bool = True
    gpus: tuple[Gpu, ...] = ()  # where only some of the target's GPUs open it
    model: Model | None = None
    version: int | None = None  # of the model
    llm_parameter: str | None = None  # the model's parameter that names a directory of TensorRT-LLM engines
    nvinfer: NvinferConfig | None = None
    plugins: tuple[PluginPath, ...] = ()  # loaded for this engine alone
    backend: str | None = None  # the backend of Triton's that takes plans out of this file
    named_by: str | None = None  # the EPContext model that names this file

    @property
    def is_loose(self) -> bool:
        return self.model is None and self.nvinfer is None

    @property
    def wants_bare_plan(self) -> bool:
        """Whether the whole file goes to TensorRT."""
        if self.nvinfer or self.llm_parameter or self.named_by:
            return True
        return self.version is not None and self.backend is None


class DeclaredLibrary(NamedTuple):
    """A plugin library, and the way by which it gets into the process."""

    written: str
    route: Route
    library: Library | None = None  # None where it exists only inside the image
    found_needs: frozenset[str] = frozenset()  # the libraries that it needs, and that were seen in the image
    unmet_needs: frozenset[str] = frozenset()  # those that the image certainly lacks


class Libraries(NamedTuple):
    """The plugin libraries that matter to a target."""

    declared: tuple[DeclaredLibrary, ...] = ()
    nearby: tuple[Library, ...] = ()  # lying in the project, loaded or not
    assumes_custom_plugins: bool = False  # when asking which containers could serve an engine


class Load(NamedTuple):
    """An engine in its slot on a target. With no target, only what holds everywhere is judged."""

    engine: Engine
    slot: Slot
    environment: Environment | None = None
    libraries: Libraries = Libraries()
    rebuild: Fix = _REBUILD
    location: Location = Location("")  # as reports name it, with the archive that holds its file
    skips_prefix: bool = False  # the file has Ultralytics' prefix, and Ultralytics loads it
    registers_plugins: bool = False  # a program of the project calls the function that registers the stock plugins
    is_past_limit: bool = False  # the file is unread because it has more in it than trtcheck reads

    @property
    def plan(self) -> Plan:
        return self.engine.plan

    @property
    def runtime(self) -> Runtime | None:
        return self.environment.runtime if self.environment else None

    @property
    def is_in_application(self) -> bool:
        """Whether a program of the user's loads it: no config names it, and its target is known to be no server."""
        target = self.environment
        if target is None or not self.slot.is_loose or self.is_llm or target.release or target.target.triton_args:
            return False
        return target.deployment.is_application or (target.runtime is not None and target.runtime.role == "base")

    @property
    def may_have_triton(self) -> bool:
        return not (self.slot.nvinfer or self.is_in_application or (self.skips_prefix and self.slot.is_loose))

    @property
    def is_llm(self) -> bool:
        return self.slot.llm_parameter is not None or self.engine.has_llm_plugins


def loose(engine: Engine, environment: Environment | None = None) -> Load:
    """An engine that no config names."""
    return Load(engine, Slot(engine.location.path), environment, location=engine.location)


def stated_precision(plan: Plan, nvinfer: NvinferConfig | None) -> tuple[str, str] | None:
    """The precision that an engine's metadata, config or name says that it was built with, and which says so."""
    exported = plan.export_options
    if "half" in exported or "int8" in exported:
        floats = "fp16" if exported.get("half") else "fp32"
        return "int8" if exported.get("int8") else floats, "the Ultralytics metadata"
    if nvinfer and nvinfer.precision:
        return nvinfer.precision, nvinfer.path
    named = re.search(r"(?<![a-z])(fp32|fp16|bf16|int8)\.\w+$", plan.path.lower())
    return (named[1], "the old engine's file name") if named else None

"""Which Triton containers load an engine, and what does for those who have no server."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from compat_matrix.features import tensorrt_has
from compat_matrix.frameworks import TENSORRT_LLM, TORCH_TENSORRT
from compat_matrix.gpus import Gpu
from compat_matrix.runtimes import (
    JETSON_VARIANT,
    LINUX_ARM,
    LINUX_X86,
    LLM_VARIANT,
    STANDARD_VARIANT,
    TENSORRT,
    Runtime,
    monthly_image,
    releases,
    stack_runtimes,
)
from compat_matrix.triton import features_of
from trtcheck.findings import Finding, Fix, Rule
from trtcheck.formats.engines import Engine
from trtcheck.formats.plan.facts import Plan
from trtcheck.report import Verdict
from trtcheck.rules.load import Libraries, Load, Slot
from trtcheck.rules.loaders import loader_of
from trtcheck.rules.loading import check_load
from trtcheck.rules.way_out import Supplier, way_out
from trtcheck.storage.paths import Location
from trtcheck.targets.environment import Environment
from trtcheck.targets.images import parse_reference
from trtcheck.targets.target import Target
from trtcheck.text import counted, printable, spans

ENGINES_DISAGREE = Rule(
    "engines-disagree",
    "No one container loads all the engines of a repository.",
    "One server has one TensorRT, so engines from different releases cannot be served together. This is checked "
    "when no target names a runtime.",
    "Choose a release, and rebuild the engines that it would refuse.",
)


class Fit(NamedTuple):
    """The Triton releases that load an engine; false where there is none."""

    containers: tuple[str, ...] = ()
    possible: tuple[str, ...] = ()  # where the matrix cannot tell

    def __bool__(self) -> bool:
        return bool(self.containers or self.possible)

    def describe(self, conjunction: str = "and") -> str:
        parts = []
        if self.containers:
            parts.append(spans(self.containers, releases(), conjunction))
        if self.possible:
            parts.append(f"possibly {spans(self.possible, releases(), conjunction)}")
        return ", or ".join(parts)


def common_fit(fits: Iterable[Fit]) -> Fit:
    distinct = set(fits)
    if not distinct:
        return Fit()
    sure = [release for release in releases() if all(release in fit.containers for fit in distinct)]
    unsure = [release for release in releases() if all(release in fit.containers + fit.possible for fit in distinct)]
    return Fit(tuple(sure), tuple(release for release in unsure if release not in sure))


def image_variant(load: Load) -> str:
    if load.is_llm:
        return LLM_VARIANT
    return JETSON_VARIANT if load.plan.integrated_gpu else STANDARD_VARIANT


class ContainerFinder:
    """Asks `check_load` about every release."""

    def __init__(self) -> None:
        self._verdicts: dict[object, list[tuple[Runtime, Verdict]]] = {}
        self._stacks: dict[Plan, list[str]] = {}

    def fit(self, load: Load) -> Fit:
        """Given the right plugins and server options, and the right GPU where the target names none."""
        if not load.plan.is_sound_engine:
            return Fit()
        ideal = _ideal_environment(load)
        # What the tensors and the config add depends only on Triton's features, so few releases need asking.
        refuses: dict[frozenset[str], bool] = {}
        by_verdict = defaultdict(list)
        for image, verdict in self._without_config(load, ideal):
            release = image.container or ""
            features = features_of(release)
            if features not in refuses:
                refuses[features] = _verdict(load, ideal, image) == "fails"
            if not refuses[features]:
                by_verdict[verdict].append(release)
        return Fit(tuple(by_verdict["loads"]), tuple(by_verdict["unknown"]))

    def _without_config(self, load: Load, ideal: Environment) -> list[tuple[Runtime, Verdict]]:
        """The images that do not refuse this kind of engine. A project has many engines and few kinds."""
        bare = _bare(load)
        libraries = tuple(declared.written for declared in load.libraries.declared)
        key = (bare.plan, load.is_llm, ideal.gpus, ideal.platform, ideal.target.driver, libraries)
        if key not in self._verdicts:
            images = _candidates(load.plan, _images(image_variant(load), ideal.platform))
            verdicts = ((image, _verdict(bare, ideal, image)) for image in images)
            self._verdicts[key] = [(image, verdict) for image, verdict in verdicts if verdict != "fails"]
        return self._verdicts[key]

    def stacks(self, load: Load) -> list[str]:
        """The JetPack, DeepStream and TAO releases that load an engine."""
        if not load.plan.is_sound_engine:
            return []
        bare, ideal = _bare(load), _ideal_environment(load)
        if bare.plan not in self._stacks:
            stacks = [each for each in _candidates(load.plan, stack_runtimes()) if each.platform == ideal.platform]
            loading = (stack.name for stack in stacks if _verdict(bare, ideal, stack) == "loads")
            self._stacks[bare.plan] = list(dict.fromkeys(loading))
        return self._stacks[bare.plan]


def _ideal_environment(load: Load) -> Environment:
    """The target's hardware, or else the engine's own, and a server that allows everything."""
    plan, target = load.plan, load.environment
    own_gpus = tuple(Gpu(None, capability) for capability in (plan.compute_capabilities or ())[:1])
    if target is None:
        platform = plan.platform or (LINUX_ARM if plan.integrated_gpu else LINUX_X86)
        return Environment(Target(name="any"), gpus=own_gpus, platform=platform, allow_host_code=True)
    return target._replace(gpus=target.gpus or own_gpus, allow_host_code=True)


def _bare(load: Load) -> Load:
    """Gives the load with no config, and with nothing that tells one engine of a kind from another."""
    plan = load.plan._replace(
        path="", size=0, tensors=None, profiles=None, inner_dtypes=None, metadata=None, embedded_libraries=None
    )
    slot = Slot("", llm_parameter=load.slot.llm_parameter)
    return load._replace(engine=Engine(Location(""), plan, load.engine.embedded), slot=slot)


@cache
def _images(variant: str, platform: str) -> list[Runtime]:
    return [monthly_image(release, variant, platform) for release in releases()]


def _candidates(plan: Plan, runtimes: list[Runtime]) -> list[Runtime]:
    """Releases of unknown content would be "possible" for every engine, which tells nobody anything."""
    if plan.version_compatible:
        return [runtime for runtime in runtimes if runtime.tensorrt.version]
    lines = (plan.version[:1], plan.version[:2]) if plan.version else ()
    return [runtime for runtime in runtimes if runtime.tensorrt.version[:2] in lines]


def _verdict(load: Load, ideal: Environment, runtime: Runtime) -> Verdict:
    """An engine is taken to be in Triton, and without a prefix, because that is what the question means."""
    load = load._replace(
        engine=load.engine._replace(plan=load.plan._replace(prefix_bytes=0)),
        slot=load.slot._replace(nvinfer=None),
        environment=ideal._replace(runtime=runtime),
        libraries=Libraries(load.libraries.declared, assumes_custom_plugins=True),
    )
    verdict: Verdict = "loads"
    for finding in check_load(load):
        if finding.severity == "error":
            return "fails"
        if finding.undecided:
            verdict = "unknown"
    return verdict


def with_other_containers(finding: Finding, load: Load, fit: Fit) -> Finding:
    if not fit:
        return finding
    variant = "" if image_variant(load) == STANDARD_VARIANT else f" (the {image_variant(load)} image)"
    fix, other = finding.fix, Fix(f"serve it from tritonserver {fit.describe('or')}{variant}", moves_server=True)
    return finding._replace(fix=fix.otherwise(other) if fix else other)


def with_way_out(finding: Finding, load: Load) -> Finding:
    """Adds how an application, or DeepStream, gets the engine's own TensorRT."""
    supplier, plan, ideal = _supplier(load), load.plan, _ideal_environment(load)
    other = supplier and way_out(
        plan.version,
        supplier,
        product=plan.product or TENSORRT,
        platform=ideal.platform,
        accepts=lambda runtime: _verdict(_bare(load), ideal, runtime) != "fails",
    )
    if not other or finding.fix is None:
        return finding
    if other.command and (pins := ideal.deployment.pinned_in):
        other = other._replace(text=f"{other.text.removesuffix(':')}, and pin it in {printable(pins)}:")
    return finding._replace(fix=finding.fix.otherwise(other))


def _supplier(load: Load) -> Supplier | None:
    """Where the target gets its TensorRT. None where a framework's release decides on the version."""
    if load.environment is None:
        return "deepstream" if load.slot.nvinfer else "jetpack" if load.plan.integrated_gpu else "pip"
    target, deployment = load.environment.target, load.environment.deployment
    family = parse_reference(target.image or "").family
    if (load.slot.nvinfer and not target.jetpack) or target.deepstream or family == "deepstream":
        return "deepstream"
    is_jetson = any(gpu.market == "jetson" for gpu in load.environment.gpus)
    if is_jetson or target.jetpack or family in ("jetpack", "l4t-tensorrt") or load.plan.integrated_gpu:
        return "jetpack"
    if family in ("tensorrt", "pytorch"):
        return "tensorrt-image" if family == "tensorrt" else "pytorch-image"
    loader = loader_of(load)
    if (loader and not loader.takes_any_tensorrt) or dict(deployment.frameworks).keys() & {
        TORCH_TENSORRT,
        TENSORRT_LLM,
    }:
        return None
    is_from_packages = deployment.is_application and target.tensorrt and not deployment.is_from_pip
    return "system" if is_from_packages and not deployment.pinned_in else "pip"


def _build(plan: Plan) -> tuple[object, ...]:
    matters = tensorrt_has(plan.version, "build-number-must-match", plan.product or TENSORRT)
    return plan.product, plan.version if matters else plan.version[:3]


def check_agreement(repository: str, fits: Sequence[tuple[Plan, Fit]]) -> Finding | None:
    by_builder: Mapping[str, list[tuple[Plan, Fit]]] = defaultdict(list)
    for plan, fit in fits:
        by_builder[plan.builder].append((plan, fit))
    # Even a container of unknown build has only one. An engine that fits none is reported for its own fault.
    builds = {_build(plan) for plan, _ in fits if not plan.version_compatible}
    fitting = [fit for _, fit in fits if fit]
    if len(by_builder) < 2 or (len(builds) < 2 and (not fitting or common_fit(fitting))):
        return None
    table = [
        [
            builder,
            counted(len(group), "engine"),
            f"such as {group[0][0].path}",
            group[0][1].describe() or "no container",
        ]
        for builder, group in by_builder.items()
    ]
    return ENGINES_DISAGREE.error(
        "No one container loads all the engines of this repository.",
        Fix(
            "Choose a release, and rebuild the others for it:",
            command=("trtcheck", "rebuild", "--triton", "RELEASE", "--gpu", "GPU"),
        ),
        table=table,
        path=repository,
        engine_tensorrt=[group[0][0].tensorrt for group in by_builder.values()][:10],
    )

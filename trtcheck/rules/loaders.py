"""The programs that load a plan out of a file of their own, and what they check before TensorRT does."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from compat_matrix.features import lowest_capability_for
from compat_matrix.frameworks import TORCH_TENSORRT, torch_tensorrt_abi
from compat_matrix.runtimes import LINUX_ARM
from compat_matrix.versions import parse_version
from trtcheck.findings import Finding, Fix
from trtcheck.formats.carriers import member
from trtcheck.formats.carriers.member import Wrapper
from trtcheck.formats.carriers.named_files import named_file
from trtcheck.formats.plan.facts import Plan
from trtcheck.formats.triton.repository import TENSORRT_BACKEND
from trtcheck.rules.config.engine import CONFIG_MISMATCH
from trtcheck.rules.files import ENGINE_MISSING
from trtcheck.rules.gpu import GPU_MISMATCH
from trtcheck.rules.host_code import RUNTIME_MODE
from trtcheck.rules.load import Load
from trtcheck.rules.platform import PLATFORM_MISMATCH
from trtcheck.rules.version import VERSION_MISMATCH
from trtcheck.targets.environment import Environment
from trtcheck.targets.hardware import platform_is_open
from trtcheck.text import printable, quoted


class Loader(NamedTuple):
    """The traits of a program that hands plans to TensorRT."""

    name: str
    rebuild: Fix
    carries_on: str | None = None  # what it does with a plan that does not fit, where that is no failure
    refuses_host_code: bool = False
    takes_any_tensorrt: bool = False  # it uses whichever one is installed


_COMPILE = Fix("Compile the model again with Torch-TensorRT, on the target's release and GPU.")
_CONVERT = Fix("Convert the model again with TF-TRT, on the target's release and GPU.")
_CLEAR = Fix("Delete this entry of the cache, and fill the cache on the target.")
_EXPORT_CONTEXT = Fix("Have ONNX Runtime write the EPContext model again on the target, from the original ONNX model.")

ULTRALYTICS = Loader(
    "Ultralytics", Fix("Export the model again with Ultralytics, on the target."), takes_any_tensorrt=True
)
LOADERS = {
    member.TORCH2TRT: Loader(
        "torch2trt", Fix("Convert the model again with torch2trt, on the target."), takes_any_tensorrt=True
    ),
    member.TORCH_TENSORRT: Loader("Torch-TensorRT", _COMPILE, refuses_host_code=True),
    member.TORCH_TENSORRT_CACHE: Loader(
        "Torch-TensorRT", _CLEAR, "This is an entry of Torch-TensorRT's cache, which it can build again."
    ),
    member.ONNX_RUNTIME: Loader("ONNX Runtime", _EXPORT_CONTEXT),
    member.ONNX_RUNTIME_CACHE: Loader(
        "ONNX Runtime", _CLEAR, "ONNX Runtime builds again in silence where its cache has no file for the target."
    ),
    member.TF_TRT: Loader("TF-TRT", _CONVERT),
    member.TF_TRT_GRAPH: Loader(
        "TF-TRT", _CONVERT, "TF-TRT builds again in silence, or runs this part of the graph without TensorRT."
    ),
}


def loader_of(load: Load) -> Loader | None:
    """The framework that takes the plan out of its file. None where the plan goes to TensorRT as the file has it."""
    if load.slot.named_by:
        return LOADERS[member.ONNX_RUNTIME]
    if load.slot.wants_bare_plan:
        return None
    if load.engine.wrapper:
        return LOADERS.get(load.engine.wrapper.carrier)
    return ULTRALYTICS if load.skips_prefix else None


def export_fix(plan: Plan) -> Fix:
    """Ultralytics' command, with the options that it recorded. It names an engine after the weights."""
    recorded = plan.export_options
    options = [f"{name}=True" for name in ("half", "int8", "dynamic", "nms") if recorded.get(name) is True]
    for name in ("imgsz", "batch"):
        numbers = recorded[name] if isinstance(recorded.get(name), list) else [recorded.get(name)]
        if 0 < len(numbers) <= 2 and all(type(number) is int for number in numbers):
            options.append(f"{name}={','.join(map(str, numbers))}")
    weights = f"model={os.path.splitext(plan.path)[0]}.pt"
    command = ("yolo", "export", weights, "format=engine", *options)
    return Fix(f"{ULTRALYTICS.rebuild.text.removesuffix('.')}:", command=command)


def allowing_for_loader(finding: Finding, loader: Loader | None) -> Finding:
    if loader and loader.carries_on and finding.severity == "error" and finding.rule.cured_by_rebuild:
        return finding.with_detail(loader.carries_on)._replace(severity="warning", undecided=True)
    return finding


def check_named_file(name: str, load: Load) -> Iterator[Finding]:
    """Checks an EPContext node that was not followed to its file."""
    if named_file(load.engine):
        yield ENGINE_MISSING.unknown(f"The model's engine is in {quoted(name)}.", "Give trtcheck that file.")
        return
    yield ENGINE_MISSING.error(
        f"The model names its engine as {quoted(name)}, and ONNX Runtime refuses a path that is absolute or has '..'.",
        Fix("Put the engine in the model's folder or below it, and name it from there.").otherwise(load.rebuild),
    )


def check_loader(load: Load) -> Iterator[Finding]:
    wrapper, environment = load.engine.wrapper, load.environment
    if load.slot.backend and load.engine.location.member is None:
        yield CONFIG_MISMATCH.error(
            f"This is a bare plan, which Triton's {load.slot.backend} backend cannot load.",
            Fix("Name it model.plan, and write in the config:", snippet=(f'backend: "{TENSORRT_BACKEND}"',)),
        )
    elif wrapper and environment and wrapper.carrier == member.TORCH_TENSORRT:
        yield from _check_abi(wrapper, environment)
        yield from _check_platform(wrapper, environment)
        yield from _check_device(wrapper, environment)


def check_loader_host_code(load: Load, loader: Loader) -> Iterator[Finding]:
    """Triton's option for host code reaches only its TensorRT backend."""
    if load.environment is None or not load.plan.version_compatible:
        return
    if loader.refuses_host_code:
        message = f"The plan carries its own runtime, and {loader.name} does not allow host code."
        yield RUNTIME_MODE.error(message, "Compile the model again without version_compatible.", doubt=True)
    elif load.slot.backend or not load.environment.allow_host_code:
        message = f"The plan carries its own runtime, and trtcheck does not know whether {loader.name} lets it run."
        yield RUNTIME_MODE.unknown(message, "Load it once on the target.")


def _check_abi(wrapper: Wrapper, environment: Environment) -> Iterator[Finding]:
    release = dict(environment.deployment.frameworks).get(TORCH_TENSORRT)
    abi = torch_tensorrt_abi(release) if release else None
    if abi and wrapper.abi and abi != wrapper.abi:
        yield VERSION_MISMATCH.error(
            f"Saved with Torch-TensorRT's ABI {printable(wrapper.abi)}; the target's Torch-TensorRT {release} "
            f"has ABI {abi}.",
            _COMPILE,
            details=["Torch-TensorRT refuses the file before TensorRT sees the plan."],
            doubt=environment.deployment.doubts,
            engine_abi=wrapper.abi,
            runtime_abi=abi,
        )


def _check_platform(wrapper: Wrapper, environment: Environment) -> Iterator[Finding]:
    may_be_arm = wrapper.platform == LINUX_ARM and platform_is_open(environment.target)
    if wrapper.platform not in (None, environment.platform) and not may_be_arm:
        yield PLATFORM_MISMATCH.error(
            f"Compiled for {wrapper.platform}; the target is {environment.platform}.",
            _COMPILE.otherwise("if the target's platform is another, name it with --platform"),
            details=["Torch-TensorRT would say: This engine was not built to run on this platform"],
            engine_platform=wrapper.platform,
            target_platform=environment.platform,
        )


def _check_device(wrapper: Wrapper, environment: Environment) -> Iterator[Finding]:
    if wrapper.compute_capability is None:
        return
    for gpu in environment.gpus:
        if wrapper.hardware_compatible:
            compiled_for = "8.0 and later"
            fits = parse_version(gpu.compute_capability) >= lowest_capability_for("ampere-plus")
        else:
            compiled_for = wrapper.compute_capability
            fits = gpu.compute_capability == compiled_for
        if not fits:
            target = f"the target's {gpu.name}" if gpu.name else "the target"
            yield GPU_MISMATCH.error(
                f"Compiled for compute capability {compiled_for}; {target} has {gpu.compute_capability}.",
                _COMPILE,
                details=["Torch-TensorRT would say: No compatible device was found for instantiating TensorRT engine"],
                doubt=gpu.recalled,
                engine_sm=wrapper.compute_capability,
                gpu_sm=gpu.compute_capability,
            )

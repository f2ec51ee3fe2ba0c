"""What a target's GPUs and its runtime say about each other, and about its platform."""

from collections.abc import Sequence

from compat_matrix.gpus import Gpu, find_gpu, jetpack_gpus
from compat_matrix.runtimes import (
    JETSON_VARIANT,
    LINUX_ARM,
    LINUX_X86,
    Runtime,
    lower_bound,
    stack_release,
    stack_runtimes,
)
from compat_matrix.table import NotInMatrixError
from compat_matrix.versions import Bounds, Claim, agree
from trtcheck.errors import TrtcheckError
from trtcheck.targets.environment import Environment
from trtcheck.targets.images import image_runtime, parse_reference
from trtcheck.targets.target import Target


def named_gpus(target: Target) -> tuple[Gpu, ...]:
    """Looks up a target's GPUs. One value may name several, with commas between them."""
    if target.why_no_gpu:
        raise TrtcheckError(f"--local finds no GPU on this machine. {target.why_no_gpu} Name the GPU with --gpu.")
    names = [name.strip() for value in target.gpus for name in value.split(",")]
    return tuple(dict.fromkeys(_gpu(name, target) for name in names))


def _gpu(name: str, target: Target) -> Gpu:
    gpu = find_gpu(name)
    if name in target.gpu_memory:
        gpu = gpu._replace(memory=target.gpu_memory[name], memory_recalled=False)
    measured = target.multiprocessors.get(name)
    return gpu._replace(multiprocessors=measured, multiprocessors_recalled=False) if measured else gpu


def _tag_says(target: Target, word: str) -> bool:
    reference = target.image or target.triton or ""
    return word in (parse_reference(reference).tag or reference).lower().split("-")


def implied_platform(target: Target, gpus: Sequence[Gpu]) -> str:
    """The platform that a target implies. Empty unless the GPUs or the image exist only with an Arm CPU."""
    has_arm_gpus = bool(gpus) and all(gpu.has_arm_host for gpu in gpus)
    return LINUX_ARM if has_arm_gpus or target.names_host or _tag_says(target, "igpu") else ""


def host_jetpack(target: Target) -> Runtime | None:
    return stack_release("jetpack", target.jetpack or "") if target.names_host else None


def platform_is_open(target: Target) -> bool:
    """The image or the release is published for x86-64 and for Jetson, and nothing says which is meant."""
    is_for_both = target.deepstream is not None or _tag_says(target, "multiarch")
    return is_for_both and not (target.platform or target.gpus or target.measured or target.jetpack)


def on_hardware(runtime: Runtime, target: Target, gpus: Sequence[Gpu]) -> Runtime:
    """Gives the runtime without the versions that the matrix has only for another build of the image."""
    if _tag_says(target, "igpu") and runtime.variant != JETSON_VARIANT:
        return Runtime(f"{runtime.name}-igpu", variant=JETSON_VARIANT, image=runtime.image, platform=LINUX_ARM)
    is_deepstream = target.deepstream or parse_reference(target.image or "").family == "deepstream"
    if is_deepstream and gpus and all(gpu.has_arm_host and gpu.market != "jetson" for gpu in gpus):
        bounds = lower_bound([runtime, stack_release("deepstream", runtime.name.split()[1], LINUX_X86)])
        return Runtime(f"{runtime.name} (Arm server)", image=runtime.image, bounds=bounds, is_listed=runtime.is_listed)
    if target.image and platform_is_open(target):
        try:
            jetson = image_runtime(target.image, LINUX_ARM)
        except NotInMatrixError:
            return runtime
        return runtime._replace(
            tensorrt=Claim.one_of([runtime.tensorrt, jetson.tensorrt]),
            cuda=Claim.one_of([runtime.cuda, jetson.cuda]),
            bounds=runtime.bounds and jetson.bounds and _either(runtime.bounds, jetson.bounds),
        )
    return runtime


def _either(x86: Bounds, jetson: Bounds) -> Bounds:
    highest = x86.highest and jetson.highest and max(x86.highest, jetson.highest)
    basis = x86.basis if x86.basis == jetson.basis else f"{x86.basis} (on Jetson, {jetson.basis})"
    return Bounds(min(x86.lowest, jetson.lowest), highest, basis, x86.doubtful or jetson.doubtful)


def possible_gpus(target: Target, runtime: Runtime | None) -> tuple[Gpu, ...]:
    """The modules that a JetPack, or an image that is made for one, runs on. Empty for any other runtime."""
    image_name = parse_reference(target.image or "").repository.rpartition("/")[2]
    if runtime is None or not (target.jetpack or "l4t" in image_name.split("-")):
        return ()
    runtime = host_jetpack(target) or runtime
    return jetpack_gpus(runtime.cuda.version or (runtime.bounds.cuda if runtime.bounds else ()))


def jetson_modules(target: Target, runtime: Runtime) -> tuple[Gpu, ...]:
    """The modules that any build for Jetsons runs on. Empty for another runtime, and where they are not known."""
    is_for_jetson = runtime.variant == JETSON_VARIANT or runtime.name.startswith(("JetPack", "DeepStream", "l4t-"))
    if runtime.platform != LINUX_ARM or not is_for_jetson:
        return ()
    if modules := possible_gpus(target, runtime) or jetpack_gpus(runtime.cuda.version):
        return modules
    # Without its CUDA, it goes with the JetPacks that have its TensorRT.
    line, bounds = runtime.tensorrt.version[:2], runtime.bounds
    jetpacks = [
        each
        for each in stack_runtimes("jetpack")
        if (agree(each.tensorrt.version, line) if line else bounds and bounds.admits(each.tensorrt.version))
    ]
    found = (gpu._replace(recalled=True) for each in jetpacks for gpu in jetpack_gpus(each.cuda.version))
    return tuple(dict.fromkeys(found))


def jetpacks_for(gpu: Gpu) -> list[str]:
    """The releases that run on a module, oldest first."""
    fitting = (
        each.name.split()[1]
        for each in stack_runtimes("jetpack")
        if any(module.compute_capability == gpu.compute_capability for module in jetpack_gpus(each.cuda.version))
    )
    return list(dict.fromkeys(fitting))


def example_gpu(environment: Environment, built_for: str) -> str:
    """A name for a hint, of a GPU that such a target can have."""
    runtime = environment.runtime
    if possible := possible_gpus(environment.target, runtime):
        return str(possible[-1])
    # A Jetson's engine is meant for a Jetson, wherever else the runtime is published.
    modules = (gpu for each in stack_runtimes("jetpack") for gpu in jetpack_gpus(each.cuda.version))
    if module := next((gpu for gpu in modules if gpu.compute_capability == built_for), None):
        return str(module)
    if runtime and runtime.platform == LINUX_ARM:
        return "Orin"
    return "GH200" if environment.platform == LINUX_ARM else "T4"

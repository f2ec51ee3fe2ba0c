"""The operating system and CPU that an engine was built for."""

from collections.abc import Iterator

from compat_matrix.features import tensorrt_has
from compat_matrix.runtimes import LINUX_ARM, LINUX_X86, TENSORRT, WINDOWS
from trtcheck.findings import Finding, Rule
from trtcheck.rules.load import Load
from trtcheck.targets.hardware import platform_is_open
from trtcheck.text import quoted

PLATFORM_MISMATCH = Rule(
    "platform-mismatch",
    "The engine was built for another operating system or CPU.",
    "Plans do not move between Linux on x86-64, Linux on Arm and Windows, even with equal versions. TensorRT records "
    "the platform from 10.0 on. In older plans only a Jetson can be told, by its integrated GPU.",
    "Rebuild the engine on the target's platform.",
    cured_by_rebuild=True,
)


def check_platform(load: Load) -> Iterator[Finding]:
    if load.environment is None:
        return
    plan, target = load.plan, load.environment.platform
    if plan.product != TENSORRT:
        return
    if platform_is_open(load.environment.target) and plan.is_for_arm:
        yield PLATFORM_MISMATCH.unknown(
            f"Built for {LINUX_ARM}; the target exists for that and for {LINUX_X86}, and it names neither.",
            "Name the platform with --platform, or the GPU with --gpu.",
            details=["Its version was held against the build for Jetson." if target == LINUX_ARM else None],
            engine_platform=plan.platform,
        )
        return
    arm_gpus = [gpu for gpu in load.environment.gpus if gpu.has_arm_host]
    if arm_gpus and plan.platform == target == LINUX_X86 and not load.environment.target.platform:
        yield PLATFORM_MISMATCH.error(
            f"Built for {LINUX_X86}; the target's {arm_gpus[0]} comes with an Arm CPU.",
            "Give the Arm machines a target and an engine of their own.",
            engine_platform=plan.platform,
            target_platform=LINUX_ARM,
        )
    if plan.platform == target:
        return
    if plan.platform:
        # No Windows plan has been seen, so it is not proven that Windows has a tag of its own.
        built_for, doubt = plan.platform, target == WINDOWS and plan.platform == LINUX_X86
    elif plan.platform_tag and target == LINUX_X86:
        built_for, doubt = f"an unknown platform (tag {quoted(plan.platform_tag)})", False
    elif plan.integrated_gpu and target != LINUX_ARM:
        built_for, doubt = "a Jetson or another Arm system with an integrated GPU", True
    else:
        if tensorrt_has(plan.version, "platform-tag") and target != LINUX_X86:
            message = f"The plan's platform tag is not one that trtcheck knows, so it may or may not be {target}."
            yield PLATFORM_MISMATCH.unknown(message, "Load it once on the target.")
        return
    yield PLATFORM_MISMATCH.error(
        f"Built for {built_for}; the target is {target}.",
        load.rebuild.otherwise("if the target's platform is another, name it with --platform"),
        doubt=doubt,
        engine_platform=plan.platform,
        target_platform=target,
    )

"""Choosing a run's targets from the options, the settings and the deployment files, and looking each up."""

import re
import shlex
import sys
from collections.abc import Sequence

from compat_matrix import runtimes
from compat_matrix.runtimes import (
    LINUX_X86,
    LLM_VARIANT,
    PRODUCT_NAMES,
    STANDARD_VARIANT,
    TENSORRT,
    TENSORRT_RTX,
    TRITON,
    WINDOWS,
    Role,
    Runtime,
)
from compat_matrix.table import NotInMatrixError
from compat_matrix.versions import BUILD_PARTS, Claim, agree
from trtcheck.errors import TrtcheckError
from trtcheck.formats.image import ImageFacts
from trtcheck.formats.triton.arguments import ServerArguments, parse_arguments
from trtcheck.formats.triton.repository import LLM_BACKEND
from trtcheck.origin import FROM_OPTIONS
from trtcheck.targets.environment import Environment, PluginPath
from trtcheck.targets.hardware import host_jetpack, implied_platform, named_gpus, on_hardware, possible_gpus
from trtcheck.targets.images import image_runtime, parse_reference, split_tag, triton_runtime
from trtcheck.targets.spellings import library_version, respelled
from trtcheck.targets.target import RUNTIME_FIELDS, Target
from trtcheck.text import did_you_mean, listed, quoted

_WITH_PASSWORD = r"(docker://)?(?!oci:|oci-archive:|docker-archive:)[\w.@$+-]+:[^/]*@[\w.:-]+/"

DEFAULT_NAME = "default"


def measured_runtime(address: str, facts: ImageFacts) -> Runtime:
    """The versions are the image's own. The matrix adds only what goes with NVIDIA's release below it."""
    release = facts.release or runtimes.release_of_server(facts.triton or "")
    base = runtimes.monthly_image(release) if release and runtimes.is_monthly(release) else Runtime("")
    cuda = Claim.parse(facts.cuda) if facts.cuda else Claim()
    container = base.container if facts.triton else None
    role = _role(facts)
    variant = LLM_VARIANT if role == "llm" else STANDARD_VARIANT
    return Runtime(
        name=address,
        tensorrt=Claim.parse(facts.tensorrt) if facts.tensorrt else Claim(),
        product=facts.product,
        cuda=cuda,
        container=container,
        variant=variant if container else None,
        image=address,
        role=role,
        ubuntu=base.ubuntu if facts.release else "",
        forward_drivers=base.forward_drivers if agree(cuda.version[:2], base.cuda.version) else (),
        forward_drivers_reported=base.forward_drivers_reported,
    )


def _role(facts: ImageFacts) -> Role:
    if LLM_BACKEND in (facts.backends or facts.added_backends):
        return "llm"
    return "server" if facts.triton else "base"


def resolve(target: Target) -> Environment:
    """The plugin libraries are listed but not read yet."""
    try:
        return _resolve(_without_secrets(respelled(target)))
    except (NotInMatrixError, TrtcheckError) as error:
        places = {origin.file for origin in target.origins.values()}
        has_one_place = len(places) == 1 and places != {FROM_OPTIONS}
        where = f"{places.pop()}, target {quoted(target.name or '')}: " if has_one_place else ""
        raise TrtcheckError(f"{where}{error}") from error


def _without_secrets(target: Target) -> Target:
    if any("@" in name and re.match(_WITH_PASSWORD, name) for name in (target.image or "", target.triton or "")):
        raise TrtcheckError("An image's name cannot hold a password. That is taken from `docker login`.")
    if not target.triton_args:
        return target
    from trtcheck.secrets import masked_line

    return target._replace(triton_args=masked_line(target.triton_args))


def wanted_platform(target: Target) -> str | None:
    """The one to read of an image that is published for several."""
    target = respelled(target)
    try:
        return target.platform or implied_platform(target, named_gpus(target)) or None
    except NotInMatrixError as error:
        raise TrtcheckError(str(error)) from error


def names_release(target: Target) -> bool:
    """Whether it names something that ships a TensorRT."""
    return any((target.triton, target.image, target.jetpack, target.deepstream))


def rival_runtimes(target: Target) -> list[str]:
    """The options, without their dashes, if several name the runtime.

    `tensorrt` may complete a release, and `jetpack` may name its host.
    """
    named = [name.replace("_", "-") for name in RUNTIME_FIELDS if getattr(target, name) is not None]
    if target.names_host:
        named.remove("jetpack")
    is_pair = len(named) == 2 and target.tensorrt is not None and target.tensorrt_rtx is None
    return named if len(named) > 1 and not is_pair else []


def completed_by(target: Target, changes: Target) -> Target | None:
    """The target with the TensorRT of `changes` beside its release, if the matrix lacks that and it can be the one."""
    if changes.given().keys() & RUNTIME_FIELDS != {"tensorrt"} or not names_release(target):
        return None
    amended = target.overridden_by(changes._replace(tensorrt=None))
    origins = {**amended.origins, "tensorrt": changes.origins.get("tensorrt", FROM_OPTIONS)}
    deployment = amended.deployment and amended.deployment._replace(can_be_measured=False)
    both = amended._replace(tensorrt=changes.tensorrt, origins=origins, deployment=deployment)
    try:
        runtime = resolve(both).runtime
    except TrtcheckError:
        return None
    return both if runtime and runtime.bounds else None


def _with_library(runtime: Runtime, target: Target) -> Runtime:
    """The user adds what the matrix lacks. A setting stays valid when the matrix has caught up with it."""
    named, known, bounds = library_version(target.tensorrt or ""), runtime.tensorrt, runtime.bounds
    fits = any(agree(build.version[: build.sourced_parts], named.version) for build in known.builds or (known,))
    is_stored = target.origins.get("tensorrt", FROM_OPTIONS) != FROM_OPTIONS
    if not fits or (known.sourced_parts == BUILD_PARTS and not is_stored):
        both = listed(name for name in RUNTIME_FIELDS if getattr(target, name))
        raise TrtcheckError(
            f"{both} each name a runtime, and {runtime.name} has TensorRT {known.spelled_out}. Give one of them."
        )
    if bounds and not bounds.doubtful and not bounds.admits(named.version):
        raise TrtcheckError(
            f"{runtime.name} cannot have TensorRT {named}. It has {bounds}, because {bounds.basis}. "
            "`trtcheck doctor` on the target prints its version."
        )
    return runtime._replace(tensorrt=named) if len(named.version) >= len(known.version) else runtime


def _resolve(target: Target) -> Environment:
    if named := rival_runtimes(target):
        raise TrtcheckError(f"{listed(named)} each name a runtime. Give one of them.")
    host_jetpack(target)  # refuses an unknown release
    gpus = named_gpus(target)
    jetson = bool(gpus) and all(gpu.market == "jetson" for gpu in gpus)
    platform = target.platform or implied_platform(target, gpus)
    if target.measured is None:
        runtime = _runtime(target, platform, jetson=jetson)
        runtime = runtime and on_hardware(runtime, target, gpus)
        if runtime and target.tensorrt and names_release(target):
            runtime = _with_library(runtime, target)
    elif target.tensorrt:
        raise TrtcheckError("image and tensorrt each name a runtime, since the image is measured. Give one of them.")
    elif target.measured.facts is None:
        runtime = None
    else:
        runtime = measured_runtime(target.measured.address, target.measured.facts)
        platform = target.measured.facts.platform or platform
    possible = possible_gpus(target, runtime)
    if not gpus and len(possible) == 1:
        gpus = possible
    server = server_arguments(target.triton_args or "", runtime.container if runtime else None)
    declared = [PluginPath(path, "preload") for path in target.effective_deployment.preload]
    declared += [PluginPath(path, "plugin") for path in target.plugins]
    # Lists replace lists: plugins that are given apart from the server's arguments replace those in them.
    if (
        not target.plugins
        or target.origins.get("plugins") != FROM_OPTIONS
        or target.origins.get("triton_args") == FROM_OPTIONS
    ):
        declared += [PluginPath(path, "flag") for path in server.plugins]
    return Environment(
        target,
        runtime=runtime,
        gpus=gpus,
        platform=platform or (runtime and runtime.platform) or target.usual_platform or LINUX_X86,
        arguments=server,
        allow_host_code=server.version_compatible if target.allow_host_code is None else target.allow_host_code,
        plugins=tuple(declared),
    )


def _runtime(target: Target, platform: str, *, jetson: bool) -> Runtime | None:
    if target.deployment and target.deployment.unknown_runtime:
        return None
    if target.triton is not None:
        runtime = triton_runtime(target.triton, platform, jetson=jetson)
        return runtime if parse_reference(target.triton).family else target.mirrored(runtime)
    if target.image is not None:
        return image_runtime(target.image, platform)
    for stack, release in (("deepstream", target.deepstream), ("jetpack", target.jetpack)):
        if release is not None:
            return runtimes.stack_release(stack, release, platform)
    for product, version in ((TENSORRT, target.tensorrt), (TENSORRT_RTX, target.tensorrt_rtx)):
        if version is not None:
            return _library(product, version)
    return None


def _library(product: str, text: str) -> Runtime:
    claim = library_version(text, product)
    return Runtime(f"{PRODUCT_NAMES[product]} {claim}", claim, product)


def server_arguments(line: str, release: str | None) -> ServerArguments:
    try:
        return parse_arguments(shlex.split(line), release)
    except ValueError as error:
        raise TrtcheckError(f"Triton's arguments cannot be split into words: {str(error).lower()}.") from error


def select_targets(
    declared: Sequence[Target],
    defaults: Target,
    discovered: Sequence[Target],
    options: Target,
) -> list[Target]:
    """Chooses a run's targets.

    `defaults` are the settings' top-level keys: declared targets start from them, and they amend discovered ones.
    """
    targets = [
        (completed_by(defaults, each) or defaults.overridden_by(each))._replace(name=each.name) for each in declared
    ]
    for target in discovered:
        targets.append(_amended(target, defaults))
    if not targets and (defaults.given() or options.given()):
        # What the project's files name means the same on every system. A library that is typed is one for this system.
        is_bare = (options.tensorrt or options.tensorrt_rtx) and not names_release(options)
        is_windows = sys.platform == "win32" and is_bare and not defaults.given().keys() & RUNTIME_FIELDS
        targets = [defaults._replace(name=options.name or DEFAULT_NAME, usual_platform=WINDOWS if is_windows else None)]
    return [_amended(target, options) for target in targets]


def named_targets(targets: Sequence[Target], names: Sequence[str]) -> list[Target]:
    """The targets with these names, or all if there are none."""
    known = [target.name or "" for target in targets]
    for name in names:
        if name not in known:
            others = f"The targets are {listed(map(quoted, known))}." if known else "The settings name none."
            raise TrtcheckError(f"There is no target {quoted(name)}. {others}{did_you_mean(name, known)}")
    return [target for target in targets if not names or target.name in names]


def _amended(target: Target, changes: Target) -> Target:
    """An upgrade stays with the kind of image that the target has."""
    _, tag, family = parse_reference(target.image or f"{TRITON}:{target.triton}")
    variant = split_tag(tag)[1] if family == TRITON else None
    release = (changes.triton or "").strip()
    if release and variant not in (None, STANDARD_VARIANT) and "-" not in release and ":" not in release:
        changes = changes._replace(triton=f"{release}-{variant}")
    return completed_by(target, changes) or target.overridden_by(changes)

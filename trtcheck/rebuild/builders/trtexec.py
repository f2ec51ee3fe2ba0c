"""trtexec, with the flags of the target's version."""

import os
import re
from collections.abc import Callable
from functools import cached_property

from compat_matrix.features import first_version_with
from compat_matrix.removals import trtexec_has, trtexec_options
from compat_matrix.tensorrt import unpack_version
from compat_matrix.versions import Version, agree, dotted, parse_version
from trtcheck.images.installs import Installs, Program
from trtcheck.rebuild.builders.base import Build, probe, wrong_version
from trtcheck.rebuild.earlier_builds import HARDWARE_LEVELS
from trtcheck.rebuild.jobs import Job, is_for_jetson
from trtcheck.rebuild.precision import STRONGLY_TYPED, TRTEXEC_ALGORITHM, quantized_to
from trtcheck.rebuild.profiles import joined
from trtcheck.storage.paths import explicit

# Before 8.4 the default is too small for most layers.
WORKSPACE_MIB = 4096
_ON_JETPACK = "/usr/src/tensorrt/bin/trtexec"  # not on the PATH
_BUILDER_FLAGS = {
    "refit": "--refit",
    "refit_identical": "--refit",
    "weight_streaming": "--allowWeightStreaming",
    "tf32": "--noTF32",
}


def why_trtexec_is_unsuited(build: Build) -> str | None:
    job, profiles = build.job, build.recipe.profiles
    if not job.has("trtexec-flags-known"):
        return f"its flags are known only for TensorRT {dotted(first_version_with('trtexec-flags-known'))} and later"
    if build.source_kind not in ("onnx", "uff"):
        return "it cannot read .etlt files"
    if build.source_kind == "uff" and not build.recipe.interface.tensors:
        return "a UFF source needs the tensors from an old engine or a config"
    if build.recipe.calibration_algorithm not in (None, TRTEXEC_ALGORITHM):
        return f"it reads only {TRTEXEC_ALGORITHM} caches, and this one is {build.recipe.calibration_algorithm}"
    if len(profiles) > 1 and not trtexec_has(job.version, "--profile"):
        since = dotted(trtexec_options()["--profile"].added_in[:1])
        return f"it builds several profiles only from TensorRT {since} on"
    return (
        "it cannot take a name with a comma" if any("," in name for profile in profiles for name in profile) else None
    )


def _tensor_name(name: str, job: Job) -> str:
    return f"'{name}'" if ":" in name and not job.has("trtexec-bare-colons") else name


def _source_flags(build: Build, place: Callable[[str], str]) -> list[str]:
    recipe, job = build.recipe, build.job
    if build.source_kind == "uff":
        flags = [f"--uff={place(build.source)}", f"--maxBatch={recipe.interface.batch_size or 1}"]
        for name, mode, _, shape, *_ in recipe.interface.tensors:
            flags.append(
                f"--uffInput={name},{','.join(map(str, shape[1:]))}" if mode == "input" else f"--output={name}"
            )
        return flags
    flags = [f"--onnx={place(build.source)}"]
    if job.has("trtexec-explicit-batch"):
        flags.append("--explicitBatch")
    for number, profile in enumerate(recipe.profiles):
        if len(recipe.profiles) > 1:
            flags.append(f"--profile={number}")
        for index, bound in enumerate(("min", "opt", "max")):
            shapes = (
                f"{_tensor_name(name, job)}:{joined((each.values or each)[:3][index])}"
                for name, each in profile.items()
            )
            flags.append(f"--{bound}Shapes={','.join(shapes)}")
    return flags


def _type_flags(build: Build, place: Callable[[str], str]) -> list[str]:
    recipe = build.recipe
    if build.job.strongly_typed:
        return []
    if STRONGLY_TYPED in recipe.args or recipe.flags.get("weight_streaming"):  # which needs a strongly typed network
        typing = [] if STRONGLY_TYPED in recipe.args else [STRONGLY_TYPED]
        weights = recipe.source.outline.weight_dtypes if recipe.source and recipe.source.outline else ()
        if recipe.precision.upper() in ("FP32", *weights) or (recipe.source and quantized_to(recipe.source)):
            return typing
    flags = [f"--{precision}" for precision in recipe.reduced_precisions]
    flags += [f"--calib={place(recipe.calibration)}"] if recipe.calibration else []
    outline = recipe.source.outline if recipe.source else None
    wanted = {tensor.name: tensor.dtype for tensor in recipe.interface.tensors}
    for side in ("input", "output"):
        tensors = [tensor for tensor in (outline.tensors if outline else ()) if tensor.mode == side]
        is_given = any(word.startswith(f"--{side}IOFormats") for word in recipe.args)
        if any(tensor.name in recipe.io_types for tensor in tensors) and not is_given:
            formats = (f"{(wanted.get(t.name) or t.dtype or 'fp32').lower()}:chw" for t in tensors)
            flags.append(f"--{side}IOFormats={','.join(formats)}")
    return flags


def trtexec_flags(build: Build, place: Callable[[str], str] = str) -> list[str]:
    """The options for a build. `place` gives the path under which trtexec sees a file."""
    recipe, job = build.recipe, build.job
    flags = [*_source_flags(build, place), *_type_flags(build, place)]
    if recipe.version_compatible:
        flags.append("--versionCompatible")
    if recipe.hardware_compatibility in HARDWARE_LEVELS:
        flags.append(f"--hardwareCompatibilityLevel={HARDWARE_LEVELS[recipe.hardware_compatibility]}")
    flags += [_BUILDER_FLAGS[name] for name in recipe.flags]
    plain_loading = "--staticPlugins" if trtexec_has(job.version, "--staticPlugins") else "--plugins"
    loading = ("--dynamicPlugins", "--setPluginsToSerialize") if recipe.embeds_plugins else (plain_loading,)
    # A bare file name would be looked for on the library path.
    flags += [f"{flag}={explicit(place(plugin))}" for plugin in recipe.plugins for flag in loading]
    if not trtexec_has(job.version, "--memPoolSize") and not any(w.startswith("--workspace=") for w in recipe.args):
        flags.append(f"--workspace={WORKSPACE_MIB}")
    skip_timing = "--skipInference" if trtexec_has(job.version, "--skipInference") else "--buildOnly"
    return [*flags, f"--saveEngine={place(build.output)}", skip_timing, *recipe.args]


class Trtexec:
    """Builds with the trtexec that is installed here."""

    name = "trtexec"

    @cached_property
    def _program(self) -> Program | None:
        return Installs(os.environ).trtexec()

    @cached_property
    def _version(self) -> Version:
        if self._program is None:
            return ()
        banner = re.search(r"\[TensorRT v(\d+)\]", probe([self._program.path, "--help"]))
        own = unpack_version(banner[1]) if banner else ()
        linked = parse_version(self._program.loads.version) if self._program.loads else ()
        return linked if linked and agree(linked[:1], own) else own

    def unsuited(self, build: Build) -> str | None:
        return why_trtexec_is_unsuited(build)

    def unavailable(self, build: Build) -> str | None:
        return wrong_version(self._version, build) if self._program else "it is not installed"

    def command(self, build: Build) -> list[str]:
        program = _ON_JETPACK if is_for_jetson(build.job) else "trtexec"
        if not build.for_pasting and self._program:
            program = self._program.path
        return [program, *trtexec_flags(build)]

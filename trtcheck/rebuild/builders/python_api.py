"""TensorRT's Python API, in a child process."""

import json
import os
import re
import sys
from functools import cache

from compat_matrix.features import first_version_with
from compat_matrix.versions import Version, dotted, parse_version
from trtcheck.rebuild import child
from trtcheck.rebuild.builders.base import Build, probe, wrong_version
from trtcheck.rebuild.precision import quantized_to
from trtcheck.storage.paths import join
from trtcheck.text import printable

_ALGORITHMS = ("EntropyCalibration", "EntropyCalibration2", "MinMaxCalibration")
_CACHE_HOME = ("XDG_CACHE_HOME", "LOCALAPPDATA")


def _module(build: Build) -> str:
    return build.job.runtime.product.replace("-", "_")


@cache
def _installed_version(module: str) -> Version:
    found = re.search(r"^version (\d+(?:\.\d+)*)", probe([sys.executable, child.__file__, module]), re.MULTILINE)
    return parse_version(found[1]) if found else ()


def _timing_cache(build: Build) -> str:
    home = next(filter(None, map(os.environ.get, _CACHE_HOME)), os.path.expanduser("~/.cache"))
    name = f"{_module(build)}-{dotted(build.job.version)}-{build.job.gpus[0].compute_capability}.timing"
    return join(home, "trtcheck", name)


def _asks_for_strong_typing(build: Build) -> bool:
    """Weight streaming needs it, and the source must then have the precision itself."""
    recipe, source = build.recipe, build.recipe.source
    if build.job.strongly_typed or not (recipe.flags.get("weight_streaming") and source and source.outline):
        return False
    return recipe.precision.upper() in ("FP32", *source.outline.weight_dtypes) or bool(quantized_to(source))


class PythonApi:
    """Builds with the TensorRT that this Python can import."""

    name = "python"

    def unsuited(self, build: Build) -> str | None:
        if build.source_kind != "onnx":
            return "it reads only ONNX"
        if not build.job.has("python-api-known"):
            return f"its API is known only for TensorRT {dotted(first_version_with('python-api-known'))} and later"
        if build.recipe.calibration_algorithm not in (None, *_ALGORITHMS):
            return f"it has no calibrator for a {build.recipe.calibration_algorithm} cache"
        return "args are for trtexec and tao-converter" if build.recipe.args else None

    def unavailable(self, build: Build) -> str | None:
        if missing := [path for path in build.recipe.plugins if os.path.isabs(path) and not os.path.isfile(path)]:
            return f"this machine has no {printable(missing[0])}"
        version = _installed_version(_module(build))
        return wrong_version(version, build) if version else f"this Python cannot import {_module(build)}"

    def command(self, build: Build) -> list[str]:
        job, recipe, is_typed = build.job, build.recipe, _asks_for_strong_typing(build)
        request = {
            "onnx": build.source,
            "output": build.output,
            "profiles": [
                {
                    name: {"values" if bounds.values else "shapes": (bounds.values or bounds)[:3]}
                    for name, bounds in each.items()
                }
                for each in recipe.profiles
            ],
            "strongly_typed": is_typed,
            "precisions": [] if job.strongly_typed or is_typed else recipe.reduced_precisions,
            "calibration": recipe.calibration,
            "io_types": recipe.io_types,
            "version_compatible": recipe.version_compatible,
            "hardware_compatibility": recipe.hardware_compatibility.replace("none", ""),
            "flags": recipe.flags,
            "plugins": recipe.plugins,
            "embeds_plugins": recipe.embeds_plugins,
            "compute_capabilities": recipe.compute_capabilities,
            "timing_cache": None if build.for_pasting else _timing_cache(build),
        }
        # By its path, so that nothing in the working directory can stand in for a module.
        program = ["python3", "-m", child.__name__] if build.for_pasting else [sys.executable, child.__file__]
        return [*program, _module(build), json.dumps({name: value for name, value in request.items() if value})]

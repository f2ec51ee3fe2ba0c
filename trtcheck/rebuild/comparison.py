"""Comparing a new engine's outputs with its source's, before it replaces anything."""

import importlib.util
import json
import os
import re
import sys
from dataclasses import dataclass

from trtcheck.rebuild.builders.base import Build
from trtcheck.rebuild.process import BuildFailedError, run_step, step_failure
from trtcheck.storage.paths import join
from trtcheck.text import listed, path_argument, printable

# The largest difference within an output, over the largest value that the source gives there. FP32 allows for TF32.
TOLERANCES = {"fp32": 0.01, "fp16": 0.02, "bf16": 0.1}
QUANTIZED_TOLERANCE = 0.3

_PACKAGES = ("numpy", "onnxruntime", "polygraphy")
_CHILD = "comparison_child"  # not imported, because it needs those packages
_RESULT = "result "
_ADVICE = {
    "overflows": "A value may be too large for the precision. Choose a wider one with --precision.",
    "differs": "Try real data with --inputs FILE.npz, a wider --precision, or another --tolerance.",
    "bad inputs": "Write one array for each input, with numpy.savez(FILE, NAME=ARRAY).",
}


@dataclass(frozen=True)
class Compared:
    """A comparison that did not block. One that was not made has the command that makes it, if there is one."""

    text: str
    is_compared: bool = False
    command: list[str] | None = None


def default_tolerance(build: Build) -> float:
    """That of the coarsest precision in the engine."""
    recipe = build.recipe
    outline = recipe.source.outline if recipe.source else None
    types = {*recipe.io_types.values(), *(outline.weight_dtypes if outline else ())}
    used = ["fp32", *recipe.reduced_precisions, *(name for name in TOLERANCES if name.upper() in types)]
    used += outline.quantized_to if outline else ()
    return max(TOLERANCES.get(name, QUANTIZED_TOLERANCE) for name in used)


def _arguments(build: Build, engine: str, source: str, inputs: str | None, tolerance: float) -> list[str]:
    return [
        *map(path_argument, (engine, source)),
        f"--tolerance={tolerance:g}",
        *["--rtx"] * build.job.is_rtx,
        *([f"--inputs={inputs}"] if inputs else []),
        *(f"--plugin={path}" for path in build.recipe.plugins if not build.recipe.embeds_plugins),
    ]


def _not_compared(why: str, command: list[str] | None) -> Compared:
    return Compared(f"The outputs were not compared with the source's: {why.rstrip('.')}.", command=command)


def compare(build: Build, source: str, *, can_run: bool, inputs: str | None, tolerance: float | None) -> Compared:
    """Runs the new engine and the unconverted source on the same inputs. Raises BuildFailedError if they differ."""
    if not source or build.source_kind != "onnx":
        return _not_compared("that needs an ONNX file", None)
    limit = default_tolerance(build) if tolerance is None else tolerance
    command = ["python3", "-m", f"{__package__}.{_CHILD}"]
    command += _arguments(build, build.job.destination, source, inputs, limit)
    if not can_run:
        return _not_compared("trtcheck runs only what its Python builder has built", command)
    if missing := [name for name in _PACKAGES if not importlib.util.find_spec(name)]:
        return _not_compared(f"this Python lacks {listed(missing)}, from trtcheck-engines[compare]", command)
    # By its path, so that nothing in the working directory can stand in for a module.
    program = [sys.executable, join(os.path.dirname(__file__), f"{_CHILD}.py"), "--json"]
    status, lines = run_step([*program, *_arguments(build, build.output, source, inputs, limit)], build)
    # The last result counts. Until both have loaded, it says what a crash would mean; then it is empty.
    results = [json.loads(line.removeprefix(_RESULT)) for line in lines if line.startswith(_RESULT + "{")]
    if not (results and results[-1]):
        raise step_failure("The comparison", status, [line for line in lines if not line.startswith(_RESULT)])
    outcome, text = results[-1]["outcome"], printable(results[-1]["text"])
    # Only TensorRT-RTX builds without the target's GPU. That GPU's memory may be another process's.
    has_the_gpu = build.device or not build.job.is_rtx
    if outcome == "refused" and has_the_gpu and not re.search(r"(?i)out ?of ?memory", text):
        raise BuildFailedError(
            f"The new engine was discarded: {text.rstrip('.')}.",
            details=["This machine has the target's TensorRT and GPU."],
        )
    if outcome in ("not compared", "refused"):
        return _not_compared(text, command)
    if outcome != "agrees":
        raise BuildFailedError(f"{text} The new engine was discarded.", _ADVICE.get(outcome))
    return Compared(text, is_compared=True)

"""Giving a source the precision that a strongly typed builder takes from it, with NVIDIA's ModelOpt."""

import importlib.util
import os
import shutil
import subprocess
import sys
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trtcheck.errors import reason
from trtcheck.findings import Fix
from trtcheck.formats.onnx import OnnxError, OnnxOutline, read_outline
from trtcheck.formats.plan.facts import Plan, Shape
from trtcheck.rebuild.jobs import BlockedError, RebuildError
from trtcheck.rules.removed import modelopt_arguments
from trtcheck.storage.paths import base_name, normalized, parent
from trtcheck.storage.stores import Storage
from trtcheck.text import path_argument, printable

_LINES_SHOWN, _MAX_LINE_LENGTH = 8, 400
_SOURCE, _CACHE, _RESULT, _LOG = "source/model.onnx", "calibration.cache", "converted.onnx", "log"
_SAMPLES = "samples.npz"
_INSTALL = Fix(
    "Install it beside trtcheck, on Python 3.11 or later:", ("pip", "install", "trtcheck-engines[convert]")
).otherwise("run the commands that --dry-run prints where ModelOpt is installed")


@dataclass(frozen=True)
class Conversion:
    """One run of ModelOpt."""

    precision: str
    calibration: str | None = None
    options: tuple[str, ...] = ()
    sample_shapes: tuple[tuple[str, Shape], ...] = ()  # of the inputs that a real run writes for it

    def command(self, source: str, output: str, *, python: str = "python") -> list[str]:
        cache = path_argument(self.calibration) if self.calibration else None
        arguments = modelopt_arguments(self.precision, path_argument(source), path_argument(output), cache)
        return [python, *arguments, *self.options]


def conversion_of(outline: OnnxOutline, precision: str, calibration: str | None, old: Plan) -> Conversion:
    shapes = _sample_shapes(outline, old)
    if precision != "int8":
        return Conversion(precision, sample_shapes=shapes)
    rest = "fp16" if "FP16" in (old.inner_dtypes or ()) else "fp32"
    options = ["--calibration_eps", "cpu", "--high_precision_dtype", rest]
    if shapes:
        options.append(f"--calibration_shapes={','.join(f'{name}:{_joined(shape)}' for name, shape in shapes)}")
    if outline.weight_files:
        options.append("--use_external_data_format")
    return Conversion(precision, calibration, tuple(options))


def _joined(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _sample_shapes(outline: OnnxOutline, old: Plan) -> tuple[tuple[str, Shape], ...]:
    """The old engine's optimal shapes, where the source has dynamic dims besides the batch.

    ModelOpt runs the model, and by itself sets such dims to 1, which is too small for an image. The run cannot be
    left out: it keeps large values in FP32, and without it an attention mask makes the outputs NaN.
    """
    inputs = [tensor for tensor in outline.tensors if tensor.mode == "input"]
    if not old.profiles or not any(-1 in (tensor.shape or ())[1:] for tensor in inputs):
        return ()
    profile = old.profiles[0]
    shapes = {each.name: profile[each.name].opt if each.name in profile else each.shape for each in inputs}
    known = tuple((name, shape) for name, shape in shapes.items() if shape is not None and -1 not in shape)
    return known if len(known) == len(inputs) else ()


def _write_samples(conversion: Conversion, outline: OnnxOutline, path: Path) -> None:
    """Seeded noise for floats, and for the rest what is valid in any model: index 0, with nothing masked."""
    import numpy as np

    dtypes, random = {each.name: each.dtype or "FP32" for each in outline.tensors}, np.random.default_rng(0)
    samples: dict[str, Any] = {}
    for name, shape in conversion.sample_shapes:
        values = random.uniform(-1, 1, shape) if dtypes[name].startswith("FP") else np.full(shape, "mask" in name)
        samples[name] = values.astype(dtypes[name].lower().replace("fp", "float"))
    with zipfile.ZipFile(path, "w") as archive:  # np.savez takes an input named "file" for its own argument
        for name, values in samples.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values)


def _hidden_beside(destination: str, suffix: str) -> str:
    return f"{parent(destination)}/.{base_name(destination)}.{suffix}"


def converted_path(destination: str) -> str:
    """Where the commands of a dry run put the converted model."""
    return _hidden_beside(destination, _RESULT)


@contextmanager
def converted(conversion: Conversion, source: str, destination: str) -> Iterator[str]:
    """Gives the path of a converted copy of the source. The caller holds the destination's lock.

    ModelOpt writes and deletes files beside its input, so it only ever sees a copy.
    """
    if not importlib.util.find_spec("modelopt"):
        name = conversion.precision.upper()
        raise BlockedError(f"Converting the source to {name} needs NVIDIA's ModelOpt.", _INSTALL)
    directory = Path(_hidden_beside(destination, "converting"))
    shutil.rmtree(directory, ignore_errors=True)  # a killed run's
    try:
        directory.mkdir(mode=0o700)
        before = _outline(source)
        _copy_inputs(conversion, source, before, directory)
        if conversion.sample_shapes:
            _write_samples(conversion, before, directory / _SAMPLES)
            conversion = replace(conversion, options=(*conversion.options, "--calibration_data", _SAMPLES))
        _run(conversion, directory)
        _require_converted(conversion, before, directory / _RESULT)
        shutil.rmtree((directory / _SOURCE).parent)
        yield str(directory / _RESULT)
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _failed(cause: str, fix: Fix | str | None = None, excerpt: tuple[str, ...] = ()) -> RebuildError:
    from trtcheck.rebuild.process import BuildFailedError  # it imports the recipe, which imports this

    return BuildFailedError(cause, fix, excerpt=excerpt)


def _outline(path: str) -> OnnxOutline:
    try:
        with Storage().open(path) as file:
            return read_outline(file)
    except OSError as error:
        raise _failed(f"{printable(path)} cannot be read: {reason(error)}.") from error
    except OnnxError as error:
        raise _failed(f"{printable(path)} cannot be read: {error}.") from error


def _copy_inputs(conversion: Conversion, source: str, outline: OnnxOutline, directory: Path) -> None:
    """Links would be quicker, but ONNX refuses both kinds for external data."""
    model = directory / _SOURCE
    copies = {model: Path(source)}
    for name in map(normalized, outline.weight_files):
        if Path(name).anchor or os.pardir in Path(name).parts or model.parent / name == model:
            raise BlockedError(
                f"The source keeps weights in {printable(name)}, which ModelOpt cannot be given.",
                "Save the model with its weights in a file of another name, in its own directory.",
            )
        copies[model.parent / name] = Path(source).parent / name
    try:
        for copy, original in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)
        if conversion.calibration:
            original = Path(conversion.calibration)
            lines = original.read_bytes().splitlines()  # ModelOpt fails at an empty one
            (directory / _CACHE).write_bytes(b"".join(line.rstrip() + b"\n" for line in lines if line.strip()))
    except OSError as error:
        raise _failed(f"{printable(str(original))} cannot be copied for ModelOpt: {reason(error)}.") from error


def _run(conversion: Conversion, directory: Path) -> None:
    staged = replace(conversion, calibration=conversion.calibration and _CACHE)
    with open(directory / _LOG, "w+", encoding="utf-8", errors="replace") as log:
        status = subprocess.run(
            staged.command(_SOURCE, _RESULT, python=sys.executable),
            cwd=directory,
            env={**os.environ, "TMPDIR": str(directory.absolute())},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
        ).returncode
        log.seek(0)
        lines = (line.rstrip()[:_MAX_LINE_LENGTH] for line in log if line.strip(" ^~\n"))
        tail = tuple(map(printable, deque(lines, _LINES_SHOWN)))
    if not status and (directory / _RESULT).is_file():
        return
    if any(line.startswith(("ModuleNotFoundError", "ImportError")) for line in tail):
        raise BlockedError("ModelOpt lacks a package that it needs.", _INSTALL, excerpt=tail)
    ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    raise _failed(
        f"ModelOpt did not convert the source to {conversion.precision.upper()}: it {ending}.",
        Fix("Convert it yourself, starting from what --dry-run prints, and give that with --source.").otherwise(
            "choose another precision with --precision"
        ),
        tail,
    )


def _require_converted(conversion: Conversion, before: OnnxOutline, result: Path) -> None:
    """ModelOpt also succeeds when it has converted nothing."""
    after, name = _outline(str(result)), conversion.precision.upper()
    if name == "INT8" and name not in after.quantized_to:
        raise _failed(
            "ModelOpt quantized no layer: the calibration cache names no input of a layer that it can quantize.",
            Fix("Give this model's own cache with --calibration.").otherwise("choose another with --precision"),
        )
    if name != "INT8" and "FP32" in before.weight_dtypes and name not in after.weight_dtypes:
        raise _failed(
            f"ModelOpt converted no weight to {name}. It keeps a layer in FP32 if its values are too large.",
            "Build with --precision fp32.",
        )

"""Runs an engine and its ONNX source on the same inputs, and compares their outputs.

The exit status is 0 if they agree, 1 if they do not, and 2 if they were not compared.
"""

# It runs as a process of its own, so that a crash cannot take trtcheck along, and it imports nothing of trtcheck.

import argparse
import atexit
import ctypes
import importlib
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

SEED = 0
MAX_TOKEN = 100
MAX_NUDGE = 0.02
_NUDGES = 4

Arrays = dict[str, Any]


class Result(NamedTuple):
    """How a comparison ended."""

    outcome: str
    text: str


class StopError(Exception):
    """Ends the comparison. Its arguments are those of a Result."""


class Input(NamedTuple):
    """What one profile allows for an input. Each bound is the smallest, the optimal and the largest."""

    name: str
    dtype: Any
    shapes: list[tuple[int, ...]]
    values: list[list[int]] | None = None  # of a shape tensor


@contextmanager
def _stopping(outcome: str, text: str) -> Iterator[None]:
    """Gives a library's error, of whatever class, an outcome."""
    try:
        yield
    except StopError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        raise StopError(outcome, f"{text} ({cause}).") from error


class Source:
    """An ONNX model in ONNX Runtime, on the CPU."""

    def __init__(self, path: str) -> None:
        runtime = importlib.import_module("onnxruntime")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        # Later levels fuse quantization nodes into integer kernels, which saturate on some CPUs.
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        self._session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def run(self, feed: Arrays) -> Arrays:
        """An engine may take other types than its source does, such as INT32 for INT64."""
        typed = {}
        for each in self._session.get_inputs():
            dtype = each.type.removeprefix("tensor(").removesuffix(")")
            typed[each.name] = feed[each.name].astype("float32" if dtype == "float" else dtype)
        names = [each.name for each in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, typed), strict=True))


class Engine:
    """A plan in Polygraphy's runner, on the GPU."""

    def __init__(self, path: str, module: str, plugins: list[str]) -> None:
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError as error:
            raise StopError("not compared", "this machine has no NVIDIA driver") from error
        trt = importlib.import_module(module)
        backend = importlib.import_module("polygraphy.backend.trt")
        errors: list[str] = []
        log = {"log": lambda self, severity, text: errors.append(text) if severity <= trt.ILogger.ERROR else None}
        self._errors, self._logger = errors, type("Logger", (trt.ILogger,), log)()
        if hasattr(trt, "init_libnvinfer_plugins"):
            trt.init_libnvinfer_plugins(self._logger, "")
        for plugin in plugins:
            ctypes.CDLL(os.path.abspath(plugin), mode=ctypes.RTLD_GLOBAL)
        self._runtime = trt.Runtime(self._logger)
        self._runtime.engine_host_code_allowed = True  # a version-compatible plan carries its runtime
        refusal = _stopping("refused", "this machine cannot load the engine")
        with open(path, "rb") as file, refusal, self._with_logged_cause():
            self._engine = self._runtime.deserialize_cuda_engine(file.read())
            if self._engine is None:
                raise RuntimeError("TensorRT refused it")
        with self._with_logged_cause():
            self._runner = backend.TrtRunner(self._engine)
            self._runner.activate()
        atexit.register(self._runner.deactivate)
        names = [name for name in self._engine if self._engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
        if any(self._engine.get_tensor_format(name) != trt.TensorFormat.LINEAR for name in self._engine):
            raise StopError("not compared", "the engine has tensors in a vectorized format")
        with _stopping("not compared", "NumPy lacks the type of an input or output"):
            types = {name: np.dtype(trt.nptype(self._engine.get_tensor_dtype(name))) for name in self._engine}
        self.profiles = [
            [self._input(name, types[name], profile) for name in names]
            for profile in range(self._engine.num_optimization_profiles)
        ]

    @contextmanager
    def _with_logged_cause(self) -> Iterator[None]:
        self._errors.clear()
        try:
            yield
        except Exception as error:
            raise RuntimeError(self._errors[0] if self._errors else str(error)) from error

    def _input(self, name: str, dtype: Any, profile: int) -> Input:
        shape = tuple(self._engine.get_tensor_shape(name))
        if self._engine.is_shape_inference_io(name):
            return Input(name, dtype, [shape] * 3, self._engine.get_tensor_profile_values(profile, name))
        shapes = self._engine.get_tensor_profile_shape(name, profile) if -1 in shape else [shape] * 3
        return Input(name, dtype, list(map(tuple, shapes)))

    def run(self, profile: int, feed: Arrays) -> Arrays:
        with self._with_logged_cause():
            self._runner.set_profile(profile)
            return {name: np.array(array) for name, array in self._runner.infer(feed, check_inputs=False).items()}


def _seeded(each: Input, bound: int, length: int, tokens: int, random: Any) -> Any:
    """Only its name tells what an integer input means."""
    name, shape = each.name.lower(), each.shapes[bound]
    if each.values:
        return np.reshape(each.values[bound], shape)
    if "mask" in name and "pad" not in name:
        return np.ones(shape)
    if each.dtype.kind == "f":
        return random.random(shape)
    if each.dtype.kind == "b" or re.search("mask|type|segment", name):
        return np.zeros(shape)
    if "position" in name and shape:
        return np.broadcast_to(np.arange(shape[-1]), shape)
    if re.search("length|(^|_)lens?($|_)", name):
        return np.full(shape, length)
    if each.dtype.itemsize == 1:  # pixels
        return random.integers(np.iinfo(each.dtype).min, np.iinfo(each.dtype).max, shape, endpoint=True)
    return random.integers(0, tokens, shape)


def seeded_feed(inputs: list[Input], bound: int, tokens: int = MAX_TOKEN) -> Arrays:
    random = np.random.default_rng([SEED, bound])
    open_sizes = (
        dims[bound] for each in inputs for dims in list(zip(*each.shapes, strict=True))[1:] if dims[0] != dims[2]
    )
    length = min(open_sizes, default=1)
    return {each.name: np.array(_seeded(each, bound, length, tokens, random), each.dtype, order="C") for each in inputs}


def read_inputs(path: str) -> Arrays:
    with _stopping("bad inputs", f"{path} cannot be read as an .npz file"), open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError("it is no zip archive")
        file.seek(0)
        with np.load(file, allow_pickle=False) as archive:
            return {name: np.asarray(archive[name]) for name in archive.files}


def _given_feed(inputs: list[Input], given: Arrays) -> Arrays | None:
    """None if this profile does not take these shapes."""
    feed = {}
    for each in inputs:
        if each.name not in given:
            has = ", ".join(map(repr, given)) or "none"
            raise StopError("bad inputs", f"The given inputs lack {each.name!r}; they have {has}.")
        array = given[each.name]
        is_number = array.dtype.kind in "biuf"
        feed[each.name] = np.array(array, each.dtype, order="C") if is_number else array
        if not is_number or (each.dtype.kind != "f" and not np.array_equal(feed[each.name], array)):
            raise StopError("bad inputs", f"The values given for {each.name!r} do not fit its type, {each.dtype}.")
        low, _, high = each.values or each.shapes
        actual = array.ravel().tolist() if each.values else array.shape
        if len(actual) != len(low) or not all(a <= b <= c for a, b, c in zip(low, actual, high, strict=True)):
            return None
    return feed


def _cases(profiles: list[list[Input]], given: Arrays | None) -> Iterator[tuple[int, str, list[Arrays]]]:
    """Yields each run's profile and description, and the inputs to try until the source takes one."""
    for number, inputs in enumerate(profiles):
        if given is None:
            is_open = any((each.values or each.shapes)[0] != (each.values or each.shapes)[1] for each in inputs)
            for bound, name in [(0, "smallest"), (1, "optimal")] if is_open else [(1, "optimal")]:
                feeds = [seeded_feed(inputs, bound, tokens) for tokens in (MAX_TOKEN, 2)]  # a table may be short
                yield number, f"at the {name} shapes of profile {number}", feeds
        elif feed := _given_feed(inputs, given):
            yield number, f"on the given inputs in profile {number}", [feed]


def difference(expected: Any, actual: Any) -> float:
    """The largest error over the largest expected value. For integers, such as labels, the share that differ."""
    if expected.shape != actual.shape:
        return math.inf
    if expected.dtype.kind != "f" and expected.dtype != np.uint8:
        return float(np.mean(expected != actual)) if expected.size else 0.0
    known = np.isfinite(expected)
    wanted, got = expected[known].astype(np.float64), actual[known].astype(np.float64)
    error = float(np.abs(got - wanted).max(initial=0) / (np.abs(wanted).max(initial=0) or 1))
    return math.inf if math.isnan(error) else error


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.3g}'):g}%"


class Comparison:
    """The runs of one engine against its source."""

    def __init__(self, source: Source, engine: Engine, tolerance: float) -> None:
        self._source, self._engine, self._tolerance = source, engine, tolerance
        self._differences: list[float] = []
        self._left_out: dict[str, None] = {}

    def _is_unsteady(self, name: str, feed: Arrays, expected: Any, found: float) -> bool:
        """Whether the source itself differs as much on all but equal inputs, as where it sorts near ties."""
        random, size = np.random.default_rng(SEED), min(self._tolerance / 4, MAX_NUDGE)
        for _ in range(_NUDGES):
            nudged = {
                key: np.asarray(array * random.uniform(1 - size, 1 + size, array.shape))
                for key, array in feed.items()
                if array.dtype.kind == "f"
            }
            own = difference(expected, self._source.run(feed | nudged)[name])
            if own > self._tolerance and own >= found / 2:
                return True
        return False

    def _judge(self, where: str, feed: Arrays, expected: Arrays, actual: Arrays) -> None:
        for name in actual.keys() - expected.keys():
            self._left_out[f"{name!r}, which the source lacks"] = None
        expected = {name: wanted for name, wanted in expected.items() if name in actual}
        for name, wanted in expected.items():
            if wanted.shape == actual[name].shape and (np.isfinite(wanted) & ~np.isfinite(actual[name])).any():
                text = f"The output {name!r} has NaN or infinity {where}, where the source's has none."
                raise StopError("overflows", text)
        for name, wanted in expected.items():
            found = difference(wanted, actual[name])
            if found <= self._tolerance:
                if wanted[np.isfinite(wanted)].any():
                    self._differences.append(found)
                else:
                    self._left_out[f"{name!r} where the source gives only zeros or NaN"] = None
            elif self._is_unsteady(name, feed, wanted, found):
                self._left_out[f"{name!r} where the source's own values jump on almost equal inputs"] = None
            elif wanted.shape != actual[name].shape:
                shapes = f"{list(actual[name].shape)} {where}; the source's has {list(wanted.shape)}"
                raise StopError("differs", f"The output {name!r} has the shape {shapes}.")
            else:
                by = f"by {_percent(found)} {where}; the tolerance is {_percent(self._tolerance)}"
                raise StopError("differs", f"The output {name!r} differs from the source's {by}.")

    def _reference(self, where: str, feeds: list[Arrays]) -> tuple[Arrays, Arrays]:
        try:
            with _stopping("bad inputs", f"ONNX Runtime cannot run the source {where}"):
                return feeds[0], self._source.run(feeds[0])
        except StopError:
            if not feeds[1:]:
                raise
            return self._reference(where, feeds[1:])

    def run(self, given: Arrays | None) -> Result:
        runs, refusal = 0, ""
        for profile, where, feeds in _cases(self._engine.profiles, given):
            try:
                feed, expected = self._reference(where, feeds)
            except StopError as error:
                if given is not None:
                    raise
                refusal = error.args[1]
                self._left_out[f"the run {where}, which ONNX Runtime refuses"] = None
                continue
            with _stopping("fails", f"The engine does not run {where}"):
                actual = self._engine.run(profile, feed)
            self._judge(where, feed, expected, actual)
            runs += 1
        if given is not None and not runs:
            taken = ", ".join(
                f"{i.name!r} from {list(i.shapes[0])} to {list(i.shapes[2])}" for i in self._engine.profiles[0]
            )
            return Result("bad inputs", f"No profile takes the shapes of the given inputs. The first takes {taken}.")
        left_out = f"left out: {', '.join(list(self._left_out)[:5])}" if self._left_out else ""
        if not self._differences:
            why = f"everything was {left_out}" if runs else refusal.rstrip(".")
            return Result("not compared", f"{why}; give real data with --inputs")
        on = f"{runs} run{'s' * (runs > 1)} on {'seeded' if given is None else 'the given'} inputs"
        within = f"{_percent(max(self._differences))} in {on} (tolerance {_percent(self._tolerance)})"
        return Result(
            "agrees", f"The outputs differ from the source's by at most {within}{left_out and '; '}{left_out}."
        )


def _compare(options: argparse.Namespace, if_it_crashes: Callable[[Result | None], None]) -> Result:
    given = read_inputs(options.inputs) if options.inputs else None
    os.environ.update(POLYGRAPHY_USE_TENSORRT_RTX=str(int(options.rtx)), POLYGRAPHY_AUTOINSTALL_DEPS="0")
    if_it_crashes(Result("refused", "loading the engine crashed on this machine"))
    with _stopping("not compared", "this machine cannot run the engine"):
        engine = Engine(options.engine, "tensorrt_rtx" if options.rtx else "tensorrt", options.plugin)
    if_it_crashes(Result("not compared", "ONNX Runtime crashed as it loaded the source"))
    with _stopping("not compared", "ONNX Runtime cannot load the source"):
        source = Source(options.source)
    if_it_crashes(None)
    return Comparison(source, engine, options.tolerance).run(given)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, prog="python3 -m trtcheck.rebuild.comparison_child")
    parser.add_argument("engine")
    parser.add_argument("source")
    parser.add_argument("--tolerance", type=float, required=True, help="as a share of an output's largest value")
    parser.add_argument("--rtx", action="store_true", help="the engine is TensorRT-RTX's")
    parser.add_argument("--inputs", help="an .npz file with an array for each input, in place of seeded ones")
    parser.add_argument("--plugin", action="append", default=[], help="a plugin library to load")
    parser.add_argument("--json", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)

    def report(result: Result | None) -> None:
        if options.json:
            print("\nresult", json.dumps(result._asdict() if result else {}), flush=True)

    try:
        result = _compare(options, report)
    except StopError as error:
        result = Result(*error.args)
    report(result)
    status = {"agrees": 0, "not compared": 2, "refused": 2}.get(result.outcome, 1)
    if not options.json:
        print(f"Not compared: {result.text}" if status == 2 else result.text)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""The comparison, with the real ONNX Runtime. A function stands in for the engine, which gpu_trial.py runs."""

import contextlib
import io
import json
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from tests.support.tools import need_package, real_file, write
from trtcheck.machine.gpus import Devices, LocalGpu
from trtcheck.rebuild import comparison, comparison_child
from trtcheck.rebuild.builders import choice
from trtcheck.rebuild.comparison_child import Input, seeded_feed
from trtcheck.rebuild.process import BuildFailedError

X = Input("x", np.dtype("float32"), [(1, 6), (3, 6), (5, 6)])
LARGER_X = X._replace(shapes=[(7, 6), (8, 6), (9, 6)])
SQUARE = "(float[N, 6] x) => (float[N, 6] y) { y = Mul(x, x) }"
RTX = "--tensorrt-rtx 1.7.1.116 --gpu A10"


@pytest.fixture(autouse=True)
def _onnx_runtime(monkeypatch):
    need_package("onnxruntime")
    monkeypatch.setattr(comparison_child.os, "environ", dict(comparison_child.os.environ))


@pytest.fixture
def engine(monkeypatch):
    """Sets what the engine computes, and returns the list of its runs."""

    def stand_in(compute, profiles=((X,),)):
        runs = []

        class Engine:
            def __init__(self, *arguments):
                self.profiles = profiles

            def run(self, profile, feed):
                runs.append((profile, feed))
                return compute(**feed)

        monkeypatch.setattr(comparison_child, "Engine", Engine)
        return runs

    return stand_in


@pytest.fixture
def compared(capsys):
    def run(graph=SQUARE, *more):
        onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "own": 1]> g {graph}'), "a.onnx")
        return comparison_child.main(["a.plan", "a.onnx", "--tolerance=0.02", *more]), capsys.readouterr().out.strip()

    return run


def test_each_profile_runs_at_its_smallest_and_optimal_shapes_on_the_same_inputs_every_time(engine, compared):
    runs = engine(lambda x: {"y": x * x * 1.01}, [[X], [LARGER_X]])
    text = "The outputs differ from the source's by at most 1% in 4 runs on seeded inputs (tolerance 2%)."
    assert compared() == compared() == (0, text)
    assert [(profile, len(feed["x"])) for profile, feed in runs[:4]] == [(0, 1), (0, 3), (1, 7), (1, 8)]
    assert np.array_equal(runs[3][1]["x"], runs[7][1]["x"])


@pytest.mark.parametrize(
    ("compute", "said"),
    [
        (lambda x: x * x * 1.03, "by 3% at the smallest shapes of profile 0; the tolerance is 2%"),
        (lambda x: x * x * (len(x) < 8), "by 100% at the optimal shapes of profile 1"),
        (lambda x: np.where(x == x.max(), np.nan, x * x), "has NaN or infinity"),
        (lambda x: np.where(x == x.max(), np.inf, x * x), "has NaN or infinity"),
        (lambda x: (x * x)[:1], "has the shape [1, 6] at the optimal shapes of profile 0; the source's has [3, 6]"),
        (lambda x: x[99], "The engine does not run at the smallest shapes"),
    ],
)
def test_a_wrong_engine_is_refused(engine, compared, compute, said):
    engine(lambda x: {"y": compute(x)}, [[X], [LARGER_X]])
    status, text = compared()
    assert (status, said in text) == (1, True), text


def test_a_large_output_does_not_hide_a_small_one(engine, compared):
    engine(lambda x: {"boxes": x * 640, "scores": x / 2})
    graph = "(float[N, 6] x) => (float[N, 6] boxes, float[N, 6] scores) <float c = {640}>"
    graph += "{ boxes = Mul(x, c) scores = Abs(x) }"
    assert "'scores' differs from the source's by 50%" in compared(graph)[1]


def test_the_sources_own_nan_does_not_block(engine, compared):
    engine(lambda x: {"y": np.where(x < 0.5, np.nan, np.abs(x - 0.5) ** 0.5)})
    assert compared("(float[N, 6] x) => (float[N, 6] y) <float c = {0.5}> { d = Sub(x, c) y = Sqrt(d) }")[0] == 0


@pytest.mark.parametrize(
    ("nodes", "why"),
    [
        ("y = Sub(x, x)", "gives only zeros"),
        ("y = RandomNormalLike(x)", "own values jump"),
        ("y = own.Plugin(x)", "ONNX Runtime cannot load the source"),
        ("s = Constant<value_ints = [77]>() y = Reshape(x, s)", "ONNX Runtime cannot run the source"),
    ],
)
def test_what_proves_nothing_is_not_called_compared(engine, compared, nodes, why):
    engine(lambda x: {"y": x * 0})
    status, text = compared(f"(float[N, 6] x) => (float[] y) {{ {nodes} }}")
    assert (status, why in text) == (2, True), text


def test_a_label_may_differ_only_at_a_near_tie(engine, compared):
    graph = (
        "(float[N, 6] x) => (float[N, 6] y, int64[N] label) { y = Abs(x) label = ArgMax<axis = 1, keepdims = 0>(x) }"
    )
    engine(lambda x: {"y": x, "label": x.argsort()[:, -2]})
    assert "'label' differs from the source's by 100%" in compared(graph)[1]
    np.savez("tie.npz", x=[[1.0001, 1, 0, 0, 0, 0]])
    status, text = compared(graph, "--inputs=tie.npz")
    assert (status, "left out: 'label'" in text) == (0, True), text


def test_integer_inputs_get_values_that_a_model_takes():
    names = ("input_ids", "attention_mask", "token_type_ids", "position_ids", "padding_mask")
    inputs = [Input(name, np.dtype("int32"), [(1, 1), (2, 30), (4, 64)]) for name in names]
    inputs += [Input("lengths", np.dtype("int64"), [(1,), (2,), (4,)])]
    inputs += [Input("size", np.dtype("int64"), [(2,)] * 3, [[8, 8], [16, 32], [64, 64]])]
    feed = seeded_feed(inputs, 1)
    assert 0 <= feed["input_ids"].min() < feed["input_ids"].max() < 100
    assert [np.unique(feed[name]).tolist() for name in names[1:]] == [[1], [0], list(range(30)), [0]]
    assert (feed["lengths"].tolist(), feed["size"].tolist()) == ([30, 30], [16, 32])
    assert [array.dtype for array in feed.values()] == [each.dtype for each in inputs]


def test_a_short_table_and_a_narrower_type_are_served(engine, compared):
    engine(lambda ids: {"y": ids + 1.0}, [[Input("ids", np.dtype("int32"), [(9,)] * 3)]])
    status, text = compared("(int64[9] ids) => (float[9] y) <float[3] table = {1, 2, 3}> { y = Gather(table, ids) }")
    assert (status, "0% in 1 run " in text) == (0, True), text


def test_given_inputs_run_in_the_profiles_that_take_them(engine, compared):
    runs = engine(lambda x: {"y": x * x}, [[X], [LARGER_X]])
    np.savez_compressed("real.npz", x=np.arange(48.0).reshape(6, 8).T, labels=[1])
    assert "0% in 1 run on the given inputs" in compared(SQUARE, "--inputs=real.npz")[1]
    [(profile, feed)] = runs
    assert (profile, feed["x"].dtype, feed["x"].flags.c_contiguous, feed["x"][1, 0]) == (1, "float32", True, 1)


class Planted:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("save", "said"),
    [
        (lambda file: np.savez(file, np.ones((1, 6))), "lack 'x'; they have 'arr_0'"),
        (lambda file: np.savez(file, x=np.ones((6, 6))), "The first takes 'x' from [1, 6] to [5, 6]"),
        (lambda file: np.savez(file, x=np.ones(6)), "No profile takes"),
        (lambda file: np.savez(file, x=[["a"] * 6]), "do not fit its type, float32"),
        (lambda file: np.savez(file, x=np.array([Planted()])), "cannot be read as an .npz file"),
        (lambda file: np.save(file, np.ones((1, 6))), "it is no zip archive"),
    ],
)
def test_bad_inputs_are_refused_with_the_cause(engine, compared, save, said):
    engine(lambda x: {"y": x * x})
    with open("bad.npz", "wb") as file:
        save(file)
    status, text = compared(SQUARE, "--inputs=bad.npz")
    assert (status, said in text, Path("unpickled").exists()) == (1, True, False), text


@pytest.fixture
def old_plan():
    """A real one, beside its source, for the real TensorRT-RTX to rebuild."""
    need_package("tensorrt_rtx"), need_package("polygraphy")
    shutil.rmtree("models")
    shutil.copy(real_file("../rtx/source.onnx"), "net.onnx")
    return Path(shutil.copy(real_file("../rtx/1.4-default.plan"), "net.plan")).read_bytes()


def run_in_this_process(command, build):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        return comparison_child.main(command[2:]), output.getvalue().splitlines()


@pytest.mark.parametrize(("options", "is_swapped"), [("", False), ("--tolerance 0.1", True)])
def test_a_difference_leaves_the_old_engine_in_place(cli, engine, monkeypatch, old_plan, options, is_swapped):
    source, (tensor,) = comparison_child.Source("net.onnx"), onnx.load("net.onnx").graph.input
    shape = tuple(dim.dim_value or 1 for dim in tensor.type.tensor_type.shape.dim)
    profiles = [[Input(tensor.name, np.dtype("float32"), [shape] * 3)]]
    engine(lambda **feed: {name: array * 1.05 for name, array in source.run(feed).items()}, profiles)
    monkeypatch.setattr(comparison, "run_step", run_in_this_process)
    run = cli("rebuild", "net.plan", *RTX.split(), *options.split())
    assert (run.status == 0, Path("net.plan").read_bytes() != old_plan) == (is_swapped, is_swapped)
    assert " 5% " in run.out
    assert not list(Path().glob(".net.plan*"))


@pytest.mark.parametrize(("last", "is_swapped"), [({}, False), ({"outcome": "not compared", "text": "crashed"}, True)])
def test_a_crash_blocks_once_the_engine_has_loaded(cli, monkeypatch, old_plan, last, is_swapped):
    monkeypatch.setattr(comparison, "run_step", lambda command, build: (-11, [f"result {json.dumps(last)}"]))
    run = cli("rebuild", "net.plan", *RTX.split())
    assert (Path("net.plan").read_bytes() != old_plan) == is_swapped
    assert ("not compared" if is_swapped else "The comparison was killed by signal 11") in run.out


@pytest.mark.parametrize(
    ("capability", "cause", "is_swapped"),
    [("8.6", "Serialization assertion", False), ("7.5", "Serialization assertion", True), ("8.6", "OutOfMemory", True)],
)
def test_a_refusal_blocks_on_the_targets_own_gpu(cli, monkeypatch, old_plan, capability, cause, is_swapped):
    refusal = {"outcome": "refused", "text": f"this machine cannot load the engine ({cause})."}
    monkeypatch.setattr(comparison, "run_step", lambda command, build: (2, [f"result {json.dumps(refusal)}"]))
    monkeypatch.setattr(choice, "find_devices", lambda: Devices((LocalGpu("GPU", capability, 72, "GPU-0"),)))
    run = cli("rebuild", "net.plan", *RTX.split())
    assert (run.status == 0, Path("net.plan").read_bytes() != old_plan) == (is_swapped, is_swapped)
    assert cause in run.out


def test_a_refusal_by_full_tensorrt_blocks_where_no_gpu_is_listed(monkeypatch):
    """As on a Jetson. Full TensorRT has just built on that GPU."""
    need_package("polygraphy")
    refusal = {"outcome": "refused", "text": "this machine cannot load the engine"}
    monkeypatch.setattr(comparison, "run_step", lambda command, build: (2, [f"result {json.dumps(refusal)}"]))
    job, recipe = SimpleNamespace(is_rtx=False, destination="net.plan"), SimpleNamespace(plugins=())
    build = SimpleNamespace(job=job, recipe=recipe, output="new.plan", source_kind="onnx", device=None)
    with pytest.raises(BuildFailedError, match="discarded"):
        comparison.compare(build, "net.onnx", can_run=True, inputs=None, tolerance=0.01)


@pytest.mark.usefixtures("old_plan")
def test_without_a_gpu_the_report_gives_a_command_that_runs(cli, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run = cli("rebuild", "net.plan", *RTX.split())
    assert (run.status, "were not compared" in run.out) == (0, True)
    arguments = shlex.split(run.out.partition("python3 -m trtcheck.rebuild.comparison_child")[2].splitlines()[0])
    assert arguments == ["net.plan", "net.onnx", "--tolerance=0.01", "--rtx"]
    assert comparison_child.main(arguments) == 2
    assert capsys.readouterr().out.startswith("Not compared: this machine")


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ("fp32", "0.01"),
        ("fp16", "0.02"),
        ("bf16", "0.1"),
        ("int8 --calibration c", "0.3"),
        ("fp16 --tolerance .5", "0.5"),
    ],
)
def test_for_another_builder_the_command_has_the_precisions_tolerance(rebuild, options, tolerance):
    write({"c": "TRT-100300-EntropyCalibration2\nimages: 3c010a14\n"})
    run = rebuild(f"--triton 24.08 --gpu A10 --dry-run --precision {options}")
    assert f"comparison_child models/net/1/model.plan net.onnx --tolerance={tolerance}" in run.out

"""Whether a source is the old engine's model, as its weights tell."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.support.builds import write_onnx
from tests.support.plans import IMAGES, LOGITS, plan
from tests.support.tools import PLAN_CONFIG, write
from trtcheck import read_plan
from trtcheck.formats.weights import find_weights
from trtcheck.storage.stores import Storage

ENGINE = "models/net/1/model.plan"
DRY_RUN = "--triton 24.08 --gpu A10 --dry-run"


def trained(seed):
    chance = np.random.default_rng(seed)
    return {name: chance.normal(0, 0.1, (32, 48)).astype("f4") for name in ("first", "second", "last")}


OURS, OTHERS = trained(0), trained(1)
RETRAINED = OURS | {"last": OTHERS["last"]}


def write_source(path, weights, *, then=None, **saving):
    model = onnx.load(write_onnx(path, [IMAGES, LOGITS]))
    for name, values in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(values, name))
        model.graph.node.append(helper.make_node("MatMul", ["images", name], [f"{name}.out"]))
        if then:
            model.graph.node.append(helper.make_node(then, [f"{name}.out", "first"], [f"{name}.scaled"]))
    onnx.save(model, path, **saving)


def write_engine(stored=np.ndarray.tobytes, path=ENGINE, before=b"", **options):
    write({path: plan(weights=before + b"".join(map(stored, OURS.values())), **options)})


def match(source="net.onnx"):
    return find_weights(source, read_plan(ENGINE), Storage())


@pytest.fixture(autouse=True)
def _an_engine_with_weights_and_no_source(_a_stale_model_and_only_stand_in_builders):
    os.remove("net.onnx")
    write_engine()


@pytest.fixture
def planned(rebuild):
    return lambda *more: rebuild(DRY_RUN, *more).json["engines"]


@pytest.mark.parametrize(
    "stored",
    [
        lambda values: values.T.tobytes(),
        lambda values: values.astype("f2").tobytes(),
        lambda values: ((values.view("u4").astype("u8") + 0x8000) >> 16).astype("u2").tobytes(),
    ],
    ids=["transposed", "FP16", "BF16"],
)
@pytest.mark.parametrize("padding", [0, 1, 2, (1 << 20) - 5000])
def test_weights_are_found_as_builders_store_them(stored, padding):
    write_engine(stored, before=bytes(padding)), write_source("net.onnx", OURS)
    assert str(match()) == "agree: 3 of 3 sampled tensors are in the old engine"


def test_weights_that_moved_by_a_hundredth_differ():
    write_source("net.onnx", {name: values * np.float32(1.01) for name, values in OURS.items()})
    assert match().agrees is False


def test_external_data_is_read_and_its_loss_leaves_the_answer_open():
    write_source("export/net.onnx", OURS, save_as_external_data=True, location="net.data")
    assert match("export/net.onnx").found == 3
    Path("export/net.data").write_bytes(b"short")
    assert "'first' is cut short" in match("export/net.onnx").doubt
    os.remove("export/net.data")
    assert match("export/net.onnx").agrees is None


@pytest.mark.parametrize("then", ["BatchNormalization", "Mul"])
def test_weights_that_a_builder_may_fold_prove_nothing_by_their_absence(then):
    write_source("net.onnx", OTHERS, then=then)
    assert match().agrees is None


def test_3x3_filters_that_full_tensorrt_does_not_show_are_not_called_retrained():
    write_source("net.onnx", OURS | {"filters": np.random.default_rng(3).normal(0, 0.1, (16, 16, 3, 3)).astype("f4")})
    assert match()[:4] == (True, 3, 4, ())


def test_one_shared_layer_is_no_agreement():
    write_source("net.onnx", OTHERS | {"first": OURS["first"]})
    assert match()[:4] == (None, 1, 3, ("second", "last"))


def test_another_checkpoint_is_blocked_unless_the_user_names_it(planned, rebuild):
    write_source("net.onnx", OTHERS)
    assert "other weights than net.onnx" in rebuild(DRY_RUN).findings()[0]["message"]
    (engine,) = planned("--source", "net.onnx")
    assert engine["status"] == "planned"
    assert "outputs will change" in engine["warnings"][0]


def test_a_retrained_last_layer_is_named(planned):
    write_source("net.onnx", RETRAINED)
    assert "weights of net.onnx: 'last'." in planned()[0]["warnings"][0]


@pytest.mark.parametrize("right", ["export/epoch7.onnx", "models/sibling/3/model.onnx", "models/net/0/model.onnx"])
@pytest.mark.parametrize("nearest", [OTHERS, RETRAINED])
def test_the_weights_choose_the_source(planned, right, nearest):
    write_source("net.onnx", nearest), write_source("export/epoch8.onnx", trained(2)), write_source(right, OURS)
    engine = next(each for each in planned() if each["path"] == ENGINE)
    assert right in str(engine["recipe"])


@pytest.mark.parametrize(
    ("path", "status"),
    [("net.onnx", "planned"), ("models/net_onnx/1/model.onnx", "planned"), ("export/best.onnx", "blocked")],
)
def test_an_int8_engine_needs_a_name_or_a_place(rebuild, path, status):
    write({ENGINE: plan(inner=["INT8"])}), write_source(path, OURS)
    run = rebuild(f"{DRY_RUN} --precision fp16")
    assert run.json["engines"][0]["status"] == status
    assert "cannot be compared: the old engine is INT8" in run.out


@pytest.mark.parametrize(
    ("ours", "other", "source"),
    [("models/net", "staging/net", "net.onnx"), ("models/net", "models/net_trt", "models/net_onnx/1/model.onnx")],
)
def test_a_name_that_two_models_share_needs_the_weights(rebuild, ours, other, source):
    write({f"{other}/config.pbtxt": PLAN_CONFIG, f"{other}/1/model.plan": plan(inner=["INT8"])})
    write_source(source, OURS)
    run = rebuild(DRY_RUN)
    statuses = {engine["path"]: engine["status"] for engine in run.json["engines"]}
    assert (statuses[f"{ours}/1/model.plan"], statuses[f"{other}/1/model.plan"]) == ("planned", "blocked")
    assert "would also serve another model" in run.out


@pytest.mark.parametrize(("dtype", "precision"), [("f2", "fp16"), ("f4", "fp32")])
def test_weights_in_16_bits_show_the_precision(planned, dtype, precision):
    write_engine(lambda values: values.astype(dtype).tobytes()), write_source("net.onnx", OURS)
    assert {each["name"]: each["value"] for each in planned()[0]["recipe"]}["precision"] == precision


@pytest.mark.parametrize(
    ("weights", "named", "status"), [(OTHERS, "", 1), (OTHERS, "--source net.onnx", 0), (OURS, "", 0)]
)
def test_a_plan_from_elsewhere_is_not_another_checkpoint_unless_that_is_named(rebuild, weights, named, status):
    write_source("net.onnx", OTHERS)
    old, new = (
        Path(ENGINE).read_bytes(),
        plan("10.3.0.26", "8.6", weights=b"".join(map(np.ndarray.tobytes, weights.values()))),
    )
    write({"../new.plan": new})
    assert rebuild(f"models --triton 24.08 --gpu A10 --built ../new.plan {named}").status == status
    assert Path(ENGINE).read_bytes() == (old if status else new)


def test_a_sibling_project_is_neither_a_source_nor_a_rival(rebuild):
    write({".git/": ""})
    for project in "ab":
        write({f"{project}/trtcheck.toml": "", f"{project}/models/own/config.pbtxt": PLAN_CONFIG})
        write({f"{project}/models/own/1/model.plan": plan(), f"{project}/onnx/": ""})
        write_onnx(f"{project}/onnx/own.onnx", [IMAGES, LOGITS])
    (engine,) = rebuild(f"a {DRY_RUN}").json["engines"]
    assert (engine["status"], engine["recipe"][0]["value"]) == ("planned", "a/onnx/own.onnx")

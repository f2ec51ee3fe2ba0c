"""A fresh clone, which has only the lock, is judged like the checkout that has the files."""

import json
from pathlib import Path

import pytest

from tests.support.builds import c_library, cuda_library
from tests.support.locks import ENGINE, FITS, MODEL, NEWER, assert_a_clone_is_judged_alike
from tests.support.plans import BATCHES, IMAGES, LAYOUTS, LOGITS, plan
from tests.support.tools import PLAN_CONFIG, file_name, write

TARGETS = ["", FITS, NEWER, "--triton 22.12 --gpu T4", "--tensorrt 10.3.0.26 --gpu H100 --platform windows-x86_64"]
CONFIG = f"""{PLAN_CONFIG}max_batch_size: 32
input {{ name: "images" data_type: TYPE_FP16 dims: [3, 9, 8] }}
output {{ name: "scores" data_type: TYPE_FP32 dims: [10] }}
"""
SHAPE = ("size", "input", "INT32", (2,))
PLANS = {
    **{version: plan(version) for version in ("5.1.5.0", *LAYOUTS)},
    "implicit-batch": plan("7.2.3.4", max_batch_size=4, profiles=()),
    "compatible": plan(lean=True, hardware=1, gpu="8.0"),
    "integrated": plan(gpu="8.7", integrated=True),
    "vectorized": plan(vectorized=True),
    "shape-tensor": plan(
        "10.3.0.26",
        tensors=(IMAGES, SHAPE, LOGITS),
        profiles=({**BATCHES, "size": ((2,),) * 3},) * 2,
        shape_values={"size": [[1, 1], [2, 2], [4, 4]]},
    ),
    "plugins": plan(plugins=["Mine", "EfficientNMS_TRT", ("Other", "2", "space")]),
    "prefixed": plan(metadata={"batch": 1, "date": "2024-01-01"}),
    "rtx": plan("1.7.1.116", "8.6 8.9", rtx=True),
    "future": plan("99.0.0.1"),
    "cut": plan()[:200],
    "empty": b"",
    "text": b"<html>Not found</html>",
}
ENSEMBLE = """platform: "ensemble" max_batch_size: 1
input { name: "a" data_type: TYPE_FP32 dims: [3, 8, 8] } output { name: "b" data_type: TYPE_FP32 dims: [10] }
ensemble_scheduling { step { model_name: "m" model_version: -1
  input_map { key: "images" value: "a" } output_map { key: "logits" value: "b" } } }
"""
REPOSITORY = {
    **MODEL,
    "models/m/2/model.plan": plan("10.3.0.26"),
    "models/m/configs/big.pbtxt": CONFIG,
    "models/m/labels.txt": "cat\n",
    "models/ensemble/config.pbtxt": ENSEMBLE,
    "models/ensemble/1/": "",
    "models/python/config.pbtxt": 'backend: "python"',
    "models/python/1/model.py": "",
    "models/saved/config.pbtxt": 'platform: "tensorflow_savedmodel"',
    "models/saved/1/model.savedmodel/saved_model.pb": "x",
    "models/onnx/1/model.onnx": "x",
    "models/no_config/1/model.plan": plan(),
    "models/mistyped/config.pbtxt": f"# comment\n{PLAN_CONFIG}\nmax_batch: 1",
    "models/mistyped/1/model.plan": plan(),
    "models/misnamed/config.pbtxt": PLAN_CONFIG,
    "models/misnamed/1/model.engine": plan(),
    "models/marked/config.pbtxt": f"\ufeff{PLAN_CONFIG}",
    "models/marked/1/model.plan": plan(),
}


def test_every_kind_of_plan(cli):
    for name, content in PLANS.items():
        write({f"models/{name}/config.pbtxt": PLAN_CONFIG, f"models/{name}/1/model.plan": content})
        write({f"models/{name}-b/config.pbtxt": CONFIG, f"models/{name}-b/1/model.plan": content})
        write({f"loose/{name}.plan": content})
    write({".gitignore": "*.plan"})
    runs = assert_a_clone_is_judged_alike(cli, TARGETS)
    assert {"version-mismatch", "gpu-mismatch", "config-mismatch"} <= {rule for run in runs for rule in run.errors}


@pytest.mark.parametrize("ignored", ["*.plan\n*.engine", "models/*/[0-9]/", "/models/", "/models/m/"])
def test_a_repository_of_which_git_ignores_more_or_less(cli, ignored):
    write({**REPOSITORY, ".gitignore": ignored})
    assert_a_clone_is_judged_alike(cli, [FITS, f"models {NEWER}", f"{NEWER} --triton-args=--model-config-name=big"])


@pytest.mark.parametrize("path", ["models/m", "models/m/1", ENGINE, "models/m/config.pbtxt"])
def test_an_absent_path_can_be_named(cli, path):
    write({**MODEL, ".gitignore": "/models/"})
    assert_a_clone_is_judged_alike(cli, [f"{path} {NEWER}"])


@pytest.mark.parametrize(
    "target",
    [
        {"Dockerfile": "FROM nvcr.io/nvidia/tritonserver:24.08-py3\nCOPY models /models\n"},
        {"compose.yaml": "services: {a: {image: 'tritonserver:24.08-py3', volumes: ['./models:/models']}}"},
        {"trtcheck.toml": '[targets.a]\ntriton = "24.08"\npaths = ["models/m"]'},
    ],
)
def test_a_target_finds_the_absent_repository(cli, target):
    write({**MODEL, **target, ".gitignore": "/models/"})
    (run,) = assert_a_clone_is_judged_alike(cli, [""])
    assert run.errors == ["version-mismatch"]


@pytest.mark.parametrize("pattern", ["*/m", "**/m", "[mp]*/?"])
def test_a_targets_pattern_also_matches_what_is_absent(cli, pattern):
    settings = f'[targets.a]\ntriton = "24.08"\npaths = ["{pattern}"]'
    write({**MODEL, "public/m/1/model.plan": plan("10.3.0.26"), "trtcheck.toml": settings, ".gitignore": "/models/"})
    (run,) = assert_a_clone_is_judged_alike(cli, [""])
    assert run.errors == ["version-mismatch"]


def test_loose_plans_of_any_name(cli):
    names = ["a.engine", "b.trt", "c.bin", "no_suffix", "d.PLAN", 'qu"o te.plan', "größe.plan", "back\\slash.plan"]
    write({".gitignore": "/out/", **{f"out/{file_name(name)}": plan() for name in names}})
    (run,) = assert_a_clone_is_judged_alike(cli, [NEWER])
    assert len(run.verdicts) == len(names)


def test_a_plan_for_each_gpu(cli):
    names = 'cc_model_filenames [{key: "7.5" value: "t4"}, {key: "8.6" value: "gpus/a10.bin"}]'
    write({**MODEL, "models/m/config.pbtxt": PLAN_CONFIG + names, ".gitignore": "1/"})
    write({"models/m/1/t4": plan(gpu="7.5"), "models/m/1/gpus/a10.bin": plan(gpu="8.0")})
    fleet, _ = assert_a_clone_is_judged_alike(cli, [f"{FITS} --gpu T4 --gpu A10", ""])
    assert fleet.errors == ["gpu-mismatch"]


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_tensorrt_llm_directory(cli, ranks):
    parameter = 'parameters { key: "gpt_model_path" value { string_value: "engines/llama" } }'
    engine = plan("10.1.0.27", plugins=[("GPTAttention", "1", "tensorrt_llm")])
    built = {"pretrained_config": {"mapping": {"tp_size": 2}}, "output_dir": "/home/somebody"}
    write({"models/llm/config.pbtxt": f'backend: "tensorrtllm" {parameter}', "models/llm/1/": ""})
    write({f"engines/llama/rank{rank}.engine": engine for rank in range(ranks)})
    write({"engines/llama/config.json": json.dumps(built), ".gitignore": "/engines/"})
    assert_a_clone_is_judged_alike(cli, ["--triton 24.07 --gpu L4", NEWER])
    assert "somebody" not in Path("trtcheck.lock").read_text()


def test_a_deepstream_config(cli):
    c_library("lib/libparser.so", ["Mine"])
    config = "[property]\nmodel-engine-file=out/a.engine\nbatch-size=32\ncustom-lib-path=lib/libparser.so\n"
    write({"config_infer.txt": config, "out/a.engine": plan(plugins=["Mine"]), ".gitignore": "out/\nlib/"})
    assert_a_clone_is_judged_alike(cli, ["--deepstream 7.0 --gpu L4", "--deepstream 7.1 --gpu L4"])


def test_plugin_libraries(cli):
    helper = c_library("plugins/libhelper.so", code="int help(void) { return 1; }")
    needs_help = "int help(void); int f(void) { return help(); }"
    c_library("plugins/libmine.so", ["Mine"], needs_help, links=[helper], flags=["-Wl,-rpath,$ORIGIN"])
    c_library("plugins/libother.so", ["Other"])
    c_library("plugins/libtail.so", ["NotMine"])
    c_library("plugins/libold.so", ["Mine"], links=[c_library("../libnvinfer.so.7")])
    write({**MODEL, ENGINE: plan(plugins=["Mine"]), "plugins/libtext.so": "text", ".gitignore": "*.plan\n*.so"})
    options = [f"--plugin plugins/lib{name}.so" for name in ("mine", "other", "tail", "old", "text")]
    runs = assert_a_clone_is_judged_alike(cli, [FITS, *(f"{FITS} {each}" for each in options)], " ".join(options))
    assert [run.verdict for run in runs[:4]] == ["fails", "loads", "fails", "unknown"]


def test_a_librarys_gpu_code(cli):
    cuda_library("libmine.so", ["Mine"], "arch=compute_90a,code=[sm_90a,compute_90a]", "arch=compute_75,code=sm_75")
    write({**MODEL, ENGINE: plan(plugins=["Mine"]), ".gitignore": "*.plan\n*.so"})
    targets = [f"--triton 23.10 --gpu {gpu} --plugin libmine.so" for gpu in ("L4", "T4", "H100")]
    assert_a_clone_is_judged_alike(cli, targets)


@pytest.mark.parametrize("provided", ["Mine_TRT", "Other_TRT", "NotMine_TRT"])
def test_an_embedded_library(cli, provided):
    library = Path(c_library("../a.so", [provided])).read_bytes()
    write({**MODEL, ENGINE: plan(plugins=["Mine_TRT"], libraries=[library]), ".gitignore": "*.plan"})
    assert_a_clone_is_judged_alike(cli, [FITS, NEWER])

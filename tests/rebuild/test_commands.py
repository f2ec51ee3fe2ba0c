"""The recipe, and the exact argument list of each builder."""

import os
import shlex

import pytest

from tests.support.builds import write_onnx
from tests.support.plans import BATCHES, IMAGES, LOGITS, plan
from tests.support.tools import PLAN_CONFIG, write

ENGINE = "models/net/1/model.plan"
SHAPES = "--minShapes=images:1x3x8x8 --optShapes=images:4x3x8x8 --maxShapes=images:16x3x8x8"
SAVE = f"--saveEngine={ENGINE}.building"
UFF_ETLT, ONNX_ETLT = b"\x07\0\0\0input_1" + bytes(range(256)), bytes(4) + bytes(range(256))
PEOPLENET = """platform: "tensorrt_plan" max_batch_size: 16
input { name: "input_1" data_type: TYPE_FP32 dims: [3, 544, 960] }
output { name: "output_bbox/BiasAdd" data_type: TYPE_FP32 dims: [12, 34, 60] }
output { name: "output_cov/Sigmoid" data_type: TYPE_FP32 dims: [3, 34, 60] }"""


@pytest.fixture
def command(rebuild):
    def printed(options, *more):
        run = rebuild(f"--dry-run --gpu A10 {options}", *more)
        assert run.status == 0, run.out
        return run.json["engines"][0]["commands"][0]

    return printed


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--tensorrt 7.2.3.4 --precision fp16", f"--explicitBatch {SHAPES} --fp16 --workspace=4096 {SAVE} --buildOnly"),
        ("--tensorrt 8.2.5.1", f"{SHAPES} --workspace=4096 {SAVE} --buildOnly"),
        (
            "--tensorrt 8.5.3.1 --precision int8 --calibration net.cache",
            f"{SHAPES} --int8 --calib=net.cache {SAVE} --buildOnly",
        ),
        ("--tensorrt 10.3.0.26 --arg=--noTF32", f"{SHAPES} {SAVE} --skipInference --noTF32"),
        ("--tensorrt 11.1.0.106", f"{SHAPES} {SAVE} --skipInference"),
        (
            "--tensorrt 10.3 --shapes images:1x3x8x8,4x3x8x8,64x3x8x8",
            f"{SHAPES.replace('16', '64')} {SAVE} --skipInference",
        ),
    ],
)
def test_trtexec_flags_follow_the_version(command, options, expected):
    write({"net.cache": "TRT-8503-EntropyCalibration2\n"})
    assert command(options) == f"trtexec --onnx=net.onnx {expected}"


@pytest.mark.parametrize(
    ("old", "flags"),
    [
        ({"lean": True, "hardware": 1}, "--versionCompatible --hardwareCompatibilityLevel=ampere+"),
        ({"profiles": [BATCHES, BATCHES]}, f"--profile=0 {SHAPES} --profile=1 {SHAPES}"),
        ({"inner": ["FP16"]}, "--fp16"),
        ({"metadata": {"args": {"half": True}}}, "--fp16"),
        ({"tensors": [("images", "input", "FP16", IMAGES[3]), LOGITS]}, "--fp16 --inputIOFormats=fp16:chw --save"),
        ({"max_batch_size": 8}, "--minShapes=images:1x3x8x8 --optShapes=images:8x3x8x8 --maxShapes=images:8x3x8x8"),
        ({"tensors": [(*IMAGES[:3], (2, 3, 8, 8)), LOGITS], "profiles": ()}, "--minShapes=images:2x3x8x8"),
        ({"shape_values": {"images": ((1,), (2,), (3,))}}, "--maxShapes=images:3 "),
    ],
)
def test_the_old_engine_remembers(command, old, flags):
    write({ENGINE: plan(**old), "models/net/config.pbtxt": PLAN_CONFIG})
    assert flags in command("--tensorrt 10.3.0.26 --allow-host-code --force")


def test_plugins_are_loaded_by_the_flag_of_the_version(command):
    write({"trtcheck.toml": '[models."n*"]\nplugins = ["a.so"]\nsource = "{model}.onnx"'})
    assert "--plugins=./a.so" in command("--tensorrt 8.5.3.1")
    assert "--staticPlugins=./a.so" in command("--tensorrt 10.3.0.26")


def test_each_value_has_its_origin(rebuild):
    recipe = {
        item["name"]: item["origin"]
        for item in rebuild("--triton 24.08 --gpu A10 --dry-run").json["engines"][0]["recipe"]
    }
    assert recipe["profile 0"] == "the old engine"
    assert "assumed" in recipe["precision"]


@pytest.mark.usefixtures("typed_into_sh")
def test_docker_runs_trtexec_in_the_targets_image(command):
    words = shlex.split(command("--triton 24.08"))
    assert words[:13] == [
        *"docker run --rm --init --gpus all --user".split(),
        *[
            "$(id -u):$(id -g)",
            "-v",
            "$PWD/models/net/1:/output",
            "-v",
            "$PWD:/input1:ro",
            "nvcr.io/nvidia/tritonserver:24.08-py3",
        ],
    ]
    assert words[17:] == [
        "--onnx=/input1/net.onnx",
        *SHAPES.split(),
        "--saveEngine=/output/model.plan.building",
        "--skipInference",
    ]
    assert "--device nvidia.com/gpu=all --userns=keep-id" in command("--triton 24.08 --builder podman")


def test_hostile_names_stay_one_argument(command):
    name = "a b;$(reboot)'"
    write({ENGINE: plan(tensors=[(name, *IMAGES[1:]), LOGITS], profiles=[{name: BATCHES["images"]}])})
    write_onnx("odd: dir/$x.onnx", [(name, *IMAGES[1:]), LOGITS])
    words = shlex.split(command("--triton 24.08", "--source", "odd: dir/$x.onnx"))
    assert {f"--maxShapes={name}:16x3x8x8", "--onnx=/input1/$x.onnx", "--mount"} <= set(words)


def test_peoplenet_takes_its_dims_from_the_config(command, monkeypatch):
    monkeypatch.setenv("TAO_KEY", "s3cr3t")
    write({"models/net/config.pbtxt": PEOPLENET, ENGINE: "", "people.etlt": UFF_ETLT})
    assert command("--triton 22.05 --source people.etlt --precision fp16") == (
        'tao-converter people.etlt -k "$TAO_KEY" -d 3,544,960 -o output_bbox/BiasAdd,output_cov/Sigmoid -m 16 '
        f"-t fp16 -e {ENGINE}.building"
    )


def test_an_onnx_based_etlt_takes_a_profile(command):
    write({"a.etlt": ONNX_ETLT})
    assert " -p images,1x3x8x8,4x3x8x8,16x3x8x8 -t fp32" in command("--triton 22.05 --source a.etlt")


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ({}, "--triton 26.07 --precision int8", "takes precision from the model"),
        ({}, "--triton 26.07 --arg=--int8", "has no --int8"),
        ({ENGINE: plan(metadata={"int8": True})}, "--triton 26.07", "Ultralytics metadata"),
        (
            {ENGINE: plan(tensors=[("images", "input", "FP16", IMAGES[3]), LOGITS])},
            "--triton 26.07",
            "would become FP32",
        ),
        ({}, "--triton 24.08 --precision int8", "made-up scales"),
        ({}, "--triton 24.08 --calibration absent.cache", "does not exist"),
        ({"a.etlt": UFF_ETLT}, "--triton 24.08 --source a.etlt", "no UFF parser"),
        ({ENGINE: plan(plugins=["BatchedNMS_TRT"])}, "--triton 26.07", "BatchedNMS_TRT"),
        ({ENGINE: plan(plugins=[("Gemm", "1", "tensorrt_llm")])}, "--triton 24.08", "TensorRT-LLM"),
        ({ENGINE: plan(vectorized=True)}, "--triton 24.08", "vectorized"),
        ({ENGINE: plan(tensors=[IMAGES, ("boxes", *LOGITS[1:])])}, "--triton 24.08", "another model"),
        ({ENGINE: plan(profiles=[{"images": [(1, 3, 9, 9)] * 3}])}, "--triton 24.08", "must take"),
        ({ENGINE: ""}, "--triton 24.08", "Nothing tells the shapes"),
        ({"net.onnx": "version https://git-lfs"}, "--triton 24.08", "LFS pointer"),
        ({}, "--triton 24.08 --source absent.onnx", "cannot be read"),
        ({}, "--triton 24.10 --gpu V100", "unsupported-sm"),
        ({ENGINE: plan(profiles=[BATCHES, BATCHES])}, "--triton 24.04 --builder docker", "several profiles"),
        (
            {"trtcheck.toml": '[targets.a]\ntriton = "23.10"\n[targets.b]\ntriton = "24.08"'},
            "",
            "cannot serve them all",
        ),
    ],
)
def test_a_rebuild_that_would_change_the_model_is_blocked(rebuild, files, options, cause):
    write(files)
    run = rebuild(f"models --dry-run --gpu A10 {options}")
    (finding,) = run.findings("rebuild-blocked")
    assert run.status == 1
    assert cause in finding["message"]
    assert finding["fix"]


def test_an_assumed_precision_gives_way_only_when_asked(rebuild):
    write({ENGINE: plan(inner=["INT8", "FP16"])})
    (finding,) = rebuild("--triton 24.08 --gpu A10 --dry-run").findings("rebuild-blocked")
    assert "INT8 needs a calibration cache" in finding["message"]
    (engine,) = rebuild("--triton 24.08 --gpu A10 --dry-run --precision fp16").json["engines"]
    assert "--fp16" in engine["commands"][0]


def test_a_quantized_source_needs_no_calibration(command):
    write_onnx("net.onnx", [IMAGES, LOGITS], "QuantizeLinear")
    assert "--int8" in command("--triton 24.08")
    assert "--int8" not in command("--triton 26.07")


@pytest.mark.parametrize(
    ("sources", "found"),
    [
        (["export/best.onnx"], "export/best.onnx"),
        (["export/best.onnx", "models/net/1/model.onnx"], "models/net/1/model.onnx"),
        (["export/best.onnx", "export/last.onnx"], "Several sources"),
        (["models/net/0/model.onnx"], "No source"),
        (["models/other/1/model.onnx", "other.onnx"], "No source"),
    ],
)
def test_finding_the_source(rebuild, sources, found):
    write_onnx("net.onnx", [IMAGES, ("boxes", *LOGITS[1:])])
    os.rename("net.onnx", "unrelated.onnx")
    for source in sources:
        write_onnx(source, [IMAGES, LOGITS])
    assert found in rebuild("--triton 24.08 --gpu A10 --dry-run").out


def test_a_missing_engine_is_built_where_absence_is_allowed(rebuild):
    os.remove(ENGINE)
    write({"trtcheck.toml": 'absent_engines = "unknown"'})
    run = rebuild("--triton 24.08 --gpu A10 --dry-run --shapes images:1x3x8x8")
    (engine,) = run.json["engines"]
    assert engine["status"] == "planned"
    assert engine["destination"] == ENGINE
    assert run.status == 0


@pytest.mark.parametrize(("settings", "reported"), [("", True), ('ignore = ["config-invalid"]', False)])
def test_errors_that_no_rebuild_touches_respect_the_settings(rebuild, settings, reported):
    write({"trtcheck.toml": settings, "models/other/config.pbtxt": "input {", "models/other/1/model.py": ""})
    run = rebuild("--triton 24.08 --gpu A10 --dry-run")
    assert ("config-invalid" in run.errors) is reported


def test_a_refittable_engine_stays_so_and_an_allocator_is_no_plugin(rebuild):
    dockerfile = "FROM nvcr.io/nvidia/tritonserver:24.08-py3\nENV LD_PRELOAD=/usr/lib/libtcmalloc.so.4\n"
    write({"Dockerfile": dockerfile, "models/net/1/model.plan": plan(plugins=["MyelinWeightsTransformPlugin"])})
    script = rebuild("--gpu A10 --dry-run").json["engines"][0]["script"]
    assert " --refit " in script
    assert "Plugins=" not in script

"""A rebuild follows the project's own build, its lock and its configs."""

import os
from types import SimpleNamespace

import pytest

from tests.support.builds import write_onnx
from tests.support.plans import IMAGES, LOGITS, plan
from tests.support.tools import PLAN_CONFIG, write
from trtcheck.checker.project import Request
from trtcheck.lock.update import refresh_entries
from trtcheck.settings import ModelSettings

ENGINE = "models/net/1/model.plan"
SERVER = "nvcr.io/nvidia/tritonserver:24.08-py3"
COMPOSE = f"""services:
  server:
    image: {SERVER}
    command: tritonserver --model-repository=/models
    volumes: ["./models:/models"]
"""
SHAPES = "--minShapes=images:1x3x8x8 --optShapes=images:2x3x8x8 --maxShapes=images:{}x3x8x8"
CACHE = "TRT-100300-EntropyCalibration2\nimages: 3c010a14\n"


@pytest.fixture
def planned(rebuild):
    def engine(options="", status=0):
        run = rebuild(f"--dry-run --force {options if '--gpu' in options else options + ' --gpu A10'}")
        assert run.status == status, run.out
        found = run.json["engines"][0]
        return SimpleNamespace(
            out=run.out,
            text="\n".join(command for each in run.json["engines"] for command in each["commands"]),
            warnings=" ".join(found["warnings"]),
            origins={each["name"]: each["origin"] for each in found["recipe"]},
        )

    write({"compose.yaml": COMPOSE})
    return engine


def builds_with(*options):
    start = 'docker run --rm --gpus all -v "$PWD:/w" nvcr.io/nvidia/tensorrt:23.10-py3 trtexec --onnx=/w/net.onnx'
    write({"build.sh": "#!/bin/sh\n" + "".join(f"{start} --saveEngine=/w/{ENGINE} {each}\n" for each in options)})


def test_the_projects_options_are_translated(planned):
    builds_with("--fp16 --workspace=2048 --explicitBatch --noTF32 --sparsity=enable --avgRuns=9 --minTiming=2")
    engine = planned()
    assert {"--fp16", "--memPoolSize=workspace:2048", "--noTF32", "--sparsity=enable"} <= set(engine.text.split())
    assert not any(word in engine.text for word in ("--explicitBatch", "--avgRuns", "--minTiming", "--workspace"))
    assert "--minTiming=2 of build.sh:2 is left out" in engine.warnings
    assert {engine.origins[name] for name in ("source", "precision", "flags", "args")} == {"build.sh:2"}


def test_the_options_go_first_and_leave_the_rest(planned):
    builds_with("--fp16 --sparsity=enable --builderOptimizationLevel=5")
    text = planned("--precision fp32 --arg=--sparsity=force").text
    assert "--sparsity=force --builderOptimizationLevel=5" in text
    assert "--fp16" not in text
    assert "--sparsity=enable" not in text


def test_the_cache_is_found_outside_the_container(planned):
    write({"calib/net.cache": CACHE})
    builds_with("--int8 --fp16 --calib=/w/calib/net.cache")
    text = planned().text
    assert "--int8 --fp16 --calib=/input2/net.cache" in text
    assert "/calib:/input2:ro" in text


@pytest.mark.parametrize("options", [["--int8"], ["--best"], ["--$PRECISION"], ["--fp16", ""]])
def test_a_precision_is_never_given_up_unasked(planned, options):
    builds_with(*options)
    assert "--precision" in planned(status=1).out
    assert "--fp16" in planned("--precision fp16").text


def test_what_a_variable_hides_is_named(planned):
    builds_with("--fp16 $EXTRA")
    assert "may also pass ${EXTRA}" in planned().warnings


def test_the_builds_shapes_go_before_the_old_engines(planned):
    builds_with(SHAPES.format(64))
    engine = planned()
    assert "--maxShapes=images:64x3x8x8" in engine.text
    assert "builds for other shapes" in engine.warnings
    assert engine.origins["profile 0"] == "build.sh:2"


def test_a_build_of_another_model_is_not_followed(planned):
    write({"models/other/config.pbtxt": PLAN_CONFIG})
    write({"build.sh": "#!/bin/sh\ntrtexec --onnx=other.onnx --saveEngine=models/other/1/model.plan --fp16\n"})
    assert "--fp16" not in planned("models/net --source net.onnx").text


def test_polygraphys_options_are_understood(planned):
    shapes = " ".join(f"--trt-{b}-shapes images:[{n},3,8,8]" for b, n in (("min", 1), ("opt", 2), ("max", 32)))
    write({"build.sh": f"#!/bin/sh\npolygraphy convert net.onnx -o {ENGINE} --fp16 {shapes} --sparse-weights\n"})
    engine = planned()
    assert f"{SHAPES.format(32)} --fp16" in engine.text
    assert "Polygraphy's --sparse-weights" in engine.warnings


def test_the_locks_recipe_serves_with_no_old_engine(planned, cli):
    os.rename("net.onnx", "export.onnx")
    write({"net.cache": CACHE, "trtcheck.toml": 'gpus = ["A10"]\n'})
    cli("lock")
    args = ("--sparsity=enable", "--fp16")
    recipe = ModelSettings("export.onnx", "int8", calibration="net.cache", args=args)
    refresh_entries([ENGINE], Request(), {ENGINE: recipe})
    os.remove(ENGINE)
    engine = planned()
    assert {"--int8", "--fp16", "--sparsity=enable"} <= set(engine.text.split())
    assert {engine.origins[name] for name in ("source", "precision", "calibration", "args")} == {"the lock"}


@pytest.mark.usefixtures("typed_into_sh")
def test_all_missing_shapes_are_asked_for_at_once(planned):
    inputs = [(name, *IMAGES[1:3], (-1, -1)) for name in ("ids", "mask")]
    write_onnx("net.onnx", [*inputs, LOGITS])
    os.remove(ENGINE)
    assert "--shapes ids:MIN,OPT,MAX --shapes mask:MIN,OPT,MAX" in planned("--source net.onnx", status=1).out


@pytest.mark.parametrize("gpus", [["T4"], ["T4", "L4"]])
def test_the_configs_file_names_are_kept(planned, gpus):
    os.remove(ENGINE)
    os.rmdir(os.path.dirname(ENGINE))
    names = 'cc_model_filenames [{ key: "8.9" value: "L4.plan" }, { key: "7.5" value: "T4.plan" }]\n'
    write({"models/net/config.pbtxt": PLAN_CONFIG + names})
    text = planned("--shapes images:1x3x8x8 " + " ".join(f"--gpu {gpu}" for gpu in gpus)).text
    assert [gpu for gpu in ("T4", "L4") if f"--saveEngine=/output/{gpu}.plan" in text] == gpus
    assert "cc_model_filenames" not in text


def test_deepstreams_dla_is_kept_on_a_jetson_only(planned):
    keys = "onnx-file=net.onnx\nmodel-engine-file=net.engine\nnetwork-mode=2\nenable-dla=1\nuse-dla-core=1\n"
    write({"pgie.txt": f"[property]\ngie-unique-id=1\n{keys}"})
    assert "--useDLACore=1 --allowGPUFallback" in planned("pgie.txt --jetpack 6.2 --gpu Orin").text
    assert "only a Jetson has" in planned("pgie.txt --deepstream 7.1 --gpu T4", status=1).out


def test_plugins_that_only_the_projects_image_has_are_built_there(planned):
    dockerfile = f"FROM {SERVER}\nRUN make -C /src install\nENV LD_PRELOAD=/opt/lib/libmine.so\n"
    compose = COMPOSE.replace(f"image: {SERVER}", "build: .\n    image: team/server:7")
    write({"Dockerfile": dockerfile, "compose.yaml": compose, ENGINE: plan(plugins=["Mine"])})
    text = planned().text
    assert "--entrypoint sh team/server:7" in text
    assert "--staticPlugins=/opt/lib/libmine.so" in text
    moved = planned("--triton 25.06")
    assert "docker run" not in moved.text
    assert "Build that image with TensorRT 10.11" in moved.warnings


def test_a_mirror_is_kept(planned):
    write({"compose.yaml": COMPOSE.replace("nvcr.io/nvidia", "registry.example/mirror")})
    assert "registry.example/mirror/tritonserver:25.06-py3" in planned("--triton 25.06").text


@pytest.mark.parametrize(
    ("target", "advice"),
    [
        ("--tensorrt-rtx 1.6.1.120 --gpu H100", "Use full TensorRT on compute capability 9.0"),
        ("--triton 25.06 --gpu V100", "Move to TensorRT 10.4"),
        ("--gpu B200", "Move to TensorRT 10.8"),
    ],
)
def test_no_build_is_advised_or_planned_for_a_gpu_that_the_builder_refuses(cli, target, advice):
    write_onnx("net.onnx", [IMAGES, LOGITS])
    for command in (["check"], ["rebuild", "--dry-run"]):
        run = cli(*command, "models", *target.split())
        assert run.status == 1
        assert advice in " ".join(run.out.split())
        assert "trtcheck rebuild" not in run.out


def test_fp16_beside_int8_reaches_the_conversion(planned):
    write({"net.cache": CACHE})
    builds_with("--int8 --fp16 --calib=/w/net.cache")
    recipe = planned("--triton 26.07")
    assert "--int8" not in recipe.text
    assert "--high_precision_dtype fp16" in recipe.text


def test_a_source_that_the_build_names_and_that_is_absent_is_named(planned):
    builds_with("--fp16")
    os.remove("net.onnx")
    assert "build.sh:2 builds from net.onnx, which is not here" in planned(status=1).out

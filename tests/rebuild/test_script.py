"""The text of a dry run, run by a shell as it was printed."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.rebuild.test_swap import ENGINE, KEPT, NEW, OLD, trtexec
from tests.support.plans import plan
from tests.support.tools import PLAN_CONFIG, TRTCHECK, need_program, process_environment, stand_in, write


@pytest.fixture
def paste(cli):
    need_program("sh")
    stand_in("trtcheck", f"import subprocess; sys.exit(subprocess.call({list(TRTCHECK)!r} + sys.argv[1:]))")

    def pasted(*more):
        run = cli("rebuild", "models", "--tensorrt", "10.3.0.26", "--gpu", "A10", "--dry-run", *more)
        return subprocess.run(["sh"], input=run.out.split("\n\n")[1].encode(), env=process_environment()).returncode

    return pasted


def test_a_good_build_is_swapped_in(paste):
    trtexec()
    ENGINE.chmod(0o640)
    assert paste() == 0
    assert ENGINE.read_bytes() == NEW
    assert ENGINE.stat().st_mode & 0o777 == 0o640
    assert KEPT.read_bytes() == OLD
    assert (KEPT.parent / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize(
    ("new", "before"),
    [
        pytest.param(NEW, "import atexit, os; atexit.register(os._exit, 1)\n", id="fails after writing"),
        pytest.param(NEW, "sys.exit()\n", id="writes nothing"),
        pytest.param(b"", "", id="empty"),
        pytest.param(plan("10.3.0.26", "7.5"), "", id="another GPU"),
    ],
)
def test_neither_a_bad_build_nor_a_stale_one_is_swapped_in(paste, new, before):
    trtexec(new, before)
    write({f"{ENGINE}.building": NEW})
    assert paste() != 0
    assert ENGINE.read_bytes() == OLD
    assert not KEPT.parent.exists()


def test_the_copy_fills_an_empty_directory(paste):
    trtexec()
    os.mkdir("new")
    assert paste("--output", "new") == 0
    assert Path("new/net/1/model.plan").read_bytes() == NEW
    assert ENGINE.read_bytes() == OLD


def test_a_new_gpus_name_is_given_to_every_version_before_the_config_uses_it(paste):
    for_t4 = plan("10.3.0.26", "7.5")
    trtexec(for_t4)
    config = f"{PLAN_CONFIG}version_policy {{ all {{}} }}"
    write({"models/net/config.pbtxt": config, str(ENGINE): NEW, "models/net/2/model.plan": for_t4})
    assert paste("--gpu", "T4", "--source", "net.onnx") == 0
    assert "model_sm75.plan" in Path("models/net/config.pbtxt").read_text()
    assert Path("models/net/2/model_sm75.plan").read_bytes() == for_t4


def test_a_command_that_moves_the_engine_loses_nothing(paste):
    assert paste("--command", "mv {engine} {output}") != 0
    assert ENGINE.read_bytes() == OLD


def test_a_link_is_swapped_in_as_a_file(paste):
    write({"new": NEW})
    assert paste("--command", "ln -sr new {output}") == 0
    assert (ENGINE.is_symlink(), ENGINE.read_bytes(), Path("new").read_bytes()) == (False, NEW, NEW)


def test_the_route_is_two_commands(rebuild):
    (engine,) = rebuild("models --tensorrt 10.3.0.26 --gpu A10 --dry-run").json["engines"]
    assert [line.split()[0] for line in engine["commands"]] == ["trtexec", "trtcheck"]


def test_a_models_first_version_is_made_only_by_the_swap(paste):
    shutil.rmtree(ENGINE.parent)
    write({"models/net/config.pbtxt": FULL_CONFIG})
    trtexec(b"")
    assert (paste() != 0, ENGINE.parent.exists()) == (True, False)
    trtexec()
    assert (paste(), ENGINE.read_bytes()) == (0, NEW)


TARGET = "--tensorrt 10.3.0.26 --gpu A10"
FULL_CONFIG = """platform: "tensorrt_plan" max_batch_size: 16
input { name: "images" data_type: TYPE_FP32 dims: [3, 8, 8] }
output { name: "logits" data_type: TYPE_FP32 dims: [10] }
"""


def test_a_plan_from_elsewhere_needs_no_source_and_stays(rebuild):
    os.remove("net.onnx")
    write({"from-jetson.plan": NEW})
    run = rebuild(f"{ENGINE} --built from-jetson.plan {TARGET}")
    assert (run.status, ENGINE.read_bytes(), KEPT.read_bytes()) == (0, NEW, OLD)
    assert "weights were not checked" in run.json["engines"][0]["warnings"][0]
    assert Path("from-jetson.plan").exists()


@pytest.mark.parametrize(
    "other", [plan("10.2.0.19"), plan("10.3.0.26", "7.5"), b"text"], ids=["release", "GPU", "none"]
)
def test_a_plan_from_elsewhere_gets_the_same_checks(rebuild, other):
    write({"other.plan": other})
    assert rebuild(f"{ENGINE} --built other.plan {TARGET}").status == 1
    assert (ENGINE.read_bytes(), Path("other.plan").read_bytes()) == (OLD, other)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("models --built new.plan", "2 were found"),
        (f"{ENGINE} --built no.plan", "no file"),
        ("--built new.plan --dry-run", "cannot go"),
    ],
)
def test_a_plan_from_elsewhere_replaces_one_engine(rebuild, options, cause):
    write({"new.plan": NEW, "models/b/config.pbtxt": PLAN_CONFIG, "models/b/1/model.plan": OLD})
    run = rebuild(f"{options} {TARGET}")
    assert (run.status, cause in run.err) == (2, True)


def test_a_cause_that_blocks_every_gpu_is_printed_once(cli):
    os.remove("net.onnx")
    run = cli("rebuild", "models", *TARGET.split(), "--gpu", "T4", "--dry-run")
    assert (run.out.count("error[rebuild-blocked]"), run.out.count("cannot rebuild")) == (1, 2)


def test_a_container_builds_from_the_source_that_is_yet_to_be_converted(rebuild):
    (engine,) = rebuild("models --triton 26.06 --gpu A10 --precision fp16 --dry-run").json["engines"]
    assert "--onnx=/output/.model.plan.converted.onnx" in engine["commands"][1]


def test_a_plan_from_elsewhere_does_not_hide_its_models_errors(rebuild):
    write({"new.plan": NEW, "models/net/config.pbtxt": f'name: "another"\n{PLAN_CONFIG}'})
    run = rebuild(f"models/net --built new.plan {TARGET}")
    assert (run.status, ENGINE.read_bytes()) == (1, NEW)
    assert "another" in run.json["findings"][-1]["message"]


def test_the_swap_of_a_jetsons_engine_keeps_the_platform_that_deepstream_leaves_open(rebuild):
    write({"net.engine": plan("8.4.1.5", "8.7", integrated=True)})
    (engine,) = rebuild("net.engine --deepstream 7.1 --dry-run").json["engines"]
    assert engine["commands"][-1].endswith("--deepstream 7.1 --gpu 8.7 --platform linux-aarch64")

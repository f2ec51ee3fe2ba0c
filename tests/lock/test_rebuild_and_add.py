"""The commands that change engines keep the lock in step, and can work from an entry."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.builds import write_onnx
from tests.support.locks import ENGINE, LOCK, MODEL, NEWER, enter_clone, git, lock
from tests.support.plans import IMAGES, LOGITS, plan
from tests.support.tools import PLAN_CONFIG, run_process, write

NEW = plan("10.3.0.26")
COPY = "import shutil, sys; shutil.copyfile('../new.plan', sys.argv[1])"


@pytest.fixture(autouse=True)
def _locked_checkout(cli):
    git("init")
    write({**MODEL, ".gitignore": "*.plan\n*.kept", "../new.plan": NEW, "../copy.py": COPY})
    write_onnx("m.onnx", [IMAGES, LOGITS])
    lock(cli)


@pytest.fixture
def rebuild(cli):
    return lambda options: cli("rebuild", *options.split(), "--command", f"'{sys.executable}' ../copy.py {{output}}")


def ignore_the_repository(cli):
    write({".gitignore": "/models/"})
    lock(cli)


def test_a_rebuild_refreshes_its_entry_and_no_other(cli, rebuild, check):
    write({"other.plan": NEW})
    assert "Updated trtcheck.lock" in rebuild(NEWER).out
    enter_clone()
    assert check(NEWER).verdicts == {ENGINE: "loads"}


def test_a_loose_engine_is_refreshed(cli, rebuild):
    write({"m.plan": plan()})
    lock(cli)
    assert rebuild(f"m.plan {NEWER} --format json").json["updated_lock"] == "trtcheck.lock"
    assert cli("lock", "--check").status == 0


@pytest.mark.parametrize("option", ["--dry-run", "--output ../copy"])
def test_the_lock_stays_when_the_engine_does(rebuild, option):
    before = LOCK.read_bytes()
    run = rebuild(f"models {NEWER} {option} --format json")
    assert run.status == 0
    assert run.json["updated_lock"] is None
    assert LOCK.read_bytes() == before


def test_no_lock_is_made(cli, rebuild):
    LOCK.unlink()
    assert rebuild(NEWER).status == 0
    assert cli("add", "../new.plan", "models/n").status == 0
    assert not LOCK.exists()


def test_a_dry_run_from_an_entry_has_the_files_recipe_and_can_be_pasted(cli):
    arguments = ["rebuild", *NEWER.split(), "--dry-run", "--builder", "trtexec", "--format", "json"]
    (from_file,) = cli(*arguments).json["engines"]
    enter_clone()
    (from_entry,) = cli(*arguments).json["engines"]
    assert from_entry["recipe"] == from_file["recipe"]
    build, swap = from_entry["commands"]
    assert build.replace("/model.plan", "/1/model.plan") == from_file["commands"][0]
    _, *words = shlex.split(swap)
    shutil.copyfile("../new.plan", words[3])
    assert run_process(*words).returncode == 0
    assert Path(ENGINE).read_bytes() == NEW


@pytest.mark.parametrize("whole_repository", [False, True])
def test_an_absent_engine_is_built(cli, rebuild, check, whole_repository):
    if whole_repository:
        ignore_the_repository(cli)
    enter_clone()
    (engine,) = rebuild(f"{NEWER} --format json").json["engines"]
    assert engine["status"] == "rebuilt"
    assert engine["kept"] is None
    assert Path(ENGINE).read_bytes() == NEW
    assert check(NEWER).findings() == []


def test_a_recorded_config_is_never_written_out(cli, rebuild):
    ignore_the_repository(cli)
    enter_clone()
    run = rebuild(f"{NEWER} --gpu T4 --format json")
    assert {engine["status"] for engine in run.json["engines"]} == {"blocked"}
    added = cli("add", "../new.plan", "models/m")
    assert added.status == 2
    assert "known only from the lock" in added.err
    assert not Path("models").exists()


def test_add_records_the_new_version(cli, check):
    assert "Updated trtcheck.lock" in cli("add", "../new.plan", "models/n").out
    enter_clone()
    assert check(f"models/n {NEWER}").verdict == "loads"


def test_add_follows_the_versions_that_only_the_lock_has(cli):
    enter_clone()
    run = cli("add", "../new.plan", "models/m", *NEWER.split(), "--format", "json")
    assert run.status == 0
    assert run.json["added"]["version"] == 2
    assert run.json["updated_lock"] == "trtcheck.lock"


def test_add_cannot_carry_along_another_gpus_absent_plan(cli):
    write({"models/m/config.pbtxt": PLAN_CONFIG + 'cc_model_filenames { key: "7.5" value: "t4.plan" }'})
    write({"models/m/1/t4.plan": plan(gpu="7.5")})
    lock(cli)
    shutil.rmtree("models/m/1")
    run = cli("add", "../new.plan", "models/m")
    assert run.status == 2
    assert "Fetch it first" in run.err

"""The source and the recipe of a locked engine, and a model that starts from an ONNX file."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest

from tests.support.builds import write_onnx
from tests.support.locks import ENGINE, FITS, LOCK, MODEL, NEWER, commit, enter_clone, git, lock, statuses
from tests.support.plans import IMAGES, LOGITS, plan
from tests.support.tools import SHARED, need, windows_lacks, write
from trtcheck.checker.project import Request, open_project
from trtcheck.lock import comparison
from trtcheck.lock.update import refresh_entries
from trtcheck.settings import ModelSettings
from trtcheck.storage.stores import Storage

SOURCE, SIZE = "exports/net.onnx", 5 << 20
WEIGHTS = b"\xff" * SIZE
RECIPE = ModelSettings(source=SOURCE, precision="fp16", shapes=("images:1x3x8x8",), args=("--noTF32",))


@pytest.fixture(autouse=True)
def _checkout(cli):
    git("init")
    write({**MODEL, ".gitignore": "*.plan", SOURCE: WEIGHTS})
    lock(cli)


def record(recipe=RECIPE):
    refresh_entries([ENGINE], Request(), {ENGINE: recipe})


def recorded():
    provenance = next(open_project(Request(), Storage()).reader.engines([ENGINE]))[0].provenance
    recipe = provenance and provenance.recipe
    return recipe and recipe._replace(source=recipe.source and Path(os.path.relpath(recipe.source)).as_posix())


def retrain(offset=0, path=SOURCE):
    with open(path, "rb+") as file:
        file.seek(offset)
        file.write(b"\1")


def is_stale(check, options=""):
    run = check(f"{FITS} {options}")
    assert run.status == 0
    return "engine-stale" in {finding["rule"] for finding in run.json["findings"]}


def test_a_recipe_survives_locking_with_and_without_its_engine(cli, check):
    record()
    assert not lock(cli).json["written"]
    assert recorded() == RECIPE
    assert "read from" not in cli("inspect", ENGINE).out
    enter_clone()
    assert not lock(cli).json["written"]
    assert recorded() == RECIPE
    assert not is_stale(check)


def test_another_engine_does_not_inherit_the_recipe(cli):
    record()
    write({ENGINE: plan("10.3.0.26")})
    assert recorded() is None
    assert statuses(lock(cli)) == {ENGINE: "changed"}
    assert "recipe" not in LOCK.read_text()


@pytest.mark.parametrize("offset", [0, 5000, SIZE])
def test_a_retrained_source_is_noticed_and_locking_does_not_hide_it(cli, check, offset):
    record()
    commit()
    retrain(offset)
    assert is_stale(check)
    lock(cli)
    enter_clone()
    assert is_stale(check)


@windows_lacks("a file's time of change, which git's index is held against")
def test_git_spares_the_hash_and_past_the_limit_the_report_says_so(check, monkeypatch):
    monkeypatch.setattr(comparison, "MAX_HASHED_BYTES", 1 << 20)
    record()
    assert "a sample" in check(FITS).out
    commit()
    assert "a sample" not in check(FITS).out
    retrain(5000)
    assert "a sample" in check(FITS).out
    assert is_stale(check, "--no-lock")
    retrain()
    assert is_stale(check)


@pytest.mark.parametrize("content", [WEIGHTS, b"\1" * SIZE], ids=["same", "other"])
def test_a_pointer_answers_for_the_source(check, content):
    record()
    oid, md5 = hashlib.sha256(content).hexdigest(), hashlib.md5(content).hexdigest()
    write({SOURCE: f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {SIZE}\n"})
    assert is_stale(check) == (content != WEIGHTS)
    os.remove(SOURCE)
    assert not is_stale(check)
    write({f"{SOURCE}.dvc": f"outs:\n- md5: {md5}\n  size: {SIZE}\n  path: net.onnx\n"})
    assert is_stale(check) == (content != WEIGHTS)


def test_external_data_is_part_of_the_source(check):
    def field(number, value):
        return bytes([number << 3 | 2, len(value)]) + value

    write({SOURCE: field(7, field(5, field(13, field(1, b"location") + field(2, b"w.bin")))), "exports/w.bin": "1234"})
    record()
    assert not is_stale(check)
    retrain(path="exports/w.bin")
    assert is_stale(check)


def test_a_source_that_has_moved_is_followed(cli):
    write_onnx(SOURCE, [IMAGES, LOGITS])
    record()
    os.rename(SOURCE, "renamed.onnx")
    lock(cli)
    assert recorded() == RECIPE._replace(source="renamed.onnx")


def test_only_the_source_whose_weights_are_in_the_engine_is_recorded(cli):
    need(SHARED.is_dir(), "the recorded cases in ../shared")
    cases = SHARED / "cases" / "rtx"
    write({ENGINE: (cases / "1.6-default.plan").read_bytes(), "m.onnx": (cases / "other-weights.onnx").read_bytes()})
    lock(cli)
    assert recorded() is None
    write({SOURCE: (cases / "source.onnx").read_bytes()})
    assert cli("lock", "--check").status == 0
    assert f"built from {SOURCE}" in cli("lock").out
    assert recorded() == ModelSettings(source=SOURCE)


def test_no_secret_and_no_path_of_this_machine_is_stored(monkeypatch):
    monkeypatch.setenv("MINE", "hunter2f")
    write({"timing.cache": "", "../outside.cache": ""})
    args = "-k hunter2a --token=hunter2b --set=a,password=hunter2c https://me:hunter2d@localhost/ -khunter2e hunter2f"
    paths = [f"--{name}={os.path.abspath(name)}" for name in ("timing.cache", "../outside.cache")]
    args = (*args.split(), *paths, "--layerPrecisions=/attention/key/MatMul:fp32")
    record(RECIPE._replace(args=args, key_env="MINE", command=("make", "hunter2g"), source=os.path.abspath(SOURCE)))
    text = LOCK.read_text()
    assert "hunter2" not in text
    assert str(Path.cwd().parent) not in text
    assert os.path.isfile(recorded().args[-3].partition("=")[2])
    assert recorded().args[-1] == args[-1]
    assert recorded().command == ("***",)


def test_a_merge_and_a_rollback_keep_each_engines_recipe(cli):
    record()
    commit()
    git("checkout", "-b", "newer")
    write({ENGINE: plan("10.3.0.26")})
    record(RECIPE._replace(precision="bf16"))
    commit()
    git("checkout", "-")
    write({"models/n/config.pbtxt": MODEL["models/m/config.pbtxt"], "models/n/1/model.plan": plan()})
    lock(cli, "models/n")
    commit()
    git("merge", "newer", "--no-edit")
    os.remove(ENGINE)
    assert recorded().precision == "bf16"
    git("revert", "--mainline", "1", "--no-edit", "HEAD")
    assert recorded() == RECIPE


@pytest.mark.parametrize(
    "settings", [{}, {"trtcheck.toml": "# ours\r\nignore = []"}, {"pyproject.toml": "[tool.trtcheck]\n"}]
)
def test_add_starts_a_model_that_rebuild_makes(cli, settings):
    shutil.rmtree("models")
    write(settings)
    write_onnx("model.onnx", [IMAGES, LOGITS])
    added = cli("add", "model.onnx", "models/new", "--format", "json")
    assert added.status == 0
    assert all(Path(name).read_bytes().startswith(text.encode()) for name, text in settings.items())
    assert added.json["added"]["settings"] == next(iter(settings), "trtcheck.toml")
    enter_clone()
    planned = cli("rebuild", "models/new", "--dry-run", *NEWER.split())
    assert planned.status == 0
    assert "model.onnx  (the settings)" in planned.out
    assert "is a model already" in cli("add", "model.onnx", "models/new").err


@pytest.mark.parametrize(
    ("is_retrained", "options", "status", "says"),
    [
        (False, "", "planned", "matches the lock"),
        (True, "", "blocked", "another model"),
        (True, f"--source {SOURCE}", "planned", "another model"),
    ],
)
def test_a_runner_with_no_old_engine_builds_only_the_recorded_source(cli, is_retrained, options, status, says):
    write_onnx(SOURCE, [IMAGES, LOGITS])
    record(ModelSettings(source=SOURCE))
    enter_clone()
    write_onnx(SOURCE, [IMAGES, LOGITS], "Relu" if is_retrained else "Identity")
    run = cli("rebuild", *f"{NEWER} --dry-run --format json {options}".split())
    assert (run.json["engines"][0]["status"], says in run.out) == (status, True)


def test_an_argument_that_was_masked_is_asked_for(cli):
    write_onnx(SOURCE, [IMAGES, LOGITS])
    record(ModelSettings(source=SOURCE, args=("--api-token=hunter2hunter2",)))
    enter_clone()
    assert "Give it with --arg" in cli("rebuild", *NEWER.split(), "--dry-run").out

"""Checkouts with a lock, and holding what an entry says against what its file said."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.plans import plan
from tests.support.tools import PLAN_CONFIG, need

LOCK = Path("trtcheck.lock")
ENGINE = "models/m/1/model.plan"
MODEL = {"models/m/config.pbtxt": PLAN_CONFIG, ENGINE: plan()}
FITS, NEWER = "--triton 23.10 --gpu L4", "--triton 24.08 --gpu L4"
_GIT = shutil.which("git")  # before a test narrows PATH
GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@localhost" for role in ("AUTHOR", "COMMITTER")},
}


def git(*arguments, cwd=".", **variables):
    environment = {**os.environ, **GIT_VARIABLES, **variables}
    command = [need(_GIT, "git"), *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment, check=True, capture_output=True, text=True).stdout


def commit():
    git("add", "--all")
    git("commit", "--allow-empty", "--message", "change")


def enter_clone(**variables):
    """Commits, and goes into a fresh clone. The scratch directory's fixture leads back."""
    if not Path(".git/HEAD").exists():
        git("init")
    commit()
    clone = Path(f"{Path.cwd()}-clone")
    shutil.rmtree(clone, ignore_errors=True)
    git("clone", ".", clone, **variables)
    os.chdir(clone)


def lock(cli, options=""):
    run = cli("lock", *options.split(), "--format", "json")
    assert run.status == 0, run.err
    return run


def statuses(run, section="engines"):
    return {entry["path"]: entry["status"] for entry in run.json["entries"] if entry["section"] == section}


def sources(run):
    return {engine["read_from"] for engine in run.json["engines"]}


def judgement(run):
    """All of a report but where the facts were read."""
    engines = [{key: value for key, value in each.items() if key != "read_from"} for each in run.json["engines"]]
    return {**run.json, "engines": engines, "status": run.status}


def assert_a_clone_is_judged_alike(cli, targets, lock_options=""):
    """Of the project in the working directory, whose .gitignore keeps the binaries out. Returns the clone's runs."""

    def runs():
        return [cli("check", *target.split(), "--format", "json") for target in targets]

    git("init")
    from_files = runs()
    lock(cli, lock_options)
    assert list(map(judgement, runs())) == list(map(judgement, from_files))
    enter_clone()
    from_entries = runs()
    for real, recorded in zip(from_files, from_entries, strict=True):
        assert "lock" in sources(recorded)
        assert judgement(recorded) == judgement(real)
    assert not lock(cli, lock_options).json["written"]
    return from_entries

"""The hook, installed by the real pre-commit from a git URL."""

import os
import shutil
import subprocess

import pytest

from tests.support.bucket import served_bucket
from tests.support.locks import GIT_VARIABLES, MODEL, enter_clone, git, lock
from tests.support.plans import plan
from tests.support.tools import PLAN_CONFIG, ROOT, need_program, write


def run(*command, cwd="."):
    variables = {**os.environ, **GIT_VARIABLES}
    variables.pop("PYTHONPATH", None)
    return subprocess.run(command, cwd=cwd, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def commit(files, cwd="."):
    write(files, cwd)
    git("add", "--all", cwd=cwd)
    return run("git", "commit", "-m", "change", cwd=cwd)


def install():
    run(need_program("pre-commit"), "install", "--hook-type", "pre-commit", "--hook-type", "commit-msg")


@pytest.fixture(scope="module")
def hook(tmp_path_factory):
    """The repository that publishes it. The tests share it, so that pre-commit installs it only once."""
    need_program("pre-commit")
    directory = tmp_path_factory.mktemp("hook")
    for name in ("trtcheck", "compat_matrix"):
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    git("init", cwd=directory)
    names = ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml")
    commit({name: (ROOT / name).read_bytes() for name in names}, directory)
    return directory


@pytest.fixture(autouse=True)
def _project_with_the_hook(hook, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(hook.with_name("pre-commit-home")))
    git("init")
    install()
    revision = git("rev-parse", "HEAD", cwd=hook).strip()
    config = f"repos: [{{repo: '{hook.as_uri()}', rev: '{revision}', hooks: [{{id: trtcheck}}]}}]"
    nothing_to_check = commit({".pre-commit-config.yaml": config})
    assert nothing_to_check.returncode == 0, nothing_to_check.stdout
    assert "Passed" in nothing_to_check.stdout, nothing_to_check.stdout


def test_changing_only_the_dockerfiles_tag_stops_the_commit():
    dockerfile = "FROM nvcr.io/nvidia/tritonserver:23.10-py3\nCOPY models /models\n"
    project = {
        "Dockerfile": dockerfile,
        "models/m/config.pbtxt": PLAN_CONFIG,
        "models/m/1/model.plan": plan(),
        ".gitignore": "*.plan",
    }
    assert commit(project).returncode == 0
    upgrade = commit({"Dockerfile": dockerfile.replace("23.10", "24.07")})
    assert upgrade.returncode == 1
    assert "Built with TensorRT 8.6.1.6" in upgrade.stdout
    os.remove("models/m/1/model.plan")
    absent = commit({})
    assert absent.returncode == 0, absent.stdout
    assert "Git ignores it" in absent.stdout
    assert absent.stdout.count("hook id: trtcheck") == 1  # not again for the commit message
    assert commit({"trtcheck.toml": 'absent_engines = "error"'}).returncode == 1


def test_a_fresh_clone_stops_the_bump_without_the_bucket(cli, monkeypatch):
    with served_bucket(monkeypatch) as bucket:
        bucket.put(MODEL)
        command = f'CMD ["tritonserver", "--model-repository={bucket.address}/models"]'
        dockerfile = f"FROM nvcr.io/nvidia/tritonserver:23.10-py3\n{command}\n"
        write({"Dockerfile": dockerfile})
        lock(cli)
    enter_clone()
    install()
    unrelated = commit({"README.md": "A server."})
    assert unrelated.returncode == 0, unrelated.stdout
    assert "Passed" in unrelated.stdout
    upgrade = commit({"Dockerfile": dockerfile.replace("23.10", "24.07")})
    assert upgrade.returncode == 1
    assert "Built with TensorRT 8.6.1.6" in upgrade.stdout

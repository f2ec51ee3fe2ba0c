import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import trtcheck
from tests.support.plans import plan
from tests.support.tools import PLAN_CONFIG, TRTCHECK, process_environment, run_process, write
from trtcheck.cli.app import COMMANDS
from trtcheck.rules.catalog import RULES

HEAVY = "rich elftools pynvml obstore huggingface_hub botocore tensorrt tensorrt_rtx onnx numpy pydantic"
EXAMPLE = Path(__file__).parents[2] / "docs" / "example"


@pytest.fixture(autouse=True)
def _a_model():
    write({"models/m/config.pbtxt": PLAN_CONFIG, "models/m/1/model.plan": plan(), "empty/": ""})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent", "no such file"),
        ("empty", "Nothing to check"),
        ("--triton 24.13", "nearest: 24.12, 25.01"),
        ("--triton 24.07-cuda-py3", "Unknown tritonserver variant"),
        ("--gpu T44", "Tesla T4"),
        ("--triton 24.07 --tensorrt 10.3", "each name a runtime"),
        ("--tensorrt 24.07", "--triton 24.07"),
        ("--tensorrt ten", "not a TensorRT version"),
        ("--jetpack 3", "Known: 4.2"),
        ("--image ubuntu:22.04", "does not tell"),
        ("--platform linux", "linux-x86_64"),
        ("--driver new", "not a driver version"),
        ("--triton-args '", "cannot be split"),
        ("--target prod", "no target 'prod'"),
        ("--ignore gpu", "no rule 'gpu'"),
        ("--no-such-option", "No such option"),
        ("az://bucket/models", "not az://"),
        ("inspect absent", "No such file"),
        ("rules version", "no rule"),
        ("rebuild", "No target"),
        ("rebuild --shapes images:1,2", "not a shape"),
    ],
)
def test_a_job_that_cannot_be_done_exits_with_2_and_names_the_cause(cli, arguments, cause):
    run = cli(*arguments.split())
    assert run.status == 2
    assert cause in run.err


def test_strict_and_allow_empty(cli):
    assert [
        cli(*words.split()).status for words in ("--triton 23.10", "--triton 23.10 --strict", "empty --allow-empty")
    ] == [0, 1, 0]


def test_json_stays_valid_with_an_unreadable_input(cli):
    run = cli("inspect", "models/m/1/model.plan", "absent", "--format", "json")
    assert run.status == 2
    assert [entry["kind"] for entry in run.json["files"]] == ["engine", "unreadable"]
    assert run.json["files"][0]["containers"][0] == "23.06"


def test_a_commands_name_wins_over_a_path(cli):
    write({"rules/": ""})
    assert [line.split()[0] for line in cli("rules").out.splitlines()] == list(RULES)
    assert cli("rules", "no-gpu", "--format", "json").json["rules"][0]["id"] == "no-gpu"


@pytest.mark.parametrize(
    "line",
    [
        "models --gpu T4 empty --gpu=L4 --triton 23.10 --show-targets",
        "--triton 23.10 --triton-args --id=b",
        "check --triton 23.10 --triton-args=--id=b --allow-host-code",
        "--triton 23.10 -- models",
        "rebuild --triton 23.10 --gpu L4 --arg --fp16 --dry-run",
    ],
)
def test_the_spellings_of_options(cli, line):
    run = cli(*line.split())
    assert run.status == 0, run.err


@pytest.mark.parametrize("line", ["check --strict=1", "check --gpu", "check --format xml", "inspect", "explain a b"])
def test_a_mistake_in_the_line_exits_with_2(cli, line):
    run = cli(*line.split())
    assert run.status == 2
    assert "Error: " in run.err


def test_help_and_version(cli):
    assert all(f"\n  {name} " in cli("--help").out and cli(name, "-h").status == 0 for name in COMMANDS)
    assert cli("-V").out == cli("--version").out == f"trtcheck {trtcheck.__version__}\n"


def test_an_interrupt_exits_with_130(cli, monkeypatch):
    monkeypatch.setattr("trtcheck.cli.doctor.survey", Mock(side_effect=KeyboardInterrupt))
    run = cli("doctor")
    assert run.status == 130
    assert run.err == "trtcheck: interrupted\n"


@pytest.mark.parametrize("fault", ["ZeroDivisionError", "EOFError", "BrokenPipeError"])
def test_an_internal_fault_exits_with_2(fault):
    code = (
        "from unittest.mock import Mock; from trtcheck.cli import check, main; "
        f"check.open_project = Mock(side_effect={fault}); main.main()"
    )
    run = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=process_environment(TRTCHECK_TRACEBACK="")
    )
    assert run.returncode == 2
    assert "Traceback" not in run.stderr
    assert "internal fault" in run.stderr


def modules_loaded_by(*arguments):
    code = (
        "import sys, atexit; atexit.register(lambda: print(*sys.modules)); from trtcheck.cli.main import main; main()"
    )
    run = subprocess.run(
        [sys.executable, "-c", code, *arguments],
        capture_output=True,
        text=True,
        env=process_environment(),
    )
    return run.stdout.splitlines()[-1].split()


def test_a_bare_repository_loads_no_parser_but_that_of_its_configs():
    loaded = modules_loaded_by("models", "--triton", "23.10", "--gpu", "L4")
    assert "google.protobuf" in loaded
    assert {"json", "yaml", "tomli", "packaging", "pathspec", "webencodings", "zipfile"}.isdisjoint(loaded)


@pytest.mark.parametrize("arguments", [("models", "--triton", "23.10"), ("inspect", "models/m/1/model.plan")])
def test_plans_alone_load_no_reader_of_deployments_scripts_or_images(arguments):
    readers = ("discovery.service", "discovery.pins", "formats.python", "images")
    assert {f"trtcheck.{name}" for name in readers}.isdisjoint(modules_loaded_by(*arguments))


def test_the_readmes_example_loads_no_heavy_module():
    loaded = modules_loaded_by(EXAMPLE)
    assert "google.protobuf" in loaded
    assert {name.partition(".")[0] for name in loaded} & set(HEAVY.split()) == set()
    assert [name for name in COMMANDS if f"trtcheck.cli.{name}" in loaded] == ["check"]


def test_a_closed_pipe_is_quiet_and_keeps_the_status():
    reading, writing = os.pipe()
    os.close(reading)
    run = subprocess.run(
        [*TRTCHECK, "--triton", "24.07"], stdout=writing, stderr=subprocess.PIPE, env=process_environment()
    )
    os.close(writing)
    assert run.returncode == 1
    assert run.stderr == b""


def test_a_console_that_is_not_utf_8():
    write({"\u6a21\u578b.plan": ""})
    run = run_process(env=process_environment(PYTHONIOENCODING="cp1252"))
    assert run.returncode == 1
    assert "\\u6a21" in run.stdout


def test_the_python_api_returns_frozen_values_and_prints_nothing(capsys):
    report = trtcheck.check(["models"], trtcheck.Target(triton="24.07", gpus=["L4"]))
    assert report.engines[0].verdict == "fails"
    assert report.findings[0].rule == "version-mismatch"
    assert not report.passed()
    for value, field in (
        (report, "ignored"),
        (trtcheck.read_plan("models/m/1/model.plan"), "kind"),
        (trtcheck.explain(""), "outcome"),
    ):
        with pytest.raises(AttributeError):
            setattr(value, field, None)
    with pytest.raises(trtcheck.TrtcheckError, match="Nothing to check"):
        trtcheck.check("empty")
    assert capsys.readouterr() == ("", "")

import json
import re
from pathlib import Path

import jsonschema
import pytest

from tests.support.plans import BATCHES, IMAGES, LOGITS, plan
from tests.support.tools import PLAN_CONFIG, file_name, need_download, write
from trtcheck.render.page import Line, as_plain_text

TARGET = ("--triton", "24.07", "--gpu", "L4")
HOSTILE = "\x1b[2J[bold]\n::error::x[/b]\u202e,%{0}"


@pytest.fixture(autouse=True)
def _a_failing_model():
    write({"models/m/config.pbtxt": PLAN_CONFIG + "\nmax_batch_size: 99", "models/m/1/model.plan": plan(), ".git/": ""})


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github", "gitlab"])
def test_the_format_never_changes_the_status_and_users_text_stays_text(cli, form):
    name = file_name(HOSTILE)
    write(
        {
            f"{name}.plan": plan(plugins=[HOSTILE]),
            f"models/{name}/1/model.plan": plan(tensors=[IMAGES, (HOSTILE, *LOGITS[1:])]),
        }
    )
    run = cli(*TARGET, "--format", form)
    assert run.status == 1
    assert "[bold]" in run.out
    assert run.out.replace("\n", "").isprintable()
    assert not re.search("^::error::", run.out, re.MULTILINE)


@pytest.mark.parametrize("colour", ["always", "never"])
def test_users_text_stays_text_in_the_other_commands(cli, colour):
    write({"a.plan": plan(tensors=[IMAGES, (HOSTILE, *LOGITS[1:])], plugins=[HOSTILE])})
    runs = [
        cli("inspect", "a.plan", "--color", colour),
        cli("explain", f"[/a] \x1b]0;x\x07 {HOSTILE[4:10]} Version tag does not match", "--color", colour),
        cli(HOSTILE),
    ]
    for run in runs:
        text = re.sub(r"\x1b\[[\d;]*m", "", run.out + run.err)
        assert text.replace("\n", "").isprintable()
        assert "[bold]" in text


def test_sarif_is_valid(cli):
    schema = json.loads(need_download("sarif-2.1.0*.json").read_text())
    write({"a b.plan": "", "compose.yaml": "services: {a: {image: 'tritonserver:24.07-py3'}}"})
    for options in (
        ("--driver", "450", "--gpu", "T4"),
        ("--ignore", "version-mismatch", "models", "--triton", "23.10"),
    ):
        assert jsonschema.validate(cli(*options, "--format", "sarif").json, schema) is None


def test_findings_on_an_engine_hang_on_its_config_from_the_checkouts_root(cli, monkeypatch):
    monkeypatch.chdir("models")
    results = cli(*TARGET, "--format", "sarif").json["runs"][0]["results"]
    places = [result["locations"][0]["physicalLocation"] for result in results]
    assert [(p["artifactLocation"]["uri"], p["region"]["startLine"]) for p in places] == [
        ("models/m/config.pbtxt", 1),
        ("models/m/config.pbtxt", 3),
    ]


def test_github_annotations(cli):
    first = cli(*TARGET, "--format", "github").out.split("\n")[0]
    assert first.startswith(
        "::error file=models/m/config.pbtxt,line=1,title=trtcheck version-mismatch::models/m/1/model.plan: Built"
    )
    assert "%0AFix: " in first


def test_gitlab_fingerprints_are_unique_and_survive_moved_lines(cli):
    before = cli(*TARGET, "--format", "gitlab").json
    write({"models/m/config.pbtxt": "\n\n" + Path("models/m/config.pbtxt").read_text()})
    after = cli(*TARGET, "--format", "gitlab").json
    assert len({issue["fingerprint"] for issue in before + after}) == len(before) == 2
    assert after[1]["location"]["lines"]["begin"] == 5
    assert after[1]["severity"] == "critical"


def test_a_report_file_beside_the_text(cli):
    run = cli(*TARGET, "--format", "sarif", "--output", "report.sarif")
    assert run.out.endswith("1 engine: 1 fails\n")
    assert json.loads(Path("report.sarif").read_text())["version"] == "2.1.0"
    assert cli(*TARGET, "--output", "absent/report").status == 2


def test_several_targets_end_with_a_table(cli):
    write(
        {
            "models/m/config.pbtxt": PLAN_CONFIG,
            "trtcheck.toml": 'gpus = ["L4"]\ntargets = {now.triton = "23.10", next.triton = "24.07"}',
        }
    )
    assert cli().out.split("\n")[-5:-3] == ["Engine                 now    next", "models/m/1/model.plan  loads  fails"]


@pytest.mark.parametrize(
    ("variable", "option", "coloured"),
    [("", "auto", False), ("FORCE_COLOR", "auto", True), ("NO_COLOR", "always", True), ("FORCE_COLOR", "never", False)],
)
def test_colour(cli, monkeypatch, variable, option, coloured):
    monkeypatch.setenv(variable or "UNRELATED", "1")
    assert ("\x1b[" in cli(*TARGET, "--color", option).out) == coloured


def test_prose_wraps_and_commands_do_not():
    words = "word " * 9 + "end"
    assert as_plain_text([Line(words, "Fix: "), Line(words, wraps=False)], 30).split("\n") == [
        "Fix: " + words[:24],
        "     " + words[25:],
        words,
        "",
    ]


def test_profiles_keep_their_numbers(cli):
    pinned = {"images": ((8, 3, 8, 8),) * 3}
    write({"a.plan": plan(profiles=[pinned, BATCHES])})
    header, row = cli("inspect", "a.plan").out.splitlines()[-3:-1]
    assert row.index("[8, 3, 8, 8] / [8, 3, 8, 8]") == header.index("profile 0")
    assert row.index("[1, 3, 8, 8] / [4, 3, 8, 8]") == header.index("profile 1")

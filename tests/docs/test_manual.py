"""The README and docs/ must tell the truth. After a change, run: python -m tests.tools.update_docs"""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import manual
from tests.support.tools import ROOT, need_program, process_environment, write
from trtcheck.cli.app import COMMANDS
from trtcheck.settings import ModelSettings, Settings
from trtcheck.targets.target import OPTION_FIELDS

every_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def _example():
    manual.copy_example()


def blocks(language):
    return [block for page in manual.PAGES for block in manual.code_blocks(page.read_text("utf-8"), language)]


@every_page
def test_transcripts_and_generated_parts_are_current(page):
    text = page.read_text("utf-8")
    assert manual.refreshed(text) == text


def test_the_picture_is_current():
    assert manual.picture() == manual.PICTURE.read_text("utf-8")


@pytest.mark.parametrize(
    ("write_models", "directory", "count"),
    [(manual.write_example_models, manual.EXAMPLE, 3), (manual.write_project_models, manual.PROJECTS, 5)],
)
def test_the_example_models_are_current(write_models, directory, count):
    write_models(Path("fresh"))
    written = [path.relative_to("fresh") for path in Path("fresh").rglob("*") if path.is_file()]
    assert len(written) == count
    for path in written:
        assert Path("fresh", path).read_bytes() == (directory / path).read_bytes()


def test_the_samples_are_current():
    manual.write_samples(Path("fresh"))
    for name in ("app.tar", "model_ctx.onnx"):
        assert Path("fresh", name).read_bytes() == (manual.SAMPLES / name).read_bytes()


@pytest.mark.parametrize("command", sorted(set(COMMANDS) - {"check", "doctor"}))
def test_commands_have_a_transcript(command):
    """The output of `doctor` depends on the machine, and `check` is run without its name."""
    assert re.search(rf"^\$ .*trtcheck {command}\b", "".join(blocks("console")), re.MULTILINE)


def test_the_first_check_passes_and_the_bump_fails():
    passing, bumping, failing = blocks("sh")[0].splitlines()
    assert manual.run_in_shell(passing.rpartition("&& ")[2]).returncode == 0
    assert manual.run_in_shell(f"trtcheck {manual.PROJECTS.as_posix()}/triton").returncode == 0
    assert manual.run_in_shell(bumping).returncode == 0
    bump = manual.run_in_shell(failing)
    assert bump.returncode == 1
    assert "error[builder-mismatch] demo/build.sh" in bump.stdout
    assert not list(Path("demo").rglob("*.plan"))


def test_the_powershell_form_does_the_same():
    _, *commands = blocks("powershell")[0].splitlines()
    script = ["function trtcheck { & $env:PYTHON -m trtcheck @args }", *commands, "exit $LASTEXITCODE"]
    environment = process_environment(
        PYTHON=sys.executable, POWERSHELL_TELEMETRY_OPTOUT="1", POWERSHELL_UPDATECHECK="Off"
    )
    command = [need_program("pwsh"), "-NoProfile", "-Command", "\n".join(script)]
    bump = subprocess.run(command, env=environment, capture_output=True)
    assert bump.returncode == 1
    assert b"error[builder-mismatch] demo/build.sh" in bump.stdout


@pytest.mark.parametrize(
    ("page", "steps"),
    [
        (
            "triton.md",
            ["2 engines: 2 load\n", "2 load; 2 read from trtcheck.lock", "2 fail; 2 read from trtcheck.lock"],
        ),
        ("jetson.md", ["1 engine: 1 fails", "1 engine: 1 planned", "1 engine: 1 rebuilt", "1 engine: 1 loads"]),
        ("version-tag-does-not-match.md", ["1 root cause", "1 engine: 1 fails", "1 engine: 1 planned"]),
        ("tensorrt-11.md", ["error[api-removed]", "1 build has the target's TensorRT", "1 engine: 1 planned"]),
    ],
)
def test_a_start_page_shows_what_its_text_promises(page, steps):
    """Transcripts are written by the product, so one that went wrong would still be current."""
    shown = "".join(manual.code_blocks((ROOT / "docs" / page).read_text("utf-8"), "console"))
    assert re.search(".*".join(map(re.escape, steps)), shown, re.DOTALL)


def test_ci_calls_the_test_command_of_the_readme():
    assert blocks("sh")[1] in (ROOT / ".ci" / "run").read_text()


@pytest.mark.parametrize(
    "command", re.findall(r"^ *- (?:run: )?(trtcheck [^$\n]*)$", "".join(blocks("yaml")), re.MULTILINE)
)
def test_the_commands_of_the_ci_recipes(command):
    assert manual.run_in_shell(f"cd {manual.EXAMPLE.as_posix()} && {command}").returncode == 0


@pytest.mark.parametrize("settings", blocks("toml"), ids=lambda block: block[:20])
def test_the_settings_are_valid(settings, cli):
    write({"trtcheck.toml": settings, "cloud/models/": "", "edge/models/": ""})
    assert cli("--config", "trtcheck.toml", "--show-targets").status == 0


def test_the_python_examples():
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks("pycon")), {}, "docs", None, None)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted > 0
    assert failed == 0


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_every_option_and_setting_is_in_the_manual(cli):
    text = "".join(page.read_text("utf-8") for page in manual.PAGES)
    options = {flag for name in COMMANDS for flag in re.findall(r"^  (--[\w-]+)", cli(name, "--help").out, re.M)}
    settings = {*OPTION_FIELDS, *ModelSettings._fields, *Settings.__annotations__}
    settings -= {"path", "defaults", "exclude_options", "no_lock"}
    assert {name for name in options | settings if not re.search(rf"[`\[]{name}\b", text)} == set()

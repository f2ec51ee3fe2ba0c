import json
import os
import signal
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from hypothesis.internal.conjecture import providers

from tests.support.schemas import SCHEMAS, violations
from trtcheck.cli.main import main

# Hypothesis also draws the constants of whichever modules are loaded, so a seeded test would depend on those before it.
providers._get_local_constants = lambda: providers._local_constants


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def findings(self, rule=None, severity=None):
        wanted = (f for f in self.json["findings"] if rule in (None, f["rule"]))
        return [finding for finding in wanted if severity in (None, finding["severity"])]

    @property
    def errors(self):
        return [finding["rule"] for finding in self.findings(severity="error")]

    @property
    def warnings(self):
        return [finding["rule"] for finding in self.findings(severity="warning")]

    @property
    def verdicts(self):
        return {engine["path"]: engine["verdict"] for engine in self.json["engines"]}

    @property
    def verdict(self):
        (verdict,) = self.verdicts.values()
        return verdict


@pytest.fixture(autouse=True)
def _scratch_directory(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("TRTCHECK_CACHE_DIR", str(tmp_path / "cache" / "trtcheck"))
    monkeypatch.setenv("TRTCHECK_TRACEBACK", "1")
    for name in ("NO_COLOR", "FORCE_COLOR", "CI_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _bare_tensorrt_means_linux(request, monkeypatch):
    """The tests' plans are for Linux. test_laptops.py holds what a bare TensorRT means on Windows."""
    if sys.platform == "win32" and request.path.name != "test_laptops.py":
        monkeypatch.setattr("trtcheck.targets.resolve.sys", SimpleNamespace(platform="linux"))


class NoLinksError(pytest.skip.Exception, Exception):
    """Skips a test. pytest makes links of its own, and takes this for an ordinary failure there."""


def _refuse_link(*_, **__):
    raise NoLinksError("needs symbolic links")


@pytest.fixture(scope="session", autouse=True)
def _skip_without_symbolic_links(tmp_path_factory):
    """Windows makes them only with a privilege, and Wine reports success and makes nothing."""
    link = tmp_path_factory.mktemp("links") / "link"
    with suppress(OSError):
        link.symlink_to(".")
    with pytest.MonkeyPatch.context() as patch:
        if not link.is_symlink():
            patch.setattr(os, "symlink", _refuse_link)
            patch.setattr(Path, "symlink_to", _refuse_link)
        yield


def _option(words, name):
    """The last value given, as `--name value` or `--name=value`."""
    parts = [part for word in words for part in word.split("=", 1)]
    return dict(pairwise(parts)).get(name)


def _validate_report(words, run):
    if _option(words, "--format") != "json" or {"-h", "--help"} & set(words):
        return
    command = words[0] if words[0] in SCHEMAS else "check"
    report, output = run.out, _option(words, "--output")
    if command == "check" and output and "--show-targets" not in words:
        report = "" if run.status == 2 else Path(output).read_text("utf-8")
    if run.status in (0, 1) or report:
        problems = violations(command, json.loads(report))
        assert not problems, "\n".join([f"The report departs from trtcheck/schemas/{command}.json:", *problems])


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process, and holds every JSON report to its schema."""

    def run(*arguments):
        words = list(map(str, arguments))
        monkeypatch.setattr(sys, "argv", ["trtcheck", *words])
        status = 0
        try:
            main()
        except SystemExit as exit_request:
            status = exit_request.code
        result = Run(status, *capsys.readouterr())
        assert "internal fault" not in result.err
        _validate_report(words, result)
        return result

    return run


@pytest.fixture
def check(cli):
    """Takes its options as one string, and answers in JSON."""
    return lambda options="", *more: cli("check", *options.split(), *more, "--format", "json")


@pytest.fixture(scope="session", autouse=True)
def _heed_signals():
    """A suite that runs in the background or under nohup would pass its ignored signals on to every child."""
    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # unlike SIG_IGN, a handler is not inherited


@pytest.fixture
def typed_into_sh(monkeypatch):
    """On Windows, commands are then printed for Git Bash."""
    monkeypatch.setenv("MSYSTEM", "MINGW64")
    monkeypatch.setenv("SHELL", "/usr/bin/bash")

"""A checkout on Windows or macOS gives what its clone on Linux gives."""

import errno
import os
import subprocess
import sys
import tarfile
import unicodedata
from pathlib import Path

import pytest

import trtcheck
from tests.support.plans import write_plan
from tests.support.tools import PLAN_CONFIG, need_program, write
from trtcheck.storage.stores import Storage
from trtcheck.targets.resolve import resolve, select_targets
from trtcheck.targets.target import Target

TARGET = "--tensorrt 8.6.1.6 --gpu 8.9 --platform linux-x86_64"
FINDER_FILE = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X" + bytes(100)


def git(*words, text=""):
    need_program("git")
    return subprocess.run(["git", *words], input=text, text=True, capture_output=True, check=True).stdout.strip()


def link_as_text(path, target):
    """What git leaves where it cannot make links."""
    git("init", "-q")
    git("config", "core.symlinks", "false")
    blob = git("hash-object", "-w", "--stdin", text=target)
    git("update-index", "--add", "--cacheinfo", f"120000,{blob},{path}")
    git("checkout-index", path)


def test_finder_files_are_known_by_their_content(check):
    write_plan("a.engine")
    write_plan("._b.engine")
    Path("._a.engine").write_bytes(FINDER_FILE)
    assert check(TARGET).verdicts == {"._b.engine": "loads", "a.engine": "loads"}
    assert check(f"a.engine ._a.engine {TARGET}").verdicts == {"a.engine": "loads"}


@pytest.mark.parametrize(
    ("link", "target"), [("models/net/1/model.plan", "../../../.store/model.plan"), ("models/net/1", "../../.store")]
)
def test_a_link_that_git_wrote_as_text_is_followed(check, link, target):
    write({"models/net/config.pbtxt": PLAN_CONFIG})
    write_plan(".store/model.plan")
    link_as_text(link, target)
    assert check(TARGET).verdicts == {"models/net/1/model.plan": "loads"}


@pytest.mark.parametrize("target", ["gone.plan", "a.plan"])
def test_a_text_link_may_point_nowhere(target):
    link_as_text("a.plan", target)
    storage = Storage()
    assert storage.listing(storage.admit(".")).dangling == ("a.plan",)


def test_a_file_that_only_looks_like_a_link_is_none(check):
    write({"models/net/config.pbtxt": PLAN_CONFIG, "models/net/1/model.plan": "../../../.store/model.plan"})
    write_plan(".store/model.plan")
    link_as_text("other", ".store")
    git("add", "models")
    assert check(TARGET).verdicts["models/net/1/model.plan"] == "fails"


@pytest.mark.parametrize("name", ["Out/det.engine", "out/Det.engine", "out\\det.engine"])
def test_a_config_names_its_engine_as_linux_needs_it(check, name):
    write({"infer.txt": f"[property]\nmodel-engine-file={name}\n"})
    write_plan("out/det.engine")
    assert check(TARGET).findings("engine-missing")


def test_a_containers_library_keeps_its_path(check):
    library = "/opt/nvidia/deepstream/deepstream/lib/libnvds_infercustomparser.so"
    write({"infer.txt": f"[property]\nmodel-engine-file=det.engine\ncustom-lib-path={library}\n"})
    write_plan("det.engine")
    assert not check(TARGET).findings("library-missing")


def test_a_decomposed_name_is_composed_only_where_the_disk_finds_both():
    decomposed = unicodedata.normalize("NFD", "café")
    write({decomposed: ""})
    finds_both = os.path.exists("café")
    assert Storage().listing(".").files == ["café" if finds_both else decomposed]
    if not finds_both:
        os.link(decomposed, "café")  # as near as this disk comes
        assert set(Storage().listing(".").files) == {"café"}


def test_thumbnails_are_not_locked(cli):
    write({"models/net/config.pbtxt": PLAN_CONFIG, "models/net/Thumbs.db": "x", "models/net/1/desktop.ini": "x"})
    write_plan("models/net/1/model.plan")
    assert cli("lock").status == 0
    lock = Path("trtcheck.lock").read_text("utf-8")
    assert "model.plan" in lock
    assert "Thumbs" not in lock
    assert "desktop" not in lock


def test_an_assumed_platform_is_shown(cli):
    write_plan("a.engine")
    own = "windows-x86_64" if sys.platform == "win32" else "linux-x86_64"
    assert f"assuming {own}" in cli("check", "--tensorrt", "8.6.1.6").out
    assert "assuming" not in cli("check", *TARGET.split()).out
    assert "assuming" not in cli("check", "--triton", "23.10").out


@pytest.mark.parametrize(
    ("settings", "options", "platform"),
    [
        (Target(), Target(tensorrt="10.3"), "windows-x86_64"),
        (Target(), Target(tensorrt="10.3", gpus=["Orin"]), "linux-aarch64"),
        (Target(), Target(triton="24.08"), "linux-x86_64"),
        (Target(tensorrt="10.3"), Target(), "linux-x86_64"),
    ],
)
def test_only_a_bare_library_that_is_typed_on_windows_means_windows(monkeypatch, settings, options, platform):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        (target,) = select_targets([], settings, [], options)
    assert resolve(target).platform == platform


def test_the_api_closes_an_archive(monkeypatch):
    write_plan("a.engine")
    with tarfile.open("a.tar", "w") as archive:
        archive.add("a.engine")
    opened, real_open = [], os.open
    monkeypatch.setattr(os, "open", lambda *given, **more: opened.append(real_open(*given, **more)) or opened[-1])
    assert trtcheck.check("a.tar").engines
    assert opened
    for descriptor in opened:
        with pytest.raises(OSError, match=r"(?i)descriptor|handle"):
            os.fstat(descriptor)


@pytest.mark.parametrize(
    ("version", "more", "verdict"),
    [
        ("8.5.2.2", "", "unknown"),
        ("8.4.1.5", "", "fails"),
        ("8.5.2.2", "--gpu Orin", "loads"),
        ("8.5.2.2", "--gpu T4", "fails"),
    ],
)
def test_deepstream_alone_may_mean_the_jetson_that_built_the_engine(check, version, more, verdict):
    write_plan("a.engine", version, "8.7", integrated=True, multiprocessors=16)
    assert check(f"--deepstream 6.3 {more}").verdict == verdict


@pytest.mark.parametrize(("ending", "warnings"), [("\r", ["config-invalid"]), ("\r\n", []), ("\r\r\n", [])])
def test_a_comment_that_carriage_returns_do_not_end(check, ending, warnings):
    write_plan("models/m/1/model.plan")
    write({"models/m/config.pbtxt": f"# A model\n{PLAN_CONFIG}".replace("\n", ending)})
    assert check(TARGET).warnings == warnings


def test_a_build_script_with_a_nul_byte_is_listed_as_skipped(check):
    write_plan("a.engine")
    write({"build.py": "import tensorrt as trt\n\0\n"})
    assert [(each["path"], each["line"]) for each in check(TARGET).json["skipped"]] == [("build.py", 2)]


@pytest.mark.parametrize(("path", "error"), [("scripts", IsADirectoryError), ("scripts/*.mk", FileNotFoundError)])
def test_what_is_no_file_gives_the_same_error_on_every_system(path, error):
    write({"scripts/": ""})
    with pytest.raises(error):
        Storage().read_text(path)


def test_a_file_that_is_there_and_cannot_be_opened_is_not_taken_for_absent(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    write({".env": "TAG=24.08"})
    storage = Storage()
    monkeypatch.setattr(os, "open", refuse)
    with pytest.raises(OSError, match="Invalid argument"):
        storage.read_text(".env")

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from compat_matrix.runtimes import stack_release
from tests.support.tools import need_program, write
from trtcheck.images.installs import Installs, Linker
from trtcheck.text import chained, shell_line, shell_variable, typed_words

on_windows = pytest.mark.skipif(os.name != "nt", reason="needs Windows")
WORDS = ["a b", "x:1x3,2x3", "it's", 'say "a" & b', "C:\\a b\\", "a|b>c^", "$x", "(a)", ""]


@pytest.fixture
def cmd():
    if subprocess.run("exit 0", shell=True, capture_output=True, stdin=subprocess.DEVNULL).returncode:
        pytest.skip("cmd does not start")


@on_windows
def test_cmd_hands_each_word_over_whole(tmp_path, cmd):
    (tmp_path / "show.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    line = shell_line([sys.executable, str(tmp_path / "show.py"), *WORDS], "cmd")
    assert json.loads(subprocess.run(line, shell=True, capture_output=True, stdin=subprocess.DEVNULL).stdout) == WORDS


@on_windows
def test_cmd_moves_and_copies(tmp_path, cmd):
    (tmp_path / "a b").mkdir()
    (tmp_path / "a b/old").write_text("old")
    (tmp_path / "a b/new").write_text("new")
    lines = [
        shell_line([verb, *paths], "cmd") for verb, *paths in (("mv", "a b/old", "a b/new"), ("cp", "a b/new", "c"))
    ]
    subprocess.run(chained(lines, "cmd"), shell=True, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert (tmp_path / "c").read_text() == "old"


def in_powershell(line):
    variables = {**os.environ, "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    return subprocess.run([need_program("pwsh"), "-NoProfile", "-Command", line], env=variables, capture_output=True)


def test_powershell_hands_each_word_over_whole():
    words = [*WORDS, "a==1", "-a.b", "--a=b,c", "a`b", "@a", "a;b", "a\nb", "\u201ca\u201d", "##[a]", "#a", "{a}"]
    write({"show.py": "import json, sys; print(json.dumps(sys.argv[1:]))"})
    assert json.loads(in_powershell(shell_line([sys.executable, "show.py", *words], "powershell")).stdout) == words


def test_powershell_moves_and_copies_until_a_step_fails():
    write({"a [b]/old": "old", "a [b]/new": "new"})
    steps = [["mv", "a [b]/old", "a [b]/new"], ["cp", "a [b]/new", "c"], ["mv", "absent", "d"], ["cp", "c", "e"]]
    in_powershell(chained([shell_line(step, "powershell") for step in steps], "powershell"))
    assert sorted(os.listdir()) == ["a [b]", "c"]
    assert Path("c").read_text() == "old"


def test_powershell_forms():
    line = shell_line(["a b.exe", "$x`", "-a.b", "1,2", shell_variable("KEY", "powershell")], "powershell")
    assert line == '& "a b.exe" "`$x``" "-a.b" "1,2" "${env:KEY}"'
    assert chained(["a", "b", "c"], "powershell") == "a; if ($?) { b; if ($?) { c } }"


def test_a_typed_line_keeps_backslashes_only_on_windows():
    assert typed_words(r'tools\b.exe "a b" #') == [r"tools\b.exe" if os.name == "nt" else "toolsb.exe", "a b", "#"]


def test_a_mistyped_command_gets_the_nearest(cli):
    assert "`trtcheck check`" in cli("chekc").err


@on_windows
def test_a_pattern_is_expanded(cli):
    write({"a.engine": "x", "b.engine": "y"})
    run = cli("inspect", "*.engine")
    assert "a.engine" in run.out + run.err


def test_a_jetpack_series_has_what_its_releases_share():
    assert stack_release("jetpack", "6.x").name == "JetPack 6.x"
    assert stack_release("jetpack", "6.x").tensorrt.version == ()
    assert stack_release("jetpack", "6.2.x").tensorrt.version[:2] == (10, 3)


def test_dlls_take_their_version_from_the_zip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    numbers = zip(("MAJOR", "MINOR", "PATCH", "BUILD"), (8, 6, 1, 6), strict=True)
    write(
        {
            "TensorRT-10.3.0.26/lib/nvinfer_10.dll": "MZ",
            "TensorRT-10.3.0.26/lib/nvinfer_plugin_10.dll": "MZ",
            "trt/lib/nvinfer.dll": "MZ",
            "trt/bin/trtexec.exe": "MZ\0nvinfer.dll\0",
            "trt/include/NvInferVersion.h": "".join(f"#define NV_TENSORRT_{a} {b} //!<\n" for a, b in numbers),
        }
    )
    path = os.pathsep.join(str(Path(each).resolve()) for each in ("TensorRT-10.3.0.26/lib", "trt/lib", "trt/bin"))
    installs = Installs({"PATH": path}, str(tmp_path))
    assert [each.version for each in Linker(installs.files, path).on_path()] == ["10.3.0.26", "8.6.1.6"]
    if os.name == "nt":
        assert installs.trtexec().loads.version == "8.6.1.6"


def test_a_percent_sign_is_escaped_outside_cmds_quotes():
    assert shell_line(["a%B%c"], "cmd") == '"a"^%"B"^%"c"'

"""Building with stand-in programs: whatever happens, the old engine stays whole."""

import errno
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.locks import git
from tests.support.plans import BATCHES, IMAGES, LOGITS, plan
from tests.support.tools import (
    PLAN_CONFIG,
    TRTCHECK,
    WINDOWS,
    calls_of,
    process_environment,
    run_process,
    stand_in,
    windows_lacks,
    write,
)
from trtcheck.machine.gpus import Devices, LocalGpu
from trtcheck.rebuild import swap
from trtcheck.rebuild.builders import choice

ENGINE = Path("models/net/1/model.plan")
TARGET = "--triton 24.08 --gpu A10"
OLD, NEW = plan(), plan("10.3.0.26", "8.6")
KEPT = Path("models/net/1/.kept/model.8.6.1.6.plan")
OUTPUT = "next(word for word in sys.argv if word.startswith('--saveEngine=')).partition('=')[2]"
BANNER = "if '--help' in sys.argv: print('&&&& RUNNING TensorRT.trtexec [TensorRT v100300]'); sys.exit()\n"
# In a process of its own, Windows would not take its trtexec for a Linux target.
BUILDER = ("--command", "trtexec --saveEngine={output}") if WINDOWS else ("--builder", "trtexec")
HANG = (
    f"open({OUTPUT}, 'wb').write(b'half'); import os, time\n"
    "open('pid', 'w').write(str(os.getpid())); open('started', 'w')\n"
    "while not os.path.exists('go'): time.sleep(0.02)\n"
)


def trtexec(new=NEW, before=""):
    return stand_in("trtexec", f"{BANNER}{before}open({OUTPUT}, 'wb').write({new!r})")


def docker():
    mounted = "sys.argv[sys.argv.index('-v') + 1].rpartition(':/output')[0]"
    return stand_in("docker", f"open({OUTPUT}.replace('/output', {mounted}), 'wb').write({NEW!r})")


def assert_untouched(*others):
    assert ENGINE.read_bytes() == OLD
    assert sorted(os.listdir(ENGINE.parent)) == [*others, "model.plan"]


def test_the_engine_is_swapped_and_the_way_back_works(rebuild, check):
    program = trtexec()
    ENGINE.chmod(0o640)
    mode = ENGINE.stat().st_mode
    (engine,) = rebuild(TARGET).json["engines"]
    assert engine["status"] == "rebuilt"
    assert ENGINE.read_bytes() == NEW
    assert ENGINE.stat().st_mode == mode
    assert check(TARGET).findings() == []
    assert Path(engine["kept"]).read_bytes() == OLD
    assert rebuild(TARGET).json["engines"][0]["status"] == "skipped"
    assert len(calls_of(program)) == 2
    subprocess.run(engine["undo"], shell=True, check=True)
    assert_untouched(".kept")


def test_a_kept_engine_is_never_overwritten(rebuild):
    trtexec()
    assert len({rebuild(f"{TARGET} --force").json["engines"][0]["kept"] for _ in range(3)}) == 3


@pytest.mark.parametrize(
    ("new", "before", "cause"),
    [
        (NEW, "print('Cuda Runtime (out of memory)'); sys.exit(1)\n", "ran out of memory"),
        (NEW, "import os; os.abort()\n", "status" if WINDOWS else "signal 6"),
        (NEW, "sys.exit()\n", "wrote no engine"),
        (NEW[:500], "", "corrupt-file"),
        (plan("10.3.0.30", "8.6"), "", "version-mismatch"),
        (plan("10.3.0.26", "7.5"), "", "gpu-mismatch"),
        (plan("10.3.0.26", "8.6", tensors=[IMAGES, ("y", *LOGITS[1:])]), "", "has the outputs 'y'"),
        (plan("10.3.0.26", "8.6", tensors=[IMAGES, ("logits", "output", "FP16", (-1, 10))]), "", "as FP16"),
        (plan("10.3.0.26", "8.6", profiles=[{"images": [(1, 3, 8, 8)] * 3}]), "", "in profile 0"),
        (plan("10.3.0.26", "8.6", profiles=[{"images": [*BATCHES["images"][:2], (8, 3, 8, 8)]}]), "", "to [8, 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_or_unfaithful_build_is_discarded(rebuild, new, before, cause):
    trtexec(new, before)
    run = rebuild(TARGET)
    assert run.status == 1
    assert cause in run.findings()[0]["message"]
    assert_untouched()


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_full_disk(rebuild, monkeypatch, failing):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    trtexec(), monkeypatch.setattr(swap.os, failing, no_space)
    assert "No space left" in rebuild(TARGET).findings()[0]["message"]
    assert ENGINE.read_bytes() == OLD


@windows_lacks("limits on a file's size")
def test_a_builder_that_runs_out_of_room(rebuild):
    trtexec(before="import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900))\n")
    assert rebuild(TARGET).status == 1
    assert_untouched()


@pytest.fixture
def stuck_rebuild():
    trtexec(before=HANG)
    command = [*TRTCHECK, "rebuild", *TARGET.split(), *BUILDER]
    with subprocess.Popen(command, env=process_environment(), stdout=subprocess.DEVNULL) as process:
        while not os.path.exists("started") and process.poll() is None:
            time.sleep(0.02)
        yield process
        write({"go": ""})


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
@windows_lacks("signals between processes")
def test_an_interrupt(stuck_rebuild, name):
    stuck_rebuild.send_signal(signal.Signals[name])
    assert stuck_rebuild.wait() == 130
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)
    assert_untouched()


def test_kill_9_and_the_run_after_it(stuck_rebuild, rebuild, check):
    stuck_rebuild.kill(), stuck_rebuild.wait()
    assert ENGINE.read_bytes() == OLD
    assert check("--triton 23.10 --gpu L4").findings() == []
    write({"new": NEW})  # the builder outlives the run, and Windows lets nobody replace it
    assert rebuild(TARGET, "--command", "cp new {output}").status == 0
    assert sorted(os.listdir(ENGINE.parent)) == [".kept", "model.plan"]


def test_two_runs_at_once(stuck_rebuild):
    second = run_process("rebuild", *TARGET.split(), *BUILDER)
    assert second.returncode == 1
    assert "Another trtcheck" in second.stdout
    assert ENGINE.read_bytes() == OLD
    write({"go": ""})
    assert stuck_rebuild.wait() == 0
    assert ENGINE.read_bytes() == NEW


def test_one_failure_does_not_stop_the_others(rebuild):
    trtexec(), write({"models/a/1/model.plan": plan(tensors=[IMAGES, ("y", *LOGITS[1:])])})
    assert [engine["status"] for engine in rebuild(TARGET).json["engines"]] == ["blocked", "rebuilt"]


def test_faults_that_rebuilding_cannot_cure_are_left_alone(rebuild):
    program = trtexec()
    write({str(ENGINE): plan("10.3.0.26", "8.6", plugins=["Mine"])})
    run = rebuild(f"models net.onnx {TARGET}")
    assert run.status == 1
    assert sorted(run.errors) == ["not-a-plan", "plugin-missing"]
    assert not os.path.exists(f"{program}.calls")


def test_a_config_that_was_wrong_before_is_reported_and_one_that_becomes_wrong_stops_the_swap(rebuild):
    trtexec(), write({"models/net/config.pbtxt": f"{PLAN_CONFIG}max_batch_size: 32"})
    run = rebuild(TARGET)
    assert run.status == 1
    assert run.errors == ["config-mismatch"]
    assert ENGINE.read_bytes() == NEW
    write({str(ENGINE): ""})
    assert "fails config-mismatch" in rebuild(TARGET).findings()[0]["message"]


def test_output_leaves_the_original_alone(rebuild, check):
    trtexec(), shutil.move(ENGINE, "linked"), ENGINE.symlink_to(Path("linked").absolute())
    assert rebuild(f"models {TARGET} --output new").status == 0
    assert_untouched()
    assert check(f"new {TARGET}").verdicts == {"new/net/1/model.plan": "loads"}
    os.symlink("models/net", "link")
    for path in ("new", "models/inner", "link/2", "net.onnx"):
        assert rebuild(f"models {TARGET} --output {path}").status == 2
    assert sorted(os.listdir("models/net")) == ["1", "config.pbtxt"]


def test_a_mixed_fleet_gets_a_plan_for_each_gpu_in_every_version(rebuild, check):
    config = f"# keep me\r\n{PLAN_CONFIG}version_policy {{ all {{}} }} # and me"
    write({"models/net/config.pbtxt": config, str(ENGINE): NEW, "models/net/2/model.plan": plan("10.3.0.26", "7.5")})
    write({"8.6": NEW, "7.5": plan("10.3.0.26", "7.5")})
    run = rebuild(f"models {TARGET} --gpu T4", "--command", "cp {gpu} {output}")
    assert [engine["destination"] for engine in run.json["engines"]] == [
        "models/net/1/model_sm75.plan",
        "models/net/2/model_sm86.plan",
    ]
    assert Path("models/net/config.pbtxt").read_bytes().startswith(config.encode())
    assert check(f"models {TARGET} --gpu T4").errors == []


@pytest.mark.parametrize(("host", "status"), [("windows-x86_64", 0), ("linux-aarch64", 1)])
def test_only_a_container_builds_for_linux_on_windows(rebuild, monkeypatch, host, status):
    monkeypatch.setattr(choice, "local_platform", lambda: host)
    native, _ = trtexec(), docker()
    assert rebuild(TARGET).status == status
    assert not os.path.exists(f"{native}.calls")


def test_docker_gets_the_right_gpu_and_owner(rebuild, monkeypatch):
    gpus = (LocalGpu("Tesla T4", "7.5", 40, "GPU-0"), LocalGpu("A10", "8.6", 72, "GPU-1"))
    monkeypatch.setattr(choice, "find_devices", lambda: Devices(gpus))
    program = docker()
    assert rebuild(TARGET).status == 0
    assert calls_of(program)[0][3:5] == ["--gpus", "device=GPU-1"]
    assert WINDOWS or calls_of(program)[0][5:7] == ["--user", f"{os.getuid()}:{os.getgid()}"]
    assert (
        "this machine has Tesla T4 (7.5) and A10 (8.6)" in rebuild("--triton 24.08 --gpu L4").findings()[0]["message"]
    )
    assert len(calls_of(program)) == 1


def test_a_trtexec_of_another_version_is_refused_before_it_builds(rebuild):
    program = trtexec()
    assert "it has version 10.3.0" in rebuild("--triton 24.10 --gpu A10 --builder trtexec").findings()[0]["message"]
    assert calls_of(program) == [["--help"]]


def test_the_key_reaches_tao_converter_and_is_never_printed(rebuild, monkeypatch):
    converter = stand_in("tao-converter", "print('bad key', *sys.argv); sys.exit(1)")
    write({"a.etlt": bytes(4) + bytes(range(256))})
    options = "--triton 22.05 --gpu A10 --source a.etlt --key-env MY_KEY"
    assert "MY_KEY" in rebuild(options).findings()[0]["message"]
    monkeypatch.setenv("MY_KEY", "s3cr3t")
    run = rebuild(options)
    assert calls_of(converter)[0][1:3] == ["-k", "s3cr3t"]
    assert "bad key" in run.out
    assert "s3cr3t" not in run.out + run.err


def test_a_command_from_the_settings_must_write_the_output(rebuild):
    write({"new": NEW, "trtcheck.toml": '[models.net]\ncommand = "cp new {engine}"'})
    assert "must write to {output}" in rebuild(f"models {TARGET}").findings()[0]["message"]
    write({"trtcheck.toml": '[models.net]\ncommand = ["cp", "new", "{output}"]'})
    assert rebuild(f"models {TARGET}").status == 0
    assert ENGINE.read_bytes() == NEW


@pytest.mark.skipif(WINDOWS or os.geteuid() != 0, reason="only root can give a file away")
def test_the_engine_and_the_config_keep_their_owners(rebuild):
    config = Path("models/net/config.pbtxt")
    write({"8.6": NEW, "7.5": plan("10.3.0.26", "7.5")})
    for path in (ENGINE, config):
        os.chown(path, 1000, 1001)
    assert rebuild(f"models {TARGET}", "--command", "cp {gpu} {output}").status == 0
    assert rebuild(f"models {TARGET} --gpu T4", "--command", "cp {gpu} {output}").status == 0
    assert "cc_model_filenames" in config.read_text()
    assert {(path.stat().st_uid, path.stat().st_gid) for path in (ENGINE, config)} == {(1000, 1001)}


def test_the_copy_of_a_killed_run_is_cleared(rebuild):
    trtexec(), write({".new.building/half": "x"})
    assert rebuild(f"models {TARGET} --output new").status == 0
    assert os.listdir("new") == ["net"]
    assert not os.path.exists(".new.building")


def test_a_leftover_beside_an_engine_that_loads_is_named(rebuild):
    write({str(ENGINE): NEW, f"{ENGINE}.77.building": "half"})
    assert "model.plan.77.building" in rebuild(TARGET).json["engines"][0]["warnings"][0]


@pytest.mark.parametrize("setting", ["error", "unknown"])
@pytest.mark.parametrize("has_directory", [True, False])
def test_an_absent_engine_is_built(rebuild, setting, has_directory):
    trtexec(), write({"trtcheck.toml": f'absent_engines = "{setting}"'})
    ENGINE.unlink()
    if not has_directory:
        ENGINE.parent.rmdir()
    run = rebuild(f"{TARGET} --source net.onnx --shapes images:1x3x8x8,4x3x8x8,8x3x8x8")
    assert run.status == 0, run.out
    assert ENGINE.read_bytes() == NEW


def test_a_failed_first_build_leaves_no_version_directory(rebuild):
    trtexec(before="sys.exit(1)\n"), shutil.rmtree(ENGINE.parent)
    run = rebuild(f"{TARGET} --source net.onnx --shapes images:1x3x8x8,4x3x8x8,8x3x8x8")
    assert run.json["engines"][0]["status"] == "failed"
    assert not ENGINE.parent.exists()


def test_with_only_a_gpu_named_the_engine_keeps_its_tensorrt(rebuild):
    trtexec(), write({str(ENGINE): plan("10.3.0.26", "7.5")})
    assert rebuild("--gpu A10").status == 0
    assert ENGINE.read_bytes() == NEW


def test_a_build_with_another_minimum_shape_is_discarded(rebuild):
    """With no config, only the old engine says that a batch of one must fit."""
    os.remove("models/net/config.pbtxt"), shutil.move(ENGINE, "net.plan"), shutil.rmtree("models")
    trtexec(plan("10.3.0.26", "8.6", profiles=[{"images": [(2, 3, 8, 8), *BATCHES["images"][1:]]}]))
    assert "from [2, 3, 8, 8]" in rebuild(TARGET).findings()[0]["message"]
    assert Path("net.plan").read_bytes() == OLD


def test_an_engine_that_is_deployed_during_the_build_is_left_alone(rebuild):
    trtexec(before=f"open({str(ENGINE)!r}, 'w').write('deployed')\n")
    assert "changed the engine meanwhile" in rebuild(TARGET).findings()[0]["message"]
    assert ENGINE.read_text() == "deployed"
    assert os.listdir(ENGINE.parent) == ["model.plan"]


@pytest.mark.parametrize("more", [(), ("--output", "new")])
@pytest.mark.parametrize(
    "command",
    [
        "mv {engine} {output}",
        "sh -c 'rm {engine}; echo > {output}'",
        "sh -c 'echo > {engine}; echo > {output}'",
        "sh -c 'mv {engine} {output}; exit 1'",
    ],
)
@windows_lacks("sh, mv and ln")
def test_a_command_cannot_harm_the_engine_that_it_is_given(rebuild, command, more):
    assert rebuild(f"models {TARGET}", "--command", command, *more).json["engines"][0]["status"] == "failed"
    assert_untouched()


@windows_lacks("sh, mv and ln")
def test_an_engine_that_a_command_moves_by_name_is_put_back(rebuild):
    assert rebuild(f"models {TARGET}", "--command", f"mv {ENGINE} {{output}}").status == 1
    assert_untouched()


def test_an_engine_that_a_command_overwrites_by_name_is_kept(rebuild):
    trtexec(before=f"open({str(ENGINE)!r}, 'r+b').write(b'lost')\n")
    assert rebuild(f"models {TARGET}", "--command", "trtexec --saveEngine={output}").status == 1
    assert KEPT.read_bytes() == OLD


@windows_lacks("sh, mv and ln")
def test_an_engine_that_a_command_replaces_by_name_is_kept(rebuild):
    write({"new": NEW})
    assert rebuild(f"models {TARGET}", "--command", f"sh -c 'cp new {{output}}; mv new {ENGINE}'").status == 1
    assert KEPT.read_bytes() == OLD


@pytest.mark.parametrize("command", ["ln -s {engine}", "ln -s {output}", f"ln -sr {ENGINE}", f"ln {ENGINE}"])
@windows_lacks("sh, mv and ln")
def test_a_link_is_no_new_engine(rebuild, command):
    run = rebuild("models --triton 23.10 --gpu L4 --force", "--command", f"{command} {{output}}")
    assert "wrote a link" in run.findings()[0]["message"]
    assert_untouched()


@windows_lacks("sh, mv and ln")
def test_a_command_reads_the_old_engine(rebuild):
    write({"new": NEW})
    assert rebuild(f"models {TARGET}", "--command", "sh -c 'cp {engine} seen; cp new {output}'").status == 0
    assert Path("seen").read_bytes() == KEPT.read_bytes() == OLD
    assert sorted(os.listdir(ENGINE.parent)) == [".kept", "model.plan"]
    assert sorted(os.listdir(KEPT.parent)) == [".gitignore", KEPT.name]


@pytest.mark.parametrize("pattern", ["*.plan", f"/{ENGINE.as_posix()}"])
def test_git_ignores_the_kept_engine_as_it_does_the_engine(rebuild, check, pattern):
    trtexec(), write({".gitignore": pattern})
    assert rebuild(TARGET).json["engines"][0]["kept"] == KEPT.as_posix()
    git("init")
    new_files = git("ls-files", "--others", "--exclude-standard", "models")
    assert new_files.split() == ["models/net/config.pbtxt"]
    assert check(TARGET).verdicts == {ENGINE.as_posix(): "loads"}


def test_git_ignores_a_kept_config(rebuild):
    write({".gitignore": "*.plan\nconfig.pbtxt", str(ENGINE): NEW, "7.5": plan("10.3.0.26", "7.5")})
    assert rebuild(f"models {TARGET} --gpu T4", "--command", "cp {gpu} {output}").status == 0
    assert (KEPT.parent / "config.pbtxt").read_text() == PLAN_CONFIG
    git("init")
    assert git("ls-files", "--others", "--exclude-standard", "models") == ""


def test_a_kept_file_beside_the_engine_stays_and_can_be_checked(rebuild, check):
    beside = f"{ENGINE.as_posix()}.8.6.1.6.kept"
    trtexec(), write({beside: OLD})
    assert rebuild(TARGET).status == 0
    assert check(TARGET).verdicts == {ENGINE.as_posix(): "loads"}
    assert check(f"{beside} {KEPT} --triton 23.10 --gpu L4").verdicts.items() >= {
        (beside, "loads"),
        (KEPT.as_posix(), "loads"),
    }

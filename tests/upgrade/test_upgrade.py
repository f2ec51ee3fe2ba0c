from pathlib import Path

import pytest

from compat_matrix.tensorrt import pip_builds
from tests.support.carriers import torch2trt, torchscript
from tests.support.plans import plan
from tests.support.tools import PLAN_CONFIG, file_name, write
from trtcheck.render.markdown import code, escaped
from trtcheck.storage import local

ENGINE = "models/m/1/model.plan"
TEN = "10.3.0.26"


def project(settings='triton = "23.10"\ngpus = ["T4"]\n', engine=None):
    write({"models/m/config.pbtxt": PLAN_CONFIG, ENGINE: engine or plan(gpu="7.5"), "trtcheck.toml": settings})


@pytest.fixture
def upgrade(cli):
    return lambda options="": cli("upgrade", *options.split(), "--format", "json")


def test_a_new_release_and_a_new_gpu(upgrade):
    project()
    run = upgrade("--to 25.06 --gpu T4 --gpu L4")
    (move,) = run.json["upgrades"]
    assert run.status == 1
    assert [(each["path"], each["gpus"]) for each in move["rebuild"]] == [(ENGINE, ["Tesla T4", "L4"])]
    assert move["command"] == "trtcheck rebuild --triton 25.06 --gpu T4 --gpu L4"
    assert move["driver"]["cuda"] == "12.9"
    assert move["newest_without_rebuild"] is None


def test_an_added_gpu_alone(upgrade):
    project()
    run = upgrade("--to 23.12 --gpu T4 --gpu L4")
    assert run.errors == ["gpu-mismatch"]
    assert run.json["upgrades"][0]["rebuild"][0]["gpus"] == ["L4"]


def test_the_newest_release_without_a_rebuild_is_free(upgrade):
    project()
    newest = upgrade().json["upgrades"][0]["newest_without_rebuild"]
    assert newest == "24.01"
    assert upgrade().json["upgrades"][0]["possibly_without_rebuild"] is None
    assert upgrade(f"--to {newest} --strict").status == 0


def test_an_old_fault_is_counted_and_not_listed(upgrade):
    project(engine=plan(gpu="8.6"))
    run = upgrade("--to 23.12")
    assert run.status == 0
    assert run.findings() == []
    assert run.json["upgrades"][0]["standing_findings"] == 1


def test_an_absent_engine_is_unknown(upgrade):
    project()
    Path(ENGINE).unlink()
    (move,) = upgrade("--to 25.06").json["upgrades"]
    assert move["unread"] == [ENGINE]
    assert move["newest_without_rebuild"] is None
    assert move["possibly_without_rebuild"]
    assert upgrade("--to 25.06 --strict").status == 1


def test_a_gpu_that_is_dropped(upgrade):
    project('triton = "23.10"\ngpus = ["V100"]\n', plan(gpu="7.0"))
    assert "unsupported-sm" in upgrade("--to 25.06").errors


def test_the_options_name_the_start(upgrade):
    project("")
    assert upgrade("--to 25.06").status == 2
    (move,) = upgrade("--triton 23.10 --to 25.06").json["upgrades"]
    assert move["from"] == "23.10"
    assert move["command"] == "trtcheck rebuild --triton 25.06"


@pytest.mark.parametrize(
    ("start", "to", "runtime"),
    [
        ("--triton 24.08-py3-igpu", "25.06", "tritonserver 25.06-py3-igpu"),
        ("--triton 23.10", "2.48.0", "tritonserver 24.07"),
        ("--image nvcr.io/nvidia/tensorrt:23.10-py3", "24.08", "tensorrt 24.08"),
        ("--deepstream 6.4", "7.1", "DeepStream 7.1"),
        ("--jetpack 6.0", "6.2", "JetPack 6.2"),
        ("--tensorrt 8.6.1.6", "10.3.0.26", "TensorRT 10.3.0.26"),
    ],
)
def test_a_target_keeps_its_kind(upgrade, start, to, runtime):
    write({"a.plan": plan()})
    assert upgrade(f"{start} --to {to}").json["upgrades"][0]["runtime"] == runtime
    assert upgrade(start).json["upgrades"][0]["tensorrt"]


def test_a_target_of_another_kind_is_left_out(upgrade):
    project('[targets.cloud]\ntriton = "23.10"\n[targets.edge]\njetpack = "6.0"\n')
    report = upgrade("--to 25.06").json
    assert [each["target"] for each in report["left_out"]] == ["edge"]
    assert report["upgrades"][0]["command"].endswith("--target cloud")


def test_no_file_is_read_twice(upgrade, monkeypatch):
    project()
    opened, open_file = [], local.open_file
    monkeypatch.setattr(local, "open_file", lambda path: opened.append(path) or open_file(path))
    upgrade()
    assert opened.count(ENGINE) == 1


@pytest.mark.parametrize("command", [("upgrade", "--to", "25.06"), ("check", "--triton", "25.06")])
def test_markdown_sets_names_as_code(cli, command):
    name = file_name("<b>`x.plan")
    write({name: plan(), "trtcheck.toml": 'triton = "23.10"\n'})
    run = cli(*command, "--format", "markdown")
    assert run.status == 1
    assert f" `` {name} ``\n" in run.out


def test_the_last_line_does_not_hide_an_error_that_the_move_leaves(cli):
    write({ENGINE: plan("10.3.0.26")})
    run = cli("upgrade", "--triton", "23.10", "--gpu", "L4", "--to", "23.11")
    assert run.out.endswith("; 1 error with or without the move\n")


def test_escapes():
    assert escaped("[a](b) <i> *c*") == r"\[a\](b) \<i\> \*c\*"
    assert escaped("ask @team") == "ask `@team`"
    assert code("a\nb") == r"`a\nb`"


def test_the_lock_gives_the_same_answer_as_the_files(cli, upgrade):
    project()
    from_files = upgrade("--to 25.06 --gpu T4 --gpu L4").json["upgrades"]
    cli("lock")
    Path(ENGINE).unlink()
    assert upgrade("--to 25.06 --gpu T4 --gpu L4").json["upgrades"] == from_files


def application(pins, files=None):
    write({"requirements.txt": pins, **(files or {"net.engine": plan(TEN)})})


def test_a_pin_moves_to_the_newest_wheel(upgrade):
    application("tensorrt==10.3.0")
    (move,) = upgrade("--gpu L4").json["upgrades"]
    newest = max(pip_builds(), key=lambda name: pip_builds()[name].version)
    assert move["pin"] == {"package": "tensorrt", "version": newest, "origin": "requirements.txt:1"}
    assert move["newest_without_rebuild"] == TEN


def test_to_is_read_as_pip_reads_it(upgrade):
    application("tensorrt==10.3.0")
    (move,) = upgrade("--to 10.7.0").json["upgrades"]
    assert move["to"] == "10.7.0.23"
    assert move["pin"]["version"] == "10.7.0"
    assert move["driver"]["other_builds"] == {"12": "525"}
    assert upgrade("--to 10.3.0 --gpu L4 --strict").status == 0


def test_a_system_package_has_no_wheel_to_pin(upgrade):
    write({"Dockerfile": f"FROM ubuntu\nRUN apt-get install libnvinfer10={TEN}-1", "net.engine": plan(TEN)})
    assert upgrade().json["upgrades"][0]["pin"] is None


def test_a_framework_moves_by_its_own_releases(upgrade):
    application("torch-tensorrt==2.5.0", {"model.ts": torchscript(plan(TEN), abi="6")})
    run = upgrade("--to 2.7 --gpu L4")
    (move,) = run.json["upgrades"]
    assert (move["from"], move["to"], move["tensorrt"]) == ("2.5.0", "2.7.0", "10.9.0.34")
    assert move["pin"]["package"] == "torch-tensorrt"
    assert move["newest_without_rebuild"] == "2.5.0"
    assert "7" in [finding["facts"].get("runtime_abi") for finding in run.findings()]


@pytest.mark.parametrize(
    ("pin", "to", "expected"),
    [
        ("onnxruntime-gpu==1.20.1", "10.7.0", []),
        ("onnxruntime-gpu==1.20.1", "11.0.0.114", ["onnxruntime-gpu"]),
        ("torch-tensorrt==2.5.0", "10.7.0", ["torch-tensorrt"]),
    ],
)
def test_a_framework_that_stays_behind_is_named(upgrade, pin, to, expected):
    application(f"tensorrt==10.3.0\n{pin}")
    assert upgrade(f"--to {to}").json["upgrades"][0]["frameworks_to_move"] == expected


def test_a_container_release_is_no_version_of_a_pin(upgrade):
    application("tensorrt==10.3.0")
    run = upgrade("--to 25.06")
    assert run.status == 2
    assert "25.06 is no known release of TensorRT" in run.err


def test_carriers_are_not_left_to_the_rebuild_command(cli, upgrade):
    application("tensorrt==10.3.0", {"net.engine": plan(TEN), "model.pt": torch2trt(plan(TEN))})
    (move,) = upgrade("--to 10.7.0").json["upgrades"]
    assert {each["path"]: each["in_command"] for each in move["rebuild"]} == {"net.engine": True, "model.pt": False}
    assert move["command"] == "trtcheck rebuild net.engine --tensorrt 10.7.0.23"
    for form in ("text", "markdown"):
        report = cli("upgrade", "--to", "10.7.0", "--format", form).out
        assert "1 engine to rebuild; 1 file to make again" in report
        assert report.count("model.pt") == 1
        assert report.index("Make 1 file again") < report.index("model.pt") < report.index("with torch2trt")

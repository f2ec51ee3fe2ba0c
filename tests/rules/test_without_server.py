"""Applications, DeepStream and Jetson hosts, which have no use for a Triton container."""

import os

import pytest

from tests.support.builds import c_library
from tests.support.plans import plan
from tests.support.tools import write
from trtcheck.checker import search

ENGINE = plan("10.3.0.26", "7.5")
EXPORT = plan("10.3.0.26", "7.5", metadata={"imgsz": [640, 480], "batch": 2, "args": {"half": True, "int8": False}})
JETSON = plan("10.3.0.30", "8.7", platform=b"utrt", integrated=True)
LOADS = "from ultralytics import YOLO\nYOLO('det.engine')\n"
RAW = "runtime.deserialize_cuda_engine(file.read())\n"


@pytest.mark.parametrize(
    ("files", "options", "offered"),
    [
        ({"requirements.txt": "tensorrt==10.7.0"}, "--gpu T4", "requirements.txt:\n  pip install tensorrt==10.3.0"),
        ({"requirements.txt": "tensorrt"}, "--gpu T4", "pip install tensorrt==10.3.0"),
        ({}, "--tensorrt 10.7.0.23 --gpu T4", "pip install tensorrt==10.3.0"),
        ({"a.engine": plan("10.0.1.6", "7.5")}, "--tensorrt 10.7.0.23 --gpu T4", "==10.0.1 tensorrt-cu12==10.0.1"),
        ({"a.engine": plan("10.14.1.48", "7.5")}, "--tensorrt 10.7.0.23 --gpu T4", "tensorrt-cu12 for CUDA 12"),
        ({"a.engine": plan("8.5.3.1", "7.5")}, "--tensorrt 10.7.0.23 --gpu T4", "install TensorRT 8.5.3.1"),
        ({}, "--image nvcr.io/nvidia/tensorrt:24.12-py3 --gpu T4", "nvidia/tensorrt:24.08-py3"),
        ({}, "--deepstream 7.0 --gpu T4", "DeepStream 7.1"),
        ({"a.engine": JETSON}, "--jetpack 6.0", "JetPack 6.1 to 6.2.3"),
        ({"a.engine": EXPORT, "run.py": LOADS}, "--tensorrt 10.7.0.23 --gpu T4", "half=True imgsz=640,480 batch=2"),
    ],
)
def test_the_way_out_fits_the_user(check, cli, files, options, offered):
    write({"a.engine": ENGINE, **files})
    (finding,) = check(options).findings("version-mismatch")
    assert " ".join(offered.split()) in " ".join(finding["fix"].replace('"', "").split())  # cmd needs quotes
    assert "triton" not in cli("check", *options.split()).out.lower().replace("--triton", "")


def test_a_server_keeps_its_containers(check):
    write({"a.engine": ENGINE})
    (finding,) = check("--triton 24.12 --gpu T4").findings("version-mismatch")
    assert "tritonserver 24.08" in finding["fix"]
    assert "pip" not in finding["fix"]


def test_no_wheel_is_offered_that_would_fail_on_the_gpu(check):
    write({"a.engine": ENGINE})
    (finding,) = check("--tensorrt 10.7.0.23 --gpu L4").findings("version-mismatch")
    assert "pip" not in finding["fix"]


@pytest.mark.parametrize(
    ("files", "has_containers"),
    [
        ({"a.engine": EXPORT}, False),
        ({"weights/a.engine": ENGINE, "requirements.txt": "tensorrt"}, False),
        ({"models/net/1/model.plan": ENGINE, "requirements.txt": "tensorrt"}, True),
        ({"a.engine": ENGINE}, True),
    ],
)
def test_inspect_gives_the_wheel(cli, files, has_containers):
    write(files)
    text = cli("inspect", next(iter(files))).out
    assert "pip install tensorrt==10.3.0" in text
    assert ("tritonserver" in text) == has_containers


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        ({"src/run.py": LOADS}, "loads"),
        ({"run.py": "import os, ultralytics.utils"}, "loads"),
        ({"run.py": '"""\nimport ultralytics\n"""'}, "fails"),
        ({"export.py": LOADS, "run.py": RAW}, "fails"),
        ({"export.py": LOADS, "run.py": "file.seek(4 + int.from_bytes(file.read(4), 'little'))\n" + RAW}, "loads"),
    ],
)
def test_a_project_that_imports_ultralytics_loads_its_exports(check, files, verdict):
    write({"det.engine": EXPORT, **files})
    assert check("--tensorrt 10.3.0.26 --gpu T4").verdict == verdict


@pytest.mark.parametrize(
    ("options", "script", "notes"),
    [
        ("--tensorrt 10.3.0.26", RAW, 1),
        ("--tensorrt 10.3.0.26", "# trt.init_libnvinfer_plugins(logger, '')\n" + RAW, 1),
        ("--tensorrt 10.3.0.26", "trt.init_libnvinfer_plugins(logger, '')\n" + RAW, 0),
        ("--triton 24.08", RAW, 0),
    ],
)
def test_an_application_must_register_stock_plugins(check, options, script, notes):
    write({"a.engine": plan("10.3.0.26", "7.5", plugins=["EfficientNMS_TRT"]), "app.py": script})
    run = check(f"{options} --gpu T4")
    assert (len(run.findings("plugin-missing", "note")), run.verdict) == (notes, "loads")


def deepstream(lines):
    c_library("libparser.so", code="int parse_boxes(void) { return 1; } int _Z10parse_masksv(void) { return 1; }")
    config = f"[property]\nmodel-engine-file=a.engine\ncustom-lib-path=libparser.so\n{lines}\n"
    write({"a.engine": ENGINE, "pgie.txt": config})


@pytest.mark.parametrize(
    ("lines", "fix"),
    [
        ("parse-bbox-func-name=parse_boxes", None),
        ("parse-bbox-func-name=other", "parse-bbox-func-name=parse_boxes"),
        ("parse-bbox-func-name=other\nnetwork-type=100", None),
        ("parse-classifier-func-name=other\nis-classifier=1", "custom-lib-path"),
    ],
)
def test_the_parser_must_be_exported(check, lines, fix):
    deepstream(lines)
    run = check("--deepstream 7.1 --gpu T4")
    assert run.verdict == ("fails" if fix else "loads")
    assert [fix in finding["fix"] for finding in run.findings("library-missing")] == [True] * bool(fix)


def test_a_parser_with_a_mangled_name_needs_c_linkage(check):
    deepstream("parse-bbox-func-name=parse_mask")
    assert 'extern "C"' in check("--deepstream 7.1 --gpu T4").findings("library-missing")[0]["fix"]


@pytest.mark.parametrize(("name", "verdict"), [("parse_boxes", "loads"), ("other", "unknown")])
def test_the_lock_records_the_parser(check, cli, name, verdict):
    deepstream(f"parse-bbox-func-name={name}")
    cli("lock")
    os.remove("libparser.so")
    assert check("--deepstream 7.1 --gpu T4").verdict == verdict


@pytest.mark.parametrize(
    ("options", "severities", "verdict"),
    [
        ("--image nvcr.io/nvidia/l4t-jetpack:r36.4.0 --jetpack 6.2", [], "loads"),
        ("--image nvcr.io/nvidia/l4t-jetpack:r36.4.0 --jetpack 6.0", ["warning"], "unknown"),
        ("--image nvcr.io/nvidia/l4t-jetpack:r36.4.0 --jetpack 5.1.2", ["error"], "fails"),
        ("--image nvcr.io/nvidia/l4t-jetpack:r36.4.0 --jetpack 7.2", ["warning"], "unknown"),
        ("--deepstream 7.1 --jetpack 6.1", [], "loads"),
        ("--deepstream 7.1 --jetpack 5.1.2", ["error"], "fails"),
        ("--deepstream 7.0 --jetpack 6.1", ["warning"], "fails"),
        ("--image nvcr.io/nvidia/tensorrt:24.08-py3 --jetpack 6.1", ["warning"], "fails"),
    ],
)
def test_a_runtime_is_held_to_its_jetson_host(check, options, severities, verdict):
    write({"a.engine": JETSON})
    run = check(f"{options} --gpu Orin")
    assert ([each["severity"] for each in run.findings("stack-mismatch")], run.verdict) == (severities, verdict)


def test_an_unknown_host_is_refused(check):
    write({"a.engine": JETSON})
    assert check("--deepstream 7.1 --jetpack banana").status == 2


def test_a_raw_loader_is_seen_among_more_files_than_are_read_unfiltered(check, monkeypatch):
    monkeypatch.setattr(search, "MAX_UNFILTERED_FILES", 0)
    write({"det.engine": EXPORT, "export.py": LOADS, "run.cpp": "runtime->deserializeCudaEngine(data, size);"})
    assert check("--tensorrt 10.3.0.26 --gpu T4").verdict == "fails"


def test_another_projects_program_does_not_vouch_for_an_export(check):
    write({".git/": "", "a/trtcheck.toml": "", "a/det.engine": EXPORT, "b/trtcheck.toml": "", "b/run.py": LOADS})
    assert check("a --tensorrt 10.3.0.26 --gpu T4").verdict == "fails"

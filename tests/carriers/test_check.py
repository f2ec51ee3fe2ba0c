"""Carriers in a check: finding them, who serves them, and each loader's rules."""

import hashlib
import json
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import carriers
from tests.support.bucket import served_bucket
from tests.support.plans import plan
from trtcheck.checker import search as model_files
from trtcheck.formats.carriers import catalog
from trtcheck.formats.engines import engines_in
from trtcheck.rules.load import loose
from trtcheck.rules.loading import check_load
from trtcheck.storage.source import Memory
from trtcheck.targets.environment import Environment
from trtcheck.targets.target import Deployment, Target

GOOD, OLD = plan("10.3.0.26", "8.9"), plan("8.6.1.6", "8.9")
TARGET, TRITON = "--tensorrt 10.3.0.26 --gpu L4", "--triton 24.08 --gpu L4"
CHECKPOINT = carriers.checkpoint({"weight": [1.0]})
CACHED = "TensorrtExecutionProvider_TRTKernel_graph_main_2446903033560239399_0_0_sm89.engine"
METADATA = json.dumps({"description": "Ultralytics YOLO", "task": "detect"}).encode()
PREFIXED = struct.pack("<I", len(METADATA)) + METADATA + GOOD


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def served(run):
    return {engine["path"]: engine["verdict"] for engine in run.json["engines"] if engine["served"]}


@pytest.mark.parametrize(
    ("name", "writer"),
    [
        ("a.pth", carriers.torch2trt),
        ("a.weights", carriers.torch2trt),
        ("a.ts", carriers.torchscript),
        ("a.pt2", carriers.exported_program),
        ("a.onnx", carriers.context_model),
        ("assets/trt-serialized-engine.Op_0", carriers.tf_trt_asset),
    ],
)
def test_a_stale_plan_fails_with_its_loaders_fix(check, name, writer):
    write({name: writer(OLD)})
    run = check(TARGET)
    assert run.verdicts == {name: "fails"}
    (finding,) = run.findings("version-mismatch")
    assert finding["member"] == run.json["engines"][0]["member"] is not None
    assert "again" in finding["fix"]
    assert "trtcheck rebuild" not in finding["fix"]


def test_each_plan_is_an_engine(check, cli):
    write({"a.onnx": carriers.context_model(GOOD, OLD), "b.engine": GOOD})
    engines = {(each["member"], each["verdict"]) for each in check(TARGET).json["engines"]}
    assert engines == {("node_0", "loads"), ("node_1", "fails"), (None, "loads")}
    assert "a.onnx [node_1]" in cli(*TARGET.split()).out


def test_ordinary_files_get_no_word(check):
    write({f"web/engine{number}.ts": "export const a = 1;\n" for number in range(200)})
    write({f"web/{number}.ts": "export const a = 1;\n" for number in range(200)})
    write({"a.pt": CHECKPOINT, "a.onnx": carriers.context_model(), "z/a.pth": carriers.torch2trt(GOOD)})
    run = check(TARGET)
    assert run.verdicts == {"z/a.pth": "loads"}
    assert run.findings() == []
    assert run.json["skipped"] == []


def test_a_pointer_that_is_named_like_a_carrier_is_listed(check):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
    write({"net_trt.pt": pointer, "net.pt": pointer, "a.engine": GOOD})
    assert [each["path"] for each in check(TARGET).json["skipped"]] == ["net_trt.pt"]


def test_a_bucket_is_opened_up_to_a_limit_that_is_said(check, monkeypatch):
    monkeypatch.setattr(model_files, "MAX_REMOTE_FILES", 5)
    with served_bucket(monkeypatch) as bucket:
        bucket.put({f"repo/runs/{number:03}.pt": CHECKPOINT for number in range(15)})
        bucket.put({"repo/runs/z_trt.pt": carriers.torch2trt(GOOD), "repo/z/net.bin": GOOD})
        run = check(f"{bucket.address}/repo {TARGET} --strict")
    assert {Path(path).name for path in run.verdicts} == {"z_trt.pt", "net.bin"}
    assert run.status == 1
    assert "this one and 9 more were not opened" in run.findings(severity="warning")[0]["message"]


def test_a_carrier_past_a_limit_is_a_warning_or_unknown(check, monkeypatch):
    monkeypatch.setattr(catalog, "MAX_MEMBERS", 1)
    write({"a.onnx": carriers.context_model(GOOD, GOOD), "b.engine": GOOD})
    assert "more than the 1 plans" in check(TARGET).findings(severity="warning")[0]["message"]
    assert check(f"a.onnx {TARGET}").verdict == "unknown"


@pytest.mark.parametrize("is_pointer", [False, True])
def test_the_lock_stands_in_for_a_carrier(check, cli, is_pointer):
    content = carriers.torch2trt(OLD)
    write({"a.pth": content})
    assert cli("lock").status == 0
    Path("a.pth").unlink()
    if is_pointer:
        oid = hashlib.sha256(content).hexdigest()
        write({"a.pth": f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"})
    assert check(TARGET).verdicts == {"a.pth": "fails"}


@pytest.mark.parametrize(
    ("config", "name", "writer"),
    [
        ('backend: "pytorch"', "model.pt", carriers.torchscript),
        ('backend: "pytorch" default_model_filename: "net.zip"', "net.zip", carriers.torchscript),
        ('backend: "pytorch" cc_model_filenames {key: "8.9" value: "l4.pt"}', "l4.pt", carriers.torchscript),
        ('platform: "onnxruntime_onnx"', "model.onnx", carriers.context_model),
        ('backend: "onnxruntime"', "model.onnx/model.onnx", carriers.context_model),
        ('platform: "tensorflow_savedmodel"', "model.savedmodel/assets/trt-serialized-engine.a", carriers.tf_trt_asset),
    ],
)
def test_other_backends_serve_the_latest_versions_plans(check, config, name, writer):
    tensors = 'input {name: "a" data_type: TYPE_FP32 dims: 7} output {name: "b" data_type: TYPE_FP32 dims: 7}'
    write({"models/net/config.pbtxt": f"{config} {tensors}"})
    write({f"models/net/1/{name}": writer(OLD), f"models/net/2/{name}": writer(GOOD)})
    run = check(f"models {TRITON}")
    assert served(run) == {f"models/net/2/{name}": "loads"}
    assert run.errors == []
    assert served(check("models --triton 25.01 --gpu L4")) == {f"models/net/2/{name}": "fails"}


@pytest.mark.parametrize("name", ["model.onnx", "notes.txt"])
def test_an_ordinary_or_absent_model_is_quiet(check, name):
    write({"models/net/config.pbtxt": 'backend: "onnxruntime"', f"models/net/1/{name}": carriers.context_model()})
    run = check(f"models {TRITON}")
    assert run.verdicts == {}
    assert run.findings() == []


def test_carriers_are_found_in_a_bucket(check, monkeypatch):
    with served_bucket(monkeypatch) as bucket:
        bucket.put({"repo/net/1/model.pt": carriers.torchscript(OLD), "repo/plain/1/model.pt": CHECKPOINT})
        assert served(check(f"{bucket.address}/repo {TRITON}")) == {f"{bucket.address}/repo/net/1/model.pt": "fails"}


def test_the_tensorrt_backend_takes_no_carrier(check):
    write({"models/net/1/model.plan": carriers.context_model(GOOD, GOOD)})
    run = check(f"models {TRITON}")
    assert run.errors == ["not-a-plan"]
    assert [engine["member"] for engine in run.json["engines"]] == [None]


def test_another_backend_takes_no_bare_plan(check):
    write({"models/net/1/model.onnx": GOOD})
    assert check(f"models {TRITON}").errors == ["config-mismatch"]


def test_a_prefix_is_fine_only_for_ultralytics(check):
    write({"a.engine": PREFIXED, "models/net/1/model.plan": PREFIXED})
    assert check(f"a.engine {TARGET}").errors == ["wrapped-plan"]
    write({"requirements.txt": "ultralytics==8.3.0\n"})
    assert check(f"a.engine {TARGET}").errors == []
    assert check(f"models {TRITON}").errors == ["wrapped-plan"]


@pytest.mark.parametrize(
    ("fields", "errors"),
    [
        ({}, []),
        ({"gpu": "8.6"}, ["gpu-mismatch"]),
        ({"gpu": "8.6", "any_gpu": True}, []),
        ({"platform": "windows_x86_64"}, ["platform-mismatch"]),
        ({"abi": "4"}, []),  # the target's release is not known
    ],
)
def test_torch_tensorrt_checks_what_it_recorded(check, fields, errors):
    write({"a.ts": carriers.torchscript(GOOD, **fields)})
    assert check(TARGET).errors == errors


@pytest.mark.parametrize(("release", "errors"), [("2.5.0", []), ("2.7.0", ["version-mismatch"]), ("", [])])
def test_the_abi_is_compared_where_the_release_is_known(release, errors):
    (engine,) = engines_in("a.ts", Memory(carriers.torchscript(GOOD, abi="6")))
    target = Target(deployment=Deployment(frameworks=(("torch-tensorrt", release),)))
    findings = check_load(loose(engine, Environment(target)))
    assert [finding.rule.id for finding in findings if finding.severity == "error"] == errors


def test_a_gpu_is_refused_once(check):
    write({"a.ts": carriers.torchscript(GOOD)})
    assert check("--tensorrt 10.3.0.26 --gpu T4").errors == ["gpu-mismatch"]


def test_torch_tensorrt_allows_no_host_code(check):
    write({"a.ts": carriers.torchscript(plan("10.3.0.26", "8.9", lean=True))})
    assert check(f"{TARGET} --allow-host-code").errors == ["runtime-mode"]


@pytest.mark.parametrize(
    "files",
    [
        {CACHED: OLD},
        {"frozen.pb": carriers.tf_trt_graph(OLD)},
        {"cache/0a1b/blob.bin": pickle.dumps({"serialized_engine": OLD})},
    ],
)
def test_what_is_built_again_only_warns(check, files):
    write(files)
    run = check(TARGET)
    assert run.status == 0
    assert run.warnings == ["version-mismatch"]
    assert run.verdict == "unknown"


def test_a_named_file_is_judged_strictly_and_once(check):
    write({"m/a.onnx": carriers.context_model(f"./{CACHED}", CACHED), f"m/{CACHED}": OLD})
    run = check(TARGET)
    assert run.verdicts == {f"m/{CACHED}": "fails"}
    assert [finding["severity"] for finding in run.findings("version-mismatch")] == ["error"]


@pytest.mark.parametrize("name", ["gone.engine", "../b.engine", "/b.engine", "C:\\b.engine", "oci:b.engine"])
def test_a_name_that_leads_to_no_engine_is_missing(check, name):
    write({"m/a.onnx": carriers.context_model(name), "b.engine": GOOD})
    run = check(f"m {TARGET}")
    assert run.errors == ["engine-missing"]
    assert run.verdict == "fails"


def test_damage_is_reported_once(check):
    write({"a.onnx": carriers.context_model(GOOD, GOOD)[:-3]})
    assert check(TARGET).errors == ["corrupt-file"]


def test_bare_plans_import_no_carrier():
    write({"a.engine": GOOD, "LICENSE": "Some text.\n", "app.ts": "let a;\n"})
    command = [sys.executable, "-X", "importtime", "-m", "trtcheck", *TARGET.split(), "--platform", "linux-x86_64"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "carriers.catalog" not in done.stderr

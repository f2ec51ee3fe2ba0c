"""Whole-process times, measured side by side. docs/performance.md gives the method and the figures.

python -m tests.tools.benchmark [--plans DIRECTORY] [--project DIRECTORY] [NAME...]
"""

import argparse
import itertools
import json
import os
import random
import resource
import shlex
import shutil
import statistics
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.images import BASE_LABEL
from tests.support.object_server import ObjectServer, point_clients_at
from tests.support.plans import IMAGES, LOGITS, Hole, plan, write_plan
from tests.support.registry import running_registry
from tests.support.tools import write
from tests.tools import large_carriers

BIN = Path(sys.executable).parent
TRTCHECK = str(BIN / "trtcheck")
TARGET = ["--triton", "23.10", "--gpu", "L4"]
CONFIG = """platform: "tensorrt_plan"
max_batch_size: 16
input [ { name: "images" data_type: TYPE_FP32 dims: [ 3, 8, 8 ] } ]
output [ { name: "logits" data_type: TYPE_FP32 dims: [ 10 ] } ]
"""
DOCKERFILE = """FROM nvcr.io/nvidia/tritonserver:23.10-py3
COPY models /models
CMD ["tritonserver", "--model-repository=/models"]
"""
BASE_FILES = {
    "opt/tritonserver/TRITON_VERSION": "2.39.0\n",
    "opt/tritonserver/backends/tensorrt/libtriton_tensorrt.so": "stand-in",
    "opt/tritonserver/bin/tritonserver": "stand-in",
    "usr/lib/x86_64-linux-gnu/libnvinfer.so.8": "stand-in",
    "var/lib/dpkg/status": "Package: libnvinfer8\nStatus: install ok installed\nVersion: 8.6.1.6-1+cuda12.0\n\n",
}
BASE_VARIABLES = [
    "TRT_VERSION=8.6.1.6",
    "CUDA_VERSION=12.2.2.009",
    "TRITON_SERVER_VERSION=2.39.0",
    "NVIDIA_TRITON_SERVER_VERSION=23.10",
]
EXAMPLE = Path(__file__).absolute().parents[2] / "docs" / "example"
# A child starts with its parent's peak memory, so a small process in between does the measuring.
PEAK = (
    "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss, "
    "file=sys.stderr)"
)
# The command, with or without the readers of builds. patch() fails if one of them is renamed.
SWITCHED = """
import sys
from unittest.mock import patch
from trtcheck.cli.main import main
from trtcheck.discovery import discover, pipelines, scripts
if sys.argv.pop(1) == "without":
    patch.object(discover._Found, "_builds", lambda _: ((), ())).start()
    patch.object(discover, "_with_readmes", lambda discovery, *_, **__: discovery).start()
    patch.object(discover, "_mentions_tensorrt", lambda _: False).start()
    patch.object(pipelines, "handles", lambda *_: False).start()
    patch.object(scripts, "mentions_a_builder", lambda _: False).start()
main()
"""
EXPLAIN_STRING = """
import sys, tracemalloc, trtcheck
log = open("words.log").read(int(sys.argv[1]))
trtcheck.explain("")
tracemalloc.start()
trtcheck.explain(log)
print(round(tracemalloc.get_traced_memory()[1] / 1e6))
"""
PYTHON_BUILDER = """import tensorrt as trt

def build():
    builder = trt.Builder(trt.Logger())
    network, config = builder.create_network(), builder.create_builder_config()
    with open("engine{number}.plan", "wb") as file:
        file.write(builder.build_serialized_network(network, config))
"""


def cpu_clock():
    """Other work on the machine hardly changes this."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def seconds(commands, rounds, reset=None, clock=cpu_clock):
    """The median of each command. They take turns, so that a busy moment slows all alike."""
    times = [[] for _ in commands]
    for _ in range(rounds + 1):
        for command, taken in zip(commands, times, strict=True):
            if reset:
                reset()
            start = clock()
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            taken.append(clock() - start)
    return [statistics.median(taken[1:]) for taken in times]


def megabytes(command):
    run = subprocess.run([sys.executable, "-c", PEAK, *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    return f"{int(run.stderr) / (1e6 if sys.platform == 'darwin' else 1e3):.0f} MB"


def compare(title, ours, theirs, rounds=20, reset=None, clock=cpu_clock):
    mine, other = seconds([ours, theirs], rounds, reset, clock)
    print(f"{title}: {mine / other:.2f}  ({mine:.3f} s against {other:.3f} s)")


def repository(count):
    engine = plan()
    for number in range(count):
        version = Path(f"r{count}", f"m{number}", "1")
        version.mkdir(parents=True, exist_ok=True)
        (version / "model.plan").write_bytes(engine)
        (version.parent / "config.pbtxt").write_text(CONFIG)
    return [TRTCHECK, f"r{count}", *TARGET]


def start_up(_):
    compare("10 models / python -c pass", repository(10), [sys.executable, "-c", "pass"], 40)
    if (BIN / "polygraphy").exists():
        compare("10 models / polygraphy --version", repository(10), [BIN / "polygraphy", "--version"], 40)


def inspect(arguments):
    plans = arguments.plans
    if plans is None:
        print("inspect: give a directory of real plans with --plans")
        return
    files = sorted(path for path in plans.glob("*.plan") if not path.name.startswith("edited"))
    size = sum(path.stat().st_size for path in files)
    copies = [shutil.copy(path, f"{n}-{path.name}") for n in range(-(-150_000_000 // size)) for path in files]
    for each in (files, copies):
        title = f"inspect / sha256sum, {len(each)} plans, {sum(map(os.path.getsize, each)) / 1e6:.0f} MB"
        compare(title, [TRTCHECK, "inspect", *each], ["sha256sum", *each])


def large_plan(_):
    huge, small = ([TRTCHECK, write_plan(f"{size}.plan", weights=Hole(size)), *TARGET] for size in (10 << 30, 6000))
    compare("10 GiB plan / 7 KB plan", huge, small, 40)
    print(f"memory for the 10 GiB plan: {megabytes(huge)}")


def many_models(_):
    compare("10,000 models / 1,000 models", repository(10_000), repository(1000), 3)


def services(count):
    for number in range(count):
        home = Path(f"s{count}", f"service{number}")
        write_plan(home / "models/m/1/model.plan")
        (home / "models/m/config.pbtxt").write_text(CONFIG)
        (home / "Dockerfile").write_text(DOCKERFILE)
    return [TRTCHECK, f"s{count}", "--gpu", "L4"]


def many_services(_):
    compare("1,000 services / 100 services", services(1000), services(100), 3)


def pools(count):
    """50 models, which every target serves."""
    repository(50)
    shutil.copytree("r50", f"t{count}/models")
    target = 'triton = "23.10"\ngpus = ["L4"]\nmodel_repositories = ["models"]\n'
    Path(f"t{count}/trtcheck.toml").write_text("".join(f"[targets.pool{n}]\n{target}" for n in range(count)))
    return f"t{count}"


def upgrades(_):
    def upgrade(*arguments):
        """It ends with 1, because the engines need a rebuild."""
        return ["sh", "-c", '"$@"; test $? = 1', "sh", TRTCHECK, "upgrade", *arguments, "--to", "24.08"]

    many, few = (upgrade(*services(count)[1:]) for count in (300, 30))
    compare("upgrade of 300 services / 30, CPU time", many, few, 3)
    compare("upgrade of 50 targets / 5, CPU time", upgrade(pools(50)), upgrade(pools(5)), 3)


def other_commands(_):
    def reset():
        for count in (30, 300):
            Path(f"s{count}/trtcheck.lock").unlink(missing_ok=True)

    def commands(count):
        home = services(count)[1]
        Path(home, ".git").mkdir()
        plans = sorted(map(str, Path(home).glob("*/models/m/1/model.plan")))
        api = [sys.executable, "-c"]
        return {
            "check": [TRTCHECK, home, "--gpu", "L4"],
            "lock": [TRTCHECK, "lock", home],
            "inspect": [TRTCHECK, "inspect", *plans],
            "check()": [*api, f"import trtcheck as t; t.check({home!r}, t.Target(gpus=['L4']))"],
            "read_plan()": [*api, "import sys, trtcheck; list(map(trtcheck.read_plan, sys.argv[1:]))", *plans],
        }

    many, few = commands(300), commands(30)
    for name in many:
        compare(f"{name}, 300 services / 30, CPU time", many[name], few[name], 1, reset)


def mixed_project(count):
    """Source files of ten kinds, 50 to a directory and about 1 KB each, around one service."""
    kinds = {
        "py": "def scale(values):\n    return [2 * v for v in values]\n",
        "js": "export const scale = (values) => values.map((v) => 2 * v);\n",
        "ts": "export const scale = (values: number[]) => values.map((v) => 2 * v);\n",
        "go": "func scale(value int) int { return 2 * value }\n",
        "sh": 'cp "$SOURCE/report.csv" "$DESTINATION/report.csv"\n',
        "yaml": "- name: report\n  retries: 3\n  owner: platform\n",
        "json": '{"name": "report", "retries": 3, "owner": "platform"}\n',
        "md": "The report is written every night, and kept for a week.\n",
        "txt": "The report is written every night, and kept for a week.\n",
        "jpg": "\x01\0JFIF" * 8,
    }
    files = {
        f"team{number // 5000}/package{number // 50}/file{number}.{extension}": text * 20
        for number, (extension, text) in zip(range(count), itertools.cycle(kinds.items()))
    }
    service = {"models/m/config.pbtxt": CONFIG, "models/m/1/model.plan": plan(), "Dockerfile": DOCKERFILE}
    write({**files, **service}, f"mono{count}")
    Path(f"mono{count}/.git").mkdir()
    return f"mono{count}"


def monorepo(_):
    def reset():
        shutil.rmtree(f"{large}/models/m/2", ignore_errors=True)

    small, large = mixed_project(10_000), mixed_project(100_000)
    commands = [
        [TRTCHECK, small, "--gpu", "L4"],
        [TRTCHECK, large, "--gpu", "L4"],
        [TRTCHECK, "add", write_plan("new.plan", weights=Hole(7000)), f"{large}/models/m", "--gpu", "L4"],
        ["find", large, "-type", "f", "-printf", "%s\n"],
    ]
    tenth, check, add, find = seconds(commands, 3, reset)
    print(f"check of 100,000 source files / find, CPU time: {check / find:.2f}  ({check:.3f} s against {find:.3f} s)")
    print(f"the same / 10,000 files: {check / tenth:.2f}")
    print(f"add there / check: {add / check:.2f}")


def large_dockerfile(_):
    commands = []
    for size in (4_000_000, 400_000):
        steps = "".join(f"RUN touch step{number:07} >> /var/log/build.log\n" for number in range(size // 44))
        dockerfile = DOCKERFILE.replace("COPY", f"{steps}COPY")
        write({"models/m/config.pbtxt": CONFIG, "models/m/1/model.plan": plan(), "Dockerfile": dockerfile}, f"d{size}")
        commands.append([TRTCHECK, f"d{size}", "--gpu", "L4"])
    compare("a Dockerfile of 4 MB / 400 KB, CPU time", *commands, 1)


def large_project(arguments):
    if arguments.project is None:
        print("large_project: give a checkout of kserve with --project")
        return
    ours = [TRTCHECK, arguments.project, "--allow-empty", "--absent-engines", "unknown"]
    compare(f"{arguments.project.name} / the README's example", ours, [TRTCHECK, EXAMPLE], 5)


def builds(arguments):
    if arguments.project is None:
        print("builds: give a checkout of kserve with --project")
        return
    options = [arguments.project, "--allow-empty", "--absent-engines", "unknown"]
    whole, without = ([sys.executable, "-c", SWITCHED, switch, *options] for switch in ("with", "without"))
    compare(f"{arguments.project.name} / the same without builds, CPU time", whole, without, 7)


def python_project(count):
    """Files of 150 lines. One in ten builds an engine."""
    filler = "".join(
        f"\ndef scale{number}(values):\n    return [{number} * v for v in values]\n" for number in range(50)
    )
    files = {
        f"package{number // 50}/module{number}.py": PYTHON_BUILDER.format(number=number) * (number % 10 == 0) + filler
        for number in range(count)
    }
    model = {"models/m/config.pbtxt": CONFIG, "models/m/1/model.plan": plan(), "Dockerfile": DOCKERFILE}
    write({**files, **model, "requirements.txt": "tensorrt==8.6.1"}, f"p{count}")
    command = [TRTCHECK, f"p{count}", "--gpu", "L4"]
    report = json.loads(subprocess.run([*command, "--format", "json"], stdout=subprocess.PIPE, check=True).stdout)
    assert len(report["builds"]) == count // 10
    return command


def python_files(_):
    none, few, many = seconds([python_project(count) for count in (0, 500, 5000)], 3)
    print(f"5,000 Python files / 500, CPU time: {many / few:.2f}  ({many:.3f} s against {few:.3f} s)")
    print(f"the same, less the {none:.3f} s that none take: {(many - none) / (few - none):.2f}")


def lock(_):
    repository(1000)
    for checkout in ("whole", "locked"):
        shutil.copytree("r1000", f"{checkout}/r1000")
        Path(checkout, ".git").mkdir()
    from_files, from_lock = ([TRTCHECK, f"{checkout}/r1000", *TARGET] for checkout in ("whole", "locked"))
    subprocess.run([TRTCHECK, "lock", "locked/r1000"], stdout=subprocess.DEVNULL, check=True)
    for version in Path("locked/r1000").glob("*/1"):
        shutil.rmtree(version)
    compare("1,000 engines from a lock / from their files", from_lock, from_files)
    large = write_plan("large/a.plan", weights=Hole(2 << 30))
    locking = ["sh", "-c", f"rm -f trtcheck.lock && {shlex.quote(TRTCHECK)} lock large"]
    compare("locking 2 GiB / sha256sum", locking, ["sha256sum", large], 3)


def search(_):
    kinds = {
        "node_modules/package{}": "js",
        "data/images/{}": "jpg",
        "data/labels/{}": "txt",
        "venv/lib/module{}": "py",
    }
    for place, extension in kinds.items():
        for number in range(25_000):
            path = Path("project", place.format(number // 50), f"{number}.{extension}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("x")
    Path("project/venv/pyvenv.cfg").touch()
    for name in ("project", "bare"):
        write_plan(f"{name}/models/m/1/model.plan")
    whole, bare, find = seconds([[TRTCHECK, "project", *TARGET], [TRTCHECK, "bare", *TARGET], ["find", "project"]], 20)
    print(f"100,000 unrelated files / find: {(whole - bare) / find:.2f}  ({whole - bare:.3f} s against {find:.3f} s)")
    print(f"the same with start-up: {whole / find:.2f}")


def explain(_):
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(5000)]
    kinds = {
        "a server's log": lambda: (
            f"{chance.choice(words[:40])}.cc:{chance.randrange(900)}] request {chance.getrandbits(64):x} "
            f"for model {chance.choice(words[:30])}, state {chance.choice(words[:5])}, batch size "
            f"{chance.randrange(64)}"
        ),
        "lines that never repeat": lambda: " ".join(chance.choices(words, k=12)),
    }
    for title, text in kinds.items():
        block = "".join(f"I0804 14:46:{chance.random() * 60:09.6f} 1 {text()}\n" for _ in range(400_000)).encode()
        with open("big.log", "wb") as log:
            while log.tell() < 10**9:
                log.write(block)
            log.write(b"Version tag does not match. Note: Current Version: 238, Serialized Engine Version: 236\n")
        command = [TRTCHECK, "explain", "big.log"]
        taken, count_lines = seconds([command, ["grep", "-ci", "version tag", "big.log"]], 5)
        speed = os.path.getsize("big.log") / taken / 1e6
        print(
            f"explain 1 GB, {title}: {speed:.0f} MB/s, {taken / count_lines:.1f} times grep -ci, {megabytes(command)}"
        )


def explain_words(_):
    """No line and hardly a word comes twice, and no branch on a letter can be predicted."""
    chance, alphabet = random.Random(0), (string.ascii_lowercase + " " * 5).encode()
    letters = bytes(alphabet[value % len(alphabet)] for value in range(256))
    with open("words.log", "wb") as log:
        log.writelines(chance.randbytes(79).translate(letters) + b"\n" for _ in range(1_250_000))
    command, grep = [TRTCHECK, "explain", "words.log"], ["sh", "-c", "grep -ci 'version tag' words.log >count; true"]
    compare("explain 100 MB of random words / grep -ci, CPU time", command, grep, 7)
    print(f"its memory: {megabytes(command)}")
    for count in (12_500, 125_000, 1_250_000):
        added = subprocess.run([sys.executable, "-c", EXPLAIN_STRING, str(count * 80)], capture_output=True, check=True)
        print(f"Python's allocations for explain() on a string of {count * 80 / 1e6:.0f} MB: {int(added.stdout)} MB")


def push_image(registry, name, base_step):
    """A base of 1 GiB that does not compress, under a model and 5 MB of an application."""

    def umoci(command, *arguments):
        subprocess.run(["umoci", command, "--image", "layout:v1", *arguments], check=True)

    chance = random.Random(0)
    write(BASE_FILES, "base")
    with open("base/usr/lib/x86_64-linux-gnu/libcublas.so.12", "wb") as library:
        for _ in range(1024):
            library.write(chance.randbytes(1 << 20))
    write({"models/m/config.pbtxt": CONFIG, "models/m/1/model.plan": plan(), "app/data": chance.randbytes(5_000_000)})
    subprocess.run(["umoci", "init", "--layout", "layout"], check=True)
    umoci("new")
    shutil.move("base/opt/tritonserver", "tritonserver")  # NVIDIA copies it after the label
    umoci("insert", "--rootless", "base", "/")
    umoci("config", "--history.created_by", base_step, *(f"--config.env={each}" for each in BASE_VARIABLES))
    umoci("insert", "--rootless", "tritonserver", "/opt/tritonserver")
    umoci("insert", "--rootless", "app", "/app")
    umoci("insert", "--rootless", "models", "/models")
    umoci("config", "--config.cmd=tritonserver", "--config.cmd=--model-repository=/models")
    address = registry.push("layout", name)
    shutil.rmtree("base")
    shutil.rmtree("tritonserver")
    shutil.rmtree("layout")
    return address


def image(_):
    def reset():
        shutil.rmtree("cache", ignore_errors=True)
        shutil.rmtree("copy", ignore_errors=True)

    def downloads(command):
        before = len(registry.downloads())
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return registry.downloads()[before:]

    def checking(address):
        return [shutil.which("env"), f"XDG_CACHE_HOME={Path.cwd()}/cache", TRTCHECK, address, "--gpu", "L4"]

    with running_registry("registry") as registry:
        address = push_image(registry, "app:v1", base_step=BASE_LABEL)
        ours = checking(address)
        theirs = [
            "skopeo",
            "--insecure-policy",
            "copy",
            "--src-no-creds",
            "--src-tls-verify=false",
            address,
            "dir:copy",
        ]
        compare("an image / skopeo copy", ours, theirs, 3, reset, time.perf_counter)
        mine, other = (sum(size for _, size in downloads(command)) for command in (ours, theirs))
        print(f"its share of the bytes: {mine / other:.2%}  ({mine:,} against {other:,})")
        layers = {layer["digest"] for layer in json.loads(Path("copy/manifest.json").read_text())["layers"]}
        again = [path for path, _ in downloads(ours) if path.rpartition("/")[2] in layers]
        print(f"layers fetched by a second run: {len(again)}")

        reset()
        address = push_image(registry, "app:unmarked", base_step="ENV TRT_VERSION=8.6.1.6")
        before = len(registry.downloads())
        memory = megabytes(checking(address))
        fetched = sum(size for _, size in registry.downloads()[before:])
        print(f"memory where no base is known, and {fetched / 1e6:,.0f} MB are read: {memory}")


def carriers(_):
    for write_file in (large_carriers.checkpoint, large_carriers.onnx_model):
        path = write_file()
        print(f"share of a 5 GB {path} that is read to rule it out: {large_carriers.share_read(path):.4%}")
        os.remove(path)
    for name in ("trained", "bare"):
        write_plan(f"{name}/models/m/1/model.plan")
    for number in range(1000):
        large_carriers.checkpoint(f"trained/runs/epoch{number}.pt", tensors=100, tensor_size=64)
    trained, bare = ([TRTCHECK, name, *TARGET] for name in ("trained", "bare"))
    compare("with 1,000 checkpoints / without", trained, bare, 5)
    engine = write_plan("large.plan", weights=Hole(10**9))
    for write_carrier in (large_carriers.as_base64, large_carriers.as_latin1, large_carriers.as_onnx):
        path = write_carrier(engine)
        command = [TRTCHECK, path, "--tensorrt", "8.6.1.6", "--gpu", "L4"]
        report = json.loads(subprocess.run([*command, "--format", "json"], stdout=subprocess.PIPE).stdout)
        verdicts = [each["verdict"] for each in report["engines"]]
        print(f"memory for a 1 GB plan in {path}: {megabytes(command)}  (verdict: {', '.join(verdicts)})")
        os.remove(path)


def write_trained(path, tensors, shape, seed):
    """A model that has the tensors of CONFIG, and matrices with random weights. Gives those weights in FP16."""
    import numpy as np
    import onnx

    from tests.support.builds import write_onnx

    model, chance = onnx.load(write_onnx(path, [IMAGES, LOGITS])), np.random.default_rng(seed)
    matrices = [chance.standard_normal(shape, "f4") / 50 for _ in range(tensors)]
    for number, values in enumerate(matrices):
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, f"w{number}"))
        model.graph.node.append(onnx.helper.make_node("MatMul", ["images", f"w{number}"], [f"y{number}"]))
    onnx.save(model, path, save_as_external_data=True, location=f"{Path(path).name}.data")
    return b"".join(values.astype("f2").tobytes() for values in matrices)


def dry_run(path):
    command = [TRTCHECK, "rebuild", path, "--triton", "24.08", "--gpu", "L4", "--dry-run"]
    assert b"agree: " in subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return command


def weights(_):
    """The plan is filled up with other weights, which is slower to search than zeros or noise."""
    filler = write_trained("filler/other.onnx", 50, (1024, 1024), 1)
    shutil.rmtree("filler")
    write_plan("net.plan", weights=write_trained("net.onnx", 400, (256, 512), 0) + filler * 9)
    command = dry_run("net.plan")
    compare("the weights search in 1 GB / sha256sum, CPU time", command, ["sha256sum", "net.plan"], 1)
    print(f"its memory: {megabytes(command)}")


def many_rebuilds(_):
    for count in (50, 500):
        for number in range(count):
            held = write_trained(f"b{count}/onnx/m{number}.onnx", 4, (32, 32), number)
            write(
                {f"m{number}/config.pbtxt": CONFIG, f"m{number}/1/model.plan": plan(weights=held)}, f"b{count}/models"
            )
    compare("a dry run of 500 models / 50 models, CPU time", dry_run("b500"), dry_run("b50"), 2)


def far_bucket(_):
    """The requests' time one after another is their number times the delay, with nothing for the work."""

    def reset():
        Path("trtcheck.lock").unlink(missing_ok=True)
        server.requests.clear()

    repository(150)
    with ObjectServer(Path.cwd()) as server, pytest.MonkeyPatch.context() as patch:
        point_clients_at(server.url, patch, Path.cwd())
        # As a real store does, it keeps connections open.
        patch.setattr(server.RequestHandlerClass, "protocol_version", "HTTP/1.1")
        patch.setattr(server.RequestHandlerClass, "disable_nagle_algorithm", True)
        server.sizes, server.delay = server.sizes().copy, 0.03
        Path("empty/.git").mkdir(parents=True)
        patch.chdir("empty")
        for scheme in ("s3", "gs"):
            for name, options in (("check", TARGET), ("lock", [])):
                command = [TRTCHECK, name, f"{scheme}://bucket/r150", *options]
                (taken,) = seconds([command], 3, reset, time.perf_counter)
                count = len(server.requests)
                print(
                    f"{name}, 150 models in {scheme}:// / its {count} requests in turn: "
                    f"{taken / (count * server.delay):.2f}  ({taken:.3f} s against {count * server.delay:.3f} s)"
                )


def main():
    every = (start_up, inspect, large_plan, many_models, many_services, large_project, lock, search, explain, image)
    more = (far_bucket, explain_words, carriers, builds, python_files, weights, many_rebuilds)
    benchmarks = {each.__name__: each for each in (*every, upgrades, other_commands, monorepo, large_dockerfile, *more)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(benchmarks)}; default all")
    parser.add_argument("--plans", type=lambda path: Path(path).absolute(), help="a directory of real plans")
    parser.add_argument("--project", type=lambda path: Path(path).absolute(), help="a large real project")
    arguments = parser.parse_args()
    for name in arguments.names or benchmarks:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            benchmarks[name](arguments)
            os.chdir(BIN)


if __name__ == "__main__":
    main()

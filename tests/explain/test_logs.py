import io
import json
import os
import textwrap
import tracemalloc

import pytest

import trtcheck
from tests.explain.samples import LIBRARY, TAGS
from tests.support.plans import plan
from tests.support.tools import run_process, windows_lacks, write
from trtcheck.explainer import passages
from trtcheck.explainer.run import explain_stream

REFUSAL = f'E0804 1 logging.cc:40] "{TAGS.format(238, 236)}"'
FAILED = (
    "E0804 1 model_lifecycle.cc:641] failed to load '{}' version 1: Internal: unable to load plan file to auto "
    "complete config: /m"
)
LOADING, LOADED = (
    "I0804 1 model_lifecycle.cc:472] loading: {}:1",
    "I0804 1 model_lifecycle.cc:839] successfully loaded '{}'",
)
LOG = [
    "NVIDIA Release 24.07 (build 1)",
    LOADING.format("a"),
    REFUSAL,
    FAILED.format("a"),
    "Collecting metrics for GPU 0: Tesla T4",
]
MAGIC = "Serialization assertion magicTagRead == kMAGIC_TAG failed.Magic tag does not match"
FILLER = b"I0804 14:46:20.816988 1 http_server.cc:4580] HTTP request: 2 /v2/models/a/infer\n"


def explain(*lines):
    return trtcheck.explain("\n".join(lines))


def summary(explanation):
    return [(finding.rule, finding.facts.get("model")) for finding in explanation.findings]


ARRIVALS = {
    "plain": lambda: "\n".join(LOG),
    "CRLF": lambda: "\r\n".join(LOG),
    "colours": lambda: "\n".join(f"\x1b[31m{line.replace('238', chr(27) + '[1m238')}\x1b[0m" for line in LOG),
    "compose": lambda: "\n".join(f"\x1b[36mtriton-1  | \x1b[0m{line}\nweb-1     | hello" for line in LOG),
    "kubernetes": lambda: "\n".join(f"[pod/t-1/server] 2024-08-04T14:46:20.859823Z {line}" for line in LOG),
    "JSON lines": lambda: "\n".join(json.dumps({"log": f"{line}\n", "stream": "stderr"}) for line in LOG),
    "PowerShell": lambda: "\r\n".join(LOG).encode("utf-16"),
    "invalid bytes": lambda: b"\xff\xc3\n".join(line.encode() for line in LOG),
    "run together": lambda: " ".join(LOG),
    "wrapped at spaces": lambda: "\n".join(part for line in LOG for part in textwrap.wrap(line, 47)),
    "wrapped anywhere": lambda: "\n".join(
        line[start : start + 72] for line in LOG for start in range(0, len(line), 72)
    ),
}


@pytest.mark.parametrize("arrival", ARRIVALS.values(), ids=ARRIVALS)
def test_logs_as_they_really_arrive(arrival):
    explanation = trtcheck.explain(arrival())
    assert explanation.outcome == "failed"
    assert summary(explanation) == [("version-mismatch", "a")]
    assert explanation.findings[0].facts["container"] == "24.07"


@pytest.mark.usefixtures("typed_into_sh")
def test_both_ways_out_and_the_harmless_line():
    explanation = explain(*LOG)
    assert "trtcheck rebuild ENGINE --triton 24.07 --gpu 'Tesla T4'" in explanation.findings[0].fix
    assert "23.04 to 24.04" in explanation.findings[0].fix
    assert explanation.findings[0].line == 3
    assert [line.line for line in explanation.harmless] == [4]


def test_a_zero_tag_is_narrowed_by_the_banner():
    assert "from 8.2 to 10.5" in explain(TAGS.format(0, 43)).findings[0].message
    assert explain("NVIDIA Release 22.05", TAGS.format(0, 43)).findings[0].facts["runtime_tensorrt"] == ["8.2.5.1"]


def test_raw_version_bytes_survive_a_prefix_on_the_next_line():
    lines = LIBRARY.format("10.15.1.29", "\n.\r.\x03.\t").split("\n")
    assert explain(*(f"triton-1  | {line}" for line in lines)).findings[0].facts["engine_tensorrt"] == ["10.13.3.9"]


def test_a_message_cut_across_rows_of_the_status_table():
    rows = [
        "| a | 1 | UNAVAILABLE: Not found: unable to load shared library: libnvinf |",
        "|   |   | er.so.8: cannot open shared object file    |",
        "| b | 1 | READY |",
    ]
    explanation = explain(*rows)
    assert summary(explanation) == [("library-missing", "a")]
    assert explanation.ready_models == ("b",)
    assert explanation.findings[0].facts["library"] == "libnvinfer.so.8"


def test_models_that_load_side_by_side_are_kept_apart():
    other = "expecting compute 7.5 got compute 8.6"
    explanation = explain(
        *map(LOADING.format, "abc"), REFUSAL, other, FAILED.format("a"), FAILED.format("b"), LOADED.format("c")
    )
    assert summary(explanation) == [("version-mismatch", "a"), ("gpu-mismatch", "b")]
    assert explanation.ready_models == ("c",)


def test_one_cause_in_two_models_is_reported_once():
    explanation = explain(*(line for name in "ab" for line in (LOADING.format(name), REFUSAL, FAILED.format(name))))
    assert summary(explanation) == [("version-mismatch", "a")]
    assert explanation.findings[0].facts["models"] == ["a", "b"]


def test_server_runs_are_kept_apart():
    explanation = explain(*LOG, "NVIDIA Release 22.05", LOADING.format("a"), TAGS.format(205, 213), FAILED.format("a"))
    assert [finding.facts["container"] for finding in explanation.findings] == ["22.05", "24.07"]
    assert len(explain(*LOG, *LOG).findings) == 1
    mended = explain(*LOG, "NVIDIA Release 23.10", LOADING.format("a"), LOADED.format("a"))
    assert mended.outcome == "healthy"
    assert mended.findings[0].severity == "warning"


@pytest.mark.parametrize(
    ("lines", "outcome"),
    [
        ([LOADED.format("a")], "healthy"),
        (
            [
                "WARNING: CUDA Minor Version Compatibility mode ENABLED.",
                "[[Forward compatibility was attempted on non supported HW cuInit()=804]]",
            ],
            "healthy",
        ),
        (["CUDA driver version is insufficient for CUDA runtime version", LOADED.format("a")], "healthy"),
        (["Cuda Runtime (out of memory)", "Skipping tactic 3", "&&&& PASSED TensorRT.trtexec"], "healthy"),
        ([LOADED.format("a"), "failed to load 'b' version 1: Internal: ModuleNotFoundError"], "unrecognised"),
        (["CUDA lazy loading is not enabled.", "Traceback (most recent call last):"], "unrecognised"),
        (["hello"], "unrecognised"),
        ([], "unrecognised"),
    ],
)
def test_healthy_is_not_the_same_as_unrecognised(lines, outcome):
    assert explain(*lines).outcome == outcome


def test_the_tao_command_is_corrected_and_its_key_never_echoed(cli):
    weights = (
        "count of 9408 weights in kernel, but kernel dimensions (7,7) with 1 input channels, 64 output channels "
        "and 1 groups"
    )
    log = (
        "$ tao-converter a.etlt -k s3cr3t-key \\\n -d 1x3x544x960,8x3x544x960,16x3x544x960 -e a.plan\n"
        f"using s3cr3t-key: {weights}"
    )
    run = cli("explain", f"{log}\nUffParser: Parser error: conv1\nplease check the encoding key")
    assert 'tao-converter a.etlt -k "$TAO_KEY" -e a.plan -d 3,544,960 -m 16' in run.out
    assert "the key is right" in run.out
    assert "s3cr3t" not in run.out + cli("explain", log, "--format", "json").out
    assert "-k tlt_encode" in cli("explain", log.replace("s3cr3t-key", "tlt_encode")).out


@pytest.mark.parametrize(
    ("content", "rule"),
    [
        (plan(metadata={}), "wrapped-plan"),
        ("version https://git-lfs", "not-a-plan"),
        (plan()[:-1], "corrupt-file"),
        (plan(), "version-mismatch"),
    ],
    ids=["wrapped", "pointer", "cut", "sound"],
)
def test_the_engine_settles_what_the_log_cannot(cli, content, rule):
    write({"a.plan": content})
    assert len(cli("explain", MAGIC, "--format", "json").findings()[0]["alternatives"]) == 3
    (finding,) = cli("explain", MAGIC, "--engine", "a.plan", "--format", "json").findings()
    assert finding["rule"] == rule
    assert finding["alternatives"] == []


def test_a_target_option_settles_too(cli):
    (finding,) = cli(
        "explain", "CUDA initialization failure with error: 35", "--driver", "470.82", "--format", "json"
    ).findings()
    assert finding["rule"] == "driver-too-old"
    assert finding["alternatives"] == []
    assert cli("explain", TAGS.format(239, 236), "--triton", "24.10", "--format", "json").findings()[0]["facts"][
        "runtime_tensorrt"
    ] == ["10.5.0.18"]


def test_a_file_a_pipe_and_a_missing_path(cli):
    write({"my log.txt": REFUSAL})
    assert "version-mismatch" in cli("explain", "my log.txt").out
    assert "version-mismatch" in run_process("explain", input=REFUSAL).stdout
    assert cli("explain", "absent.log").status == 2


@windows_lacks("pseudo-terminals")
def test_it_does_not_wait_on_a_terminal():
    controller, terminal = os.openpty()
    run = run_process("explain", stdin=terminal)
    os.close(controller), os.close(terminal)
    assert run.returncode == 2
    assert "docker logs" in run.stderr


@pytest.mark.parametrize("shift", range(-120, 1, 20))
def test_a_message_on_the_edge_of_a_block_keeps_its_line_number(shift):
    before = FILLER * (3 * passages.BLOCK // len(FILLER) - 2)
    padding = b"x" * (3 * passages.BLOCK - len(before) + shift) + b"\n"
    (finding,) = trtcheck.explain(before + padding + REFUSAL.encode() + b"\n" + FILLER * 9000).findings
    assert finding.line == before.count(b"\n") + 2
    assert finding.facts["engine_tag"] == 236


@pytest.mark.parametrize(("line", "is_read"), [(b"a skill", False), (b"7 Killed", True), (b"7 Kil\nled", True)])
def test_a_cue_that_turns_up_by_chance_does_not_have_its_passage_read(line, is_read):
    stream = io.BytesIO(FILLER * 9000 + line + b"\n" + FILLER * 9000)
    read = [text for passage in passages.PassageFilter([b"Killed"]).passages(stream) for text in passage.lines]
    assert (line.splitlines()[0] in read) == is_read


@pytest.mark.parametrize("unit", [FILLER, b"x" * 80, REFUSAL.encode() + b"\n"], ids=["requests", "one line", "errors"])
def test_memory_does_not_grow_with_the_log(unit):
    stream = io.BytesIO(unit * (40_000_000 // len(unit)) + REFUSAL.encode())
    tracemalloc.start()
    explanation = explain_stream(stream)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(explanation.findings) == 1
    assert peak < 20_000_000


def test_a_model_that_was_ready_before_its_failure_has_not_survived_it():
    found = [
        trtcheck.explain("\n".join([LOADING.format("a"), *lines]))
        for lines in ([LOADED.format("a"), LOADING.format("a"), REFUSAL], [REFUSAL, LOADED.format("a")])
    ]
    assert [each.outcome for each in found] == ["failed", "healthy"]

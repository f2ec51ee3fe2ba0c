"""Dockerfiles, scripts and Makefiles, and which of their containers are servers."""

from pathlib import Path

import pytest

from tests.support.tools import write
from trtcheck.discovery import dockerfile, scripts
from trtcheck.discovery.project import ProjectFiles, UnreadableError
from trtcheck.discovery.service import Service
from trtcheck.discovery.targets import as_targets
from trtcheck.storage.stores import Storage

TRITON = "nvcr.io/nvidia/tritonserver"
OLD, NEW = f"{TRITON}:23.10-py3", f"{TRITON}:24.10-py3"
RUN = f"docker run -v $PWD/models:/models {NEW} tritonserver --model-repository=/models"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ProjectFiles(".", Storage())


def targets(project, files):
    """Those of the first file."""
    write(files)
    path, text = next(iter(files.items()))
    reader = next(reader for reader in (scripts, dockerfile) if reader.handles(path, text))
    return [each for service in reader.read(path, text, project) for each in as_targets(service, project)]


@pytest.mark.parametrize(
    "middle",
    [
        'RUN python3 -c "print(1<<n)"',
        'RUN python3 -c "print(1 << n)"',
        "RUN cat <<<hello",
        "RUN echo $((1 << n))",
        'RUN ["sh", "-c", "cat <<EOF"]',
        "ENV A <<B",
        "RUN python3 << EOF\nfrom os import path\nEOF",
        "RUN <<-'END-1' cat \\\n  >/a\n\tFROM x\n\tEND-1",
        'RUN cat <<A <<"B"\nB\nA\nFROM x\n B\nB',
        "COPY <<EOF /a.py\nfrom os import path\nEOF",
    ],
)
def test_heredocs_hide_only_their_own_lines(project, middle):
    found = targets(project, {"triton_Dockerfile": f"FROM {OLD} AS build\n{middle}\nFROM {NEW}\n{middle}\n"})
    assert [target.image for target in found] == [NEW]
    assert [(each.origin, each.image) for each in project.left_out] == [("triton_Dockerfile:1", OLD)]


def test_an_unterminated_heredoc_is_refused(project):
    with pytest.raises(UnreadableError, match="no line ends its heredoc"):
        targets(project, {"Dockerfile": f"FROM {OLD}\nRUN <<EOF\nFROM {NEW}"})


def test_the_escape_directive_may_follow_another(project):
    (target,) = targets(project, {"Dockerfile": f"# syntax=docker/dockerfile:1\n# escape=`\nFROM `\n {NEW}"})
    assert target.image == NEW


def test_a_stage_inherits_arguments(project):
    (target,) = targets(project, {"Dockerfile": f"FROM {NEW} AS a\nARG P=/a.so\nFROM a\nENV LD_PRELOAD=$P"})
    assert target.deployment.preload == ("/a.so",)


def test_a_final_test_stage_does_not_hide_the_server(project):
    text = f"FROM {NEW} AS prod\nCMD tritonserver --model-store=/m\nFROM prod AS test\nCMD pytest"
    assert [target.triton_args for target in targets(project, {"Dockerfile": text})] == ["--model-store=/m"]


@pytest.mark.parametrize("first", ["COPY . /src", "COPY models /src/models", "COPY models/m /src/models/m"])
def test_models_are_followed_through_a_stage(project, first):
    text = f"FROM alpine AS files\n{first}\nFROM {NEW}\nCOPY --from=files /src/models /models"
    (target,) = targets(project, {"Dockerfile": text, "models/m/config.pbtxt": ""})
    assert target.deployment.host_path("/models/m", project.storage) == "models/m"


@pytest.mark.parametrize(
    "line",
    [
        "COPY backends/own /opt/tritonserver/backends/own",
        "COPY backends /opt/tritonserver/backends",
        "COPY --from=other /out/own backends/own",
        "RUN cp -r /tmp/own /opt/tritonserver/backends/",
        "RUN <<EOF\nmkdir /opt/tritonserver/backends/own\nEOF",
    ],
)
def test_installed_backends(project, line):
    (target,) = targets(project, {"Dockerfile": f"FROM {NEW}\n{line}", "backends/own/model.py": ""})
    assert target.deployment.backends == ("own",)


@pytest.mark.parametrize(
    ("line", "replaces"),
    [
        ("COPY lib/ /usr/lib/x86_64-linux-gnu/", True),
        ("COPY --from=oss /TensorRT/build/out /usr/lib/x86_64-linux-gnu", True),
        ("RUN ln -sf /a/libnvinfer_plugin.so.8 /usr/lib/", True),
        ("RUN cd /src/TensorRT/build && cmake .. && make install", True),
        ("RUN cd /src/opencv && make install", False),
        ("COPY lib/ /backup/", False),
    ],
)
def test_a_replaced_plugin_library_is_a_doubt(project, line, replaces):
    (target,) = targets(project, {"Dockerfile": f"FROM {NEW}\n{line}", "lib/libnvinfer_plugin.so.8": ""})
    assert any("libnvinfer_plugin" in doubt for doubt in target.deployment.doubts) == replaces


def test_a_maze_of_links_is_refused(project):
    for number in range(10):
        Path(f"l{number}").symlink_to(".")
    with pytest.raises(UnreadableError, match="COPY matches more than"):
        targets(project, {"Dockerfile": f"FROM {NEW}\nCOPY {'l*/' * 12} /m"})


@pytest.mark.parametrize(
    "line",
    [
        f"ID=$({RUN})",
        f"ID=`{RUN}`",
        f'ID="$({RUN})"'.replace("$PWD", '"$(pwd)"').replace(" -v", " \\\n -v"),
        f"sudo -u me timeout 60 {RUN} >log 2>&1",
        f"retry 3 {RUN}",
        f"ssh gpu '{RUN}'",
        f'bash -c "{RUN}"',
        RUN.replace("docker", "$DOCKER"),
        RUN.replace("docker", "docker --context gpu"),
        f'ARGS=(\n -v "$PWD/models:/models" # it\'s here\n)\ndocker run "${{ARGS[@]}}" {RUN[RUN.index(NEW) :]}',
        f"(( a = 1 << b ))\nX=$(cat <<END\nit's\nEND\n)\n{RUN}",
    ],
)
def test_docker_run_wherever_it_stands(project, line):
    (target,) = targets(project, {"serve": f"#!/usr/bin/env bash\n{line}\n"})
    assert target.image == NEW
    assert target.triton_args == "--model-repository=/models"
    assert target.deployment.mounts == (("models", "/models"),)


@pytest.mark.parametrize("here", ["$(PWD)", "$(CURDIR)", "$(shell pwd)", "$$PWD", "$$(pwd)", "$(abspath .)"])
def test_makefile(project, here):
    text = f"IMAGE = {TRITON}:$(TAG)-py3\nTAG := \\\n 24.10# now\nTAG ?= 23.10\nserve: a\n"
    text += f"\t@docker run -v {here}/models:/models \\\n\t  ${{IMAGE}}\n"
    (target,) = targets(project, {"Makefile": text})
    assert target.image == NEW
    assert target.origins["image"] == "Makefile:7"
    assert target.deployment.mounts == (("models", "/models"),)


@pytest.mark.parametrize("head", ["T = 23.10\nifdef A\nT = 24.10\nendif", "T = $(T)$(T)", "T = $(shell cat v)"])
def test_a_make_variable_without_one_value_is_unknown(project, head):
    (target,) = targets(project, {"Makefile": f"{head}\nserve:\n\tdocker run {TRITON}:$(T)-py3"})
    assert "names the image" in target.deployment.unknown_runtime


def test_containers_past_the_limit_are_unknown(project):
    found = targets(project, {"run.sh": f"{RUN}\n" * (scripts.MAX_CONTAINERS + 5)})
    assert "more than 100 times" in found[-1].deployment.unknown_runtime


@pytest.mark.parametrize(
    "script",
    [
        "chown -R 1000 /opt/tritonserver\nexec tritonserver --a=1",
        "sudo chown -R 1000 /opt/tritonserver\nmpirun -n 1 /opt/tritonserver/bin/tritonserver --a=1 &\nsleep infinity",
        'exec tritonserver "$@"',
    ],
)
def test_the_server_is_the_program_of_a_command(project, script):
    text = f'FROM {NEW}\nCOPY start /start\nCMD ["/start", "--a=1"]'
    (target,) = targets(project, {"Dockerfile": text, "start": f"#!/bin/sh\n{script}"})
    assert target.triton_args == "--a=1"


def test_a_start_script_written_by_a_heredoc(project):
    (target,) = targets(project, {"Dockerfile": f"FROM {NEW}\nCOPY <<E /a.sh\ntritonserver --a=1\nE\nCMD /a.sh"})
    assert target.triton_args == "--a=1"


def test_a_start_script_that_calls_itself_is_a_doubt(project):
    (target,) = targets(project, {"Dockerfile": f"FROM {NEW}\nCOPY a.sh /\nCMD /a.sh", "a.sh": "/a.sh\n" * 2000})
    assert "calls itself" in target.deployment.doubts[0]


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        (" sleep infinity", "only waits"),
        (" sh -c 'chown -R 1 /opt/tritonserver; tail -f /dev/null'", "only waits"),
        (" bash -c 'python3 export.py && trtexec --onnx=a'", "runs trtexec"),
        ("-sdk", "SDK"),
    ],
)
def test_other_containers_are_skipped_with_a_reason(project, rest, reason):
    assert targets(project, {"run.sh": f"docker run {NEW}{rest}"}) == []
    assert reason in project.left_out[0].reason


def test_an_interactive_container_is_a_target(project):
    (target,) = targets(project, {"run.sh": f"docker run -it -v ./models:/models {NEW} bash"})
    assert target.deployment.doubts == ()


def test_an_unknown_image_is_a_target_only_if_it_runs_the_server(project):
    (target,) = targets(project, {"run.sh": "docker run $METRICS --config.file=a\ndocker run ours:1 tritonserver"})
    assert "ours:1" in target.deployment.unknown_runtime


def test_secrets_are_masked_and_the_check_stays_possible(project):
    command = ["tritonserver", "--model-repository", "/models", "--http-restricted-api=a:key=swordfish"]
    secrets = {"swordfish", "/models", "24.10"}
    service = Service("a", f"swordfish.example/{NEW}", {"image": "a:1"}, command=command, secrets=secrets)
    target = next(iter(as_targets(service, project)), None)
    assert target.image == f"***.example/{NEW}"
    assert target.triton_args == "--model-repository /models '--http-restricted-api=a:key=***'"


@pytest.mark.parametrize(
    "script",
    [
        "a() { a; a; }\na",
        "".join(f"f{n}() {{ f{n + 1}; f{n + 1}; }}\n" for n in range(60)) + "f0",
        "for a in 1 2 3 4; do\n" * 30 + "done\n" * 30,
        "if a; then\n" * 3000 + "fi\n" * 3000,
        ". ./run.sh",
    ],
    ids=["recursion", "doubling", "loops", "branches", "reads itself"],
)
def test_a_script_that_would_run_for_ever_is_read_to_its_end(project, script):
    first, *others = targets(project, {"run.sh": f"{script}\n{RUN}\n"})
    assert first.image == NEW
    assert all("is not read" in target.deployment.unknown_runtime for target in others)


def test_a_macro_that_calls_itself_is_unknown(project):
    text = f"f = $(call f)$(call f)$(call f)\nserve:\n\tdocker run {TRITON}:$(call f)-py3"
    (target,) = targets(project, {"Makefile": text})
    assert target.deployment.unknown_runtime


def test_a_function_that_the_caller_chooses_is_read_with_the_last_values(project):
    text = f'serve() {{ docker run {TRITON}:$TAG-py3; }}\nTAG=24.10\n"$@"'
    assert [target.image for target in targets(project, {"run.sh": text})] == [NEW]


def test_each_arm_of_a_branch_has_its_own_value(project):
    run = f"docker run {TRITON}:$TAG-py3"
    text = f"case $1 in\n a) TAG=24.10; {run} ;;\n b|c) TAG=23.10; {run} ;;\nesac\n{run}"
    tags = [target.image.partition(":")[2] for target in targets(project, {"run.sh": text})]
    assert tags == ["24.10-py3", "23.10-py3", "24.10-py3", "23.10-py3", "${TAG}-py3"]


def test_an_assignment_after_the_or_operator_may_not_happen(check):
    write({"run.sh": "TAG=24.08\nls a || TAG=23.10\ndocker run nvcr.io/nvidia/tritonserver:$TAG-py3"})
    assert [target["container"] for target in check("--show-targets").json["targets"]] != ["23.10"]


def test_values_of_one_branch_stay_together(project):
    arms = "if ls a; then TAG=24.10; DIR=new; else TAG=23.10; DIR=old; fi\nls b && FLAG=--rm"
    text = f"{arms}\nIMAGE={TRITON}:$TAG-py3\ndocker run $FLAG -v $PWD/$DIR:/models $IMAGE"
    found = targets(project, {"run.sh": text})
    assert [(each.image[-9:-4], each.deployment.mounts[0].host) for each in found] == [
        ("24.10", "new"),
        ("23.10", "old"),
    ]
    assert all("one of several" in each.deployment.doubts[0] for each in found)


def test_a_branch_that_changes_nothing_that_counts_leaves_no_doubt(project):
    (target,) = targets(project, {"run.sh": f"tty && FLAG=-it\ndocker run $FLAG {NEW}"})
    assert target.deployment.doubts == ()


def test_too_many_candidates_are_unknown_and_keep_the_options_that_all_share(project):
    flags = "".join(f'ls {n} && O="$O -e A{n}=1"\n' for n in range(6))
    tags = "".join(f"ls {n} && TAG=24.0{n}\n" for n in range(1, 10))
    found = targets(project, {"run.sh": f'O="-v $PWD/m:/m"\n{flags}{tags}docker run $O {TRITON}:$TAG-py3'})
    assert any("TAG depends on the branch" in (each.deployment.unknown_runtime or "") for each in found)
    assert {each.deployment.mounts for each in found} == {(("m", "/m"),)}


def test_each_start_of_the_server_in_a_start_script_is_a_target(project):
    start = "if ls a; then M=a; else M=b; fi\nexec tritonserver --model-repository=/$M"
    found = targets(project, {"Dockerfile": f'FROM {NEW}\nCOPY go.sh /go.sh\nCMD ["/go.sh"]', "go.sh": start})
    assert [each.triton_args for each in found] == ["--model-repository=/a", "--model-repository=/b"]

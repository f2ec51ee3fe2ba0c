"""`loads` and exit status 0 are a claim about the whole project."""

import os
import shutil

import pytest

from tests.support.plans import plan
from tests.support.tools import PLAN_CONFIG, run_process, windows_lacks, write

IMAGE = "nvcr.io/nvidia/tritonserver"
MODEL = {"models/m/config.pbtxt": PLAN_CONFIG, "models/m/1/model.plan": plan()}


def compose(release, arguments=""):
    return (
        f"services:\n  server:\n    image: {IMAGE}:{release}-py3\n    volumes: [./models:/models]\n"
        f"    command: tritonserver --model-repository=/models {arguments}\n"
    )


def manifest(release, name="server"):
    return (
        f"kind: Pod\nmetadata: {{name: {name}}}\nspec:\n  containers:\n  - image: {IMAGE}:{release}-py3\n"
        "    args: [tritonserver, --model-repository=/models]\n"
    )


@pytest.fixture
def project():
    write({**MODEL, ".git/": "", "compose.yaml": compose("23.10"), "trtcheck.toml": 'gpus = ["L4"]\n'})


@pytest.mark.usefixtures("project")
class TestInAProject:
    @pytest.mark.parametrize("name", ["infra/main.tf", "job.nomad", "launch.py", "stack.ts", "task.json", "x.future"])
    def test_a_release_in_a_file_that_no_reader_knows(self, check, name):
        write({name: f'\nimage = "{IMAGE}:24.07-py3"\n'})
        run = check("--strict")
        assert run.status == 1
        assert [(f["path"], f["line"]) for f in run.findings("target-conflict")] == [(name, 2)]
        assert check("--strict --triton 23.10").status == 0

    @pytest.mark.parametrize(
        ("name", "text"),
        [
            ("README.md", f"We left {IMAGE}:22.12-py3."),
            ("main.tf", f"# was {IMAGE}:22.12-py3"),
            ("main.go", f"x := 1 // was {IMAGE}:22.12-py3"),
            ("tool.py", f'"""Run it in\n{IMAGE}:22.12-py3\n"""'),
            ("main.tf", f'client = "{IMAGE}:22.12-py3-sdk"'),
            ("main.tf", f'image = "{IMAGE}:23.10-py3"'),
        ],
    )
    def test_prose_comments_clients_and_the_same_release_are_no_conflict(self, check, name, text):
        write({name: text})
        assert check("--strict").status == 0

    @pytest.mark.parametrize(
        "settings", ['triton = "23.10"', '[targets.prod]\ntriton = "23.10"', 'tensorrt = "8.6.1.6"']
    )
    def test_settings_that_hide_a_bump(self, check, settings):
        write({"trtcheck.toml": f'gpus = ["L4"]\n{settings}'})
        assert check("--strict").status == 0
        write({"compose.yaml": compose("24.07")})
        assert [(f["path"], f["line"]) for f in check().findings("target-conflict")] == [("compose.yaml", 3)]

    def test_a_target_whose_paths_match_nothing(self, cli, check):
        write({"trtcheck.toml": '[targets.next]\ntriton = "23.10"\npaths = ["modles"]'})
        run = cli()
        assert run.status == 2
        assert "trtcheck.toml:3" in run.err
        assert "modles" in run.err
        write({"trtcheck.toml": '[targets.next]\ntriton = "23.10"\npaths = ["models", "modles"]'})
        assert check().warnings == ["target-conflict"]

    def test_the_settings_of_a_second_project(self, cli, check):
        write({"b/x.plan": plan(), "b/trtcheck.toml": 'triton = "24.07"'})
        run = cli("models", "b")
        assert run.status == 2
        assert "b/trtcheck.toml" in run.err
        run = check()
        assert run.verdicts["b/x.plan"] == "fails"
        assert run.findings("target-conflict") == []

    def test_named_deployments_are_the_only_targets(self, check):
        write({"out.txt": manifest("24.07")})
        run = check("--deployment out.txt")
        assert [target["container"] for target in run.json["targets"]] == ["24.07"]
        assert run.errors == ["version-mismatch"]
        write({"trtcheck.toml": 'deployments = ["out.txt"]'})
        assert check().errors == ["version-mismatch"]

    def test_a_deployment_from_a_pipe(self):
        run = run_process("--deployment", "-", input=manifest("24.07"))
        assert run.returncode == 1
        assert "<stdin>:5" in run.stdout

    @pytest.mark.parametrize(
        ("text", "cause"), [("", "No Triton"), (manifest("24.07") + "  - [", "cannot be read"), (None, "No such")]
    )
    def test_a_named_deployment_must_give_a_target(self, cli, text, cause):
        write({} if text is None else {"out.txt": text})
        run = cli("--deployment", "out.txt")
        assert run.status == 2
        assert cause in run.err

    def test_models_that_are_loaded_on_request_are_served(self, check):
        write({"compose.yaml": compose("24.07", "--model-control-mode=explicit"), "models/notes/": ""})
        assert check().errors == ["version-mismatch"]

    def test_a_model_that_no_target_serves_gets_notes_unless_it_is_named(self, check):
        write({"examples/demo/config.pbtxt": 'name: "other"\n' + PLAN_CONFIG})
        run = check("--strict")
        assert run.status == 0
        assert [f["path"] for f in run.findings("target-conflict", "note")] == ["examples"]
        assert "config-invalid" in check("examples").errors

    def test_identical_containers_are_one_target(self, check):
        write({"k8s/a.yaml": manifest("23.10", "a"), "k8s/b.yaml": manifest("23.10", "b")})
        report = check().json
        assert [target["name"] for target in report["targets"]] == ["server", "a"]
        assert [entry["path"] for entry in report["skipped"]] == ["k8s/b.yaml"]

    @windows_lacks("named pipes in directories")
    def test_a_deployment_file_that_cannot_be_read_is_an_unknown_target(self, check):
        os.mkfifo("compose.prod.yaml")
        assert check("--strict").verdict == "unknown"


@pytest.mark.parametrize(
    "content",
    ['<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "Entry not found", "ftr", "<html>" * 99],
)
def test_a_failed_download_named_like_an_engine(check, content):
    write({"a.engine": content})
    assert check().errors == ["not-a-plan"]


def test_a_dangling_link_and_a_text_named_like_engines(check):
    write({"a.plan": plan(), "trip.plan": "Monday: drive to the coast. Tuesday: swim, and then drive back."})
    os.symlink("gone", "c.engine")
    run = check("--triton 23.10 --gpu L4")
    assert run.verdicts == {"a.plan": "loads", "c.engine": "fails"}
    assert [entry["path"] for entry in run.json["skipped"]] == ["trip.plan"]


@pytest.mark.parametrize(
    ("place", "marker", "verdict"),
    [
        ("asr", "vision/Dockerfile", "loads"),
        ("asr", "vision/pyproject.toml", "unknown"),
        (".", "vision/Dockerfile", "loads"),
        ("docker", "vision/pyproject.toml", "fails"),
        ("server", "vision/notes.txt", "fails"),
    ],
)
def test_a_dockerfile_that_copies_no_models_judges_only_its_own_project(check, place, marker, verdict):
    write(MODEL, "vision")
    write({f"{place}/Dockerfile": f"FROM {IMAGE}:24.07-py3", marker: f"FROM {IMAGE}:23.10-py3" * ("Docker" in marker)})
    assert check("--gpu L4").verdict == verdict


def test_python_packages_are_no_models(check):
    write({"src/billing/billing/model.py": "", "src/tokenise/config.pbtxt": 'backend: "python"'})
    assert [model["name"] for model in check().json["models"]] == ["tokenise"]


def test_a_config_that_lies_among_other_things_is_no_error(check):
    write({"Dockerfile": f"FROM {IMAGE}:24.07-py3", "samples/bert/config.pbtxt": 'name: "bert_large"'})
    assert check().errors == []
    assert "config-invalid" in check("samples").errors


def test_a_model_that_has_only_a_template_is_found(check):
    write({"models/m/config.pbtxt.template": PLAN_CONFIG})
    assert [model["name"] for model in check("--absent-engines unknown").json["models"]] == ["m"]


def test_another_project_of_the_checkout_is_no_conflict(check):
    write({**MODEL, "compose.yaml": compose("23.10"), "trtcheck.toml": 'gpus = ["L4"]'}, "vision")
    write({".git/": "", "speech/main.tf": f'image = "{IMAGE}:24.07-py3"'})
    assert check("vision --strict").status == 0


def test_a_pattern_that_matches_only_locked_models_matches(cli, check):
    write({"models/m/1/model.plan": plan(), "trtcheck.toml": '[targets.a]\ntriton = "24.07"\npaths = ["models/*"]'})
    cli("lock")
    shutil.rmtree("models")
    assert check().errors == ["version-mismatch"]


def test_only_a_target_that_serves_an_engine_decides_its_verdict(check):
    explicit = "--model-repository=models --model-control-mode=explicit --load-model=other"
    targets = f'[targets.a]\ntriton = "23.10"\n[targets.b]\ntriton = "24.08"\ntriton_args = "{explicit}"'
    write({**MODEL, "models/other/1/model.plan": plan("10.3.0.26"), "trtcheck.toml": f'gpus = ["L4"]\n{targets}'})
    (engine,) = (each for each in check().json["engines"] if each["path"] == "models/m/1/model.plan")
    assert (engine["verdict"], list(engine["verdicts"])) == ("loads", ["a"])


def test_an_unserved_engine_repeats_no_fault_of_the_target(check):
    write({**MODEL, "models/m/2/model.plan": plan()})
    run = check("models --triton 23.10 --gpu L4", "--triton-args=--no-such-option")
    assert [finding["severity"] for finding in run.findings("config-invalid")] == ["error"]


@pytest.mark.parametrize(("mounted", "images"), [("./models", ["23.10"]), ("../a/models", ["23.10", "24.08"])])
def test_a_sibling_projects_server_counts_only_if_it_may_serve_this_one(check, mounted, images):
    for project, release, mount in (("a", "23.10", "./models"), ("b", "24.08", mounted)):
        server = f"image: nvcr.io/nvidia/tritonserver:{release}-py3, volumes: ['{mount}:/models']"
        command = "command: tritonserver --model-repository=/models"
        files = {"trtcheck.toml": 'gpus = ["L4"]', "compose.yaml": f"services: {{{project}: {{{server}, {command}}}}}"}
        write({**files, "models/m/config.pbtxt": PLAN_CONFIG, "models/m/1/model.plan": plan()}, project)
    write({".git/": ""})
    assert [each["container"] for each in check("a --show-targets").json["targets"]] == images
    assert check("a").verdict == ("loads" if len(images) == 1 else "fails")


def sibling_server(arguments):
    server = "image: nvcr.io/nvidia/tritonserver:24.08-py3, volumes: ['./models:/models']"
    compose = f"services: {{b: {{{server}, command: tritonserver {arguments}}}}}"
    write({"trtcheck.toml": "", "compose.yaml": compose, "models/m/config.pbtxt": PLAN_CONFIG}, "b")


def test_a_sibling_projects_server_that_may_serve_this_one_from_a_volume_is_judged(check):
    sibling_server("--model-repository=/volume/vision")
    write({".git/": "", "a/trtcheck.toml": 'gpus = ["L4"]'})
    write({"config.pbtxt": PLAN_CONFIG, "1/model.plan": plan()}, "a/vision/m")
    assert check("a").verdict == "fails"


def test_a_sibling_projects_server_does_not_vouch_for_a_release_that_this_one_names(check):
    sibling_server("--model-repository=/models")
    write({".git/": "", "a/trtcheck.toml": 'gpus = ["L4"]', "a/main.tf": 'image = "tritonserver:24.08-py3"'})
    write({"config.pbtxt": PLAN_CONFIG, "1/model.plan": plan()}, "a/models/m")
    assert check("a").warnings == ["target-conflict"]


@pytest.mark.parametrize("spoil", [lambda text: f"{text}\0".encode(), lambda text: text.encode("utf-16-le")])
def test_a_server_in_a_file_with_a_nul_byte_is_an_unknown_target(check, spoil):
    compose = "services: {{a: {{image: 'nvcr.io/nvidia/tritonserver:{}-py3'}}}}\n"
    write({"compose.yaml": compose.format("23.10"), "deploy/prod.yaml": spoil(compose.format("24.08"))})
    write({"models/m/config.pbtxt": PLAN_CONFIG, "models/m/1/model.plan": plan()})
    assert check("--gpu L4").verdict == "unknown"

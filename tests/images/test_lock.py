"""Images in the lock, and which registries a run contacts."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.builds import c_library
from tests.support.locks import ENGINE, LOCK, git, lock, statuses
from tests.support.mock_registry import mock_registry
from tests.support.served_images import NEW, OLD, SERVE, model, publish, server_image
from tests.support.tools import write


@pytest.fixture
def registry(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with mock_registry() as server:
        yield server


@pytest.fixture
def reference(registry):
    server_image("../published", version=NEW)
    return publish("../published", registry)


def project(image):
    git("init")
    write({"trtcheck.toml": f'image = "{image}"\ngpus = ["L4"]\n', **model()})


def compose(image):
    service = f"    image: {image}\n    command: {' '.join(SERVE)}\n    volumes: ['./models:/models']\n"
    write({"compose.yaml": f"services:\n  triton:\n{service}", **model()})


@pytest.mark.parametrize("written", ["docker-archive:app.tar", "app.tar"])
def test_an_entry_stands_in_for_its_image(cli, check, monkeypatch, written):
    project(written)
    server_image("app.tar", version=NEW, form="docker-archive")
    measured = check()
    assert statuses(lock(cli), "images") == {"docker-archive:app.tar": "added"}
    assert not lock(cli, "--check").json["written"]
    os.remove("app.tar")
    assert check().findings() == measured.findings()
    assert "entry in trtcheck.lock" in cli("check").out
    assert check("--no-lock").status == 2
    monkeypatch.chdir("models")
    assert check().errors == ["version-mismatch"]


def test_an_image_that_is_present_goes_before_its_entry(cli, check):
    project("oci:app:v1")
    server_image("app", version=NEW)
    lock(cli)
    server_image("app", version=OLD)
    run = check()
    assert run.verdict == "loads"
    assert run.warnings == ["lock-stale"]
    assert cli("lock", "--check").status == 1
    assert statuses(lock(cli), "images") == {"oci:app:v1": "changed"}


def test_an_absent_image_is_kept_until_it_is_pruned(cli):
    project("oci:app:v1")
    server_image("app")
    lock(cli)
    shutil.rmtree("app")
    assert statuses(lock(cli), "images") == {"oci:app:v1": "kept"}
    assert statuses(lock(cli, "--prune"), "images") == {"oci:app:v1": "removed"}


def test_the_entry_has_no_secret_and_no_path_of_this_machine(cli):
    project(f"oci:{Path.cwd().as_posix()}/app:v1")
    secrets = ["--cache-config", "redis,password=s3cr3t", "--http-restricted-api=health:admin=s3cr3t"]
    server_image("app", cmd=[*SERVE, *secrets])
    lock(cli)
    assert "s3cr3t" not in LOCK.read_text()
    assert Path.cwd().as_posix() not in LOCK.read_text()


def test_a_plugin_in_the_image_is_locked_with_it(cli, check):
    project("oci:app:v1")
    write(model(plugins=["Mine_TRT"]))
    library = Path(c_library("../libmine.so", ["Mine_TRT"])).read_bytes()
    server_image("app", {"opt/libmine.so": library}, env={"LD_PRELOAD": "/opt/libmine.so"})
    assert statuses(lock(cli), "libraries") == {"oci:app:v1/opt/libmine.so": "added"}
    shutil.rmtree("app")
    assert check("--strict").verdict == "loads"


def test_a_library_that_the_image_lacks_is_locked_with_it(cli, check):
    project("oci:app:v1")
    library = Path(c_library("../libmine.so", links=[c_library("../libhelper.so")])).read_bytes()
    server_image("app", {"opt/libmine.so": library}, env={"LD_PRELOAD": "/opt/libmine.so"})
    lock(cli)
    shutil.rmtree("app")
    run = check()
    assert set(run.errors) == {"library-missing"}
    assert run.verdict == "fails"


def test_each_platform_has_an_entry(cli, check):
    project("oci:app:v1")
    server_image("app", platforms=("linux/amd64", "linux/arm64"))
    lock(cli)
    added = statuses(lock(cli, "--platform linux-aarch64"), "images")
    assert added == {"oci:app:v1": "kept", "oci:app:v1@linux-aarch64": "added"}
    shutil.rmtree("app")
    assert check("--platform linux-x86_64").verdict == "loads"
    assert check("--platform linux-aarch64").errors == ["platform-mismatch"]


def test_the_engines_of_an_image_stand_for_a_directory(cli, check):
    git("init")
    assert statuses(lock(cli, f"{server_image('../app', model())} --at models")) == {ENGINE: "added"}
    assert check("models --triton 24.08 --gpu L4").verdicts == {ENGINE: "loads"}


def test_a_registry_on_the_command_line_is_read(check, reference):
    write(model())
    assert check(f"--image docker://{reference} --gpu L4").errors == ["version-mismatch"]


@pytest.mark.parametrize("name_it", [lambda reference: project(f"docker://{reference}"), compose])
def test_a_registry_in_a_file_is_read_only_when_asked(cli, check, registry, reference, name_it):
    name_it(reference)
    run = check("--gpu L4")
    assert run.verdict == "unknown"
    assert "trtcheck lock" in run.findings("version-mismatch")[0]["fix"]
    assert not registry.requests
    online = check("--gpu L4 --online")
    assert online.errors == ["version-mismatch"]
    assert online.err == f"trtcheck: contacting {registry.host}\n"
    assert statuses(lock(cli), "images") == {f"docker://{reference}": "added"}
    registry.requests.clear()
    assert check("--gpu L4").errors == ["version-mismatch"]
    assert not registry.requests


def test_an_image_that_cannot_be_fetched_fails_the_command_and_spares_the_engines(cli, registry, reference):
    compose(f"{registry.host}/team/app:gone")
    assert cli("lock", "--prune").status == 2
    assert cli("lock", "--check").status == 2
    assert not LOCK.exists()
    run = cli("lock")
    assert run.status == 2
    assert "compose.yaml:3 names this image" in run.err
    assert "trtcheck.lock now has everything else" in run.err
    assert ENGINE in LOCK.read_text()


def test_an_image_that_cannot_be_fetched_costs_no_other_its_entry(cli, registry, reference):
    compose(reference)
    lock(cli)
    before = LOCK.read_text()
    compose(f"{registry.host}/team/app:gone")
    assert cli("lock").status == 2
    assert LOCK.read_text() == before


def test_the_images_that_can_be_fetched_are_locked_beside_those_that_cannot(cli, registry, reference):
    images = {"first": f"{registry.host}/team/app:gone", "sound": reference, "last": f"{registry.host}/team/app:lost"}
    services = (f"  {name}:\n    image: {image}\n    command: {' '.join(SERVE)}\n" for name, image in images.items())
    write({"compose.yaml": "services:\n" + "".join(services), **model()})
    run = cli("lock")
    assert run.status == 2
    assert "compose.yaml:3 names this image" in run.err
    assert "compose.yaml:9 names this image" in run.err
    assert f"docker://{reference}" in LOCK.read_text()


def test_an_image_that_was_locked_keeps_its_entry_while_its_registry_fails(cli, registry, reference):
    compose(reference)
    lock(cli)
    before = LOCK.read_text()
    registry.manifests.clear()
    assert cli("lock").status == 2
    assert LOCK.read_text() == before


def test_an_image_that_the_matrix_knows_is_not_fetched(cli, registry):
    compose(f"{registry.host}/nvidia/tritonserver:24.08-py3")
    assert not statuses(lock(cli), "images")
    assert not registry.requests


def test_the_base_of_an_image_that_the_project_builds_is_not_taken_for_it(cli, registry, reference):
    write({"Dockerfile": f"FROM {reference}\nRUN apt-get upgrade\nCMD {' '.join(SERVE)}\n", **model()})
    assert not statuses(lock(cli), "images")
    assert not registry.requests

"""References and stored logins. No host that is named here is contacted."""

import json
import os
from base64 import b64encode

import pytest

from tests.support.tools import WINDOWS, calls_of, stand_in, write
from trtcheck.errors import TrtcheckError
from trtcheck.images import references as logins
from trtcheck.images.references import DOCKER_HUB, LoginError, find_login, parse_reference

HOST = "registry.test"
DIGEST = "sha256:" + "ab" * 32
AUTH = {"auth": b64encode(b"$oauthtoken:s3cr3t:more").decode()}
ECHO = "print(json.dumps({'Username': sys.stdin.read(), 'Secret': 's3cr3t'}))"


@pytest.mark.parametrize(
    ("text", "url", "tag"),
    [
        ("ubuntu", "https://registry-1.docker.io/v2/library/ubuntu", "latest"),
        ("ubuntu:24.04", "https://registry-1.docker.io/v2/library/ubuntu", "24.04"),
        ("docker.io/ubuntu", "https://registry-1.docker.io/v2/library/ubuntu", "latest"),
        ("team/app:V1", "https://registry-1.docker.io/v2/team/app", "V1"),
        ("Registry.test:5000/a/b__c/d-e", "https://registry.test:5000/v2/a/b__c/d-e", "latest"),
        (f"registry.test/app:v1@{DIGEST}", "https://registry.test/v2/app", "v1"),
        ("localhost/app", "https://localhost/v2/app", "latest"),
        ("[::1]:5000/app:1", "https://[::1]:5000/v2/app", "1"),
        ("127.0.0.1.test/app", "https://127.0.0.1.test/v2/app", "latest"),
    ],
)
def test_a_reference(text, url, tag):
    reference = parse_reference(text)
    assert reference.url == url
    assert reference.tag == tag


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "names no repository"),
        ("registry.test/App", "lower-case"),
        ("registry.test/a/../b", "names no repository"),
        ("registry.test/app?a=b", "names no repository"),
        ("registry.test/app:", "is not a tag"),
        ("registry.test/app:$TAG", "is not a tag"),
        ("registry.test:99999/app", "host and port"),
        ("https://registry.test/app", "second scheme"),
        ("registry.test/app@sha256:abc", "Only a digest"),
        ("me:s3cr3t@registry.test/app", "docker login"),
    ],
)
def test_a_bad_reference(text, expected):
    with pytest.raises(TrtcheckError, match=expected) as caught:
        parse_reference(text)
    assert "s3cr3t" not in str(caught.value)


@pytest.fixture(autouse=True)
def _own_logins(monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", "docker")
    monkeypatch.setenv("PATH", os.path.abspath("bin"))
    monkeypatch.setenv("XDG_CONFIG_HOME", "config")
    monkeypatch.setenv("XDG_RUNTIME_DIR", "run")
    monkeypatch.setenv("REGISTRY_AUTH_FILE", "auth.json")
    monkeypatch.delenv("DOCKER_AUTH_CONFIG", raising=False)


def configure(**config):
    write({"docker/config.json": json.dumps(config)})


def fault():
    with pytest.raises(LoginError) as caught:
        find_login(HOST)
    assert "s3cr3t" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("key", [HOST, f"https://{HOST}", f"https://{HOST}/v2/"])
@pytest.mark.parametrize("entry", [AUTH, {"username": "$oauthtoken", "password": "s3cr3t:more"}])
def test_a_login_in_the_file(key, entry):
    configure(auths={key: entry})
    login = find_login(HOST)
    assert login.basic == f"Basic {AUTH['auth']}"
    assert "s3cr3t" not in repr(login)


@pytest.mark.parametrize("host", [f"{HOST}:5000", f"a.{HOST}", f"{HOST}.test"])
def test_a_login_is_for_its_own_host(host):
    configure(auths={HOST: AUTH})
    assert find_login(host) is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_in_the_home_directory(monkeypatch, encoding):
    monkeypatch.delenv("DOCKER_CONFIG")
    monkeypatch.setenv("USERPROFILE" if WINDOWS else "HOME", os.getcwd())
    assert find_login(DOCKER_HUB) is None
    write({".docker/config.json": json.dumps({"auths": {"https://index.docker.io/v1/": AUTH}}).encode(encoding)})
    assert find_login(DOCKER_HUB).user == "$oauthtoken"


@pytest.mark.parametrize("file", ["auth.json", "run/containers/auth.json", "config/containers/auth.json"])
def test_podmans_logins(file):
    configure(credsStore="not-installed")
    write({file: json.dumps({"auths": {HOST: AUTH}})})
    assert find_login(HOST).origin == file


def test_a_jobs_variable_comes_first(monkeypatch):
    configure(auths={HOST: AUTH, "other.test": AUTH})
    monkeypatch.setenv("DOCKER_AUTH_CONFIG", json.dumps({"auths": {HOST: AUTH}}))
    assert find_login(HOST).origin == "DOCKER_AUTH_CONFIG"
    assert find_login("other.test").origin == "docker/config.json"
    configure()
    monkeypatch.setenv("DOCKER_AUTH_CONFIG", "{s3cr3t")
    assert "DOCKER_AUTH_CONFIG is not JSON" in fault()


@pytest.mark.parametrize(("repository", "key"), [("a/b/app", "/a/b"), ("a/bc", "/a"), ("c/app", "")])
def test_a_login_is_for_its_own_namespace(repository, key):
    configure(auths={HOST + path: {"username": path, "password": "s3cr3t"} for path in ("/a", "/a/b", "")})
    assert find_login(HOST, repository).user == key


def test_the_hosts_helper_comes_before_the_store_and_the_file():
    own = stand_in("docker-credential-own", ECHO)
    stand_in("docker-credential-store", ECHO)
    configure(credHelpers={HOST: "own"}, credsStore="store", auths={HOST: AUTH, "other.test": AUTH})
    assert find_login(HOST).user == HOST
    assert calls_of(own) == [["get"]]
    assert find_login("other.test").origin == "docker-credential-store"
    assert find_login(DOCKER_HUB).user == "https://index.docker.io/v1/"


def test_the_file_serves_where_the_store_has_nothing():
    stand_in("docker-credential-store", "print('credentials not found in native keychain'); sys.exit(1)")
    configure(credsStore="store", auths={HOST: AUTH})
    assert find_login(HOST).origin == "docker/config.json"


def test_a_helpers_identity_token():
    stand_in("docker-credential-store", "print(json.dumps({'Username': '<token>', 'Secret': 's3cr3t'}))")
    configure(credsStore="store")
    assert find_login(HOST).is_identity_token


def test_a_helpers_name_cannot_be_a_path():
    program = stand_in("program", ECHO, directory="docker-credential-x")
    configure(credsStore="x/program")
    assert "not a plain name" in fault()
    assert not os.path.exists(f"{program}.calls")


@pytest.mark.parametrize(
    ("script", "expected"),
    [("sys.exit('s3cr3t')", "failed with status 1"), ("print('s3cr3t')", "did not answer with a user name")],
)
def test_a_failing_helper(script, expected):
    stand_in("docker-credential-store", script)
    configure(credsStore="store")
    assert expected in fault()


def test_a_helper_that_hangs(monkeypatch):
    monkeypatch.setattr(logins, "HELPER_TIMEOUT", 0.1)
    stand_in("docker-credential-store", "import time; time.sleep(60)")
    configure(credsStore="store")
    assert "did not answer in" in fault()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{\n"auths": s3cr3t', "is not JSON, at line 2"),
        ("[]", "as Docker writes them"),
        ('{"credsStore": 1}', "as Docker writes them"),
        (json.dumps({"auths": {HOST: {"auth": "s3cr3t"}}}), "as Docker writes them"),
    ],
)
def test_a_broken_file(text, expected):
    write({"docker/config.json": text})
    assert expected in fault()

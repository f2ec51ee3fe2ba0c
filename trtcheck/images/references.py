"""An image's name in a registry, and the login and the trust that Docker or Podman has for it."""

import json
import os
import re
import subprocess
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from trtcheck.errors import TrtcheckError, reason
from trtcheck.storage.remote.http import Trust, is_loopback
from trtcheck.text import printable, quoted

DOCKER_HUB = "registry-1.docker.io"
DOCKER_HUB_NAMES = ("docker.io", "index.docker.io", DOCKER_HUB)
DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)

_HOST = re.compile(r"([a-z0-9][a-z0-9_.-]*|\[[0-9a-f:]+\])(:[0-9]{1,5})?")
_COMPONENT = re.compile(r"[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*")
_FORM = "Write docker://HOST/REPOSITORY:TAG or docker://HOST/REPOSITORY@sha256:DIGEST."

HELPER_TIMEOUT = 30  # seconds
INSECURE_VARIABLE = "TRTCHECK_INSECURE_REGISTRIES"
SYSTEM_SETTINGS = Path("/etc")

_DOCKER_HUB_KEY = "https://index.docker.io/v1/"
_HELPER_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_IDENTITY_USER = "<token>"
_NOT_STORED = b"credentials not found"


@dataclass(frozen=True)
class RegistryReference:
    """One image of one registry. A digest counts before the tag."""

    host: str  # with its port
    repository: str
    tag: str = "latest"
    digest: str | None = None

    @property
    def is_local(self) -> bool:
        return is_loopback(urlsplit(f"//{self.host}").hostname)

    @property
    def url(self) -> str:
        return f"https://{self.host}/v2/{self.repository}"


def _split_host(name: str) -> tuple[str, str]:
    """Splits a name as Docker does: a first part that cannot be a user's name is a host."""
    first, slash, rest = name.partition("/")
    host = first.lower()
    if not slash or not ("." in host or ":" in host or host == "localhost"):
        host, rest = DOCKER_HUB, name
    if host in DOCKER_HUB_NAMES:
        return DOCKER_HUB, rest if "/" in rest else f"library/{rest}"
    return host, rest


def _is_host(host: str) -> bool:
    try:
        return bool(_HOST.fullmatch(host)) and urlsplit(f"//{host}").port != 0
    except ValueError:
        return False


def parse_reference(text: str) -> RegistryReference:
    """Parses what follows docker://."""
    name, at, digest = text.partition("@")
    if at and not DIGEST.fullmatch(digest):
        # Nothing is quoted, since this may be user:password@host.
        raise TrtcheckError(
            "Only a digest may follow the @ of an image: sha256: and 64 hexadecimal digits. "
            "A password is taken from `docker login`, not from the address."
        )
    if "://" in name:
        raise TrtcheckError(f"{quoted(text)} has a second scheme. {_FORM}")
    host, path = _split_host(name)
    repository, colon, tag = path.partition(":")
    if not _is_host(host):
        raise TrtcheckError(f"{quoted(host)} is not a registry's host and port. {_FORM}")
    if not all(map(_COMPONENT.fullmatch, repository.split("/"))):
        raise TrtcheckError(
            f"{quoted(text)} names no repository, which has lower-case letters and digits joined by . _ - or /. {_FORM}"
        )
    if colon and not TAG.fullmatch(tag):
        raise TrtcheckError(f"{quoted(tag)} is not a tag, which has up to 128 letters, digits and . _ -. {_FORM}")
    return RegistryReference(host, repository, tag=tag or "latest", digest=digest or None)


class LoginError(TrtcheckError):
    """The stored login cannot be read. A public image needs none."""


@dataclass(frozen=True)
class Login:
    """A password, or an identity token that a token server exchanges."""

    user: str
    secret: bytes = field(repr=False)
    origin: str  # the file or the helper

    @property
    def is_identity_token(self) -> bool:
        return self.user == _IDENTITY_USER

    @property
    def basic(self) -> str:
        return "Basic " + b64encode(self.user.encode() + b":" + self.secret).decode()


def config_path() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"), "config.json")


def _host_of(key: str) -> str:
    """A key may be a whole URL."""
    host = key.lower().split("://")[-1].partition("/")[0]
    return DOCKER_HUB if host in DOCKER_HUB_NAMES else host


def _user_settings() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))


def _entry(table: dict[str, Any] | None, host: str, repository: str = "") -> Any:
    """The entry with the longest key that fits. Podman keeps a login for each namespace, as HOST/NAMESPACE."""
    fitting = {}
    for key, value in (table or {}).items():
        path = "" if "://" in key else key.partition("/")[2].strip("/")
        if _host_of(key) == host and (path in ("", "v1", "v2") or f"{repository}/".startswith(f"{path}/")):
            fitting[0 if path in ("v1", "v2") else len(path), bool(value), key == host] = value
    return fitting[max(fitting)] if fitting else None


def _from_helper(name: str, host: str) -> Login | None:
    if not _HELPER_NAME.fullmatch(name):
        raise LoginError(f"the credential helper {quoted(name)} was not run, since that is not a plain name")
    program = f"docker-credential-{name}"
    server = _DOCKER_HUB_KEY if host == DOCKER_HUB else host
    try:
        run = subprocess.run([program, "get"], input=server.encode(), capture_output=True, timeout=HELPER_TIMEOUT)
    except OSError as error:
        raise LoginError(f"{program} could not be run: {reason(error)}") from None
    except subprocess.TimeoutExpired:
        raise LoginError(f"{program} did not answer in {HELPER_TIMEOUT} seconds") from None
    if run.returncode and _NOT_STORED in run.stdout + run.stderr:
        return None
    if run.returncode:
        raise LoginError(f"{program} failed with status {run.returncode}")  # its output may hold a secret
    try:
        answer = json.loads(run.stdout)
        login = Login(str(answer["Username"]), answer["Secret"].encode(), origin=program)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise LoginError(f"{program} did not answer with a user name and a secret") from None
    return login if login.secret else None


def _from_entry(entry: dict[str, Any], origin: str) -> Login | None:
    if entry.get("identitytoken"):
        return Login(_IDENTITY_USER, entry["identitytoken"].encode(), origin)
    if entry.get("auth"):
        user, password = b64decode(entry["auth"]).split(b":", 1)
        return Login(user.decode(), password, origin)
    if entry.get("password"):
        return Login(str(entry["username"]), entry["password"].encode(), origin)
    return None


def find_login(host: str, repository: str = "") -> Login | None:
    """Takes the first login for a repository. A place that cannot be read matters only if no other has one."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    files = [
        os.environ.get("REGISTRY_AUTH_FILE"),
        config_path(),
        runtime and Path(runtime, "containers/auth.json"),
        _user_settings() / "containers/auth.json",
    ]
    faults = []
    for path in [None, *map(Path, filter(None, files))]:
        try:
            if login := _login_in(path, host, repository):
                return login
        except LoginError as fault:
            faults.append(fault)
    if faults:
        raise faults[0]
    return None


def _login_in(path: Path | None, host: str, repository: str) -> Login | None:
    """Takes a login from the host's own helper, or else the general one, and then from the file itself.

    With no path, DOCKER_AUTH_CONFIG stands for the file.
    """
    origin = printable(path.as_posix()) if path else "DOCKER_AUTH_CONFIG"
    try:
        config = json.loads((path.read_bytes() if path else os.environ.get(origin, "")).strip() or "{}")
        helper = _entry(config.get("credHelpers"), host)
        if helper is None:  # an empty name keeps this host out of the general store
            helper = config.get("credsStore")
        entry = _entry(config.get("auths"), host, repository) or {}
        if helper and (login := _from_helper(helper, host)):
            return login
        return _from_entry(entry, origin)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise LoginError(f"{origin} cannot be read: {reason(error)}") from None
    except json.JSONDecodeError as error:
        raise LoginError(f"{origin} is not JSON, at line {error.lineno}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise LoginError(f"{origin} does not hold its logins as Docker writes them") from None


def _insecure_registries(docker: list[Path], podman: list[Path]) -> list[str]:
    """The registries that the user calls insecure. A file that cannot be read names none."""
    import tomli

    names = os.environ.get(INSECURE_VARIABLE, "").replace(",", " ").split()
    unreadable = suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
    for folder in docker:
        with unreadable:
            names += json.loads((folder / "daemon.json").read_bytes())["insecure-registries"]
    for folder in podman:
        for path in [folder / "registries.conf", *folder.glob("registries.conf.d/*.conf")]:
            with unreadable:
                registries = tomli.loads(path.read_text("utf-8-sig"))["registry"]
                names += [each.get("location") for each in registries if each.get("insecure") is True]
    return [name.lower().split("://")[-1].rstrip("/") for name in names if isinstance(name, str)]


def find_trust(host: str) -> Trust:
    """Collects a registry's certificates from certs.d, and the registries that need none."""
    docker = [SYSTEM_SETTINGS / "docker", _user_settings() / "docker", config_path().parent]
    podman = [SYSTEM_SETTINGS / "containers", _user_settings() / "containers"]
    certificates: list[Path] = []
    for folder in docker + podman:
        with suppress(OSError):
            files = sorted((folder / "certs.d" / host).iterdir())
            certificates += [path.absolute() for path in files if path.suffix in (".crt", ".cert")]
    return Trust(tuple(certificates), tuple(_insecure_registries(docker, podman)))

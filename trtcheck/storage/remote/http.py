"""Requests that end in time, keep credentials to their host, and get the bytes that they asked for."""

import ipaddress
import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from pathlib import Path
from threading import Lock, Thread
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import BaseHTTPResponse, exceptions

from trtcheck.errors import reason
from trtcheck.storage.remote import failures
from trtcheck.storage.remote.failures import RemoteError

_CONTENT_RANGE = re.compile(r"bytes (\d{1,20})-(\d{1,20})/(\d{1,20})")
_RATE_LIMIT = re.compile(r";\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d{1,9})")  # nothing is left for t seconds
_HUNG_UP = re.compile("refused|reset|aborted|Broken pipe|EOF")
_TRANSIENT = (429, 500, 502, 503, 504)
MAX_CONNECTIONS = 32  # that are kept open to one host
MAX_REDIRECTS = 10
_PAUSE = 0.2
_POOL_LOCK = Lock()
_PART = 1 << 16
_SLOWEST = 10_000  # bytes a second
_BAD_ADDRESS = "the address or its credentials cannot be sent as they are written"
NOT_TLS = "the server does not speak TLS"
PLAIN_ANSWER = re.compile("WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE")  # OpenSSL's words for that


class StatusError(RemoteError):
    """An answer that is no success. Its headers may say how to sign in."""

    def __init__(self, status: int, headers: Mapping[str, str], url: str) -> None:
        self.url = url  # after any redirects
        self.headers = {name.lower(): value for name, value in headers.items()}
        self.pause = pause_asked_for(status, self.headers)
        asked = f", and asks for a pause of {self.pause:,.0f} seconds" if self.pause > 1 else ""
        super().__init__(f"{failures.status_error(status)}{asked}", status)


@dataclass(frozen=True)
class Trust:
    """What the user allows for a server, beyond the CAs of the system or of SSL_CERT_FILE."""

    certificates: tuple[Path, ...] = ()  # CAs as *.crt, and a client's as *.cert, beside its *.key
    insecure: tuple[str, ...] = ()  # hosts with their ports, or networks, that need no certificate or no TLS

    def is_insecure(self, url: str) -> bool:
        parts = urlsplit(url)
        for each in self.insecure:
            with suppress(ValueError):  # a name is in no network
                if "/" in each and ipaddress.ip_address(parts.hostname or "") in ipaddress.ip_network(each, False):
                    return True
        return parts.netloc.lower() in self.insecure


_USUAL_TRUST = Trust()


def pause_asked_for(status: int, headers: Mapping[str, str]) -> float:
    """The seconds that Retry-After or the Hub's RateLimit asks for, or 0. Header names are in lower case."""
    if status not in _TRANSIENT:
        return 0
    with suppress(KeyError, ValueError, OverflowError, exceptions.InvalidHeader):
        return urllib3.Retry().parse_retry_after(headers["retry-after"])
    limit = _RATE_LIMIT.search(headers.get("ratelimit", ""))
    return int(limit[1]) if limit else 0


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def same_origin(url: str, other: str) -> bool:
    return urlsplit(url)[:2] == urlsplit(other)[:2]


def _require_tls(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme != "https" and not (parts.scheme == "http" and is_loopback(parts.hostname)):
        raise RemoteError(
            f"{parts.hostname} would be read without TLS, which is allowed only on loopback. Use https://"
        )


def _tls_context(certificates: tuple[Path, ...], verifies: bool) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13 would refuse many CAs that Docker and curl take
    if not verifies:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    for path in certificates:
        try:
            if path.suffix == ".crt":
                context.load_verify_locations(path)
            else:
                context.load_cert_chain(path, path.with_suffix(".key"), password="")
        except OSError as error:
            form = "a PEM certificate" if path.suffix == ".crt" else "a PEM certificate with a readable .key beside it"
            cause = "" if isinstance(error, ssl.SSLError) else f": {reason(error)}"
            raise RemoteError(f"{path} cannot be read as {form}{cause}") from None
    return context


@cache
def _pool(
    proxy: str | None, certificates: tuple[Path, ...], verifies: bool, _bundle: str | None
) -> urllib3.PoolManager:
    """Keeps connections open for the next request. A context reads `_bundle` itself, when it is made."""
    context = _tls_context(certificates, verifies)
    options: dict[str, Any] = {"maxsize": MAX_CONNECTIONS, "ssl_context": context, "cert_reqs": context.verify_mode}
    if not verifies:  # as the user said
        urllib3.disable_warnings(exceptions.InsecureRequestWarning)
    if proxy is None:
        return urllib3.PoolManager(**options)
    login = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=unquote(login)) if login else None
    return urllib3.ProxyManager(proxy, proxy_headers=headers, **options)


def pool_for(url: str, trust: Trust = _USUAL_TRUST) -> urllib3.PoolManager:
    """The connections that reach an address, through its proxy if it has one."""
    with _POOL_LOCK:
        return _pool(_proxy_for(url), trust.certificates, not trust.is_insecure(url), os.environ.get("SSL_CERT_FILE"))


def _proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    if is_loopback(parts.hostname) or proxy_bypass(parts.netloc):
        return None
    proxy = getproxies().get(parts.scheme)
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def _answer(url: str, headers: Mapping[str, str], form: bytes | None, trust: Trust) -> BaseHTTPResponse:
    """Sends one request. A socket's timeout starts anew with each address and each byte, so the whole has its own."""
    if not trust.is_insecure(url):
        _require_tls(url)
    answer: Future[BaseHTTPResponse] = Future()
    options: dict[str, Any] = {"retries": False, "redirect": False, "preload_content": False, "decode_content": False}

    def ask() -> None:
        try:
            pool, method = pool_for(url, trust), "GET" if form is None else "POST"
            answer.set_result(
                pool.urlopen(method, url, body=form, headers=headers, timeout=2 * failures.TIMEOUT, **options)
            )
        except Exception as error:
            answer.set_exception(error)

    Thread(target=ask, daemon=True).start()
    if not wait([answer], timeout=3 * failures.TIMEOUT).done:
        raise TimeoutError
    return answer.result()


def _follow(
    url: str, headers: Mapping[str, str], first: Mapping[str, str], form: bytes | None, trust: Trust
) -> tuple[str, BaseHTTPResponse]:
    """The answer behind any redirects, and its address. The `first` headers and the form follow none."""
    response = _answer(url, {**headers, **first}, form, trust)
    for _ in range(MAX_REDIRECTS):
        location = response.get_redirect_location()
        if not location:
            break
        _release(response)
        before, url = url, urljoin(url, location)
        headers = {
            name: value for name, value in headers.items() if name != "Authorization" or same_origin(before, url)
        }
        response = _answer(url, headers, None, trust)
    return url, response


def _release(response: BaseHTTPResponse) -> None:
    """Frees an answer. Its connection is used again if the rest is so short that it came with the headers."""
    if response.length_remaining in (0, 1):
        response.drain_conn()
    response.close()


def _open(
    url: str, headers: Mapping[str, str], authorization: str | None, form: bytes | None, trust: Trust
) -> BaseHTTPResponse:
    first = {"Authorization": authorization} if authorization else {}
    first |= {} if form is None else {"Content-Type": "application/x-www-form-urlencoded"}
    attempt = 1
    while True:
        address, response = _follow(url, {"User-Agent": "trtcheck", **headers}, first, form, trust)
        if response.status < HTTPStatus.MULTIPLE_CHOICES:
            return response
        _release(response)
        error = StatusError(response.status, dict(response.headers), address)
        if error.status not in _TRANSIENT or attempt == failures.ATTEMPTS or error.pause > failures.MAX_RETRY_AFTER:
            raise error
        time.sleep(max(error.pause, _PAUSE * attempt))
        attempt += 1


def _cause(error: BaseException | None) -> str:
    """Names a fault's cause in words that quote neither the server nor the address.

    urllib3 wraps the system's error in its own.
    """
    if isinstance(error, (TimeoutError, exceptions.ReadTimeoutError)):
        return failures.NO_ANSWER
    if isinstance(error, ssl.SSLCertVerificationError):
        return failures.untrusted(str(error))
    if isinstance(error, ssl.SSLError) and PLAIN_ANSWER.search(str(error)):
        return NOT_TLS
    if isinstance(error, OSError):
        return f"the connection failed: {reason(error)}"
    if isinstance(error, ValueError):
        return _BAD_ADDRESS
    inner = error and (error.__cause__ or error.__context__)
    is_garbled = isinstance(inner, ValueError) and not isinstance(inner, ssl.SSLError)
    return _cause(inner) if inner and not is_garbled else failures.CUT_SHORT


@contextmanager
def remote_errors() -> Iterator[None]:
    """Turns any fault into a RemoteError, to which the caller adds the address."""
    try:
        yield
    except (OSError, exceptions.HTTPError, ValueError) as error:
        raise RemoteError(_cause(error)) from None


def send(
    url: str,
    headers: Mapping[str, str],
    *,
    authorization: str | None = None,
    form: bytes | None = None,
    trust: Trust = _USUAL_TRUST,
) -> BaseHTTPResponse:
    """A successful answer, to be read and closed. A `form` is posted. It and `authorization` follow no redirect."""
    with remote_errors():
        return _open(url, headers, authorization, form, trust)


def lacks_tls(url: str, trust: Trust) -> bool:
    """Whether nothing speaks TLS at an https:// address. Other faults, such as a refused certificate, are raised."""
    try:
        with remote_errors():
            _release(_answer(url, {"User-Agent": "trtcheck"}, None, trust))
    except RemoteError as error:
        if str(error) == NOT_TLS or _HUNG_UP.search(str(error)):
            return True
        raise
    return False


@contextmanager
def get(url: str, headers: Mapping[str, str]) -> Iterator[BaseHTTPResponse]:
    """A successful answer, yet to be read."""
    with remote_errors(), send(url, headers) as response:
        yield response
        _release(response)


def read_body(response: BaseHTTPResponse, largest: int) -> bytes:
    body = bytearray()
    started = time.monotonic()
    while part := response.read1(_PART):
        body += part
        if len(body) > largest:
            raise RemoteError(f"the server's answer is larger than the {largest >> 10:,} KiB that trtcheck reads")
        if time.monotonic() - started > 3 * failures.TIMEOUT + len(body) / _SLOWEST:
            raise RemoteError(failures.NO_ANSWER)
    return bytes(body)


def range_header(start: int, end: int) -> str:
    return f"bytes={start}-{end - 1}"


def size_from_range(status: int, headers: Mapping[str, str], start: int, end: int) -> int:
    """The size of the whole file, if the answer holds just the range asked for. Header names are in lower case."""
    if status == HTTPStatus.OK and start == 0 and headers.get("content-length") == str(end):
        return end  # the range was the whole file
    sent = _CONTENT_RANGE.fullmatch(headers.get("content-range", ""))
    if status != HTTPStatus.PARTIAL_CONTENT or not sent or (int(sent[1]), int(sent[2])) != (start, end - 1):
        raise RemoteError(failures.RANGE_IGNORED)
    return int(sent[3])


def headers_of(response: BaseHTTPResponse) -> dict[str, str]:
    return {name.lower(): value for name, value in response.headers.items()}


def bare_etag(etag: str | None) -> str | None:
    """Strips an ETag's quotes. None for a weak one, which does not name the bytes."""
    return etag.strip('"') if etag and not etag.startswith("W/") else None


def require_same_etag(listed: str | None, sent: str | None) -> None:
    """Refuses another ETag, for servers that ignore If-Match."""
    if listed and bare_etag(sent) not in (None, listed):
        raise RemoteError(failures.REPLACED)


def read_range(
    url: str, start: int, end: int, *, size: int, headers: Mapping[str, str], etag: str | None = None
) -> bytes:
    """Reads from `start` up to `end`, of a file that must still have this size and ETag."""
    headers = {**headers, "Range": range_header(start, end)}
    if etag:
        headers["If-Match"] = f'"{etag}"'
    with get(url, headers) as response:
        require_same_etag(etag, response.headers.get("ETag"))
        if size_from_range(response.status, headers_of(response), start, end) != size:
            raise RemoteError(failures.REPLACED)
        data = response.read(end - start)
    if len(data) != end - start:
        raise RemoteError(failures.CUT_SHORT)
    return data

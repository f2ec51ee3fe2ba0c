"""S3 and its like, through botocore, which knows AWS's profiles and roles."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from trtcheck.storage.remote import failures
from trtcheck.storage.remote.client import Address, Object
from trtcheck.storage.remote.credentials import Credentials
from trtcheck.storage.remote.failures import RemoteError
from trtcheck.storage.remote.http import (
    MAX_CONNECTIONS,
    NOT_TLS,
    PLAIN_ANSWER,
    StatusError,
    bare_etag,
    pause_asked_for,
    range_header,
    require_same_etag,
    size_from_range,
)
from trtcheck.storage.source import Fingerprint

_NO_CREDENTIALS = "no AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_CA_VARIABLES = ("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")  # the first that is set counts


def _ca_variable() -> str:
    return next(filter(os.environ.get, _CA_VARIABLES), "SSL_CERT_FILE")


def _heed_retry_after(response: Any, attempts: int, **_: Any) -> float | None:
    """The seconds before botocore's next attempt. None leaves them to botocore."""
    pause = pause_asked_for(response[0].status_code, response[0].headers) if response else 0
    if pause > failures.MAX_RETRY_AFTER:
        raise StatusError(response[0].status_code, response[0].headers, response[0].url)
    return pause if pause and attempts < failures.ATTEMPTS else None


@contextmanager
def _translated_errors() -> Iterator[None]:
    from botocore import exceptions, parsers

    try:
        yield
    except exceptions.ClientError as error:
        code = error.response.get("Error", {}).get("Code") or ""
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        raise failures.status_error(status, code if code.isalpha() else "") from None
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
        raise RemoteError(_NO_CREDENTIALS) from None
    except (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError):
        raise RemoteError(failures.NO_ANSWER) from None
    except (exceptions.IncompleteReadError, exceptions.ResponseStreamingError, exceptions.ConnectionClosedError):
        raise RemoteError(failures.CUT_SHORT) from None
    except exceptions.SSLError as error:
        if PLAIN_ANSWER.search(str(error)):
            raise RemoteError(NOT_TLS) from None
        raise RemoteError(failures.untrusted(str(error), _ca_variable())) from None
    except (exceptions.ConnectionError, exceptions.ProfileNotFound, exceptions.SSOError) as error:
        raise RemoteError(str(error).rstrip(".")) from None
    except parsers.ResponseParserError:
        raise RemoteError(failures.BAD_LISTING) from None
    except (exceptions.BotoCoreError, OSError, ValueError) as error:  # these may quote a header, and so a key
        raise RemoteError(f"the AWS settings or credentials cannot be used ({type(error).__name__})") from None


class S3Client:
    """One bucket."""

    access_hint = "Check that the AWS credentials may list the bucket and read its objects."

    def __init__(self, address: Address, credentials: Credentials | None) -> None:
        try:
            import botocore.session
        except ImportError:
            raise failures.missing_extra("s3", "s3") from None
        self._bucket, self._endpoint = address.bucket, address.server
        if self._endpoint and "://" not in self._endpoint:
            self._endpoint = f"http://{self._endpoint}"  # as in Triton
        self._credentials = {name: value for name, value in (credentials or {}).items() if value}
        self._session = botocore.session.Session(profile=self._credentials.get("profile"))
        with _translated_errors():
            if _ca_variable() == "SSL_CERT_FILE" and not self._session.get_config_variable("ca_bundle"):
                self._session.set_config_variable("ca_bundle", os.environ.get("SSL_CERT_FILE") or None)
            # A client that signs looks for credentials at once, which may take a request.
            self.host: str = urlsplit(self._connect(signature_version=botocore.UNSIGNED).meta.endpoint_url).netloc

    def _connect(self, **options: Any) -> Any:
        from botocore.config import Config

        config = Config(
            connect_timeout=failures.TIMEOUT,
            read_timeout=failures.TIMEOUT,
            retries={"mode": "standard", "total_max_attempts": failures.ATTEMPTS},
            max_pool_connections=MAX_CONNECTIONS,
            **options,
        )
        return self._session.create_client(
            "s3",
            endpoint_url=self._endpoint,
            region_name=self._credentials.get("region"),
            aws_access_key_id=self._credentials.get("key_id"),
            aws_secret_access_key=self._credentials.get("secret_key"),
            aws_session_token=self._credentials.get("session_token"),
            config=config,
        )

    @cached_property
    def _s3(self) -> Any:
        from botocore import UNSIGNED

        if self._credentials.keys() & {"key_id", "secret_key"} or self._session.get_credentials():
            client = self._connect()
        else:  # as Triton's SDK does, for a public bucket
            self.access_hint = f"The bucket is not public, and {_NO_CREDENTIALS}."
            client = self._connect(signature_version=UNSIGNED)
        client.meta.events.register_first("needs-retry.s3", _heed_retry_after)
        return client

    def list(self, prefix: str) -> Iterator[Object]:
        with _translated_errors():
            for page in self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix):
                if "IsTruncated" not in page and "Name" not in page:
                    raise RemoteError(failures.BAD_LISTING)
                for each in page.get("Contents", ()):
                    yield Object(each["Key"], Fingerprint(each["Size"], etag=bare_etag(each.get("ETag"))))

    def stat(self, key: str) -> Object | None:
        try:
            with _translated_errors():
                head = self._s3.head_object(Bucket=self._bucket, Key=key)
        except RemoteError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise
        return Object(key, Fingerprint(head["ContentLength"], etag=bare_etag(head.get("ETag"))))

    def read(self, entry: Object, start: int, end: int) -> bytes:
        etag = entry.fingerprint.etag
        condition = {"IfMatch": f'"{etag}"'} if etag else {}
        with _translated_errors():
            answer = self._s3.get_object(
                Bucket=self._bucket, Key=entry.key, Range=range_header(start, end), **condition
            )
            with closing(answer["Body"]) as body:
                require_same_etag(etag, answer.get("ETag"))
                status, headers = (answer["ResponseMetadata"][name] for name in ("HTTPStatusCode", "HTTPHeaders"))
                if size_from_range(status, headers, start, end) != entry.fingerprint.size:
                    raise RemoteError(failures.REPLACED)
                return bytes(body.read())

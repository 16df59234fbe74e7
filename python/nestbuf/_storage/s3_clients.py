"""obstore's clients for a bucket, with the endpoint, keys and settings that s3fs has found.

s3fs knows all of AWS's ways to configure a client, so it decides where requests go and who signs
them. obstore moves the bytes, in half the time and without the GIL.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import sys
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

# With any other setting, s3fs moves the bytes itself.
_CLIENT_SETTINGS = {
    "aws_access_key_id",
    "aws_secret_access_key",
    "aws_session_token",
    "endpoint_url",
    "region_name",
    "use_ssl",
}
_CONFIG_SETTINGS = {"connect_timeout", "max_pool_connections", "read_timeout", "region_name"}
_UPLOAD_SETTINGS = {
    "ServerSideEncryption": "aws_server_side_encryption",
    "SSEKMSKeyId": "aws_sse_kms_key_id",
}
_ERRNOS = {
    "PermissionDeniedError": errno.EACCES,
    "UnauthenticatedError": errno.EACCES,
    "PreconditionError": errno.ESTALE,
    "FileNotFoundError": errno.ENOENT,
}


class Clients(NamedTuple):
    reader: Any
    writer: Any


_known: weakref.WeakKeyDictionary[Any, dict[str, Clients | None]] = weakref.WeakKeyDictionary()
_lost_its_threads = False


def _after_fork() -> None:
    """In a forked child, obstore would wait forever for its parent's threads."""
    global _lost_its_threads
    _lost_its_threads = "obstore" in sys.modules


os.register_at_fork(after_in_child=_after_fork)


def clients_for(store: Any, bucket: str) -> Clients | None:
    """None where obstore is missing, or could not do just what this `S3FileSystem` would."""
    if _lost_its_threads:
        return None
    known = _known.setdefault(store, {})
    if bucket not in known:
        try:
            known[bucket] = _connect(store, bucket)
        except OSError:  # The bucket does not tell its region, or not now.
            return None
    return known[bucket]


def _is_ordinary(store: Any, bucket: str) -> bool:
    config = store.s3.meta.config
    certificates = store.session.get_config_variable("ca_bundle") or os.getenv("REQUESTS_CA_BUNDLE")
    return bool(
        store.client_kwargs.keys() <= _CLIENT_SETTINGS
        and store.config_kwargs.keys() <= _CONFIG_SETTINGS
        and store.s3_additional_kwargs.keys() <= _UPLOAD_SETTINGS.keys()
        and (config.s3 or {}).items() <= {("addressing_style", "path")}
        and not (config.use_fips_endpoint or config.use_dualstack_endpoint)
        and not (certificates and store.s3.meta.endpoint_url.startswith("https:"))
        and not store.local_expiry_check
        and not re.search(r":|--x-s3$|--ol-s3$|-s3alias$|\.mrap$", bucket)  # Access points.
    )


def place_of(store: Any, bucket: str) -> tuple[str, str] | None:
    """The endpoint and the region. s3fs follows AWS to a bucket's region, and obstore does not."""
    endpoint, region = store.s3.meta.endpoint_url, store.s3.meta.region_name
    if not re.search(r"\.amazonaws\.com(\.cn)?/?$", endpoint):
        return endpoint.rstrip("/"), region or "us-east-1"
    if not re.fullmatch(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com", endpoint):
        return None
    answer = store.call_s3("head_bucket", Bucket=bucket)
    region = answer["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
    return (f"https://s3.{region}.amazonaws.com", region) if region else None


def _signing(store: Any) -> dict[str, Any] | None:
    import datetime

    from fsspec.asyn import sync  # type: ignore[import-untyped]

    if store.anon:
        return {"skip_signature": True}
    names = "aws_access_key_id", "aws_secret_access_key", "aws_session_token"
    own = store.key, store.secret, store.token
    given = [value or store.client_kwargs.get(name) for name, value in zip(names, own, strict=True)]
    loop = store.loop
    found: Any = None if given[0] else sync(loop, store.session.get_credentials)
    if not given[0] and found is None:
        return None

    def provide() -> dict[str, Any]:
        key, secret, token = (given if given[0] else sync(loop, found.get_frozen_credentials))[:3]
        # obstore asks again five minutes before this, and botocore renews keys ten before theirs.
        expiry = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(minutes=6)
        return {
            "access_key_id": key,
            "secret_access_key": secret,
            "token": token,
            "expires_at": expiry,
        }

    return {"skip_signature": False, "credential_provider": provide}


def _connect(store: Any, bucket: str) -> Clients | None:
    try:
        from obstore.store import S3Store
    except ImportError:
        return None
    if not _is_ordinary(store, bucket):
        return None
    signing, place = _signing(store), place_of(store, bucket)
    if signing is None or place is None:
        return None
    endpoint, region = place
    config = store.s3.meta.config
    # obstore takes from the environment whatever it is not given, such as AWS_ENDPOINT_URL_S3.
    settings: dict[str, Any] = {
        "endpoint": endpoint,
        "aws_endpoint_url_s3": endpoint,
        "region": region,
        "virtual_hosted_style_request": False,
        "request_payer": bool(store.requester_pays),
        **signing,
    }
    uploading = {_UPLOAD_SETTINGS[key]: value for key, value in store.s3_additional_kwargs.items()}
    if getattr(config, "request_checksum_calculation", None) == "when_supported":
        # A bucket with object lock demands a checksum. It is signed, so one hash does for both.
        uploading |= {"checksum_algorithm": "SHA256", "unsigned_payload": True}

    def client(seconds: dict[str, float | None], more: dict[str, Any]) -> Any:
        seconds["connect_timeout"] = config.connect_timeout
        options: Any = {name: f"{round(n * 1000)}ms" for name, n in seconds.items() if n}
        options["allow_http"] = endpoint.startswith("http:")
        return S3Store(bucket, client_options=options, **settings, **more)

    # obstore's `read_timeout` also runs while a part is sent, which a slow link makes long.
    reader = client({"timeout": 3600, "read_timeout": config.read_timeout}, {})
    return Clients(reader, client({"timeout": 15 * (config.read_timeout or 60)}, uploading))


@contextlib.contextmanager
def os_errors() -> Iterator[None]:
    """Around a call of obstore, whose messages are pages long."""
    from obstore.exceptions import BaseError

    if _lost_its_threads:
        raise OSError(errno.EBADF, "it was opened before this process was forked: open it again")
    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        number = _ERRNOS.get(type(error).__name__, errno.EIO)
        said = re.search("<Message>(.*?)</Message>", str(error))
        reason = said[1] if said else str(error).partition("\n")[0]
        raise OSError(number, reason) from error

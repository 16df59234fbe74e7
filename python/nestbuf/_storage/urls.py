"""What a URL names, and how messages show it. fsspec is imported when the first one is given."""

from __future__ import annotations

import contextlib
import errno
import os
import posixpath
import re
import urllib.parse
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, TypeAlias

from .._errors import UsageError

StorageOptions: TypeAlias = "Mapping[str, Any] | None"

# The last protocol may follow others, as in "simplecache::s3://bucket/key".
_URL = re.compile(r"(?:\w+::)*[A-Za-z][A-Za-z0-9+.-]+://")
_ERRNOS: dict[type, int] = {
    FileExistsError: errno.EEXIST,
    FileNotFoundError: errno.ENOENT,
    IsADirectoryError: errno.EISDIR,
    PermissionError: errno.EACCES,
    TimeoutError: errno.ETIMEDOUT,
}


def is_url(file: object) -> bool:
    return isinstance(file, str | bytes | os.PathLike) and bool(_URL.match(os.fsdecode(file)))


def _secrets_in(url: str) -> list[tuple[int, int]]:
    """The places of a password and of a query, which may sign the URL, with their `:` or `?`.

    A `pathlib.Path` has lost a slash. On the web, a user's name may be a token itself.
    """
    patterns = [
        r"(?i)\bhttps?:/+([^/?]*@)",
        r":/+[^/:@]*(:(?:[^/]*|(?!\d+/)[^@]*))(?=@)",
        r"(\?[\w.-]+=.*)",
        r"(?i)\bhttps?:/[^?]*(\?.*)",
    ]
    return [found.span(1) for pattern in patterns for found in re.finditer(pattern, url, re.DOTALL)]


def label(url: str) -> str:
    """For messages: without its secrets."""
    hidden = {place for span in _secrets_in(url) for place in range(*span)}
    return "".join(letter for place, letter in enumerate(url) if place not in hidden)


def _redacted(text: str, url: str) -> str:
    """A client's message, which may quote any piece of the URL in any encoding."""
    text = text.replace(url, label(url))
    secrets = [url[start:end].strip(":?@") for start, end in _secrets_in(url)]
    # Short values of a query, such as a version number, would match by chance.
    pieces = [piece for secret in secrets for piece in re.split("[&=:]", secret) if len(piece) > 5]
    for piece in filter(None, secrets + pieces):
        plain = urllib.parse.unquote(piece)
        for form in (piece, plain, urllib.parse.quote(plain), urllib.parse.quote(plain, safe="")):
            text = text.replace(form, "***")
    return text


def _raise_for(url: str, error: Exception, cause: Exception) -> NoReturn:
    """The client's own error is left out if it could show a secret."""
    if not _secrets_in(url):
        raise error from cause
    try:
        raise error from None
    finally:
        error.__context__ = None


def other_reason(error: BaseException, url: str) -> str | None:
    """Why a client has raised `FileNotFoundError`, if not because the object is absent."""
    while error.__cause__ is not None:
        error = error.__cause__
    if isinstance(error, FileNotFoundError):  # It may be about a file of credentials.
        is_local = os.path.isabs(name := str(error.filename)) and os.path.basename(name) not in url
        return str(error) if is_local else None
    # fsspec's HTTP client raises it after any failure.
    if re.match(r"(?i)(\w+::)*https?://", url) and getattr(error, "status", 0) not in (404, 410):
        return str(error) or type(error).__name__
    return None


@contextlib.contextmanager
def named(url: str) -> Iterator[None]:
    """What a store or its client raises becomes an `OSError` that names the URL."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        number = getattr(error, "errno", None) or _ERRNOS.get(type(error), errno.EIO)
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if type(error).__name__ == "FileExpired" or number == errno.ESTALE:  # s3fs, or obstore.
            number, reason = errno.ESTALE, "the object was replaced while it was open"
        elif number == errno.ENOENT and (other := other_reason(error, url)):
            number, reason = errno.EIO, other
        elif number == errno.ENOENT and reason in url:  # Often no more than the path.
            reason = "No such object"
        _raise_for(url, OSError(number, _redacted(reason, url), label(url)), error)


def locate(url: str, storage_options: StorageOptions) -> tuple[Any, str]:
    """The store, and the path in it."""
    try:
        import fsspec  # type: ignore[import-untyped]
    except ImportError as error:
        advice = "a URL needs the package fsspec: pip install 'nestbuf[fsspec]'"
        raise ImportError(f"{label(url)}: {advice}", name="fsspec") from error
    if "::" in url.rpartition("://")[2]:
        raise UsageError(f"{label(url)}: a name cannot hold '::', at which fsspec would cut it off")
    # Schemes ignore case, but fsspec knows them in lower case only.
    scheme, separator, rest = url.partition("://")
    try:
        store, path = fsspec.core.url_to_fs(
            scheme.lower() + separator + rest, **(storage_options or {})
        )
    except ImportError as error:  # fsspec's message names the package to install.
        _raise_for(url, ImportError(_redacted(f"{url}: {error}", url)), error)
    except (ValueError, TypeError) as error:
        _raise_for(url, UsageError(_redacted(f"{url}: {error}", url)), error)
    except Exception:  # Some clients connect at once.
        with named(url):
            raise
    return store, path


def local_path(url: str, storage_options: StorageOptions = None) -> str | None:
    """The path of a URL that leads to this machine's files, such as `file://`. Otherwise None."""
    if not re.match(r"(?i)(dir::)*(file|local)://", url):
        return None
    store, path = locate(url, storage_options)
    while store.protocol == "dir":
        store, path = store.fs, posixpath.join(store.path, path)
    return str(path)

"""Translating the exceptions of fsspec's clients into ones that name the cause and no credential.

Every resulting `OSError` has an `errno`, which distinguishes it from a decoder's error about a
corrupt file.
"""

import errno
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from undup.errors import InputError, UndupError
from undup.redaction import REDACTED, redact_text, redact_url, remove_placeholders

_ACCESS_DENIED_STATUSES = (401, 403)
_NO_RANGE_SUPPORT = re.compile("support range requests|Cannot seek streaming")
"""fsspec raises a plain `ValueError` with one of these messages."""

_PASSWORD = re.compile(r"://[^/:@]*:(.+)@")
_MIN_PASSWORD_PART_LENGTH = 4


@contextmanager
def translate_remote_errors(url: str) -> Iterator[None]:
    """Raise a client's exception as `OSError`, or as `InputError` if the user must act on it."""
    try:
        yield
    except Exception as error:
        if (translated := _translate_error(error, url)) is None:
            raise
        raise translated from (error if redact_url(url) == url else None)


def describe_error(error: BaseException, url: str) -> str:
    """Return the message of `error` without credentials, including fragments of `url`'s password.

    A URL parser that splits a password at an unescaped delimiter quotes the fragment by itself.
    """
    message = redact_text(getattr(error, "strerror", None) or str(error) or type(error).__name__)
    if redact_url(url) != url and (password := _PASSWORD.search(url)):
        for part in re.split(r"[/?#@:]", password[1]):
            if len(part) >= _MIN_PASSWORD_PART_LENGTH:
                message = message.replace(part, REDACTED)
    return message.rstrip(".")


def _translate_error(error: Exception, url: str) -> Exception | None:
    if isinstance(error, UndupError):
        return None
    redacted_url, cause = redact_url(url), _get_client_error(error)
    detail, http_status = describe_error(cause, url), _get_http_status(cause)
    if isinstance(error, ValueError) and _NO_RANGE_SUPPORT.search(detail):
        return create_range_error(url)
    package = type(cause).__module__.partition(".")[0]
    if package in ("builtins", "undup") and not isinstance(error, OSError):
        may_quote_credential = isinstance(error, ValueError) and redacted_url != url
        return InputError(f"{redacted_url}: {detail}.") if may_quote_credential else None
    if remove_placeholders(url) != url:
        return InputError(
            f"{url} cannot be read without its credentials ({detail}), which undup does not store. "
            "Provide them through the client's configuration, or repeat `undup run` with the "
            "complete URL and without --markers-only."
        )
    if isinstance(error, OSError) and error.errno and error.filename and redacted_url == url:
        return None  # It may concern another file, such as the input of an upload.
    if isinstance(cause, PermissionError) or http_status in _ACCESS_DENIED_STATUSES:
        return PermissionError(errno.EACCES, f"Access denied ({detail})", redacted_url)
    if isinstance(cause, FileNotFoundError) or http_status == 404:
        return FileNotFoundError(errno.ENOENT, "No such file or directory", redacted_url)
    return OSError(getattr(cause, "errno", None) or errno.EIO, detail, redacted_url)


def _get_client_error(error: Exception) -> BaseException:
    """fsspec's HTTP client reports any failed request as a `FileNotFoundError` with a cause."""
    cause = error.__cause__
    if isinstance(error, FileNotFoundError) and type(cause).__module__.startswith("aiohttp"):
        return cause or error
    return error


def _get_http_status(error: BaseException) -> int | None:
    """aiohttp's exceptions have `status`; those of huggingface_hub have `response.status_code`."""
    response = getattr(error, "response", None)
    return getattr(error, "status", None) or getattr(response, "status_code", None)


def create_range_error(url: str) -> InputError:
    return InputError(
        f"{redact_url(url)} cannot be read in place: its server does not support HTTP Range "
        "requests or does not report the file size. Download the file, and give its local path."
    )


class RemoteReader(io.BufferedIOBase):
    """A file opened by fsspec, whose reads raise translated exceptions."""

    def __init__(self, filesystem: Any, file: Any, url: str) -> None:
        # An archive's filesystem closes its files when it is garbage collected.
        self._filesystem = filesystem
        self._file, self._url = file, url

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def read(self, size: int | None = -1, /) -> bytes:
        try:
            with translate_remote_errors(self._url):
                return bytes(self._file.read(-1 if size is None else size))
        except PermissionError as error:
            raise InputError(
                f"{error.filename} cannot be read: {error.strerror}. "
                "Check the credentials and the permissions."
            ) from None

    def read1(self, size: int = -1, /) -> bytes:
        return self.read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        with translate_remote_errors(self._url):
            self._file.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        return int(self._file.tell())

    def close(self) -> None:
        self._file.close()
        super().close()

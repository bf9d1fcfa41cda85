"""Removing credentials from URLs, and from the messages and exceptions that quote them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

REDACTED = "***"

_PUBLIC_QUERY_PARAMETERS = frozenset(
    {"download", "dl", "raw", "inline", "export", "format", "ref", "revision", "versionid"}
)
"""Any other query parameter may be a credential: services name them freely."""

_HTTP_USERINFO = re.compile(r"(?i)\b((?:https?|webdav)://)[^/?#]*@")
# A password may contain an unescaped slash, as AWS secret keys do; `host:8080/` is not a password.
# In `github://owner:repository@revision`, the same syntax names a repository.
_PASSWORD = re.compile(
    r"(?i)(?<!github)(://[^/:@?\[]*):(?!\d*(?:[/?:]|$))[^@]*(?:@[^/@?]*)*?@(?![^/?]*@)"
)
_HTTP_QUERY = re.compile(r"(?i)(\bhttps?://[^?]*)\?(.*?)(?=::|$)")
# In other schemes `?` is a wildcard, unless `name=` follows it.
_ANY_QUERY = re.compile(r"(://[^?]*)\?([\w.-]+=.*?)(?=::|$)")
_URL_IN_TEXT = re.compile(r"(?<![\w+.-])[a-zA-Z][\w+.-]*://\S*[^\s'\".,:;)>]")
_PLACEHOLDER = re.compile(r"(?<=://)\*\*\*@|:\*\*\*(?=@)|[?&]\*\*\*(?=::|$)")


def redact_url(location: str) -> str:
    """Replace the credentials in a URL, or in each URL of an fsspec chain, with `REDACTED`.

    Idempotent. A local path, or a URL without credentials, is returned unchanged.
    """
    if "://" not in location or not ("@" in location or "?" in location):
        return location
    location = _PASSWORD.sub(rf"\1:{REDACTED}@", location)
    location = _HTTP_USERINFO.sub(rf"\1{REDACTED}@", location)
    return _ANY_QUERY.sub(_redact_query, _HTTP_QUERY.sub(_redact_query, location))


def _redact_query(match: re.Match[str]) -> str:
    parameters = match[2].split("&")
    public_parameters = [
        parameter
        for parameter in parameters
        if parameter.partition("=")[0].lower() in _PUBLIC_QUERY_PARAMETERS
    ]
    if public_parameters != parameters:
        public_parameters.append(REDACTED)
    return f"{match[1]}?{'&'.join(public_parameters)}"


def remove_placeholders(location: str) -> str:
    """Turn a result of `redact_url` into a URL that can be requested without credentials."""
    return _PLACEHOLDER.sub("", location)


def strip_query(location: str) -> str:
    """Remove a URL's query string, which is neither part of its file name nor a glob pattern."""
    if "?" not in location:
        return location
    return _ANY_QUERY.sub(r"\1", _HTTP_QUERY.sub(r"\1", location))


def strip_credentials(location: str) -> str:
    """Remove a URL's credentials and query string. Derive file and source names from the result."""
    return strip_query(remove_placeholders(redact_url(location)))


def redact_text(text: str) -> str:
    """Apply `redact_url` to every URL in a message."""
    return _URL_IN_TEXT.sub(lambda match: redact_url(match[0]), text)


@contextmanager
def redact_exceptions() -> Iterator[None]:
    """Redact an exception that leaves the block, and unlink any cause that has a credential."""
    try:
        yield
    except Exception as error:
        error.args = tuple(redact_text(arg) if isinstance(arg, str) else arg for arg in error.args)
        for attribute in ("filename", "strerror"):
            if isinstance(value := getattr(error, attribute, None), str):
                setattr(error, attribute, redact_text(value))
        if hasattr(error, "__notes__"):
            error.__notes__ = [redact_text(note) for note in error.__notes__]
        if _has_credential_in_chain(error):
            error.__cause__ = error.__context__ = None
        raise


def _has_credential_in_chain(error: BaseException) -> bool:
    visited_ids = {id(error)}
    while (cause := error.__cause__ or error.__context__) and id(cause) not in visited_ids:
        if redact_text(str(cause)) != str(cause):
            return True
        visited_ids.add(id(error := cause))
    return False

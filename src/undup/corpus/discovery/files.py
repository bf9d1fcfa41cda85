"""Input file descriptors, and detection of format and compression from file names."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from undup.redaction import redact_url, strip_credentials
from undup.storage import listing

Format = Literal["json", "csv", "tsv", "text", "lines", "wet", "parquet", "arrow", "memory"]
Split = Literal["train", "validation", "test"]

TABLE_FORMATS: tuple[Format, ...] = ("parquet", "arrow")
COMPRESSION_BY_EXTENSION = {
    "gz": "gzip",
    "gzip": "gzip",
    "zst": "zstd",
    "zstd": "zstd",
    "bz2": "bz2",
    "xz": "xz",
}

PROSE_EXTENSIONS = frozenset(
    "txt text md markdown mdx rst adoc org tex html htm xhtml xml sgml srt vtt eml".split()  # noqa: SIM905
)
CODE_EXTENSIONS = frozenset(
    """
    c h cc cpp cxx hpp cs go rs java kt scala swift py pyi ipynb r jl rb php pl lua js jsx ts tsx
    css sh bash sql hs ml ex erl clj lisp dart vue yaml yml toml ini cfg
    """.split()  # noqa: SIM905
)
_PARQUET_CODECS = (*COMPRESSION_BY_EXTENSION, "snappy", "brotli", "br", "lz4")
_FORMAT_BY_EXTENSION: dict[str, Format] = {
    **dict.fromkeys(("jsonl", "ndjson", "json", "jsonlines", "ldjson"), "json"),
    **dict.fromkeys(("parquet", "pq", "parq"), "parquet"),
    **dict.fromkeys(("arrow", "arrows", "feather", "ipc"), "arrow"),
    **dict.fromkeys(("tsv", "tab"), "tsv"),
    "csv": "csv",
    "wet": "wet",
    **dict.fromkeys((*PROSE_EXTENSIONS, *CODE_EXTENSIONS, "log"), "text"),
}


class FileName(NamedTuple):
    """A parsed name: `News.JSONL.gz` has stem "News", extension "jsonl" and compression "gzip"."""

    stem: str
    extension: str
    compression: str | None
    format: Format | None

    @classmethod
    def from_path(cls, path: str) -> "FileName":
        stem, extension = _split_extension(get_basename(path))
        if extension in _PARQUET_CODECS and stem.lower().endswith(".parquet"):
            # pandas documents `df.parquet.gzip`, where the suffix names the codec of the pages.
            return cls(_split_extension(stem)[0], "parquet", None, "parquet")
        if compression := COMPRESSION_BY_EXTENSION.get(extension):
            stem, extension = _split_extension(stem)
        return cls(stem, extension, compression, _FORMAT_BY_EXTENSION.get(extension))

    @property
    def is_plain_text(self) -> bool:
        """Whether the extension is `.txt`, a number or absent, as in mail and news archives."""
        return self.extension in ("txt", "text", "") or self.extension.isdecimal()


@dataclass(frozen=True, slots=True)
class File:
    """An input file as it was listed."""

    name: str
    """Its path under `kept/` and `markers/`."""
    url: str
    size: int
    """In bytes, as stored."""
    version: str
    """`FileEntry.version`, which changes when the file is modified."""
    source: str
    is_reference: bool
    format: Format
    compression: str | None = None
    split: Split | None = None
    encoding: str | None = None
    """The value of `--encoding`. None selects it from the file's content."""
    text_fields: tuple[str, ...] = ()
    """The fields of `--text-field NAME=FIELD` for the file's input."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "file": self.name,
            "url": redact_url(self.url),
            "size": self.size,
            "stamp": self.version,
            "source": self.source,
            "reference": self.is_reference,
            "format": self.format,
            "compression": self.compression,
            "split": self.split,
            **({"text_fields": list(self.text_fields)} if self.text_fields else {}),
        }

    def detect_change(self) -> str | None:
        """Return a phrase for error messages if the file changed since it was listed, else None."""
        try:
            entry = listing.stat_file(self.url)
        except (FileNotFoundError, NotADirectoryError):
            return "has gone missing"
        is_unchanged = entry and (entry.size, entry.version) == (self.size, self.version)
        return None if is_unchanged else "has changed"


@dataclass(frozen=True, slots=True)
class FileRange:
    """The records of a file that start within a range of its bytes."""

    file_index: int
    file: File
    start: int
    stop: int


def iterate_parents(path: str) -> Iterator[str]:
    """Yield the directories above a relative path: "a/b", "a" and "" for "a/b/c"."""
    while path:
        yield (path := path.rpartition("/")[0])


def get_basename(location: str) -> str:
    """Return the file name of a path or URL. In an fsspec chain, the first link has it."""
    if "://" not in location:
        return location.rpartition("/")[2]
    links = strip_credentials(location).split("::")
    url = next(link for link in links if "://" in link)
    basename = url.rpartition("/")[2]
    if url.lower().startswith(("http://", "https://")):
        return unquote(basename).rpartition("/")[2]
    return basename


def _split_extension(name: str) -> tuple[str, str]:
    stem, _, extension = name.rpartition(".")
    return (stem, extension.lower()) if stem else (name, "")

"""The documents in each kind of file that the packages hold."""

import csv
import gzip
import io
import json
import re
import string
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from resiliparse.extract.html2text import extract_plain_text

Documents = Iterator[tuple[str, str]]
"""Pairs of an id suffix, unique within one file, and a text."""
Reader = Callable[[Path], Documents]


def read_bytes(path: Path) -> bytes:
    data = path.read_bytes()
    return gzip.decompress(data) if path.suffix in (".gz", ".dz") else data


def decode_utf8(data: bytes) -> str:
    return data.decode("utf-8", errors="replace")


def read_plain_text(path: Path) -> Documents:
    yield "", decode_utf8(read_bytes(path))


def read_html(path: Path) -> Documents:
    """Yield the visible text of a page, navigation and footers included."""
    yield "", extract_plain_text(decode_utf8(read_bytes(path)), list_bullets=False)


def read_delimited_text(pattern: str, path: Path) -> Documents:
    for index, text in enumerate(re.split(pattern, decode_utf8(read_bytes(path)))):
        yield f"#{index}", text


def read_fortunes(path: Path) -> Documents:
    if path.suffix != ".dat":
        yield from read_delimited_text(r"(?m)^%\r?\n", path)


def read_dictd(path: Path) -> Documents:
    """Yield the entries of a dictd database, whose index holds base-64 offsets and lengths."""
    digits = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"

    def decode_base64_integer(field: str) -> int:
        return sum(
            digits.index(character) << 6 * position
            for position, character in enumerate(reversed(field))
        )

    data = read_bytes(path.with_suffix(".dict.dz"))
    rows = (line.split("\t") for line in decode_utf8(path.read_bytes()).splitlines())
    for start, size in sorted(
        {(decode_base64_integer(row[1]), decode_base64_integer(row[2])) for row in rows}
    ):
        yield f"#{start}+{size}", decode_utf8(data[start : start + size])


def read_sword_module(path: Path) -> Documents:
    """Yield the books or chapters of a SWORD module: zlib blocks of markup, with an index."""
    data = path.with_suffix(path.suffix[:-1] + "z").read_bytes()
    for index, (start, size, _) in enumerate(struct.iter_unpack("<III", path.read_bytes())):
        if size:
            markup = decode_utf8(zlib.decompress(data[start : start + size]))
            yield f"#{index}", re.sub(r" +", " ", re.sub(r"<[^>]*>|\0", " ", markup))


def read_csv(path: Path) -> Documents:
    """Yield the `text` column of a CSV file, which may be zipped."""
    data = path.read_bytes()
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            data = archive.read(archive.namelist()[0])
    for index, row in enumerate(csv.DictReader(io.StringIO(decode_utf8(data), newline=""))):
        yield f"#{index}", row["text"].replace("<br />", "\n")


def read_tool_calls(path: Path) -> Documents:
    """Yield BFCL's single-turn cases: the tool list, then the conversation."""
    for index, line in enumerate(path.read_bytes().splitlines()):
        case = json.loads(line)
        turns = [f"{turn['role']}: {turn['content']}" for turn in case["question"][0]]
        tools = json.dumps(case["function"], ensure_ascii=False)
        yield f"#{index}", "\n".join([f"tools: {tools}", *turns])


def read_tar_members(pattern: str, path: Path) -> Documents:
    with tarfile.open(path, "r:xz") as archive:
        for member in archive:
            is_selected = member.isfile() and re.search(pattern, member.name)
            if is_selected and (file := archive.extractfile(member)):
                yield f"#{member.name}", decode_utf8(file.read())

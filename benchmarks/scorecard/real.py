"""Real sources, with each document's content. Documents are duplicates when contents are equal."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from benchmarks.scorecard.scoring import LabelledDocument

Records = dict[str, str]
"""Texts by id."""
MIN_UNTRANSLATED_FRACTION = 0.9


def read_json_lines(path: Path) -> Iterator[dict[str, Any]]:
    return map(json.loads, pa.input_stream(path).read().splitlines())


def read_records(directory: Path) -> Records:
    paths = sorted(directory.glob("*.jsonl*"))
    records = (record for path in paths for record in read_json_lines(path))
    return {str(record["id"]): record["text"] for record in records}


def label_by_text(record_id: str, records: Records) -> str:
    return " ".join(records[record_id].casefold().split())


def label_by_question(record_id: str, records: Records) -> str:
    """Return the text after the first line, which lists the tools."""
    return " ".join(records[record_id].split("\n", 1)[1].casefold().split())


def label_by_page_and_language(record_id: str, records: Records) -> str:
    return "/".join(record_id.split("/")[-2:])


def label_handbook_page(record_id: str, records: Records) -> str:
    """A page counts as English if it has nearly all the English paragraphs, word for word."""
    root, _, page = record_id.rsplit("/", 2)
    english = [line for line in records[f"{root}/en-US/{page}"].split("\n") if len(line) > 80]
    lines = set(records[record_id].split("\n"))
    unchanged_length = sum(len(line) for line in english if line in lines)
    if english and unchanged_length >= MIN_UNTRANSLATED_FRACTION * sum(map(len, english)):
        return f"en-US/{page}"
    return label_by_page_and_language(record_id, records)


def label_help_page(record_id: str, records: Records) -> str:
    """Return the path below the en-US or en-GB directory."""
    return record_id.split("/", 6)[-1]


def label_web_page(record_id: str, records: Records) -> str:
    return record_id.split(".")[0]


def label_java_page(record_id: str, records: Records) -> str | None:
    """Select the class pages of one module, whose siblings differ in little but a type name."""
    is_class_page = "/java.base/" in record_id and not re.search("class-use|package-", record_id)
    return label_by_text(record_id, records) if is_class_page else None


Labeller = Callable[[str, Records], str | None]
"""Returns a record's content, or None to omit it."""
BENCH_CORPORA: dict[str, dict[str, Labeller]] = {
    "tool_calls": {"tool_calls": label_by_question},
    "debian_handbook": {"debian_handbook": label_handbook_page},
    "install_guide": {"install_guide": label_by_page_and_language},
    "java_api": {"java_api": label_java_page},
    "office_help_en": {"office_help_en": label_help_page},
    "originals": {"office_help_en": label_help_page, "office_help_other": label_by_text},
}
WEB_CORPORA: dict[str, dict[str, Labeller]] = {
    "pages": {"pages_article": label_web_page, "pages_full": label_web_page},
    **{
        name: {name: label_by_text}
        for name in ("p3_prompts", "reuters21578", "tau_airline", "seal_tools", "glaive_en")
    },
}
SCORED_SOURCES = {"originals": "office_help_en"}
"""For a corpus of which only one source is scored."""


class Corpus(NamedTuple):
    name: str
    documents: list[LabelledDocument]
    scored_source: str | None = None


def read_sources(bench_directory: Path, web_directory: Path) -> Iterator[Corpus]:
    for directory, corpora in ((bench_directory, BENCH_CORPORA), (web_directory, WEB_CORPORA)):
        for name, labellers in corpora.items():
            documents = []
            for source, get_label in labellers.items():
                records = read_records(directory / source)
                for record_id, text in records.items():
                    if (content := get_label(record_id, records)) is not None:
                        documents.append(LabelledDocument(source, content, text))
            yield Corpus(name, documents, SCORED_SOURCES.get(name))


def read_labelled_sets(directory: Path) -> Iterator[Corpus]:
    """Each file is a set. A record has a `group`, and a `text` or a `question` and an `answer`."""
    for path in sorted(directory.glob("*.jsonl*")):
        name, documents = path.name.partition(".")[0], []
        for record in read_json_lines(path):
            text = record["text"] if "text" in record else "{question}\n{answer}".format(**record)
            documents.append(LabelledDocument(name, str(record["group"]), text))
        yield Corpus(name, documents)

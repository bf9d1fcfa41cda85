"""Differential tests of the kernels against Python's `json`, `csv` and UTF-8 decoder."""

import csv
import io
import json
import math
import random

import numpy as np
import pytest
from readers import LARGE_TASK_MEMORY, SMALL_TASK_MEMORY, generate_text, read_corpus, write_file

from undup.corpus.corpus import open_corpus
from undup.corpus.formats.byte_ranges import find_invalid_utf8
from undup.corpus.formats.stream_reader import read_stream_batches
from undup.corpus.reader import plan_read_tasks
from undup.kernels.arrays import compute_offsets

SCALARS = [None, True, False, 0, -1, 12.5, 1e30, -2e-7, math.nan, math.inf, -math.inf]
MUTATION_BYTES = [*b'"\\,:{}[]0-+.eEu tN\t\r\x00\x7f\x80\xc3\xed\xf4']


def generate_value(rng, depth=0):
    kind = rng.randrange(5 if depth < 3 else 3)
    if kind == 3:
        return [generate_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    if kind == 4:
        return {
            generate_text(rng, 2): generate_value(rng, depth + 1) for _ in range(rng.randrange(3))
        }
    return rng.choice(SCALARS) if kind else generate_text(rng, 3)


def generate_mutated_line(rng):
    text = generate_text(rng, 8) + rng.choice(
        ["", "", "\ud83d", "\udc00\ud83d", "\x00", "\U0010ffff"]
    )
    members = [
        ("text", text),
        ("meta", generate_value(rng)),
        ("more", {"text": generate_value(rng)}),
    ]
    rng.shuffle(members)
    separators = rng.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
    line = json.dumps(dict(members), ensure_ascii=rng.random() < 0.5, separators=separators)
    data = bytearray(line.encode("utf-8", "surrogatepass"))
    for _ in range(rng.choice([0, 1, 1, 2])):
        offset = rng.randrange(len(data))
        data[offset : offset + rng.choice([0, 1, 1, 500])] = rng.choices(
            MUTATION_BYTES, k=rng.randrange(2)
        )
        data += b"" if data.strip() else b"{"
    return bytes(data)


def parse_expected_text(line):
    try:
        text = json.loads(line.decode("utf-8", "surrogatepass"))["text"]
    except (ValueError, KeyError, TypeError):
        return None
    return text if isinstance(text, str) else None


@pytest.mark.parametrize(
    ("task_memory", "line_count"), [(LARGE_TASK_MEMORY, 20_000), (SMALL_TASK_MEMORY, 600)]
)
def test_json_lines_parser_agrees_with_json_module(tmp_path, task_memory, line_count):
    rng = random.Random(line_count)
    lines = [
        b'{"te\\u0078t": "first", "text": "\\u00E9\\/"}',
        *(generate_mutated_line(rng) for _ in range(line_count)),
    ]
    path = write_file(tmp_path / "a.jsonl", b"\n".join(lines))
    corpus = read_corpus(path, task_memory=task_memory, on_bad_record="keep")
    expected = [parse_expected_text(line) for line in lines]
    bad_rows = [row for row, text in enumerate(expected) if text is None]
    assert line_count / 4 < len(bad_rows) < line_count * 3 / 4
    assert corpus.catalog.bad_records.documents.tolist() == bad_rows
    assert corpus.texts == [text or "" for text in expected]


def test_escapes_are_decoded_at_every_block_offset(tmp_path):
    rng = random.Random(0)
    common_fragments = [
        "\\\\",
        "\\\\" * 20,
        "\\n",
        "\\r",
        "\\t",
        '\\"',
        "\\/",
        *"nrtu/é",
        "plain words ",
    ]
    rare_fragments = ["\\b", "\\f", "\\u00e9", "\\ud83d\\ude00" * 3, "\\", '"', "\t", "\\u12"]
    weights = [40] * len(common_fragments) + [1] * len(rare_fragments)
    strings = [
        "".join(rng.choices(common_fragments + rare_fragments, weights, k=rng.randrange(99)))
        for _ in range(4000)
    ]
    lines = [f'{{"text": "{string}", "after": "{"a" * 70}"}}'.encode() for string in strings]
    corpus = read_corpus(write_file(tmp_path / "a.jsonl", b"\n".join(lines)), on_bad_record="keep")
    expected = [parse_expected_text(line) for line in lines]
    assert 400 < expected.count(None) == len(corpus.catalog.bad_records) < 2000
    assert corpus.texts == [text or "" for text in expected]


@pytest.mark.parametrize("indent", [None, 0, 4])
def test_json_array_is_split_across_block_boundaries(tmp_path, indent):
    rng = random.Random(indent)
    records = [{"meta": generate_value(rng), "text": generate_text(rng)} for _ in range(300)]
    path = write_file(tmp_path / "a.json", json.dumps(records, indent=indent))
    assert read_corpus(path, task_memory=SMALL_TASK_MEMORY).texts == [
        record["text"] for record in records
    ]


def test_node_array_grows_beyond_initial_capacity(tmp_path):
    path = write_file(tmp_path / "a.jsonl", json.dumps({"text": "a", "tokens": [7] * 5000}))
    texts = read_corpus(path, text_fields=("text", "tokens")).texts
    assert texts == [[("text", "a"), ("tokens", "\n".join("7" * 5000))]]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_csv_parser_reads_output_of_csv_module(tmp_path, separator, line_end):
    rng = random.Random(separator + line_end)
    rows = [[generate_text(rng, 3), f"r{row}", generate_text(rng, 20)] for row in range(200)]
    csv_lines = []
    for row in [["note", "id", "text"], *rows]:
        line = io.StringIO(newline="")
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(line, delimiter=separator, quoting=quoting).writerow(row)
        csv_lines.append(line.getvalue().removesuffix("\r\n"))
    corpus = read_corpus(
        write_file(tmp_path / "a.csv", line_end.join(csv_lines)), task_memory=SMALL_TASK_MEMORY
    )
    assert list(zip(corpus.ids, corpus.texts, strict=True)) == [
        (record_id, text) for _, record_id, text in rows
    ]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_malformed_csv_result_is_independent_of_block_size(tmp_path, name):
    rng, separator = random.Random(name), "," if name == "a.csv" else "\t"
    body = "".join(rng.choices(['"', '""', separator, "\n", "\r\n", " ", "ab", "c" * 60], k=4000))
    path = write_file(tmp_path / name, f"id{separator}text\n1{separator}good\n{body}")
    large_blocks, small_blocks = (
        read_corpus(path, task_memory=task_memory, on_bad_record="keep")
        for task_memory in (LARGE_TASK_MEMORY, SMALL_TASK_MEMORY)
    )
    assert small_blocks.texts == large_blocks.texts
    assert len(small_blocks.catalog.bad_records) == len(large_blocks.catalog.bad_records) > 0


def is_utf8(data):
    try:
        data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return False
    return True


def test_utf8_validation_agrees_with_python_decoder():
    rng = random.Random(0)
    boundary_bytes = bytes.fromhex("007f808f909fa0bfc0c1c2dfe0e1edeff0f1f4f5ff")
    samples = [
        ("a" * rng.randrange(4) + rng.choice("aé漢😀") * rng.randrange(66)).encode()
        + bytes(rng.choices(boundary_bytes, k=rng.randrange(5)))
        + b"z" * rng.choice([0, 0, 1, 70])
        for _ in range(40_000)
    ]
    offsets = compute_offsets(np.array([len(sample) for sample in samples]))
    is_invalid = find_invalid_utf8(
        np.frombuffer(b"".join(samples), np.uint8), offsets[:-1], offsets[1:]
    )
    assert is_invalid.tolist() == [not is_utf8(sample) for sample in samples]


def test_unclosed_string_does_not_extend_into_next_file(tmp_path):
    for index in range(300):
        write_file(
            tmp_path / f"{index:03}.jsonl", '{"text": "good"}' if index % 50 == 49 else '"cut'
        )
    assert read_corpus(tmp_path, on_bad_record="keep").texts == ([""] * 49 + ["good"]) * 6


def test_read_buffer_is_not_reused_while_a_view_references_it(tmp_path):
    content = b"".join(b'{"text": "document %d"}\n' % index for index in range(2000))
    corpus = open_corpus([write_file(tmp_path / "a.jsonl", content)])
    [task] = plan_read_tasks(corpus.files, len(content))
    records = (batch.records for batch in read_stream_batches(task, corpus.reader_options, 4096))
    retained = [r.data[r.spans[0, 0] : r.spans[-1, 1]] for r in records]
    assert len(retained) > 10
    assert b"".join(retained) == content

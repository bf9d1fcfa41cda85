"""Corpora of real documents with benchmark items planted in them, and the label of each."""

import json
import random
import re
import string
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa

SHARD_COUNT = 16
WORDS_PER_CHANGE = 30
INSTRUCTION = (
    "Solve the following problem step by step. Show all of your reasoning, check each step "
    "carefully, and write the final result on a line of its own at the end of your reply.\n\n"
)
UNPLANTED = "unplanted"

LabelledText = tuple[str, str]
"""A label and a document's text."""


def read_lines(path: Path) -> list[bytes]:
    with pa.input_stream(path) as stream:
        return stream.read().splitlines()


def read_questions(path: Path) -> list[str]:
    records = map(json.loads, read_lines(path))
    return [record.get("question") or record["prompt"] for record in records]


def sample_documents(corpus: Path, size_bytes: float) -> list[str]:
    """Return evenly spaced documents of about `size_bytes` from the JSONL files of `corpus`."""
    paths = sorted(corpus.glob("*/*.jsonl*"))
    step = max(round(sum(path.stat().st_size for path in paths) / size_bytes), 1)
    records = (json.loads(line) for path in paths for line in read_lines(path)[::step])
    return [record["text"] for record in records if record.get("text")]


def reformat_text(text: str, rng: random.Random) -> str:
    """Change the case, the punctuation, the wrapping and the quoting, each at random."""
    text = rng.choice([str, str.lower, str.upper, str.title])(text)
    text = rng.choice(
        [
            text.replace("'", "’").replace('"', "”"),
            re.sub(r"[^\w\s]", "", text),
            re.sub(r"[^\w\s]", " ", text),
            text.translate(str.maketrans("", "", string.punctuation)),
            re.sub(r"([,.?!:;])(\s)", r" \1\2", text),
        ]
    )
    prefix = rng.choice(["", "> ", "# ", "// ", " * ", "| "])
    lines = textwrap.wrap(text, rng.randint(30, 100), break_long_words=False)
    return "\n".join(prefix + line for line in lines)


def change_words(text: str, rng: random.Random) -> str:
    """Replace one word in `WORDS_PER_CHANGE`, rounded to the nearest count but at least one."""
    words = text.split()
    for index in rng.sample(range(len(words)), max(round(len(words) / WORDS_PER_CHANGE), 1)):
        words[index] = "".join(rng.choices(string.ascii_lowercase, k=6))
    return " ".join(words)


def plant_texts(
    passages: Iterable[LabelledText], documents: Sequence[str], rng: random.Random
) -> list[LabelledText]:
    """Insert each passage, as a paragraph, at a random space of a random document."""
    planted = []
    for label, passage in passages:
        document = rng.choice(documents)
        offset = document.rfind(" ", 0, rng.randint(0, len(document))) + 1
        planted.append((label, f"{document[:offset]}\n\n{passage}\n\n{document[offset:]}"))
    return planted


def list_item_passages(questions: Sequence[str], rng: random.Random) -> list[LabelledText]:
    return [
        *(("verbatim", question) for question in questions),
        *(("reformatted", reformat_text(question, rng)) for question in questions),
        *(("edited", change_words(question, rng)) for question in questions),
    ]


def list_instruction_passages(items: Sequence[str], others: Sequence[str]) -> list[LabelledText]:
    """`items` are in the benchmark, after `INSTRUCTION`. `others` are not in it."""
    return [
        *(("item without instruction", question) for question in items),
        *(("instruction only", INSTRUCTION + question) for question in others),
        *(("instruction only", INSTRUCTION) for _ in others),
    ]


def generate_items(documents: Sequence[str], count: int, rng: random.Random) -> list[dict]:
    """Return items of the size of a word problem, made of words of `documents`."""
    words = " ".join(rng.choice(documents)[:2000] for _ in range(2000)).split()
    words = [word for word in words if word.isascii() and word.isalpha()]
    return [
        {key: " ".join(rng.choices(words, k=60)) for key in ("question", "answer")}
        for _ in range(count)
    ]


def write_records(path: Path, records: Iterable[dict]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def write_corpus(directory: Path, documents: Sequence[LabelledText]) -> dict[tuple[str, int], str]:
    """Return the label of each (file name, row)."""
    labels = {}
    for shard in range(SHARD_COUNT):
        name, shard_documents = f"{shard:02}.jsonl", documents[shard::SHARD_COUNT]
        write_records(directory / name, ({"text": text} for _, text in shard_documents))
        labels |= {(name, row): label for row, (label, _) in enumerate(shard_documents)}
    return labels


def write_benchmarks(directory: Path, questions_by_name: dict[str, list[str]]) -> None:
    """Write each benchmark in the schema that decon requires, which the other tools read too."""
    for name, questions in questions_by_name.items():
        records = (
            {"eval_key": name, "eval_instance_index": index, "split": "test", "question": question}
            | {"doc_id": index, "fingerprint": f"{name}-{index}"}
            for index, question in enumerate(questions)
        )
        write_records(directory / f"{name}.jsonl", records)

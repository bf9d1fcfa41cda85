"""Small seeded corpora for tests of whole runs."""

import json
import random
from itertools import product
from pathlib import Path

_SYLLABLES = [first + second for first, second in product("bdfgklmnprstvz", "aeiou")]


def generate_text(seed, word_count=120):
    """Return a text that shares no n-gram with that of another `seed`."""
    rng = random.Random(seed)
    return " ".join("".join(rng.choices(_SYLLABLES, k=3)) for _ in range(word_count))


def take_first_words(text, count):
    return " ".join(text.split()[:count])


def write_jsonl(path: Path, records) -> Path:
    """Write dicts as they are, and strings as texts with the ids `<stem>-<row>`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (
        json.dumps(
            {"id": f"{path.stem}-{row}", "text": record} if isinstance(record, str) else record
        )
        for row, record in enumerate(records)
    )
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def read_tree(directory: Path) -> dict[str, bytes]:
    """Return the content of every file under `directory`, except undup's hidden files."""
    names = (
        path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()
    )
    return {
        name: (directory / name).read_bytes() for name in names if not name.startswith(".undup")
    }

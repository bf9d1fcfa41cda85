"""A corpus with every kind of decision, and functions that read or modify a run's output."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
from samples import generate_text, take_first_words, write_jsonl


def replace_word(text, index, replacement):
    words = text.split()
    words[index] = replacement
    return " ".join(words)


def write_corpus(directory):
    """Sources by drop rate: quotes 4 of 5, news 2 of 6, forms 1 of 21 (19 held), books none."""
    book, story = generate_text("book", 3000), generate_text("story", 400)
    words = book.split()
    sources = {
        "books": [book, generate_text("other book", 500), "too short", ""],
        "news": [
            story,
            story.upper(),
            replace_word(story, 200, "zeppelin"),
            *map(generate_text, range(3)),
        ],
        "quotes": [
            " ".join(words[1500:1520]),
            " ".join(words[100:160]),
            " ".join(
                f"{word}x" if index % 22 == 11 else word
                for index, word in enumerate(words[2000:2100])
            ),
            take_first_words(story, 100) + " marmalade",
            generate_text("unquoted"),
        ],
        "forms": [
            f"{generate_text('form', 200)} {generate_text(f'answer {index}', 20)}"
            for index in [*range(20), 3]
        ],
    }
    for source, texts in sources.items():
        write_jsonl(directory / source / f"{source}.jsonl", texts)
    return directory


def rewrite_rows(path, transform):
    """Replace the rows of the Parquet file at `path` by `transform(rows)`."""
    table = pq.read_table(path)
    pq.write_table(pa.Table.from_pylist(transform(table.to_pylist()), table.schema), path)


def parse_page_data(page: str):
    return json.loads(re.search(r'id="data">(.*?)</script>', page, re.DOTALL)[1])


def get_spans(side, includes_folded=True):
    regions = (region for region in side["regions"] if includes_folded or not region["is_folded"])
    return [span for region in regions for span in region["spans"]]


def get_text(side, includes_folded=True):
    return "".join(text for flags, text in get_spans(side, includes_folded) if flags >= 0)

"""Print a sample of drops to label: `python -m benchmarks.scorecard.sample RUN... --seed N`.

Drops that are not copies are drawn equally from each source. After each pair's ids and word counts,
a `-` line has the text that only the document has, and a `+` line that only its keeper has.
"""

import argparse
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, zip_longest
from typing import Any

from undup.config.options import Options
from undup.engine.launcher import Workload, run_with_executor
from undup.output.saved_run import SavedRun, open_saved_run
from undup.schemas.texts import Text

Marker = dict[str, Any]
WORD = re.compile(r"[\u2e80-\u9fff]|[^\W_\u2e80-\u9fff]+|[$()*+<=>\[\]^{|}~]")
NGRAM_SIZE = 3
MAX_SPANS = 5
MAX_SPAN_WORDS = 14
MAX_PRINTED_TEXT_WORDS = 50


def select_markers(markers: Sequence[Marker], count: int, rng: random.Random) -> list[Marker]:
    """Take one marker from each source in turn, until there are `count` or none is left."""
    by_source = defaultdict(list)
    for marker in rng.sample(markers, len(markers)):
        by_source[marker["source"]].append(marker)
    rounds = zip_longest(*(by_source[s] for s in rng.sample(sorted(by_source), len(by_source))))
    selected = [marker for markers in rounds for marker in markers if marker][:count]
    return sorted(selected, key=lambda marker: (marker["run"], marker["source"]))


def fetch_pair_texts(run: SavedRun, markers: Sequence[Marker]) -> list[tuple[Text, Text]]:
    file_indices = {file.name: index for index, file in enumerate(run.corpus.files)}
    positions = [
        (file_indices[marker[f"{side}file"]], marker[f"{side}row"])
        for marker in markers
        for side in ("", "keeper_")
    ]
    texts = run_with_executor(
        lambda executor: run.corpus.fetch_texts_at(executor, positions),
        Options.from_settings({}).resources,
        Workload(input_bytes=run.corpus.size_bytes),
    )
    return list(zip(texts[::2], texts[1::2], strict=True))


def split_words(text: Text) -> list[str]:
    joined = text if isinstance(text, str) else " ".join(segment for _, segment in text)
    return WORD.findall(joined.casefold())


def list_ngrams(words: list[str]) -> list[tuple[str, ...]]:
    return list(zip(*(words[offset:] for offset in range(NGRAM_SIZE)), strict=False))


def format_unshared_spans(words: list[str], other_words: list[str]) -> str:
    """Quote the first and last spans of `words` that are in no n-gram of `other_words`."""
    other_ngrams = set(list_ngrams(other_words))
    shared_positions = {
        start + offset
        for start, ngram in enumerate(list_ngrams(words))
        if ngram in other_ngrams
        for offset in range(NGRAM_SIZE)
    }
    quotes = []
    for is_shared, group in groupby(range(len(words)), shared_positions.__contains__):
        start, *_ = positions = list(group)
        if not is_shared:
            context = " ".join(words[max(start - 2, 0) : start]) or "^"
            span = " ".join(words[position] for position in positions[:MAX_SPAN_WORDS])
            length = f" …{len(positions)}" * (len(positions) > MAX_SPAN_WORDS)
            quotes.append(f"{context} «{span}{length}»" + "$" * (positions[-1] == len(words) - 1))
    if len(quotes) > MAX_SPANS:
        quotes[MAX_SPANS - 1 : -1] = [f"{len(quotes) - MAX_SPANS} more"]
    return " ¦ ".join(quotes)


def format_pair(marker: Marker, document: Text, keeper: Text) -> str:
    words, keeper_words = split_words(document), split_words(keeper)
    ids = " | ".join((marker[column] or "")[-45:] for column in ("id", "keeper_id"))
    lines = [f"{marker['source']} {ids} {len(words)}/{len(keeper_words)} {marker['kind']}"]
    if len(words) <= MAX_PRINTED_TEXT_WORDS:
        lines.append("= " + " ".join(words))
    for sign, sides in ("-", (words, keeper_words)), ("+", (keeper_words, words)):
        if spans := format_unshared_spans(*sides):
            lines.append(f"{sign} {spans}")
    return "\n  ".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="the output directory of a run")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=200)
    arguments = parser.parse_args()
    runs = list(map(open_saved_run, arguments.runs))
    markers = [
        marker | {"run": run_index}
        for run_index, run in enumerate(runs)
        for marker in run.read_markers().to_pylist()
        if marker["kind"] not in ("copy", "override")
    ]
    selected = select_markers(markers, arguments.count, random.Random(arguments.seed))
    pair_texts = [
        texts
        for run_index, group in groupby(selected, lambda marker: marker["run"])
        for texts in fetch_pair_texts(runs[run_index], list(group))
    ]
    for index, (marker, texts) in enumerate(zip(selected, pair_texts, strict=True)):
        print(index, format_pair(marker, *texts))


if __name__ == "__main__":
    main()

"""The usual 13-gram filter: flag a document that shares 13 consecutive words with any item.

Usage: run_ngram_filter.py CORPUS BENCHMARKS OUT. It writes its report in the format of decon.
"""

import json
import string
import sys
from functools import partial
from multiprocessing import Pool
from pathlib import Path

NGRAM_LENGTH = 13
PUNCTUATION_DELETION = str.maketrans("", "", string.punctuation)


def iterate_ngrams(text: str) -> zip:
    words = text.lower().translate(PUNCTUATION_DELETION).split()
    return zip(*(words[shift:] for shift in range(NGRAM_LENGTH)), strict=False)


def scan_file(ngrams: set, output_directory: Path, path: Path) -> None:
    with path.open() as lines, (output_directory / path.name).open("w") as report:
        for row, line in enumerate(lines):
            if not ngrams.isdisjoint(iterate_ngrams(json.loads(line)["text"])):
                print(json.dumps({"training_file": path.name, "training_line": row}), file=report)


def main(corpus: Path, benchmarks: Path, output_directory: Path) -> None:
    lines = (line for path in benchmarks.iterdir() for line in path.read_text().splitlines())
    ngrams = {ngram for line in lines for ngram in iterate_ngrams(json.loads(line)["question"])}
    output_directory.mkdir()
    with Pool() as pool:
        pool.map(partial(scan_file, ngrams, output_directory), corpus.iterdir())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

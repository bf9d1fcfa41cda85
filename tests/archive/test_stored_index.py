"""An index that an earlier version stored must work as one that this version builds.

If hashes or fingerprints change on purpose, raise `HASH_SCHEME`, so that users' indexes are refused
and not silently mismatched. Then run this file, with `tests/support` on the path, to store it anew.
A change of the eligibility rule's list limits needs only that.
"""

import shutil
from pathlib import Path

import numpy as np
from samples import generate_text, take_first_words

import undup
from undup.archive.block_file import BlockFile
from undup.archive.document_file import read_documents
from undup.archive.manifest import read_manifest
from undup.archive.search import select_segments

FIXTURE = Path(__file__).parents[1] / "fixtures/saved_index"
TEXTS = [
    generate_text("long", 300),
    generate_text("short", 40),
    "On 3 May 2024, at 12:30, Ünal's café didn't sell 1,000.5 kg of STRASSE—or Straße—for $5.",
    "for (int i = 0; i < n_rows; i++) { total += a[i] * b->c / 2.0; } // x² ≤ ﬁve 😀",
    "语言模型的训练数据中常常有重复的文本。ひらがなとカタカナ、그리고 한국어, и русский текст.",
    *(f"{generate_text('form', 14)} {generate_text(slot, 9)}" for slot in range(90)),
]
RECORDS = [{"question": generate_text("question", 20), "answer": "Yes"}]


def build_index(directory):
    for name, data in (("texts", TEXTS), ("records", RECORDS)):
        undup.dedup(data, index=directory, batch=name)


def read_stored_values(directory):
    parts = [part for batch in read_manifest(str(directory)).batches for part in batch.parts]
    documents = [read_documents(BlockFile(str(directory), part), None) for part in parts]
    return np.concatenate([array.ravel() for arrays in documents for array in arrays])


def test_stored_index_has_the_current_hashes(index_directory):
    build_index(index_directory)
    segments = read_manifest(str(FIXTURE)).segments
    assert select_segments(segments, 2) == segments  # Otherwise no fingerprint would be looked up.
    assert np.array_equal(read_stored_values(FIXTURE), read_stored_values(index_directory))
    excerpts = [take_first_words(TEXTS[0], 200), take_first_words(TEXTS[1], 30)]
    batches = [TEXTS, RECORDS, [*excerpts, *(f"{text} ." for text in TEXTS[2:])]]
    for batch in batches:
        stored, built = (
            undup.dedup(batch, index=directory, batch="probe", update_index=False)
            for directory in (FIXTURE, index_directory)
        )
        assert not stored.keep.any()
        assert stored.decisions.equals(built.decisions)
        assert stored.stats["postings_read"] == built.stats["postings_read"]


if __name__ == "__main__":
    shutil.rmtree(FIXTURE, ignore_errors=True)
    build_index(FIXTURE)

"""Flags pairs by character bigrams. Nearly all documents share some, so every pair is counted."""

from collections.abc import Sequence

import numpy as np

from undup.audit.document_frequency import PopulationSizes, build_frequency_index
from undup.audit.flag.duplicate_groups import EMPTY_TEXT_ID, DuplicateGroups
from undup.audit.flag.verdicts import MeasuredGroupPairs, VerdictAccumulator, check_pair_count
from undup.audit.gates import DocumentCollection
from undup.audit.ngrams import assign_text_ids, build_bigram_sets, normalize_text
from undup.audit.scan import iterate_eligible_pairs
from undup.config.audit_settings import FlagSettings
from undup.errors import InputError
from undup.kernels.arrays import I32, I64
from undup.schemas.document_metadata import DocumentMetadata
from undup.schemas.texts import Text
from undup.text.markup import get_matched_text

MAX_BIGRAM_DOCUMENTS = 10_000
MAX_BIGRAM_CHARACTERS = 50_000_000
BIGRAM_BYTES_PER_CHARACTER = 24


def check_bigram_limits(character_counts: I32) -> None:
    document_count, total = len(character_counts), int(character_counts.sum(dtype=np.int64))
    if document_count > MAX_BIGRAM_DOCUMENTS or total > MAX_BIGRAM_CHARACTERS:
        raise InputError(
            f"--units bigrams supports at most {MAX_BIGRAM_DOCUMENTS:,} documents and "
            f"{MAX_BIGRAM_CHARACTERS:,} characters, but the input has {document_count:,} and "
            f"{total:,}. Use --units words, or fewer inputs."
        )


def flag_bigrams(
    texts: Sequence[Text], metadata: DocumentMetadata, settings: FlagSettings
) -> VerdictAccumulator:
    options = settings.get_tokenizer_options()
    normalized = [normalize_text(get_matched_text(text, options), options.name) for text in texts]
    text_ids = np.where([*map(bool, normalized)], assign_text_ids(normalized), EMPTY_TEXT_ID)
    distinct = np.flatnonzero(text_ids == np.arange(len(text_ids)))
    sets = build_bigram_sets(normalized)
    sources, source_count = metadata.source_indices, len(metadata.source_names)
    groups = DuplicateGroups.from_text_ids(text_ids, sources, settings.copies_once)
    check_pair_count(groups.count_reposts(), settings)
    # A text counts once in each source that has it or, at the other levels, once in the corpus.
    counted = DuplicateGroups.from_text_ids(text_ids, sources * (settings.level == "source"))
    sizes = PopulationSizes(np.bincount(counted.source, minlength=source_count), len(distinct))
    index = build_frequency_index(sets.select_documents(counted.text_ids), counted.source, sizes)
    residual = DocumentCollection(
        sets.select_documents(groups.text_ids), groups.source, index
    ).remove_frame(settings.level, settings.framing)
    verdicts = VerdictAccumulator(groups, sets.sizes[groups.text_ids], source_count, settings)

    def add_pairs(first: I64, second: I64, shared_counts: I64) -> None:
        residues = residual.count_shared(first, second)
        verdicts.add_pairs(MeasuredGroupPairs(first, second, shared_counts, residues))

    first, second = groups.find_repost_pairs()
    add_pairs(first, second, verdicts.set_sizes[first])
    blocks = iterate_eligible_pairs(sets.select_documents(distinct), settings.gates.dice)
    for earlier, later, shared_counts in blocks:
        pair_indices, first, second = groups.expand_text_pairs(distinct[earlier], distinct[later])
        add_pairs(first, second, shared_counts[pair_indices])
    return verdicts

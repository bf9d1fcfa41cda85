"""The index of all benchmarks' items, which every read task holds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from undup.config.decontamination import ContaminationRule
from undup.decontamination.answers import AnswerKey
from undup.decontamination.items import Benchmark
from undup.decontamination.ngram_keys import MAX_LABEL
from undup.decontamination.patterns import Forms, build_patterns
from undup.decontamination.search import Patterns, SeedIndex, build_seed_index
from undup.decontamination.sequences import concatenate_sequences
from undup.engine.memory_plan import release_unused_memory
from undup.errors import InputError
from undup.kernels.arrays import F64, I64, Array, Bools, compute_offsets


@dataclass(frozen=True)
class ItemIndex:
    """Items are numbered across the benchmarks, in order."""

    patterns: Patterns
    pattern_items: I64
    seeds: SeedIndex
    forms: Forms
    """Sorted by hash."""
    word_counts: F64
    answer_key: AnswerKey

    @property
    def size_bytes(self) -> int:
        patterns, key = self.patterns, self.answer_key
        arrays = (*patterns.sequences, *patterns.evidence, *patterns[2:], *self.seeds, *key.texts)
        return sum(array.nbytes for array in arrays)

    def mask_short_items(self) -> Bools:
        """Return which items have no pattern, and so cannot be found inside a longer text."""
        return ~np.bincount(self.pattern_items, minlength=len(self.word_counts)).astype(np.bool_)


def build_item_index(benchmarks: Sequence[Benchmark], rule: ContaminationRule) -> ItemIndex:
    parts = [build_patterns(benchmark, rule) for benchmark in benchmarks]
    item_offsets = compute_offsets(np.array([len(part.word_counts) for part in parts]))
    pattern_offsets = compute_offsets(np.array([len(part.pattern_items) for part in parts]))
    if max(item_offsets[-1], pattern_offsets[-1]) > MAX_LABEL:
        raise InputError(
            f"The benchmarks have {item_offsets[-1]:,} items, which is too many for one run. "
            "Split them, or use `undup run --reference` for a corpus."
        )

    def join_shifted(arrays: Iterable[Array], offsets: I64) -> Array:
        return np.concatenate([*map(np.add, arrays, offsets.tolist())])

    sequences, evidence, *columns = zip(*(part.patterns for part in parts), strict=True)
    forms = Forms(*map(np.concatenate, zip(*(part.forms for part in parts), strict=True)))
    forms = forms._replace(items=join_shifted((part.forms.items for part in parts), item_offsets))
    order = forms.hashes.argsort(kind="stable")
    index = ItemIndex(
        Patterns(
            concatenate_sequences(sequences),
            concatenate_sequences(evidence),
            *map(np.concatenate, columns),
        ),
        join_shifted((part.pattern_items for part in parts), item_offsets),
        build_seed_index(join_shifted((part.seed_keys for part in parts), pattern_offsets)),
        Forms._make(column[order] for column in forms),
        np.concatenate([part.word_counts for part in parts]),
        AnswerKey.from_items(
            [item for benchmark in benchmarks for item in benchmark.items],
            rule.get_tokenizer_options(),
        ),
    )
    del parts
    release_unused_memory()
    return index

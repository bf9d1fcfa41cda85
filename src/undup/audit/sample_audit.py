"""The instruments that run on a sample of a user's corpus: bigram frames, flags and nulls."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from undup.audit.calibration import CalibrationPool
from undup.audit.corpus_result_types import CorpusFlags, FrameResult, SampledNulls, SourceFlags
from undup.audit.dilution import compute_blind_band, compute_dilution, compute_dilution_points
from undup.audit.document_frequency import FrequencyIndex, PopulationSizes, build_frequency_index
from undup.audit.filter_chain import compute_filter_chain
from undup.audit.gates import DocumentCollection, score_pairs
from undup.audit.injection_design import build_design, generate_register, select_shown_prevalence
from undup.audit.nesting import compute_nesting
from undup.audit.ngrams import assign_text_ids, build_bigram_sets, build_word_sets, normalize_text
from undup.audit.nulls import NullCorpus, run_null_instruments
from undup.audit.observed_pairs import count_all_fires, count_sampled_fires
from undup.audit.register import run_register_instruments
from undup.audit.result_types import FireRow, RegisterResult
from undup.audit.sampling import StratifiedSample
from undup.audit.synthetic_copies import make_copies
from undup.audit.unit_sets import IndexPairs, UnitSets
from undup.config.audit_settings import AuditSettings, NgramKind, NullDesign
from undup.kernels.arrays import I64, U64

_NULL_DESIGN = NullDesign(max_document_frequency=None, min_unigrams=1)


@dataclass(frozen=True)
class SampleResult:
    sources: dict[int, tuple[FrameResult, SourceFlags]]
    """The bigram frames and the flags of each sampled source."""
    flags: CorpusFlags
    nulls: SampledNulls


class SampleAudit:
    """In every array, the sampled documents come first and their synthetic copies last.

    `load_frequencies` returns the exact frequencies of word units in the whole corpus.
    """

    def __init__(
        self,
        sample: StratifiedSample,
        sizes: PopulationSizes,
        load_frequencies: Callable[[U64], FrequencyIndex],
        settings: AuditSettings,
    ) -> None:
        self._settings, self._sizes, self._sample_size = settings, sizes, len(sample.texts)
        self._rng: Generator = np.random.default_rng(settings.seed)
        originals, copies = make_copies(sample.texts, _NULL_DESIGN, self._rng)
        texts, sources = sample.texts + copies, np.append(sample.source, sample.source[originals])
        self._members_by_source = {
            source: np.flatnonzero(sample.source == source)
            for source in np.unique(sources).tolist()
        }
        word_sets = build_word_sets(texts, settings.ngram, settings.tokenizer)
        registers = [
            generate_register(word_sets.sizes[members], settings, self._rng)
            for members in self._members_by_source.values()
        ]
        self._registers = {
            "words": build_word_sets(registers, settings.ngram, settings.tokenizer),
            "bigrams": build_bigram_sets(
                [normalize_text(text, settings.tokenizer) for text in registers]
            ),
        }
        units = np.concatenate([word_sets.factorized_units[0], self._registers["words"].units])
        words = DocumentCollection(word_sets, sources, load_frequencies(units))
        normalized = [normalize_text(text, settings.tokenizer) for text in texts]
        lengths = np.array([len(text) for text in normalized], np.int64)
        pool = CalibrationPool(build_bigram_sets(normalized), lengths, sources, sources)
        self._corpus = NullCorpus(words, pool, assign_text_ids(normalized))
        bigram_index = self._estimate_bigram_frequencies(pool.bigrams, sample)
        self._bigrams = DocumentCollection(pool.bigrams, sources, bigram_index)

    def run_instruments(self) -> SampleResult:
        gates, framing, words = self._settings.gates, self._settings.framing, self._corpus.words
        fires = self._corpus.find_pairs(gates, _NULL_DESIGN)
        is_observed = fires[1] < self._sample_size  # Neither document is a synthetic copy.
        first, second = fires[0][is_observed], fires[1][is_observed]
        scores = score_pairs(words, first, second, framing)
        residual_sizes = self._corpus.count_residual_units(framing)
        bigram_frames, source_results = self._measure_bigram_frames(), {}
        for source, members in self._members_by_source.items():
            in_source = (words.source[first] == source) & (words.source[second] == source)
            observed = count_all_fires(scores.select_pairs(in_source), len(members), gates)
            local_pairs = first[in_source] - members[0], second[in_source] - members[0]
            flags = self._measure_flags(source, observed, residual_sizes[members], local_pairs)
            source_results[source] = bigram_frames[source], flags
        observed = count_all_fires(scores, self._sample_size, gates)
        nulls = run_null_instruments(self._corpus, fires, framing, _NULL_DESIGN, self._rng)
        return SampleResult(
            source_results,
            {"sampled": True, "documents": self._sample_size, "real": observed},
            {"sampled": True, "added_copies": len(residual_sizes) - self._sample_size, **nulls},
        )

    def _measure_bigram_frames(self) -> dict[int, FrameResult]:
        index, framing = self._bigrams.frequency_index, self._settings.framing
        nesting = compute_nesting(index, framing)
        dilution = compute_dilution(index.frequencies, framing)
        points = compute_dilution_points(index, framing)
        return {
            source: {
                "sampled": True,
                "nesting": nesting.to_row(source),
                "dilution": {**dilution.to_row(source), "points": points[source]},
            }
            for source in self._members_by_source
        }

    def _measure_flags(
        self, source: int, observed: FireRow, residual_sizes: I64, pairs: IndexPairs
    ) -> SourceFlags:
        """`pairs` are the source's eligible pairs by word units, and `observed` their fires."""
        settings, members, rng = self._settings, self._members_by_source[source], self._rng
        band = compute_blind_band(self._sizes, source, settings.framing)
        prevalence = select_shown_prevalence(band)
        words = self._corpus.words.select_documents(members)
        bigrams = self._bigrams.select_documents(members)

        def measure_register(kind: NgramKind, collection: DocumentCollection) -> RegisterResult:
            register = self._registers[kind][list(self._members_by_source).index(source)]
            design = build_design(prevalence, len(register), settings)
            return run_register_instruments(collection, register, design, settings.gates, rng)

        return {
            "sampled": True,
            "documents": len(members),
            "prevalence": prevalence,
            "words": {"real": observed, "planted": measure_register("words", words)},
            "bigrams": {
                "real": count_sampled_fires(bigrams, settings, rng),
                "planted": measure_register("bigrams", bigrams),
            },
            "chain": compute_filter_chain(residual_sizes, members, pairs, _NULL_DESIGN, rng),
        }

    def _estimate_bigram_frequencies(
        self, bigrams: UnitSets, sample: StratifiedSample
    ) -> FrequencyIndex:
        """Scale the sample to the corpus. The sources beyond `--max-sources` count as one more."""
        source_sizes = self._sizes.per_source
        other_size = source_sizes.sum() - source_sizes[list(self._members_by_source)].sum()
        sets = UnitSets.concatenate_sets(
            bigrams.select_documents(np.arange(self._sample_size)),
            build_bigram_sets(
                [normalize_text(text, self._settings.tokenizer) for text in sample.other_texts]
            ),
        )
        other_sources = np.full(len(sample.other_texts), len(source_sizes), np.int32)
        sizes = PopulationSizes(np.append(source_sizes, other_size), self._sizes.corpus)
        return build_frequency_index(sets, np.append(sample.source, other_sources), sizes)

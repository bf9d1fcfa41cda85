"""Construction of the page's cards from the sampled decisions, each recomputed from its texts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from undup.config.rule import Rule
from undup.errors import UndupError
from undup.kernels.arrays import I32, I64, U16
from undup.matching.agreement import find_disagreements, take_pairs
from undup.matching.comparison import DUPLICATE, HELD, Comparisons
from undup.matching.ngram_annotations import compute_ngram_annotations
from undup.matching.pair_comparison import compare_tokenized
from undup.matching.parameters import SourceMatchParameters
from undup.matching.quotation import quote_reasons
from undup.report.cards import Card, CardSide, format_label
from undup.report.figures import ClusterSummary
from undup.report.highlighting import (
    DisplayDocument,
    HighlightedDocument,
    RangePair,
    build_unhighlighted,
    highlight_boilerplate,
    highlight_pair,
    join_segments,
)
from undup.report.sample import DecisionSample
from undup.schemas.annotations import BOILERPLATE, CORPUS_BOILERPLATE
from undup.schemas.decisions import KINDS, DecidedPairs, Decisions
from undup.schemas.reasons import REASONS, unpack_evidence
from undup.schemas.texts import Text, Texts, UnavailableText
from undup.text.fingerprints import FingerprintScheme
from undup.text.tokenizer import tokenize_texts

if TYPE_CHECKING:
    from undup.corpus.catalog import Catalog

PREVIEW_LENGTH = 140


@dataclass(frozen=True)
class GuardInputs:
    """What recomputing a decision requires besides the text, for each of `sample.documents`."""

    annotations: list[U16]
    """One for each fingerprint."""
    policy_sources: I32
    """The source whose settings applied. For a copy, it is the source of its first copy."""


@dataclass(frozen=True)
class StoredReasons:
    """The reasons of a run whose rule this version cannot recompute."""

    dropped: str
    """Markers store no reason, so all drops share one."""
    held: Sequence[str]
    """For each of `sample.held_indices`."""


class SampleEvidence:
    """The texts and locations of a sample. An `index` is a position in `sample.documents`."""

    def __init__(
        self,
        catalog: "Catalog",
        rule: Rule,
        sample: DecisionSample,
        texts: Mapping[int, Text],
        basis: GuardInputs | StoredReasons,
    ) -> None:
        documents, metadata = sample.documents, catalog.document_metadata
        self._rule, self._sample, self._basis = rule, sample, basis
        self._texts = [texts[document] for document in documents.tolist()]
        self._has_text = np.array([not isinstance(t, UnavailableText) for t in self._texts], bool)
        # A cluster's keeper can be very long and only its preview is shown, so it is not tokenized.
        paired_mask = np.isin(documents, sample.paired_documents).tolist()
        paired_texts = (
            text if is_paired else ""
            for text, is_paired in zip(self._texts, paired_mask, strict=True)
        )
        self._tokenized = tokenize_texts(
            Texts.from_strings(paired_texts), rule.get_tokenizer_options()
        )
        self._source_names = metadata.source_names
        self._sources = [self._source_names[index] for index in metadata.source_indices[documents]]
        self._ids: list[str | None] = catalog.get_ids(documents).to_pylist()
        files, rows = catalog.locate_documents(documents)
        self._files, self._rows = [catalog.files[file].name for file in files], rows.tolist()
        self._get_display_document = cache(self._build_display_document)

    def build_cards(self, decisions: Decisions) -> list[Card]:
        dropped = take_pairs(decisions.dropped, self._sample.dropped_indices)
        held = take_pairs(decisions.held, self._sample.held_indices)
        return self._build_cards(dropped, DUPLICATE) + self._build_cards(held, HELD)

    def build_clusters(self, decisions: Decisions) -> list[ClusterSummary]:
        def build_cluster(keeper: int, index: int) -> ClusterSummary:
            label = format_label(self._ids[index] or self._format_location(index))
            prefix = join_segments(self._texts[index])[: 20 * PREVIEW_LENGTH]
            preview = " ".join(prefix.split())[:PREVIEW_LENGTH]
            dropped_count, held_count = (
                int(np.count_nonzero(pairs.keeper == keeper))
                for pairs in (decisions.dropped, decisions.held)
            )
            return ClusterSummary(label, self._sources[index], preview, dropped_count, held_count)

        keepers = self._sample.cluster_keepers
        return [*map(build_cluster, keepers.tolist(), self._find_indices(keepers).tolist())]

    def _build_cards(self, pairs: DecidedPairs, verdict: int) -> list[Card]:
        indices, keeper_indices = map(self._find_indices, (pairs.document, pairs.keeper))
        if isinstance(basis := self._basis, GuardInputs):
            # Without its keeper's text, a decision is shown as stored.
            rows = np.flatnonzero(self._has_text[keeper_indices])
            comparisons = Comparisons.create_zeros(len(indices))
            comparisons.reason[:] = pairs.reason.clip(max=len(REASONS) - 1)
            comparisons.assign_rows(
                rows, self._recompare_pairs(basis, take_pairs(pairs, rows), verdict)
            )
            reasons: Sequence[str] = quote_reasons(
                comparisons.reason,
                comparisons.evidence,
                self._texts,
                np.stack([indices, keeper_indices], axis=1),
                self._rule.get_tokenizer_options(),
            )
            starts, lengths = unpack_evidence(comparisons.evidence)
            evidence = np.stack([starts, starts + lengths], axis=2).reshape(-1, 4)
        else:
            reasons = [basis.dropped] * len(indices) if verdict == DUPLICATE else basis.held
            evidence = np.zeros((len(indices), 4), np.int64)
        return [
            Card(
                int(pairs.document[pair_index]),
                KINDS[pairs.kind[pair_index]] if verdict == DUPLICATE else "held",
                float(pairs.containment[pair_index]),
                float(pairs.jaccard[pair_index]),
                int(pairs.novel_words[pair_index]),
                reason,
                *self._build_sides(
                    indices[pair_index],
                    keeper_indices[pair_index],
                    tuple(evidence[pair_index].tolist()),
                ),
            )
            for pair_index, reason in enumerate(reasons)
        ]

    def _recompare_pairs(
        self, inputs: GuardInputs, pairs: DecidedPairs, verdict: int
    ) -> Comparisons:
        """Raises UndupError unless comparing the texts gives `verdict` and the pairs' measures."""
        indices, keeper_indices = map(self._find_indices, (pairs.document, pairs.keeper))
        parameters = SourceMatchParameters.from_rule(
            self._rule, self._source_names, inputs.policy_sources
        )
        comparisons = compare_tokenized(
            self._tokenized, inputs.annotations, indices, keeper_indices, parameters
        )
        for pair_index, message in find_disagreements(pairs, comparisons, verdict):
            raise UndupError(
                f"The decision on {self._format_location(indices[pair_index])} does not follow "
                f"from its text: {message}. If an input or a marker was changed, run again; "
                "otherwise this is a bug in undup."
            )
        return comparisons

    def _build_sides(
        self, document_index: int, keeper_index: int, evidence: RangePair
    ) -> tuple[CardSide, CardSide]:
        guard = self._rule.get_guard(self._sources[document_index])
        boilerplate_bit = CORPUS_BOILERPLATE if guard == "corpus" else BOILERPLATE

        def build_side(index: int, highlighted: HighlightedDocument) -> CardSide:
            basis = self._basis
            if (
                isinstance(basis, GuardInputs)
                and self._has_text[index]
                and (basis.annotations[index] & boilerplate_bit).any()
            ):
                annotations = compute_ngram_annotations(
                    highlighted.document.tokens,
                    highlighted.document.ngram_ids,
                    basis.annotations[index],
                    FingerprintScheme.from_rule(self._rule),
                )
                is_boilerplate = (annotations & boilerplate_bit) != 0
                highlighted = highlight_boilerplate(highlighted, is_boilerplate)
            return CardSide(
                self._sources[index],
                self._ids[index],
                self._files[index],
                self._rows[index],
                int(self._tokenized.character_counts[index]),
                highlighted,
                bool(self._has_text[index]),
            )

        displayed = [*map(self._get_display_document, (document_index, keeper_index))]
        document, keeper = (
            highlight_pair(displayed[0], displayed[1], evidence)
            if self._has_text[keeper_index]
            else map(build_unhighlighted, displayed)
        )
        return build_side(document_index, document), build_side(keeper_index, keeper)

    def _build_display_document(self, index: int) -> DisplayDocument:
        tokens = self._tokenized.get_tokens(index)
        return DisplayDocument.from_text(self._texts[index], tokens, self._rule)

    def _find_indices(self, documents: I64) -> I64:
        return self._sample.documents.searchsorted(documents)

    def _format_location(self, index: int) -> str:
        return f"{self._files[index]}:{self._rows[index]}"

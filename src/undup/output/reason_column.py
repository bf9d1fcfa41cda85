"""The `reason` column of markers and held pairs.

The join keeps only token hashes, so quoting a pair's evidence requires reading its texts again.
That is done for as many pairs as fit a fixed budget. The other reasons give a token position.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from undup.config.rule import TokenizerOptions
from undup.kernels.arrays import I64, U8, U64, Array
from undup.matching.quotation import quote_reasons
from undup.output.columns import StringTable, wrap_strings
from undup.schemas.decisions import DecidedPairs, Decisions
from undup.schemas.reasons import REASONS, unpack_evidence
from undup.schemas.texts import Text

MAX_QUOTED_CHARACTERS = 16_000_000
"""Independent of the memory limit, since the output must be."""
_CHARACTERS_PER_PAIR_OVERHEAD = 500


@dataclass(frozen=True)
class QuotedPairs:
    """The pairs whose evidence is quoted, sorted by document."""

    documents: I64
    """A row of (document, keeper) for each pair."""
    reasons: U8
    evidence: U64


def select_quoted_pairs(decisions: Decisions) -> QuotedPairs:
    """Select the shortest pairs with evidence, up to `MAX_QUOTED_CHARACTERS` in total."""

    def select_column(name: str) -> Array:
        tables = decisions.dropped, decisions.held
        return np.concatenate([getattr(pairs, name)[pairs.evidence != 0] for pairs in tables])

    documents = np.stack([select_column("document"), select_column("keeper")], axis=1)
    sizes = decisions.character_counts[documents].sum(axis=1) + _CHARACTERS_PER_PAIR_OVERHEAD
    order = np.argsort(sizes, kind="stable")
    selection = order[: sizes[order].cumsum().searchsorted(MAX_QUOTED_CHARACTERS, "right")]
    selection = selection[np.argsort(documents[selection, 0])]
    return QuotedPairs(
        documents[selection],
        select_column("reason")[selection],
        select_column("evidence")[selection],
    )


class ReasonColumn:
    """Builds the column for any pairs of a run. Thread-safe."""

    def __init__(
        self, quoted_pairs: QuotedPairs, texts: Mapping[int, Text], options: TokenizerOptions
    ) -> None:
        """`texts` must include all of `quoted_pairs.documents`."""
        documents, text_indices = np.unique(quoted_pairs.documents, return_inverse=True)
        quoted_reasons = quote_reasons(
            quoted_pairs.reasons,
            quoted_pairs.evidence,
            [texts[document] for document in documents.tolist()],
            text_indices.reshape(-1, 2),
            options,
        )
        self._strings = StringTable([*REASONS, *quoted_reasons])
        self._quoted_documents = np.append(quoted_pairs.documents[:, 0], np.iinfo(np.int64).max)

    def build_array(self, pairs: DecidedPairs, batch: slice) -> pa.Array:
        documents, evidence = pairs.document[batch], pairs.evidence[batch]
        quote_indices = self._quoted_documents.searchsorted(documents)
        is_quoted = self._quoted_documents[quote_indices] == documents
        values = self._strings.select_bytes(
            np.where(is_quoted, len(REASONS) + quote_indices, pairs.reason[batch])
        )
        has_position = ~is_quoted & (evidence != 0)
        positions = unpack_evidence(evidence[has_position])[0][:, 0] + 1
        values[has_position] += np.char.add(b", at word ", positions.astype("S")).astype(object)
        return wrap_strings(values)

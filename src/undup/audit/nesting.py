"""Nesting: the set differences between each source's frame and the corpus frame."""

from dataclasses import dataclass

from undup.audit.document_frequency import FrequencyIndex
from undup.audit.result_types import NestingRow
from undup.config.audit_settings import Framing
from undup.kernels.arrays import I64
from undup.kernels.runs import mask_run_starts
from undup.report.number_formats import compute_rate


@dataclass(frozen=True)
class NestingCounts:
    """Frame sizes, indexed by source. The counts of disjoint sets of units can be added."""

    corpus_frame: int
    source_frame: I64
    hidden: I64
    """The number of units that are in the source's frame only."""

    def to_row(self, source: int) -> NestingRow:
        frame_size, hidden_count = int(self.source_frame[source]), int(self.hidden[source])
        return {
            "corpus_frame": self.corpus_frame,
            "source_frame": frame_size,
            "corpus_only": self.corpus_frame - (frame_size - hidden_count),
            "source_only": hidden_count,
            "hidden_fraction": compute_rate(hidden_count, frame_size),
        }


def compute_nesting(index: FrequencyIndex, framing: Framing) -> NestingCounts:
    frequencies, is_first_row = index.frequencies, mask_run_starts(index.units)
    return NestingCounts(
        corpus_frame=int((frequencies.is_in_corpus_frame(framing) & is_first_row).sum()),
        source_frame=frequencies.count_per_source(frequencies.is_in_source_frame(framing)),
        hidden=frequencies.count_per_source(frequencies.is_hidden(framing)),
    )

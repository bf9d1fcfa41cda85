"""Documents as ranges of one UTF-8 buffer: the output of readers and the input of the tokenizer."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import I64, U8, U32, compute_offsets

Text = str | Sequence[tuple[str, str]]
"""A plain text, or the (part name, text) segments of a record with parts, in order."""


class UnavailableText(str):
    """Stands for a text that cannot be read any more. Its value says why."""


UNNAMED = 0

EXACT_SUFFIX = " (exact)"
"""Ends the name of a part, such as an answer, that must be equal in a document and its keeper."""
EXACT_BIT = 1
"""Set in the id of such a part."""


class TextArrays(NamedTuple):
    """The fields of `Texts`, as kernels receive them."""

    data: U8
    starts: I64
    stops: I64
    part_ids: U32
    segment_offsets: I64


@dataclass(frozen=True)
class Texts:
    """Document `d` is the segments `segment_offsets[d]:segment_offsets[d + 1]`.

    Segment `s` is `data[starts[s]:stops[s]]`.
    A part is all the segments of one name. A plain document is one `UNNAMED` segment.
    `data` is valid UTF-8, except that lone surrogates are encoded like any other code point.
    """

    data: U8
    starts: I64
    stops: I64
    part_ids: U32
    segment_offsets: I64

    def __len__(self) -> int:
        return len(self.segment_offsets) - 1

    def get_arrays(self) -> TextArrays:
        """Return the fields with fixed types and flags, so that a kernel is compiled only once."""
        data = self.data.view()
        data.flags.writeable = False
        return TextArrays(
            data,
            np.require(self.starts, np.int64, ["C", "W"]),
            np.require(self.stops, np.int64, ["C", "W"]),
            np.require(self.part_ids, np.uint32, ["C", "W"]),
            np.require(self.segment_offsets, np.int64, ["C", "W"]),
        )

    @classmethod
    def from_ranges(cls, data: U8, starts: I64, stops: I64) -> "Texts":
        """Return plain documents, one for each range of `data`."""
        count = len(starts)
        return cls(data, starts, stops, np.zeros(count, np.uint32), np.arange(count + 1))

    @classmethod
    def from_strings(cls, texts: Iterable[Text]) -> "Texts":
        """Encode `texts` in a Python loop. Readers build the arrays directly, which is faster."""
        records = [[(None, text)] if isinstance(text, str) else list(text) for text in texts]
        segments = [segment for record in records for segment in record]
        encoded = [text.encode("utf-8", "surrogatepass") for _, text in segments]
        offsets = compute_offsets(np.array([len(text) for text in encoded], np.int64))
        part_ids = [UNNAMED if name is None else compute_part_id(name) for name, _ in segments]
        segment_offsets = compute_offsets(np.array([len(record) for record in records], np.int64))
        data = np.frombuffer(b"".join(encoded), np.uint8)
        return cls(data, offsets[:-1], offsets[1:], np.array(part_ids, np.uint32), segment_offsets)


def compute_part_id(name: str) -> int:
    """Return the nonzero id of the part `name`."""
    part_id = zlib.crc32(name.encode("utf-8", "surrogatepass")) & ~EXACT_BIT or 2
    return part_id | EXACT_BIT * name.endswith(EXACT_SUFFIX)

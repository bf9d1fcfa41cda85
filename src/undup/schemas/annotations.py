"""The fields of an annotation: 16 bits of statistics on one fingerprint of a document."""

DOCUMENT_FREQUENCY_MASK = (1 << 10) - 1
"""The number of distinct texts that have the fingerprint, saturating at 1,023."""

CORPUS_BOILERPLATE = 1 << 10
BOILERPLATE = 1 << 11
"""The fingerprint is boilerplate in the whole corpus or in any source."""

HAS_LIST = 1 << 12
"""Only in replies to postings: the document is queried, and an earlier one has the fingerprint."""

"""The columns that the first stage stores for a batch of texts."""

from collections.abc import Callable
from functools import partial

import numpy as np

from undup.config.rule import TokenizerOptions
from undup.engine.executor import ColumnBatch
from undup.schemas.texts import Texts
from undup.text.tokenizer import tokenize_texts


def bind_tokenizer(options: TokenizerOptions) -> Callable[[Texts], ColumnBatch]:
    """Return `tokenize_batch` with `options`, as a function that can be sent to workers."""
    return partial(tokenize_batch, options=options)


def tokenize_batch(texts: Texts, options: TokenizerOptions) -> ColumnBatch:
    """Return the token hashes, and the other columns with one row per document."""
    batch = tokenize_texts(texts, options, use_scratch=True)
    return {
        "text_tokens": batch.hashes[: batch.offsets[-1]],
        "text_start": batch.offsets[:-1],
        "text_size": np.diff(batch.offsets).astype(np.int32),
        "text_token_count": batch.token_counts,
        "text_character_count": batch.character_counts,
        "text_content_hash": batch.content_hashes,
    }

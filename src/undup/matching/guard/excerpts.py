"""Detection of a document whose tokens occur consecutively in its keeper."""

from undup.kernels.arrays import I32, U32
from undup.kernels.hash_table import FIBONACCI_MULTIPLIER
from undup.kernels.jit import compile_helper, i64, u64
from undup.matching.guard.alignment import count_common_prefix
from undup.matching.parameters import AnnotatedDocument


@compile_helper
def _contains_sequence(keeper_tokens: U32, tokens: U32) -> bool:
    """Return whether `tokens` occur consecutively in `keeper_tokens`, by Rabin-Karp search."""
    target_hash, power, rolling_hash = u64(0), u64(1), u64(0)
    for index in range(len(tokens)):
        target_hash = (target_hash + u64(tokens[index])) * FIBONACCI_MULTIPLIER
        power *= FIBONACCI_MULTIPLIER
    for index in range(len(keeper_tokens)):
        rolling_hash = (rolling_hash + u64(keeper_tokens[index])) * FIBONACCI_MULTIPLIER
        start = index - len(tokens) + 1
        if start < 0:
            continue
        if rolling_hash == target_hash and (
            count_common_prefix(tokens, i64(0), keeper_tokens, start) == len(tokens)
        ):
            return True
        rolling_hash -= u64(keeper_tokens[start]) * power
    return False


@compile_helper
def is_excerpt(
    document: AnnotatedDocument, keeper_tokens: U32, first_positions: U32, matches: I32
) -> bool:
    """Return whether the keeper, which has every n-gram, has the tokens consecutively.

    `matches` has keeper positions, which `first_positions` maps to their n-gram's first position.
    """
    # The n-gram that first occurs furthest into the keeper marks the likeliest position.
    start = 0
    for index in range(len(matches)):
        keeper_position = i64(first_positions[u64(matches[index])])
        start = max(start, keeper_position - i64(document.positions[index]))
    length = count_common_prefix(document.tokens, i64(0), keeper_tokens, start)
    return length == len(document.tokens) or _contains_sequence(keeper_tokens, document.tokens)

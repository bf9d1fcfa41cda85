"""Unicode's canonical ordering of combining marks, in normalized UTF-8."""

from undup.kernels.arrays import U8
from undup.kernels.intrinsics import load_u64
from undup.kernels.jit import compile_helper, compile_inline, i64, u64
from undup.text.character_table import (
    FIRST_COMBINING_CLASS_SHIFT,
    MAX_COMBINING_CLASS,
    TableView,
    request_page,
)
from undup.text.utf8 import decode_character

_MAX_MARK_RUN_BYTES = 30 * 4
"""Unicode's Stream-Safe Text Format allows 30 marks in a run. Longer runs are sorted in pieces."""


@compile_inline
def _get_combining_class(code_point: int, table: TableView) -> int:
    entry = i64(table.entries[u64(code_point)])
    if not entry:
        request_page(code_point, table)
    return (entry >> FIRST_COMBINING_CLASS_SHIFT & 0xFF) % MAX_COMBINING_CLASS  # type: ignore[no-any-return]


@compile_helper
def reorder_marks(text: U8, start: int, stop: int, table: TableView) -> None:
    """Sort each run of marks by combining class, stably."""
    offset, run_start = start, start
    while offset < stop:
        byte_count, code_point = decode_character(text, offset, stop)
        combining_class = _get_combining_class(code_point, table)
        if not combining_class or offset - run_start > _MAX_MARK_RUN_BYTES:
            run_start = offset if combining_class else offset + byte_count
        target = run_start
        while target < offset:
            other_byte_count, other_code_point = decode_character(text, target, offset)
            if _get_combining_class(other_code_point, table) > combining_class:
                encoded = load_u64(text, offset)
                for index in range(offset + byte_count - 1, target - 1, -1):
                    shift = index - target
                    text[u64(index)] = (
                        encoded >> u64(8 * shift)
                        if shift < byte_count
                        else text[u64(index - byte_count)]
                    )
                break
            target += other_byte_count
        offset += byte_count

"""Lookup tables from code point to normalized UTF-8, filled one page at a time on demand.

Filling all of Unicode takes seconds, and a corpus uses a small part of it. A kernel that reads an
empty entry requests its page, and its caller loads the page and calls the kernel again.
"""

import re
import sys
import threading
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import U8, U64, Bools
from undup.kernels.jit import compile_inline, u64
from undup.text.characters import (
    CharacterClass,
    classify_character,
    is_symbol,
    normalize_for_copies,
    normalize_for_unicode_tokens,
    normalize_for_whitespace_tokens,
)

PAGE_SIZE = 16
CODE_POINT_COUNT = sys.maxunicode + 1

# The fields of an entry, from its lowest bit. An entry that is not loaded is 0.
NEEDS_BOUNDARY_SHIFT = 0
"""The bit is set if a space must be inserted when this character follows a standalone one."""
ENDS_STANDALONE_SHIFT = 1
ONLY_MARKS_SHIFT = 2
"""The bit is also set for a deleted character."""
IS_UNCHANGED = 1 << 3
"""The character is copied like ASCII: it is its own normal form, and no other flag concerns it."""
AFFECTS_COPY_FORM = 1 << 4
"""The character is a combining mark, or `normalize_for_copies` does more than lowercase ASCII."""
IS_SELF_DELIMITING = 1 << 5
"""An unchanged Han or kana letter, at which `mask_self_delimiting` starts a token."""
ENDS_PREVIOUS_TOKEN = 1 << 6
"""A self-delimiting letter needs no space before this character."""
LENGTH_SHIFT = 8
FIRST_COMBINING_CLASS_SHIFT = 16
LAST_COMBINING_CLASS_SHIFT = 24
POOL_OFFSET_SHIFT = 32

MAX_COMBINING_CLASS = 255
"""As a first class: not a mark to be ordered. As a last class: unknown, so read the text."""

SYMBOL_PREFIX = b"\x80"
"""Precedes each non-ASCII symbol. No UTF-8 character starts with this byte."""

_POOL_BYTES = 8 * CODE_POINT_COUNT
_UNIFORM_RANGES = (range(0x3400, 0x4D80), range(0x4E00, 0xA000), range(0xAC00, 0xD780))
"""Whole pages of Han and of Hangul syllables: caseless letters that at most decompose."""
_UNIFORM_PAGE_SIZE = 128
"""Those are loaded this many at a time, since each costs little."""
_SELF_DELIMITING = re.compile("[\u3040-\u3098\u309b-\u30ff\u4e00-\u9fff]")


class TableView(NamedTuple):
    """A `CharacterTable` as kernels receive it."""

    entries: U64
    pool: U8
    requested_pages: Bools
    """One flag per page, then one that is set if any page is."""
    deleted_ascii_byte: int
    """The one ASCII character that the table does not simply lowercase, or 0xFF."""


@compile_inline
def request_page(code_point: int, table: TableView) -> None:
    table.requested_pages[u64(code_point) // u64(PAGE_SIZE)] = table.requested_pages[-1] = True


class CharacterTable:
    """One normalization's table, shared by all threads."""

    def __init__(
        self,
        normalize: Callable[[str], str],
        *,
        orders_marks: bool = False,
        splits_standalone: bool = False,
    ) -> None:
        self._normalize = normalize
        self._orders_marks = orders_marks
        self._splits_standalone = splits_standalone
        self._deleted_ascii_byte = 0xFF if normalize("'") else ord("'")
        self._entries = np.zeros(CODE_POINT_COUNT, np.uint64)
        self._pool = np.zeros(_POOL_BYTES, np.uint8)
        self._pool_size = 0
        self._lock = threading.Lock()

    def create_view(self) -> TableView:
        """Return a view with its own page requests, for use by one thread."""
        requested_pages = np.zeros(CODE_POINT_COUNT // PAGE_SIZE + 1, np.bool_)
        return TableView(self._entries, self._pool, requested_pages, self._deleted_ascii_byte)

    def load_requested_pages(self, view: TableView) -> None:
        """Load the pages that a kernel requested through `view`, and clear the requests."""
        with self._lock:
            for page in np.flatnonzero(view.requested_pages[:-1]).tolist():
                if not self._entries[page * PAGE_SIZE]:
                    self._load_page(page * PAGE_SIZE)
        view.requested_pages[:] = False

    def _load_page(self, first_code_point: int) -> None:
        is_uniform = any(first_code_point in pages for pages in _UNIFORM_RANGES)
        page_size = _UNIFORM_PAGE_SIZE if is_uniform else PAGE_SIZE
        first_code_point -= first_code_point % page_size
        characters = [*map(chr, range(first_code_point, first_code_point + page_size))]
        encodings = (
            self._encode_uniform(characters)
            if is_uniform
            else map(self._encode_character, characters)
        )
        entries, page_bytes = [], bytearray()
        for encoded, fields in encodings:
            pool_offset = self._pool_size + len(page_bytes)
            entries.append(fields | len(encoded) << LENGTH_SHIFT | pool_offset << POOL_OFFSET_SHIFT)
            page_bytes += encoded
        # Other threads read without the lock, so the bytes are stored before their entries.
        start, self._pool_size = self._pool_size, self._pool_size + len(page_bytes)
        self._pool[start : self._pool_size] = np.frombuffer(page_bytes, np.uint8)
        self._entries[first_code_point : first_code_point + page_size] = entries

    def _encode_character(self, character: str) -> tuple[bytes, int]:
        """Return the normalized bytes of `character`, and the flags and classes of its entry."""
        text = self._normalize(character)
        fields = _encode_combining_classes(text if self._orders_marks else " ")
        if not character.isascii() and (
            unicodedata.combining(character) or normalize_for_copies(character) != character
        ):
            fields |= AFFECTS_COPY_FORM
        encoded, is_plain = text.encode("utf-8", "surrogatepass"), True
        if self._splits_standalone:
            encoded, boundary_flags = _encode_with_boundaries(text)
            fields, is_plain = fields | boundary_flags, boundary_flags == 1 << NEEDS_BOUNDARY_SHIFT
            fields |= ENDS_PREVIOUS_TOKEN * encoded.startswith((b" ", b",", b";"))
            fields |= IS_SELF_DELIMITING * bool(text == character and _SELF_DELIMITING.match(text))
        if is_plain and text == character and not fields & AFFECTS_COPY_FORM:
            fields |= IS_UNCHANGED
        return encoded, fields

    def _encode_uniform(self, characters: list[str]) -> list[tuple[bytes, int]]:
        """Like `_encode_character` on each, with the fields and the spaces of the first."""
        encoded, fields = self._encode_character(characters[0])
        joined = "\n".join(characters)
        letters = (unicodedata.normalize("NFD", joined) if self._orders_marks else joined).encode()
        prefix, _, suffix = encoded.partition(letters[: letters.index(b"\n")])
        return [(prefix + letter + suffix, fields) for letter in letters.split(b"\n")]


def _encode_combining_classes(text: str) -> int:
    first = (text and unicodedata.combining(text[0])) or MAX_COMBINING_CLASS
    last = unicodedata.combining(text[-1]) if text else MAX_COMBINING_CLASS
    return first << FIRST_COMBINING_CLASS_SHIFT | last << LAST_COMBINING_CLASS_SHIFT


def _encode_with_boundaries(text: str) -> tuple[bytes, int]:
    """Encode `text` with spaces around its standalone characters, and return its entry flags too.

    The space after the last one is left to the kernel, since marks may follow in the input.
    """
    classes = [classify_character(character) for character in text]
    encoded, ends_standalone = b"", False
    for character, character_class in zip(text, classes, strict=True):
        if character_class is not CharacterClass.MARK:
            is_standalone = character_class is CharacterClass.STANDALONE
            if is_standalone or ends_standalone:
                encoded += b" "
            if is_standalone and is_symbol(character):
                encoded += SYMBOL_PREFIX
            ends_standalone = is_standalone
        encoded += character.encode("utf-8", "surrogatepass")
    return encoded, (
        (classes[:1] == [CharacterClass.OTHER]) << NEEDS_BOUNDARY_SHIFT
        | ends_standalone << ENDS_STANDALONE_SHIFT
        | (set(classes) <= {CharacterClass.MARK}) << ONLY_MARKS_SHIFT
    )


COPY_TABLE = CharacterTable(normalize_for_copies, orders_marks=True)
TOKEN_TABLES = {
    "unicode": CharacterTable(
        normalize_for_unicode_tokens, orders_marks=True, splits_standalone=True
    ),
    "whitespace": CharacterTable(normalize_for_whitespace_tokens),
}

"""What each normalization does to one character. `character_table` caches these for the kernels.

Normalizations decompose (NFD, NFKD). That equates the same texts as composing (NFC, NFKC), and
needs no context except to order consecutive combining marks.
"""

import re
import unicodedata
from enum import Enum, auto

_HAN_AND_KANA = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_THAI_LAO_MYANMAR_KHMER = "\u0e00-\u0eff\u1000-\u109f\ua9e0-\ua9ff\uaa60-\uaa7f\u1780-\u17ff"
_HAN_OR_KANA = re.compile(f"[{_HAN_AND_KANA}]")
_UNSPACED_SCRIPT = re.compile(
    f"[{_HAN_AND_KANA}\u3005-\u3007\u31f0-\u31ff{_THAI_LAO_MYANMAR_KHMER}]"
)
_IGNORED = re.compile("['‘’ʼ´\u034f\u0640\u180b-\u180d\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]")
"""Apostrophes, the grapheme joiner, the Arabic tatweel and variation selectors."""
_QUOTATION_MARKS = "‚„⹂「」『』〝〞〟"
"""Unicode classifies these as brackets."""
_REPLACEMENTS = {
    **dict.fromkeys("\u2010\u2012\u2013\u2212", "-"),
    **dict.fromkeys("\u2044\u2215", "/"),
    "\u0338": "¬",  # "≠" decomposes to "=" and this mark, but an ASCII symbol takes no marks.
}
_SEPARATOR = ";"


class CharacterClass(Enum):
    MARK = auto()
    """Continues the token before it."""
    STANDALONE = auto()
    """A non-ASCII symbol or a letter of an unspaced script. With its marks, it is one token."""
    OTHER = auto()


def normalize_for_whitespace_tokens(character: str) -> str:
    """Casefold, and put spaces around a Han or kana character."""
    if _HAN_OR_KANA.match(character):
        return f" {character} "
    return " " if character.isspace() else character.casefold()


def normalize_for_copies(character: str) -> str:
    """Casefold and decompose canonically."""
    return " " if character.isspace() else unicodedata.normalize("NFD", character.casefold())


def normalize_for_unicode_tokens(character: str) -> str:
    """Casefold, decompose by compatibility, and delete apostrophes and invisible characters.

    Digits, whitespace and punctuation become ASCII, so every other character of the result
    belongs to a token.
    """
    # "´" is deleted first because it decomposes to a space and a mark.
    decomposed = _IGNORED.sub("", normalize_for_copies(character))
    for _ in range(2):  # Decomposing can produce capitals: "℡" becomes "TEL".
        decomposed = unicodedata.normalize("NFKD", decomposed.casefold())
    return "".join(map(_replace_character, _IGNORED.sub("", decomposed)))


def classify_character(character: str) -> CharacterClass:
    """Classify a character that `normalize_for_unicode_tokens` returned."""
    if unicodedata.category(character)[0] == "M":
        return CharacterClass.MARK
    if not character.isascii() and (is_symbol(character) or _UNSPACED_SCRIPT.match(character)):
        return CharacterClass.STANDALONE
    return CharacterClass.OTHER


def is_symbol(character: str) -> bool:
    """Return whether a non-ASCII character is a symbol or a bracket."""
    category = unicodedata.category(character)
    return (category[0] == "S" or category in ("Ps", "Pe")) and character not in _QUOTATION_MARKS


def _replace_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":
        return ""
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if character.isascii() or character in _REPLACEMENTS or is_symbol(character):
        return _REPLACEMENTS.get(character, character)
    return _SEPARATOR if category[0] == "P" or category == "Cc" else character

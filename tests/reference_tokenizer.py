"""Both tokenizers in plain Python, as the specification that the kernels are tested against."""

import re
import unicodedata
from functools import cache

MAX_TOKEN_LENGTH = 32
HAN_AND_KANA = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
THAI_LAO_MYANMAR_KHMER = "\u0e00-\u0eff\u1000-\u109f\ua9e0-\ua9ff\uaa60-\uaa7f\u1780-\u17ff"
UNSPACED_SCRIPTS = re.compile(f"[{HAN_AND_KANA}\u3005-\u3007\u31f0-\u31ff{THAI_LAO_MYANMAR_KHMER}]")
WHITESPACE_TOKEN = re.compile(f"[{HAN_AND_KANA}]|[^{HAN_AND_KANA}]{{1,{MAX_TOKEN_LENGTH}}}")

# Apostrophes, the grapheme joiner, the Arabic tatweel and variation selectors.
DELETED = re.compile("['‘’ʼ´\u034f\u0640\u180b-\u180d\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]")
QUOTES = "`‚„⹂「」『』〝〞〟"
REPLACEMENTS = {
    **dict.fromkeys("\u2010\u2012\u2013\u2212", "-"),
    **dict.fromkeys("\u2044\u2215", "/"),
    "\u0338": "¬",  # The stroke of a negated relation: "≠" decomposes to "=" and this mark.
}

# One of `*/%` between two of: a digit, a bracket, a one-letter ASCII word. "A" is any other letter.
# A slash between two digits is left to `TOKEN`, since it can be in a date.
MULTIPLICATIVE_OPERATOR = re.compile(
    r"(?![0-9]\s*/\s*[0-9])(?:[0-9)\]]|(?<![a-zA])[a-z])\s*"
    r"([*/%])(?=\s*(?:[0-9(\[]|[a-z](?![a-zA])))"
)

# The pattern runs on character classes: see `classify_character`.
DATE_TAIL = r"""
      (?<=0000) (?<!00000) (?: -00?-00? | /00?/00? )
    | (?<!000) (?: -00?-0000 | /00?/0000 | /00?/00 )
"""
TOKEN = re.compile(
    rf"""
      (?P<number>   (?:(?<![-am0])-)? 0+ (?: \.0+ | ,000(?!0) | :00(?!0) | (?:{DATE_TAIL})(?!0) )* )
    | (?<=0) [ ]* (?P<operator> [-*/] ) (?=[ ]*0)
    | (?P<word>     [am]+ | ux* )
    | (?P<symbol>   \$ | sx* )
    """,
    re.VERBOSE,
)


def normalize_for_copies(text):
    """Equal for texts that differ only in case, canonical Unicode form and whitespace."""
    return " ".join(unicodedata.normalize("NFD", text.casefold()).split())


@cache
def normalize_character(character):
    decomposed = DELETED.sub("", unicodedata.normalize("NFD", character.casefold()))
    for _ in range(2):
        decomposed = unicodedata.normalize("NFKD", decomposed.casefold())
    return "".join(
        str(unicodedata.decimal(part)) if part.isdecimal() else REPLACEMENTS.get(part, part)
        for part in DELETED.sub("", decomposed)
        if unicodedata.category(part) != "Cf"
    )


def normalize_for_matching(text):
    """NFKD, which equates the same texts as NFKC, with casefolding and the replacements above."""
    return unicodedata.normalize("NFD", "".join(map(normalize_character, text)))


@cache
def classify_character(character):
    """Return a one-character class name.

    a: letter; u: letter of an unspaced script; m: mark; 0: digit; $: ASCII symbol or bracket;
    s: other symbol or bracket; a space: whitespace; each of `-*/.,:`: itself; ;: other separator.
    `tokenize_with_kinds` renames the marks after u or s to x.
    """
    category = unicodedata.category(character)
    if character in "-*/.,:":
        return character
    if character.isspace():
        return " "
    if category == "Nd":
        return "0"
    if category[0] == "M":
        return "m"
    if (category[0] == "S" or category in ("Ps", "Pe")) and character not in QUOTES:
        return "$" if character.isascii() else "s"
    if category[0] in "PS" or category == "Cc":
        return ";"
    return "u" if UNSPACED_SCRIPTS.match(character) else "a"


def tokenize_with_kinds(text):
    """Return (token, kind) pairs. The kinds are the group names of `TOKEN`."""
    normalized = normalize_for_matching(text)
    classes = "".join(map(classify_character, normalized))
    classes = re.sub("(?<=[us])m+", lambda marks: "x" * len(marks[0]), classes)
    marked = "".join(
        "A" if character_class in "am" and not character.isascii() else character
        for character, character_class in zip(normalized, classes, strict=True)
    )
    for match in MULTIPLICATIVE_OPERATOR.finditer(marked):
        classes = f"{classes[: match.start(1)]}${classes[match.end(1) :]}"
    tokens = []
    for match in TOKEN.finditer(classes):
        start, stop = match.span(match.lastgroup)
        for offset in range(start, stop, MAX_TOKEN_LENGTH):
            token = normalized[offset : min(offset + MAX_TOKEN_LENGTH, stop)]
            tokens.append((token, match.lastgroup))
    return tokens


def tokenize_text(text, tokenizer="unicode"):
    if tokenizer == "whitespace":
        return [token for run in text.casefold().split() for token in WHITESPACE_TOKEN.findall(run)]
    return [token for token, _ in tokenize_with_kinds(text)]


MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
CALENDAR_WORDS = {
    *(name[:length] for name in f"{MONTHS} {WEEKDAYS}".split() for length in (3, None)),
    *("sept", "am", "pm", "utc", "gmt", "年", "月", "日"),
}
NUMERIC_START = re.compile(r"[!-/:-@\[-`{-~]?[0-9]")


def is_time(token):
    """A calendar word, or digits joined by a colon, or twice by a hyphen, period or slash.

    A dotted number with a component that is 0 or has 3 digits is a version or an IP address.
    """
    if re.fullmatch("[0-9.]+", token) and any(c == "0" or len(c) == 3 for c in token.split(".")):
        return False
    separators = re.findall("(?<=[0-9])[-./:](?=[0-9])", token)
    is_joined = ":" in separators or len(separators) > 1
    return token in CALENDAR_WORDS or (is_joined and bool(NUMERIC_START.match(token)))


def is_number(token):
    return bool(NUMERIC_START.match(token)) and not is_time(token)


def is_symbol(token, tokenizer="unicode"):
    if token.isascii():
        return len(token) == 1 and (token == "%" or classify_character(token) in "$-*/")
    return tokenizer == "unicode" and classify_character(token[0]) == "s"


def is_unspaced_letter(token, tokenizer="unicode"):
    is_in_script = re.match("[\u0e00-\u0eff\u1000-\u10bf\u1780-\u17ff]", token)
    return tokenizer == "unicode" and bool(is_in_script) and not is_symbol(token)


def classify_token(token, tokenizer="unicode"):
    """Return the class bits: 1 time, 2 other number, 4 symbol, 8 Thai, Lao, Myanmar or Khmer."""
    return (
        is_time(token)
        | is_number(token) << 1
        | is_symbol(token, tokenizer) << 2
        | is_unspaced_letter(token, tokenizer) << 3
    )


def hash_initial(token):
    """Return the 4-bit hash of the first character of a token that is not a symbol."""
    data = token.encode("utf-8", "surrogatepass")
    return (data[0] if data[0] < 0x80 else data[0] + data[1]) % 16

"""Classification of record fields and chat turn keys by name."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache


class FieldRole(IntEnum):
    """How a field is compared. The parts of a record are concatenated in this order."""

    PREAMBLE = 0
    """A system prompt or tool definitions, compared by containment."""
    TITLE = 1
    """Compared by containment, and only where the rest of the prompt is very short."""
    PROMPT = 2
    """Compared by containment."""
    UNKNOWN = 3
    """Compared by containment, and only in records that have no main text field."""
    EXACT_INPUT = 4
    """Media or answer choices, compared for equality: one URL or a permutation changes the task."""
    FILE_NAME = 5
    """Compared for equality, and only where the value has the extension of a media file."""
    ANSWER = 6
    """Compared for equality, unless `compare_answers` is "containment"."""
    METADATA = 7
    """Never compared."""


CHAT_NAMES = ("messages", "conversations", "conversation")


def _compile_nouns(nouns: str) -> re.Pattern[str]:
    """Compile a pattern for the whitespace-separated `nouns` and their plurals."""
    return re.compile(f"(?:{'|'.join(nouns.split())})s?")


_NAME_TOKEN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_INDEX_SUFFIX = re.compile(r"\d+|[a-z]")
_VALUE_SUFFIX = _compile_nouns("text str string content list key letter pretokenized")
_LABEL_SUFFIX = _compile_nouns("idx index name value")
_MEDIA = _compile_nouns("image img photo picture screenshot jpg png audio wav video attachment")
_MEDIA_SUFFIX = _compile_nouns("url uri path filepath file filename name id data bytes base")
_FILE_NAME = re.compile(r"file_?(?:name|path)|file|path")
_PREAMBLE = _compile_nouns("system tool function")
_PROMPT = _compile_nouns(
    "instruction instruct prompt question query queries problem input context passage premise "
    "hypothesis sentence claim evidence anchor hint ctx aspect"
)
_SECOND_TEXT = re.compile(r"text(?:_?\d|_[ab]|_pair)", re.IGNORECASE)
_CHOICE = _compile_nouns("choice option ending candidate distractor history")
_ANSWER = _compile_nouns(
    "label answer output response completion target chosen rejected solution reply replies "
    "truth gold correct"
)
_SECONDARY_ANSWER = _compile_nouns(
    "summary summaries highlight translation explanation rationale reasoning class sentiment "
    "intent emotion winner preference positive negative call polarity stance verdict judgment "
    "judgement decision diagnosis relation toxic spam hate hateful offensive abusive obscene "
    "insult threat harmful safe unsafe sarcasm sarcastic irony humor fake clickbait "
    "paraphrase correction simplification critique feedback cot thought thinking sql "
    "conversation messages dialog dialogue chat"
)
_POSSIBLE_ANSWER = re.compile(
    r"(?:stars?|y|code|caption|transcript(?:ion)?|toxicity|generated|generations?|references?"
    r"|entities|spans?|annotations?|(?:ner|pos)_tags)"
    r"|(?:label|answer|output|response|solution|target)s?_\w+"
    r"|(?:is|has)_(?!(?:near_?)?(?:dup|copy)|original|truncated|deleted|edited|active)\w+"
)
"""Names in snake case that are answers in a training set, but metadata in a crawl."""
_ANSWER_EXCEPTION = re.compile(r"(?:label|class|intent)_ids?|reward_model")
"""Answers whose last noun would make them metadata."""
_CRAWL_NOUN = _compile_nouns("url uri permalink dump warc crawl repo repository hexsha added")
"""Dolma has its URLs within `metadata`, and is recognized by its `added` field."""
_IDENTIFIER_OR_TIME = _compile_nouns(
    "id uid uuid guid identifier timestamp ts time date datetime utc created updated modified at"
)
_METADATA = _compile_nouns(
    "qid pid docid idx index row key hash md sha checksum url uri link permalink year score "
    "rating vote upvote like view reward quality confidence prob probability perplexity count "
    "length len size token source origin dataset subset split shard batch group cluster category "
    "categories domain type level difficulty lang language license licence author annotator "
    "worker username model generator version seed temperature meta metadata info embedding unnamed"
)
_METADATA_PREFIX = _compile_nouns("id score num n date")


@lru_cache(maxsize=4096)
def classify_field(name: str, *, is_named_text: bool = False, in_crawl: bool = False) -> FieldRole:
    """Classify a field by the last noun of its name: `gold_label` and `answerKey` are answers.

    With `is_named_text`, the name was passed to --text-field. A noun such as `summary`, which is
    an answer only beside another text, then does not make it an answer. `in_crawl` is the result of
    `is_crawl_schema` for the field's file.
    """
    if name.lower() in CHAT_NAMES and not is_named_text:
        return FieldRole.ANSWER  # A chat beside the main text contains assistant turns.
    if name in ("A", "B", "C", "D", "E"):
        return FieldRole.EXACT_INPUT
    if in_crawl and name == "image_urls":
        return FieldRole.METADATA  # The links in a web page, as RefinedWeb lists them.
    role = _classify_by_noun(name, is_named_text)
    if role not in (FieldRole.UNKNOWN, FieldRole.METADATA) or is_named_text:
        return role
    snake_name = "_".join(_split_name(name))
    if _ANSWER_EXCEPTION.fullmatch(snake_name):
        return FieldRole.ANSWER
    if role == FieldRole.METADATA or in_crawl:
        return role
    if _POSSIBLE_ANSWER.fullmatch(snake_name):
        return FieldRole.ANSWER
    return FieldRole.FILE_NAME if _FILE_NAME.fullmatch(snake_name) else role


def is_crawl_schema(names: Iterable[str]) -> bool:
    """Return whether a field gives the web page or repository that a record was collected from."""
    tokenized_names = (tokens for tokens in map(_split_name, names) if not _is_media(tokens))
    return any(_CRAWL_NOUN.fullmatch(token) for tokens in tokenized_names for token in tokens)


def _classify_by_noun(name: str, is_named_text: bool) -> FieldRole:
    if _SECOND_TEXT.fullmatch(name):
        return FieldRole.PROMPT
    tokens = _strip_suffixes(_split_name(name), _INDEX_SUFFIX)
    if not tokens or (len(tokens) > 1 and _METADATA_PREFIX.fullmatch(tokens[0])):
        return FieldRole.METADATA
    if _is_media(tokens):
        return FieldRole.EXACT_INPUT
    # `source_text` is not metadata, although `source` and `source_name` are.
    metadata_noun = _strip_suffixes(tokens, _LABEL_SUFFIX)[-1]
    tokens = _strip_suffixes(tokens, _VALUE_SUFFIX)
    noun, label_noun = tokens[-1], _strip_suffixes(tokens, _LABEL_SUFFIX)[-1]
    if _ANSWER.fullmatch(label_noun) or (
        _SECONDARY_ANSWER.fullmatch(label_noun) and not is_named_text
    ):
        return FieldRole.ANSWER
    if _CHOICE.fullmatch(noun):
        return FieldRole.EXACT_INPUT
    if len(tokens) == 1 and _PREAMBLE.fullmatch(noun):
        return FieldRole.PREAMBLE
    if _PROMPT.fullmatch(noun) or (tokens[0] == "system" and noun == "message"):
        return FieldRole.PROMPT
    if tokens in (["title"], ["headline"], ["subject"]):
        return FieldRole.TITLE
    is_metadata = any(nouns.fullmatch(metadata_noun) for nouns in (_METADATA, _IDENTIFIER_OR_TIME))
    is_metadata |= tokens[-1] in ("idx", "index")
    return FieldRole.METADATA if is_metadata else FieldRole.UNKNOWN


@lru_cache(maxsize=4096)
def is_turn_bookkeeping(name: str) -> bool:
    """Return whether a chat turn's key is an id or a timestamp, other than a media or file id."""
    tokens = _split_name(name)
    if not tokens or _is_media(tokens) or tokens[0] in ("file", "document"):
        return False
    return name in ("index", "cache_control") or bool(_IDENTIFIER_OR_TIME.fullmatch(tokens[-1]))


def _split_name(name: str) -> list[str]:
    return [token.lower() for token in _NAME_TOKEN.findall(name)]


def _strip_suffixes(tokens: list[str], suffix: re.Pattern[str]) -> list[str]:
    """Remove trailing tokens that match `suffix`, except the first token."""
    while len(tokens) > 1 and suffix.fullmatch(tokens[-1]):
        tokens = tokens[:-1]
    return tokens


def _is_media(tokens: list[str]) -> bool:
    return bool(tokens and _MEDIA.fullmatch(_strip_suffixes(tokens, _MEDIA_SUFFIX)[-1]))

"""A benchmark's items, and the selection of their question, choices and answer among its fields."""

import ast
import re
import string
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from undup.config.decontamination import ItemFields
from undup.corpus.records.field_roles import CHAT_NAMES, FieldRole, classify_field
from undup.corpus.records.fields import TEXT_FIELD_NAME, normalize_name
from undup.errors import InputError
from undup.schemas.texts import EXACT_SUFFIX, Text

Record = dict[str, str]
"""The text of each field by its normalized name. A list has one value per line."""
Schema = tuple[str, ...]
"""The keys of a `Record`."""

ID_NAMES = ("id", "task_id", "question_id", "problem_id", "unique_id", "qid", "uid")
NESTED_NAMES = (
    *("question.stem", "question.text", "choices.text"),
    *("answers.text", "answer.text", "answer.value"),
)
"""Where a field is an object, the member that has its text."""

_QUESTION_NAMES = ("question", "problem", "prompt", "query", "turns", "ctx")
_FALLBACK_QUESTION_NAMES = (TEXT_FIELD_NAME, "content", "goal", *CHAT_NAMES, "input")
DEFAULT_QUESTION_NAMES = (*_QUESTION_NAMES, *_FALLBACK_QUESTION_NAMES, "instruction", "sentence")
_ANSWER_NAMES = (
    "answer",
    "answers",
    "canonical_solution",
    "solution",
    "target",
    "output",
    "answerkey",
    "label",
    "ideal",
)
_CHOICE_NAME = re.compile(r"[a-j]|op[a-e]|(?:.*_)?(?:choice|option|ending|candidate)s?_?[a-j\d]?")
_CHOICE_LABEL = re.compile(r"\(?([A-Ja-j])[).:]?\s+")
"""An object of choices is rendered as lines such as `A text`."""
_STRING_LITERAL = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
_STRING_LIST = re.compile(rf"\[(?:\s*(?:{_STRING_LITERAL.pattern}),?){{2,}}\s*\]")
"""A list in a CSV cell, as JSON, Python or NumPy writes it."""


class Item(NamedTuple):
    id: str | None
    question: str
    choices: tuple[str, ...]
    answer: str

    def find_correct_choice(self) -> int | None:
        """The answer is a choice's text, its letter, or its index from 0."""
        label = self.answer.strip("(). ").upper()
        indices = range(len(self.choices))
        for labels in (self.choices, string.ascii_uppercase, map(str, indices)):
            for index, other in zip(indices, labels, strict=False):
                if other in (self.answer, label):
                    return index
        return None


@dataclass(frozen=True)
class Benchmark:
    name: str
    items: Sequence[Item]
    fields: ItemFields
    """The fields that were read."""
    files: Sequence[str] = ()
    """Redacted URLs. Empty for a benchmark in memory."""

    def describe_reading(self) -> dict[str, Any]:
        fields = {role: list(names) for role, names in self.fields._asdict().items()}
        return {"fields": fields, "files": list(self.files)}


def build_benchmark(name: str, texts: Iterable[Text], named_fields: ItemFields) -> Benchmark:
    """Raises `InputError` for a named field that no record has, and if no question is found."""
    records = list(map(_convert_to_record, texts))
    fields_by_schema = _select_fields(name, list(dict.fromkeys(map(tuple, records))), named_fields)
    items = []
    for record in records:
        question, choices, answer = (
            "\n".join([record[field] for field in fields]) for fields in fields_by_schema[*record,]
        )
        item_id = next(filter(None, map(record.get, ID_NAMES)), None)
        items.append(Item(item_id, question, _split_choices(choices) if choices else (), answer))
    fields_by_role = zip(*fields_by_schema.values(), strict=True)
    return Benchmark(name, items, ItemFields(*map(_merge_names, fields_by_role)))


def _select_fields(
    name: str, schemas: Sequence[Schema], named_fields: ItemFields
) -> dict[Schema, ItemFields]:
    """Select the fields of each schema, since a directory may hold different benchmarks."""
    all_names = _merge_names(schemas)
    for option, requested_names in named_fields.get_names_by_option().items():
        for field in requested_names:
            if not _resolve_names([field], all_names):
                raise _build_field_error(
                    name, f"has no text in a field {field!r}", all_names, option
                )
    # A passage beside an empty question must not become the question.
    secondary_names = _merge_names(s for s in schemas if _select_first(_QUESTION_NAMES, s))
    selections = {}
    for schema in schemas:
        question = _resolve_names(named_fields.question, schema)
        if not named_fields.question:
            question = _detect_question(schema, secondary_names)
        names = [field for field in schema if field not in question]
        selections[schema] = ItemFields(
            question,
            _resolve_names(named_fields.choices, names) or _detect_choices(names),
            _resolve_names(named_fields.answer, names) or _detect_answer(names),
        )
    known_names = {*_merge_names(s for s in schemas if selections[s].question), *ID_NAMES}
    for schema, fields in selections.items():
        if not (fields.question or known_names.issuperset(schema)):
            problem = "has records with no known question field"
            raise _build_field_error(name, problem, schema, "--item-question")
    return selections


def _merge_names(name_lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(name_lists)))


def _convert_to_record(text: Text) -> Record:
    """The turns of a chat become the fields `NAME.user` and `NAME.assistant`."""
    record: Record = {}
    for part, segment in [(TEXT_FIELD_NAME, text)] if isinstance(text, str) else text:
        if value := segment.rstrip("\n "):
            name = sys.intern(normalize_name(part.removesuffix(EXACT_SUFFIX)))
            record[name] = f"{record[name]}\n{value}" if name in record else value
    return record


def _resolve_names(fields: Iterable[str], names: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for field in fields for name in _select_first([normalize_name(field)], names))


def _select_first(candidates: Iterable[str], names: Sequence[str]) -> tuple[str, ...]:
    """Return the first of `candidates` in `names`, or its member that holds the text."""
    for candidate in candidates:
        members = [name for name in NESTED_NAMES if name.startswith(f"{candidate}.")]
        for name in (*members, f"{candidate}.user", candidate):
            if name in names:
                return (name,)
    return ()


def _filter_by_role(names: Iterable[str], role: FieldRole) -> tuple[str, ...]:
    return tuple(name for name in names if "." not in name and classify_field(name) == role)


def _detect_question(names: Sequence[str], secondary_names: Sequence[str]) -> tuple[str, ...]:
    """A question field excludes the other prompts, such as a passage from an encyclopedia."""
    primary_names = [name for name in names if name not in secondary_names]
    return (
        _select_first(_QUESTION_NAMES, names)
        or _filter_by_role(primary_names, FieldRole.PROMPT)
        or _select_first(_FALLBACK_QUESTION_NAMES, names)
    )


def _detect_choices(names: Sequence[str]) -> tuple[str, ...]:
    return _select_first(["choices"], names) or tuple(filter(_CHOICE_NAME.fullmatch, names))


def _detect_answer(names: Sequence[str]) -> tuple[str, ...]:
    turns = [name for name in names if name.endswith(".assistant")]
    candidates = (*_ANSWER_NAMES, *turns, *_filter_by_role(names, FieldRole.ANSWER), "code")
    return _select_first(candidates, names)


def _split_choices(text: str) -> tuple[str, ...]:
    """Remove the choices' own labels, if they run from A."""
    if _STRING_LIST.fullmatch(text):
        with suppress(SyntaxError, ValueError):  # An invalid escape sequence.
            text = "\n".join(map(ast.literal_eval, _STRING_LITERAL.findall(text)))
    choices = text.splitlines()
    labels = [match for match in map(_CHOICE_LABEL.match, choices) if match]
    if "".join(label[1].upper() for label in labels) == string.ascii_uppercase[: len(choices)]:
        return tuple(label.string[label.end() :] for label in labels)
    return tuple(choices)


def _build_field_error(name: str, problem: str, names: Sequence[str], option: str) -> InputError:
    listed_names = ", ".join(repr(field[:40]) for field in names[:20]) or "none"
    return InputError(
        f"The benchmark {name} {problem} (the text fields are: {listed_names}). "
        f"Name the field with {option} {name}=FIELD."
    )

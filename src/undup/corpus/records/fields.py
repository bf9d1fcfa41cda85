"""Selection of the fields that hold a record's text, answers, id and source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from undup.config.reader_options import ReaderOptions
from undup.corpus.formats.tree import FieldPath
from undup.corpus.records.field_roles import CHAT_NAMES, FieldRole, classify_field, is_crawl_schema

TEXT_FIELD_NAME = "text"

_ALTERNATIVE_TEXT_NAMES = ("content", "messages", "conversations")
_FALLBACK_TEXT_NAMES = ("raw_content", "conversation")
_LEADING_NAMES = ("tools", "functions", "system", "instruction")
"""Sorted first within their role, so that a `system` field reads like a chat's first turn."""
_METADATA_OBJECT_NAMES = ("meta", "metadata")
_METADATA_MEMBER_NAMES = ("label", "labels", "answer")
"""The answers that are looked up in a metadata object."""
_SIBLING_NAMES = (
    *_METADATA_MEMBER_NAMES,
    *("system", "tools", "images", "output", "response", "completion", "chosen", "rejected"),
)
"""The fields that are looked up in the object that holds a nested main text."""
_TRANSLATION_NAME = "translation"
"""An object with a text for each language, as in the WMT and OPUS data sets."""
_TURN_RECORDS_MESSAGE = (
    "the records have a role and content, so each is a chat turn, and dropping one would break its "
    'chat. Store each chat as {"messages": [...]}, or compare the turns with --text-field content'
)
_MAX_LISTED_NAMES = 20


class FieldSelectionError(Exception):
    """A field is missing or ambiguous. The caller adds the file position to the message."""

    def __init__(self, message: str, *, is_ambiguous: bool = False) -> None:
        super().__init__(message)
        self.is_ambiguous = is_ambiguous


@dataclass(frozen=True)
class Field:
    name: str
    """The name of the field's part, which is the same in every file."""
    path: FieldPath
    """The path as this file spells it."""
    is_optional: bool = False
    role: FieldRole = FieldRole.PROMPT


@dataclass(frozen=True)
class FieldSelection:
    """The fields to read in one file."""

    text: tuple[Field, ...]
    """Every compared field, in part order. The main text fields are the non-optional ones."""
    id: Field
    source: Field | None
    is_chat: bool = False
    """Whether the main text field was selected for its chat name, and so must hold a chat."""
    names: tuple[str, ...] = ()
    """The top-level field names that the selection is based on."""
    reader_options: ReaderOptions = ReaderOptions()  # noqa: RUF009
    source_is_prompt: bool = False
    """Whether the records are `source` and `target` pairs."""
    is_crawl: bool = False
    """Whether the records are documents of a crawl. Fields of later records do not change it."""
    keep_by: tuple[Field, ...] = ()

    @property
    def metadata_fields(self) -> tuple[Field, ...]:
        """The id, the source and the fields of `--keep-by`."""
        return tuple(field for field in (self.id, self.source, *self.keep_by) if field)

    @property
    def columns(self) -> tuple[str, ...]:
        """The top-level fields that are read."""
        fields = (*self.text, *self.metadata_fields)
        return tuple(dict.fromkeys(field.path[0] for field in fields))

    @property
    def main_fields(self) -> tuple[Field, ...]:
        """The fields that every record must have. Prompt and answer schemas have none."""
        return tuple(field for field in self.text if not field.is_optional)


@lru_cache(maxsize=256)
def select_fields(names: tuple[str, ...], reader_options: ReaderOptions) -> FieldSelection:
    """Select the fields to read in a file whose records have the top-level `names`."""
    fields = _build_fields(
        reader_options.text_fields or _detect_main_names(names, reader_options),
        names,
        reader_options,
    )
    for field in (*fields.text, fields.source):
        if field and not field.is_optional and field.path[0] not in names:
            raise FieldSelectionError(
                format_missing_field(field.name, names, field is fields.source)
            )
    for field in () if reader_options.strict_records else fields.text:
        if field.is_optional and len(field.path) > 1:
            continue
        if names.count(field.path[0]) > 1 and field.name not in reader_options.answer_fields:
            raise _build_ambiguity_error(field.name, [field.path[0]] * 2)
    return fields


@lru_cache(maxsize=8)
def select_default_fields(reader_options: ReaderOptions) -> FieldSelection:
    """Select the fields to read in a file whose first records have no usable names."""
    return _build_fields(reader_options.text_fields or (TEXT_FIELD_NAME,), (), reader_options)


def extend_fields(fields: FieldSelection, names: Sequence[str]) -> FieldSelection:
    """Add the optional fields among `names`, which first appear in later records of a file."""
    known_names = set(fields.names)
    new_names = tuple(name for name in names if name not in known_names)
    return (
        _select_optional(replace(fields, names=fields.names + new_names)) if new_names else fields
    )


def format_missing_field(name: str, names: Sequence[str], is_source: bool = False) -> str:
    """Format the message for the missing field `name` in a record that has `names`."""
    listed = ", ".join(repr(name[:40]) for name in names[:_MAX_LISTED_NAMES]) or "none"
    more = f" and {len(names) - _MAX_LISTED_NAMES} more" if len(names) > _MAX_LISTED_NAMES else ""
    option = "--source-field" if is_source else "--text-field"
    input_name, separator, _ = name.partition("=")
    hint = f", and no input is named {input_name!r}" if separator and not is_source else ""
    return (
        f"there is no field {name!r} (the fields are: {listed}{more}){hint}. Name one with {option}"
    )


def normalize_name(name: str) -> str:
    """Return the form in which field names are matched."""
    return name.strip().lower()


def _build_fields(
    main_names: Sequence[str], names: tuple[str, ...], reader_options: ReaderOptions
) -> FieldSelection:
    main_fields = tuple(
        Field(name, _resolve_path(name, names), role=_classify_main_field(name, reader_options))
        for name in main_names
    )
    id_name, source_name = reader_options.id_field or "id", reader_options.source_field
    id_field = Field(
        id_name,
        _resolve_path(id_name, names, require_unique=bool(reader_options.id_field)),
        is_optional=True,
    )
    source_field = None
    if source_name:
        source_path = _resolve_path(source_name, names)
        source_field = Field(source_name, source_path, reader_options.source_is_optional)
    has_chat_name = any(name in CHAT_NAMES for name in main_names)
    return _select_optional(
        FieldSelection(
            main_fields,
            id_field,
            source_field,
            is_chat=has_chat_name and not reader_options.text_fields,
            names=names,
            reader_options=reader_options,
            source_is_prompt=not main_names and _is_source_target_pair(names),
            is_crawl=bool(main_names) and not has_chat_name and is_crawl_schema(names),
            keep_by=tuple(
                Field(key.field, _resolve_path(key.field, names), is_optional=True)
                for key in reader_options.parse_sort_keys()
            ),
        )
    )


def _classify_main_field(name: str, reader_options: ReaderOptions) -> FieldRole:
    roles = {classify_field(component, is_named_text=True) for component in name.split(".")}
    if FieldRole.ANSWER in roles or name in reader_options.answer_fields:
        return FieldRole.ANSWER
    is_exact = FieldRole.EXACT_INPUT in roles and len(reader_options.text_fields) > 1
    return FieldRole.EXACT_INPUT if is_exact else FieldRole.PROMPT


def _select_optional(fields: FieldSelection) -> FieldSelection:
    """Select the optional fields among `fields.names`.

    Their order depends only on their names, so a record has the same parts in any batch.
    """
    main_fields = fields.main_fields
    named_answers = [
        Field(name, _resolve_path(name, fields.names, require_unique=False), True, FieldRole.ANSWER)
        for name in fields.reader_options.answer_fields
        if all(name != field.name for field in main_fields)
    ]
    named_fields = [*main_fields, *named_answers]
    detected = [*_detect_optional(fields, named_fields), *_detect_nested(fields, named_fields)]
    optional = sorted([*named_answers, *detected], key=_get_sort_key)
    leading = [field for field in optional if field.role < FieldRole.PROMPT]
    return replace(fields, text=(*leading, *main_fields, *optional[len(leading) :]))


def _detect_optional(fields: FieldSelection, named_fields: Sequence[Field]) -> Iterator[Field]:
    main_fields = fields.main_fields
    named_roots = {f.path[0] for f in named_fields if len(f.path) == 1 or not f.is_optional}
    label_roots = {field.path[0] for field in fields.metadata_fields}
    ignored_names = set(map(normalize_name, _list_ignored_names(fields)))
    for name in dict.fromkeys(fields.names):
        role, part = classify_field(name.strip(), in_crawl=fields.is_crawl), normalize_name(name)
        if part == "source" and fields.source_is_prompt:
            role = FieldRole.PROMPT
        if name in label_roots and classify_field(name.strip(), in_crawl=True) == FieldRole.UNKNOWN:
            continue
        if role == FieldRole.FILE_NAME and not main_fields:
            role = FieldRole.UNKNOWN
        if role == FieldRole.UNKNOWN and main_fields:
            continue
        if role != FieldRole.METADATA and name not in named_roots and part not in ignored_names:
            yield Field(part, (name,), is_optional=True, role=role)


def _detect_nested(fields: FieldSelection, named_fields: Sequence[Field]) -> Iterator[Field]:
    """Yield the nested fields that a record may have, since `fields.names` lists only roots."""
    main_paths = [field.path for field in fields.main_fields]
    paths = [(*path[:-1], name) for path in main_paths if len(path) > 1 for name in _SIBLING_NAMES]
    if [path[:-1] for path in main_paths] == [(_TRANSLATION_NAME,)]:
        paths.append((_TRANSLATION_NAME,))  # The other languages are the named one's answer.
    if not fields.is_crawl:
        roots = (name for name in _METADATA_OBJECT_NAMES if name in fields.names)
        paths += ((root, name) for root in roots for name in _METADATA_MEMBER_NAMES)
    excluded = {field.path for field in named_fields}
    excluded |= {tuple(name.split(".")) for name in _list_ignored_names(fields)}
    for path in dict.fromkeys(paths):
        if excluded.isdisjoint([path, path[:1]]):
            yield Field(".".join(path), path, is_optional=True, role=classify_field(path[-1]))


def _list_ignored_names(fields: FieldSelection) -> list[str]:
    """Records that differ only in a `--keep-by` field must be copies, so that the best is kept."""
    return [*fields.reader_options.ignore_fields, *(field.name for field in fields.keep_by)]


def _get_sort_key(field: Field) -> tuple[int, int, str, FieldPath]:
    return field.role, (*_LEADING_NAMES, field.name).index(field.name), field.name, field.path


def _detect_main_names(names: Sequence[str], reader_options: ReaderOptions) -> tuple[str, ...]:
    """Return the name of the main text field, or no name for a prompt and answer schema."""
    if reader_options.fields_are_optional:
        return ()
    if _find_spelling(TEXT_FIELD_NAME, names):
        return (TEXT_FIELD_NAME,)
    candidates = [name for name in _ALTERNATIVE_TEXT_NAMES if _find_spelling(name, names)]
    if not (candidates or reader_options.strict_records):
        candidates = [name for name in _FALLBACK_TEXT_NAMES if _find_spelling(name, names)]
    if len(candidates) > 1:
        alternatives = " or ".join(map(repr, candidates))
        raise FieldSelectionError(
            f"the text could be {alternatives}. Select one with --text-field", is_ambiguous=True
        )
    if candidates == ["content"] and "role" in names and not reader_options.strict_records:
        raise FieldSelectionError(_TURN_RECORDS_MESSAGE, is_ambiguous=True)
    if candidates:
        return (candidates[0],)
    if _is_example_schema(names, reader_options) and not reader_options.strict_records:
        return ()
    return (TEXT_FIELD_NAME,)


def _is_example_schema(names: Sequence[str], reader_options: ReaderOptions) -> bool:
    """Return whether `names` has a prompt and an answer, two prompts, or a known pair."""
    # A name that is an answer only in a training set, such as `stars`, is no evidence for one.
    roles = [classify_field(name.strip(), in_crawl=True) for name in names]
    has_answer = FieldRole.ANSWER in roles or bool(reader_options.answer_fields)
    return (
        roles.count(FieldRole.PROMPT) + has_answer >= 2
        or {"chosen", "rejected"} <= set(map(normalize_name, names))
        or _is_source_target_pair(names)
        or set(names) - {"id"} == {_TRANSLATION_NAME}
    )


def _is_source_target_pair(names: Sequence[str]) -> bool:
    return {"source", "target"} <= set(map(normalize_name, names))


def _resolve_path(name: str, names: Sequence[str], *, require_unique: bool = True) -> FieldPath:
    """Resolve a dotted `name`. A top-level field whose name has dots precedes a nested one."""
    if spelling := _find_spelling(name, names, require_unique=require_unique):
        return (spelling,)
    root, *components = name.split(".")
    return (_find_spelling(root, names, require_unique=require_unique) or root, *components)


def _find_spelling(name: str, names: Sequence[str], *, require_unique: bool = True) -> str | None:
    """Find `name` in `names`, or else a name that differs only in case and surrounding spaces."""
    matches = [other for other in names if other == name]
    matches = matches or [other for other in names if normalize_name(other) == normalize_name(name)]
    if require_unique and len(matches) > 1:
        raise _build_ambiguity_error(name, matches)
    return matches[0] if matches else None


def _build_ambiguity_error(name: str, matches: Sequence[str]) -> FieldSelectionError:
    listed = ", ".join(map(repr, matches[:_MAX_LISTED_NAMES]))
    return FieldSelectionError(
        f"several fields could be {name!r} ({listed}). Rename all but one", is_ambiguous=True
    )

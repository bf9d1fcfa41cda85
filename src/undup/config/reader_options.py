"""The options that select a record's text, id and source."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from dataclasses import fields as dataclass_fields
from typing import Any, ClassVar, Literal, get_args

from undup.config.keep_by import SortKey
from undup.config.rule import check_choice
from undup.errors import InputError

OnBadRecord = Literal["error", "keep", "drop"]
ON_BAD_RECORD: tuple[OnBadRecord, ...] = get_args(OnBadRecord)
AnswerComparison = Literal["exact", "containment"]
ANSWER_COMPARISONS: tuple[AnswerComparison, ...] = get_args(AnswerComparison)
InputFormat = Literal["jsonl", "json", "csv", "tsv", "text", "lines", "wet", "parquet", "arrow"]
INPUT_FORMATS: tuple[InputFormat, ...] = get_args(InputFormat)


@dataclass(frozen=True)
class ReaderOptions:
    """`docs/inputs.md` defines the options. Empty `text_fields` are inferred for each file."""

    text_fields: tuple[str, ...] = ()
    id_field: str | None = None
    source_field: str | None = None
    source_depth: int | None = None
    on_bad_record: OnBadRecord = "error"
    answer_fields: tuple[str, ...] = ()
    ignore_fields: tuple[str, ...] = ()
    compare_answers: AnswerComparison = "exact"
    format: InputFormat | None = None
    encoding: str | None = None
    keep_by: tuple[str, ...] = ()
    strict_records: bool = False
    """Whether a null text or a short CSV row is a bad record, as it is in stored format 1."""
    source_is_optional: ClassVar[bool] = False
    fields_are_optional: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "text_fields", _parse_field_names("text-field", self.text_fields))
        object.__setattr__(
            self, "answer_fields", _parse_field_names("answer-field", self.answer_fields)
        )
        object.__setattr__(
            self, "ignore_fields", _parse_field_names("ignore-field", self.ignore_fields)
        )
        for option, field in (("id-field", self.id_field), ("source-field", self.source_field)):
            if field is not None:
                _check_field_name(option, field)
        object.__setattr__(self, "keep_by", tuple(self.keep_by))
        self.parse_sort_keys()  # Validates them.
        depth = self.source_depth
        if depth is not None and (type(depth) is not int or depth < 1):
            raise InputError(f"source-depth is {depth!r}; use a whole number of at least 1.")
        check_choice("on-bad-record", self.on_bad_record, ON_BAD_RECORD)
        check_choice("compare-answers", self.compare_answers, ANSWER_COMPARISONS)
        if self.format is not None:
            check_choice("format", self.format, INPUT_FORMATS)
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"encoding is {self.encoding!r}; use a Python codec name, such as cp1251."
            ) from None

    def parse_sort_keys(self) -> list[SortKey]:
        return [*map(SortKey.from_string, self.keep_by)]

    def to_dict(self) -> dict[str, Any]:
        settings = asdict(self)
        del settings["strict_records"]
        return settings | {
            "text_fields": list(self.text_fields),
            "answer_fields": list(self.answer_fields),
            "ignore_fields": list(self.ignore_fields),
            "keep_by": list(self.keep_by),
        }

    def get_file_options(
        self, is_reference: bool, text_fields: tuple[str, ...] = ()
    ) -> "ReaderOptions":
        """Return the options for a reference or input file, whose `text_fields` take precedence."""
        options = replace(self, text_fields=text_fields) if text_fields else self
        if not is_reference:
            return options
        return _ReferenceReaderOptions(
            **{
                field.name: getattr(options, field.name)
                for field in dataclass_fields(ReaderOptions)
            }
        )

    def extract_input_fields(
        self, input_names: Collection[str]
    ) -> tuple["ReaderOptions", dict[str, tuple[str, ...]]]:
        """Return the options without the `NAME=FIELD` text fields, and those fields by `NAME`.

        If `NAME` is not in `input_names`, the entry is a field whose name has an equals sign.
        """
        fields: dict[str, tuple[str, ...]] = {}
        for entry in self.text_fields:
            names = [name for name in input_names if entry.startswith(f"{name}=")]
            name = max(names, key=len, default="")
            field = entry.removeprefix(f"{name}=") if name else entry
            _check_field_name("text-field", field)
            fields[name] = (*fields.get(name, ()), field)
        return replace(self, text_fields=fields.pop("", ())), fields

    def get_source_name(self, label: str) -> str:
        """Truncate `label`, a directory path or a source field's value, to `source_depth`."""
        return "/".join(label.split("/")[: self.source_depth])


class _ReferenceReaderOptions(ReaderOptions):
    """A reference record without the source field belongs to its file's source."""

    source_is_optional = True


@dataclass(frozen=True)
class BenchmarkReaderOptions(ReaderOptions):
    """Reads every field that is not metadata, and `answer_fields`, but requires none."""

    question_names: frozenset[str] = frozenset()
    """A JSON object with one of these lower-case keys is an item, and not a wrapper of items."""
    fields_are_optional: ClassVar[bool] = True


def _parse_field_names(option: str, value: Any) -> tuple[str, ...]:
    """Return the distinct field names of a repeatable option, in order."""
    names = tuple(value) if isinstance(value, list | tuple) else (value,)
    for name in names:
        _check_field_name(option, name)
    return tuple(dict.fromkeys(names))


def _check_field_name(option: str, name: object) -> None:
    if not (isinstance(name, str) and name.strip()):
        raise InputError(f"{option} is {name!r}; use a field's name, or a path such as meta.title.")

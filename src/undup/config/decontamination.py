"""The settings of `undup decontaminate`."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from undup.config.options import (
    FieldNames,
    Location,
    Options,
    ResourceSettings,
    normalize_settings,
    parse_field_names,
)
from undup.config.reader_options import InputFormat
from undup.config.rule import TokenizerOptions, check_count, check_fraction
from undup.config.settings_file import read_settings_file
from undup.config.suggestions import suggest_name
from undup.errors import InputError

COMMAND_NAME = "decontaminate"
RULE_NAME = "contamination-1"
MIN_SHARED_LOWER_BOUND = 4
"""The n-grams of one seed."""

_LOCATION_PATTERN = re.compile(r"/|\.[a-z0-9*]+\Z")


class DecontaminationSettings(ResourceSettings, total=False):
    """The keywords of `undup.decontaminate`: the command's options, with `_` for `-`."""

    item_question: FieldNames
    item_choices: FieldNames
    item_answer: FieldNames
    threshold: float
    min_shared: int
    max_matches: int | None
    strip_markup: bool
    text_field: FieldNames | None
    answer_field: str | Sequence[str] | None
    ignore_field: str | Sequence[str] | None
    format: InputFormat | None
    encoding: str | None
    id_field: str | None
    source_field: str | None
    source_depth: int | None
    on_bad_record: Literal["error", "keep", "drop"]
    markers_only: bool
    overwrite: bool
    config: Location | None


DECONTAMINATION_KEYS = ("against", *DecontaminationSettings.__annotations__)


class ItemFields(NamedTuple):
    """The fields of a benchmark's records. An empty tuple selects the default."""

    question: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    answer: tuple[str, ...] = ()

    def get_names_by_option(self) -> dict[str, tuple[str, ...]]:
        return {f"--item-{role}": names for role, names in self._asdict().items()}


@dataclass(frozen=True)
class ContaminationRule:
    """Every setting that affects which documents are dropped. See `docs/decontaminate.md`."""

    threshold: float = 0.75
    min_shared: int = 8
    max_matches: int | None = None
    strip_markup: bool = False

    def __post_init__(self) -> None:
        check_fraction("threshold", self.threshold)
        check_count("min-shared", self.min_shared)
        if self.min_shared < MIN_SHARED_LOWER_BOUND:
            raise InputError(
                f"min-shared is {self.min_shared}; use at least {MIN_SHARED_LOWER_BOUND}."
            )
        if self.max_matches is not None:
            check_count("max-matches", self.max_matches)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "ContaminationRule":
        """Ignores the keys of `values` that are not settings of the rule."""
        return cls(**{key: values[key] for key in cls.__annotations__ if key in values})

    def to_dict(self) -> dict[str, Any]:
        return {"name": RULE_NAME, **asdict(self)}

    def get_tokenizer_options(self) -> TokenizerOptions:
        return TokenizerOptions(strip_markup=self.strip_markup)


@dataclass(frozen=True)
class DecontaminationOptions:
    against: Sequence[tuple[str | None, Any]]
    """Each benchmark's name, if it is given apart, and its location or its items in memory."""
    item_fields: ItemFields
    """Each entry is `FIELD` or `NAME=FIELD`."""
    rule: ContaminationRule
    shared: Options
    """The reader options, resources and output flags, which are those of `run`."""

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "DecontaminationOptions":
        """A value other than None overrides that of the `config` file."""
        values = normalize_settings(settings, DECONTAMINATION_KEYS)
        if path := values.pop("config", None):
            file_keys = [key for key in DECONTAMINATION_KEYS if key != "config"]
            table = read_settings_file(path)
            try:
                values = normalize_settings(table, file_keys, "-") | values
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
        rule = ContaminationRule.from_dict(values)
        values.pop("max_matches", None)
        item_fields = ItemFields(
            *(
                parse_field_names(f"item-{role}", values.pop(f"item_{role}", ()))
                for role in ItemFields._fields
            )
        )
        against = _parse_benchmarks(values.pop("against", []))
        return cls(against, item_fields, rule, Options.from_settings(values))

    def assign_item_fields(self, names: Sequence[str]) -> dict[str, ItemFields]:
        """Return the named fields of each benchmark. `NAME=FIELD` overrides a plain `FIELD`."""
        fields: dict[tuple[str, str], list[str]] = {}
        for option, entries in self.item_fields.get_names_by_option().items():
            for name, _, field in (entry.rpartition("=") for entry in entries):
                if name and name not in names:
                    raise InputError(
                        f"{option} names {name!r}, but no benchmark has that name. "
                        + suggest_name(name, names)
                    )
                if not field.strip():
                    raise InputError(f"{option} has an empty field name. Use FIELD or NAME=FIELD.")
                fields.setdefault((option, name), []).append(field)
        return {
            name: ItemFields(
                *(
                    tuple(fields.get((option, name)) or fields.get((option, ""), ()))
                    for option in self.item_fields.get_names_by_option()
                )
            )
            for name in names
        }


def _resembles_location(text: str) -> bool:
    return bool(_LOCATION_PATTERN.search(text)) or os.path.exists(text.rpartition("=")[2])


def _parse_benchmarks(value: Any) -> list[tuple[str | None, Any]]:
    benchmarks: list[tuple[str | None, Any]] = [(None, value)]
    # A DatasetDict has `column_names`, and is one benchmark with splits.
    if isinstance(value, Mapping) and not hasattr(value, "column_names"):
        benchmarks = [(str(name), benchmark) for name, benchmark in value.items()]
    elif isinstance(value, list | tuple) and all(isinstance(v, str | os.PathLike) for v in value):
        benchmarks = [(None, location) for location in value]
        texts = (text for text in value if isinstance(text, str) and text.count(" ") > 2)
        if text := next((text for text in texts if not _resembles_location(text)), None):
            raise InputError(
                f"against has {text[:60]!r}, which is not a path. Give questions in memory as "
                'against={"NAME": questions}.'
            )
    if not benchmarks:
        raise InputError("There is no benchmark. Give one with --against FILE.")
    for name, _ in benchmarks:
        if name is not None and any(component in ("", ".", "..") for component in name.split("/")):
            raise InputError(f"{name!r} is not a valid benchmark name.")
    return benchmarks

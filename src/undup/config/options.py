"""Parses a run's settings, from the command line, Python keywords or a file, into `Options`."""

import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypedDict

from undup.config.index_options import IndexOptions, parse_index_options
from undup.config.reader_options import AnswerComparison, InputFormat, ReaderOptions
from undup.config.resources import Resources
from undup.config.rule import Guard, Rule, SourceRule, TokenizerName, check_boolean
from undup.config.settings_file import read_settings_file
from undup.config.suggestions import suggest_name
from undup.errors import InputError

Location = str | os.PathLike[str]
"""A path or a URL."""
FieldNames = str | Sequence[str] | Mapping[str, str | Sequence[str]]
"""`FIELD` for every input, `NAME=FIELD` for one, or the fields by name."""


class SourceSettings(TypedDict, total=False):
    threshold: float
    guard: Guard


class ResourceSettings(TypedDict, total=False):
    workers: int | None
    memory: int | str | None
    work_dir: Location | None
    engine: Literal["local", "ray"]


class Settings(ResourceSettings, total=False):
    """The keywords of `undup.run`: the command's options, with `_` for `-`."""

    threshold: float
    min_shared: int
    ngram: int
    tokenizer: TokenizerName
    strip_markup: bool
    guard: Guard
    frame_share: float
    frame_min: int
    prefer: str | Sequence[str]
    keep_by: str | Sequence[str]
    exempt: str | Sequence[str]
    max_ratio: float | None
    per_source: Mapping[str, SourceSettings]
    reference: Any
    """A `Location` or several. For `dedup`, documents in memory."""
    index: Location | None
    batch: str | None
    update_index: bool
    text_field: FieldNames | None
    answer_field: str | Sequence[str] | None
    ignore_field: str | Sequence[str] | None
    compare_answers: AnswerComparison
    format: InputFormat | None
    encoding: str | None
    id_field: str | None
    source_field: str | None
    source_depth: int | None
    on_bad_record: Literal["error", "keep", "drop"]
    annotate: bool
    annotate_field: str | None
    markers_only: bool
    overwrite: bool
    config: Location | None


DEFAULT_ANNOTATE_FIELD = "cluster_size"
SETTING_KEYS = tuple(key for key in Settings.__annotations__ if key != "config")
SOURCE_SETTING_KEYS = tuple(SourceSettings.__annotations__)
_NUMERIC_KEYS = {
    key
    for key, annotation in Settings.__annotations__.items()
    if annotation in (int, float, int | None, float | None)
}


@dataclass(frozen=True)
class Options:
    rule: Rule = field(default_factory=Rule)
    reader_options: ReaderOptions = field(default_factory=ReaderOptions)
    resources: Resources = field(default_factory=Resources)
    references: tuple[str, ...] = ()
    markers_only: bool = False
    overwrite: bool = False
    annotate_field: str | None = None
    """The field that gets each kept record's cluster size. None adds no field."""
    index: IndexOptions | None = None

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Options":
        """Parse `Settings`. A value other than None overrides that of the `config` file."""
        values = normalize_settings(settings, (*SETTING_KEYS, "config"))
        if path := values.pop("config", None):
            values = _load_settings(path) | values
        return _build_options(values)


def check_source_names(rule: Rule, sources: Collection[str]) -> None:
    """Raise `InputError` if `rule` names a source that is not in `sources`."""
    names_by_option = {
        "--prefer": rule.prefer,
        "--exempt": rule.exempt,
        "a per-source setting": rule.sources,
    }
    known_sources = set(sources)
    for option, names in names_by_option.items():
        for name in names:
            if name not in known_sources:
                raise InputError(
                    f"{option} names {name!r}, but no source has that name. "
                    + _suggest_source(name, known_sources)
                )


def _suggest_source(name: str, sources: set[str]) -> str:
    if nested := sorted(source for source in sources if source.startswith(f"{name}/")):
        depth = name.count("/") + 1
        return f"Name those under it, such as {nested[0]!r}, or join them: --source-depth {depth}."
    return suggest_name(name, sorted(sources))


def parse_string_list(name: str, value: object) -> tuple[str, ...]:
    """Convert the setting `name`, a string or path or a list of them, to a tuple of strings."""
    values: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | os.PathLike) for item in values):
        raise InputError(f"{name} is {value!r}; use a string, or a list of strings.")
    return tuple(os.fspath(item) for item in values)


def parse_field_names(name: str, value: object) -> tuple[str, ...]:
    """Convert the setting `name`, of type `FieldNames`, to `FIELD` and `NAME=FIELD` entries."""
    if not isinstance(value, Mapping):
        return parse_string_list(name, value)
    return tuple(
        f"{key}={entry}"
        for key, entries in value.items()
        for entry in parse_string_list(name, entries)
    )


def _load_settings(path: Location) -> dict[str, Any]:
    table = read_settings_file(path)
    try:
        file_keys = ["sources" if key == "per_source" else key for key in SETTING_KEYS]
        settings = normalize_settings(table, file_keys, "-")
        if "sources" in settings:
            settings["per_source"] = settings.pop("sources")
        _build_options(settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return settings


def normalize_settings(
    settings: Mapping[str, Any], known_keys: Sequence[str], separator: str = "_"
) -> dict[str, Any]:
    """Return `settings` with normalized keys and Python scalars, without the None values.

    A key outside `known_keys` is an error, whose suggestion joins words with `separator`.
    """
    normalized: dict[str, Any] = {}
    for raw_key, value in settings.items():
        key = _normalize_key(raw_key)
        if key not in known_keys:
            choices = [known_key.replace("_", separator) for known_key in known_keys]
            raise InputError(f"there is no setting {raw_key!r}. {suggest_name(raw_key, choices)}")
        if key in normalized:
            raise InputError(f"{raw_key} is set twice. Keep one.")
        if key in _NUMERIC_KEYS and isinstance(value, str):
            raise InputError(f"{raw_key} is {value!r}; use a number, without quotes.")
        if key in _NUMERIC_KEYS and getattr(value, "shape", None) == ():  # A NumPy scalar.
            value = value.item()
        if value is not None:
            normalized[key] = value
    return normalized


def _normalize_key(raw_key: str) -> str:
    return raw_key.lower().lstrip("-").replace("-", "_")


def _build_options(settings: Mapping[str, Any]) -> Options:
    values = dict(settings)
    values["text_field"] = parse_field_names("text-field", values.get("text_field", ()))
    field_keys = ("text_field", "answer_field", "ignore_field")
    for key in ("prefer", "keep_by", "exempt", "reference", *field_keys):
        values[key] = parse_string_list(key.replace("_", "-"), values.get(key, ()))
    values |= {f"{key}s": values[key] for key in field_keys}
    values["sources"] = _parse_source_rules(values.get("per_source", {}))
    if not isinstance(values.get("work_dir", ""), str | os.PathLike):
        raise InputError(f"work-dir is {values['work_dir']!r}; use a directory's path or URL.")
    if values.get("max_ratio") == math.inf:
        del values["max_ratio"]
    flags = {key: values.get(key, False) for key in ("markers_only", "overwrite")}
    for key, flag in flags.items():
        check_boolean(key.replace("_", "-"), flag)

    def build_group(group_class: Any) -> Any:
        names = (group_field.name for group_field in fields(group_class))
        return group_class(**{name: values[name] for name in names if name in values})

    return Options(
        build_group(Rule),
        build_group(ReaderOptions),
        build_group(Resources),
        values["reference"],
        **flags,
        annotate_field=_parse_annotate_field(values),
        index=parse_index_options(values),
    )


def _parse_annotate_field(values: Mapping[str, Any]) -> str | None:
    is_enabled = values.get("annotate", "annotate_field" in values)
    check_boolean("annotate", is_enabled)
    name = values.get("annotate_field", DEFAULT_ANNOTATE_FIELD)
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)):
        raise InputError(
            f"annotate-field is {name!r}; use only ASCII letters, digits and underscores."
        )
    return name if is_enabled else None


def _parse_source_rules(tables: object) -> dict[str, SourceRule]:
    if not isinstance(tables, Mapping) or not all(
        isinstance(table, Mapping) for table in tables.values()
    ):
        raise InputError(
            'each source needs a table of its own: [sources."NAME"], then its guard or threshold.'
        )
    rules = {}
    # A numeric source label is a string once it has been read from a record.
    tables_by_name = {str(name): table for name, table in tables.items()}
    for name, table in sorted(tables_by_name.items()):
        try:
            _check_source_table(name, table)
            rules[name] = SourceRule(**normalize_settings(table, SOURCE_SETTING_KEYS))
        except InputError as error:
            raise InputError(f"for the source {name!r}, {error}") from None
    return rules


def _check_source_table(name: str, table: Mapping[str, Any]) -> None:
    for key, value in table.items():
        if isinstance(value, Mapping):
            raise InputError(
                f'{key!r} is a table. Quote a name with a dot: [sources."{name}.{key}"]'
            )
        if _normalize_key(key) in SETTING_KEYS and _normalize_key(key) not in SOURCE_SETTING_KEYS:
            raise InputError(f"{key} cannot be set. It is for the whole run: move it to the top.")

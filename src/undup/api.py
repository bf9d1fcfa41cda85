"""The Python interface. NumPy, Numba and Arrow are imported by the first call."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Unpack

from undup.config.decontamination import (
    DECONTAMINATION_KEYS,
    DecontaminationOptions,
    DecontaminationSettings,
)
from undup.config.options import (
    SETTING_KEYS,
    Location,
    Options,
    ResourceSettings,
    Settings,
    parse_string_list,
)
from undup.decontamination.result import DecontaminationResult
from undup.engine.progress import NullProgress, Progress
from undup.errors import InputError
from undup.pipeline.result import Result
from undup.redaction import redact_exceptions

MAX_ROWS_IN_MEMORY = 1_000_000
"""A result holds up to this many marker and held rows. More are read from OUT on demand."""

_KEYWORDS = (*SETTING_KEYS, *DECONTAMINATION_KEYS)
_OPTION_PATTERN = re.compile(f"(?<= )--({'|'.join(key.replace('_', '-') for key in _KEYWORDS)})\\b")


@contextmanager
def _translate_option_names() -> Iterator[None]:
    """Replace option names such as `--text-field` in an InputError with their keywords."""
    try:
        with redact_exceptions():
            yield
    except InputError as error:
        message = f" {error}".replace(
            "--on-bad-record keep or drop", 'on_bad_record="keep" or "drop"'
        ).replace("--no-update-index", "update_index=False")
        error.args = (_OPTION_PATTERN.sub(lambda match: match[1].replace("-", "_"), message)[1:],)
        raise


def run(
    inputs: Location | Sequence[Location],
    out: Location,
    *,
    progress: bool | Progress = False,
    **settings: Unpack[Settings],
) -> Result:
    """Do what `undup run` does. The keywords are its options, with `_` for `-`.

    Raises `InputError` for bad settings or input, and `UndupError` if the run cannot finish.
    """
    options, locations = Options.from_settings(settings), parse_string_list("inputs", inputs)
    from undup.pipeline.input_preparation import prepare_inputs

    output_directory = os.fspath(out)
    with _translate_option_names():
        input_files = prepare_inputs(locations, output_directory, options)
        from undup.pipeline import commands

        with _open_progress(progress) as reporter:
            return commands.run(
                input_files, output_directory, options, reporter, MAX_ROWS_IN_MEMORY
            )


def dedup(
    data: Any,
    sources: Any = None,
    ids: Any = None,
    *,
    progress: bool | Progress = False,
    **settings: Unpack[Settings],
) -> Result:
    """Deduplicate documents in memory, without writing any file but those of an `index`.

    `data` is strings, records or a table: a list, or an Arrow, pandas, Polars or `datasets` object.
    A `DatasetDict` is read as a file for each split. `sources` and `ids` have a value for each
    document. The keywords are those of `run`, but `reference` takes what `data` does, or a list or
    dictionary of tables.
    """
    reference = settings.pop("reference", None)
    options = Options.from_settings(settings)
    from undup.corpus.in_memory import open_in_memory
    from undup.corpus.named_tables import REFERENCE_PATH_MESSAGE
    from undup.pipeline import commands

    if options.references and reference is None:  # From the `config` file.
        raise InputError(REFERENCE_PATH_MESSAGE)
    with _translate_option_names(), _open_progress(progress) as reporter:
        corpus = open_in_memory(data, sources, ids, options.reader_options, reference)
        return commands.dedup(corpus, options, reporter)


def decontaminate(
    data: Any,
    against: Any = None,
    out: Location | None = None,
    *,
    sources: Any = None,
    ids: Any = None,
    progress: bool | Progress = False,
    **settings: Unpack[DecontaminationSettings],
) -> DecontaminationResult:
    """Find the documents that contain an item of a benchmark, as `undup decontaminate` does.

    Args:
        data: A path or URL, a list of paths, or without `out` documents in memory as for `dedup`.
        against: A benchmark's path or URL, a list of those, its records in memory, or a dictionary
            from each benchmark's name to its path, its records or its questions.
        out: Where to write the result. Without it, no file is written.
        sources, ids: As for `dedup`.
    """
    options = DecontaminationOptions.from_settings({**settings, "against": against})
    from undup.corpus.corpus import open_corpus
    from undup.corpus.in_memory import open_in_memory
    from undup.corpus.named_tables import is_location
    from undup.decontamination.commands import decontaminate_files, decontaminate_without_output
    from undup.pipeline.input_preparation import prepare_inputs

    is_in_memory = out is None and not is_location(data)
    if out is not None and not isinstance(data, str | os.PathLike | list | tuple):
        raise InputError(
            "out needs data in files. For data in memory, omit out and save result.filter(data)."
        )
    if not is_in_memory and (sources is not None or ids is not None):
        raise InputError("sources and ids are for data in memory. Use source_field or id_field.")
    reader_options = options.shared.reader_options
    with _translate_option_names(), _open_progress(progress) as reporter:
        if out is not None:
            inputs = prepare_inputs(parse_string_list("data", data), os.fspath(out), options.shared)
            return decontaminate_files(inputs, os.fspath(out), options, reporter)
        return decontaminate_without_output(
            open_in_memory(data, sources, ids, reader_options)
            if is_in_memory
            else open_corpus(parse_string_list("data", data), (), reader_options),
            options,
            reporter,
        )


def apply(
    out: Location,
    *,
    overrides: Location | Iterable[Mapping[str, object]] | None = None,
    overwrite: bool = False,
    update_index: bool = True,
    progress: bool | Progress = False,
    **settings: Unpack[ResourceSettings],
) -> Result:
    """Write the kept documents of a run that was made with `markers_only`.

    `overrides` is a file, or dictionaries, with `file` and `row` (or `id`) and an `action` of
    "keep" or "drop". They are added to the run, whose files are rewritten to follow them.
    If the run has an `index`, the kept documents are added to it, unless `update_index` is false.
    """
    if unsupported_keys := [key for key in settings if key not in ResourceSettings.__annotations__]:
        raise InputError(f"apply takes no {unsupported_keys[0]}: it follows the run's markers.")
    resources = Options.from_settings(settings).resources
    from undup.decontamination.commands import apply_markers
    from undup.output.saved_run import open_saved_run
    from undup.pipeline import commands

    with _translate_option_names(), _open_progress(progress) as reporter:
        saved_run = open_saved_run(os.fspath(out))
        if saved_run.is_decontamination and overrides is None:
            return apply_markers(saved_run, resources, reporter, overwrite)
        return commands.apply(saved_run, resources, reporter, overwrite, overrides, update_index)


def _open_progress(progress: bool | Progress) -> AbstractContextManager[Progress]:
    if progress is True:
        from undup.pipeline.progress_display import show_progress

        return show_progress()
    return nullcontext(progress or NullProgress())

"""The ignored fields in which a document differs from its keeper."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from undup.corpus.records.field_roles import FieldRole, classify_field
from undup.engine.executor import Executor
from undup.output.columns import escape_name
from undup.output.saved_run import SavedRun
from undup.schemas.texts import EXACT_SUFFIX, Text
from undup.validation.decision_record import DecisionRecord, DocumentLocation


class FieldDifference(NamedTuple):
    name: str
    value: str
    keeper_value: str


def find_ignored_differences(
    executor: Executor, saved_run: SavedRun, decisions: Sequence[DecisionRecord]
) -> dict[DocumentLocation, list[FieldDifference]]:
    """Find the differences for each dropped or held document. Reads the pairs' files again."""
    corpus, summary = saved_run.corpus, saved_run.summary
    # A title is compared in some records and ignored in others.
    titles = [name for name in summary["text_fields"] if classify_field(name) == FieldRole.TITLE]
    id_name = corpus.reader_options.id_field or "id"
    names = [*summary["ignored_fields"], *titles]
    names = [name for name in names if name.strip() and name != id_name]
    file_indices = {escape_name(file.name): index for index, file in enumerate(corpus.files)}
    pairs = [
        (decision, decision.match.keeper)
        for decision in decisions
        if decision.match
        and decision.match.kind
        and not decision.bad_record_policy
        and decision.match.keeper.file in file_indices
    ]
    if not (names and pairs):
        return {}
    # Naming the fields as answers makes the reader return each one as a part.
    answer_fields = (*corpus.reader_options.answer_fields, *names)
    reader_options = replace(
        corpus.reader_options, answer_fields=answer_fields, compare_answers="exact"
    )
    positions = [
        (file_indices[escape_name(location.file)], location.row)
        for decision, keeper in pairs
        for location in (decision.location, keeper)
    ]
    records = replace(corpus, reader_options=reader_options).fetch_texts_at(executor, positions)
    return {
        decision.location: list(_compare_fields(names, decision.texts[0], record, keeper))
        for (decision, _), record, keeper in zip(pairs, records[::2], records[1::2], strict=True)
    }


def _compare_fields(
    names: Sequence[str], compared_text: Text, record: Text, keeper: Text
) -> Iterator[FieldDifference]:
    for name in names:
        value, keeper_value = _get_field_text(record, name), _get_field_text(keeper, name)
        if value != keeper_value and not _get_field_text(compared_text, name):
            yield FieldDifference(name, value, keeper_value)


def _get_field_text(record: Text, name: str) -> str:
    """Join the segments of the field `name`, or of its turns if it holds a chat."""
    segments = () if isinstance(record, str) else record
    return " ".join(
        text
        for part, text in segments
        if f"{part.removesuffix(EXACT_SUFFIX)}.".startswith(f"{name}.")
    )

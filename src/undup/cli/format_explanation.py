"""Formatting the result of `explain` as lines for a terminal."""

from collections.abc import Iterator
from dataclasses import dataclass

from undup.config.rule import Rule
from undup.matching.parameters import FRACTION_TOLERANCE
from undup.output.columns import escape_name
from undup.output.override_file import KEEP
from undup.pipeline.terminal import apply_style, escape_line, escape_lines, has_color
from undup.report.folding import SEGMENT_NAME, TextSpan, fold_document
from undup.report.highlighting import (
    UNSHARED,
    DisplayDocument,
    HighlightedDocument,
    build_unhighlighted,
    highlight_pair,
)
from undup.report.number_formats import format_count, format_exact_percent, format_percent
from undup.schemas.texts import EXACT_SUFFIX, Text, Texts, UnavailableText, compute_part_id
from undup.text.exact_hash import hash_segments
from undup.text.tokenizer import tokenize_texts
from undup.validation.decision_record import (
    ClusterMembers,
    DecisionRecord,
    DocumentLocation,
    KeeperMatch,
)
from undup.validation.explain import Explanation
from undup.validation.ignored_fields import FieldDifference

MAX_TEXT_CHARACTERS = 4000
MAX_VALUE_CHARACTERS = 80
_KIND_DESCRIPTIONS = {
    "copy": "It is a copy: its keeper has the same words, and ranks earlier.",
    "excerpt": "It is an excerpt: its keeper has the same words, consecutively.",
    "revision": "It is a revision: each of the two holds most of the other.",
    "overlap": "It overlaps its keeper, which holds most of it and has more.",
}


@dataclass(frozen=True)
class _HighlightStyle:
    """How to highlight unshared tokens: by `color`, or by `brackets` where there is no color."""

    color: str
    meaning: str = ""
    brackets: tuple[str, str] = ("", "")

    def highlight_text(self, text: str) -> str:
        if has_color():
            return "\n".join(apply_style(line, self.color) for line in text.split("\n"))
        stripped = text.rstrip()
        return stripped.join(self.brackets) + text[len(stripped) :]


def format_explanation(
    explanation: Explanation, rule: Rule, full: bool, earlier_rule_name: str | None = None
) -> Iterator[str]:
    """Format `explanation`. With `earlier_rule_name`, only the stored decisions are described."""
    if explanation.match_count > 1:
        yield f"{explanation.match_count:,} documents have this id. Give FILE:ROW to pick one.\n"
    for record in explanation.records:
        if record.bad_record_policy:
            yield from _format_bad_record(record)
        else:
            yield from _format_record(record, explanation, rule, full, earlier_rule_name)
        yield ""
    if explanation.other_locations:
        yield "Others with this id:"
        yield from (f"  {_format_location(location)}" for location in explanation.other_locations)
    if not explanation.is_complete:
        yield apply_style(
            "Only dropped and held documents were searched for the id; --all tries all.", "dim"
        )


def _format_record(
    record: DecisionRecord,
    explanation: Explanation,
    rule: Rule,
    full: bool,
    earlier_rule_name: str | None,
) -> Iterator[str]:
    tokenized = tokenize_texts(Texts.from_strings(record.texts), rule.get_tokenizer_options())
    match = record.match
    is_unavailable = bool(match) and isinstance(record.texts[1], UnavailableText)
    document, *keepers = (
        DisplayDocument.from_text(text, tokenized.get_tokens(index), rule)
        for index, text in enumerate(record.texts)
    )
    decision = match if match and match.kind else None
    status, color = ("kept", "green")
    if decision:
        status, color = ("held", "yellow") if decision.is_held else ("dropped", "red")
    if record.override:
        status, color = ("kept", "green") if record.override == KEEP else ("dropped", "red")
    length = format_count(document.token_count, "word")
    yield f"{apply_style(status.upper(), color)}  {_format_location(record.location)}, {length}"
    if match:
        role = "keeper" if decision else "closest"
        length = "" if is_unavailable else f", {format_count(keepers[0].token_count, 'word')}"
        yield f"{role}  {_format_location(match.keeper)}{length}"
    yield ""
    if record.override:
        yield f"It is {status} by an override. Without overrides, the rule decides as follows."
    if earlier_rule_name:
        yield from _format_stored_decision(decision, record, rule, earlier_rule_name)
    elif decision:
        yield from _format_decision(decision, record, rule)
    else:
        yield from _format_keep_reason(record, document, rule)
        if (
            escape_name(record.location.file) in explanation.evaluation_files
            and not record.is_reference
        ):
            yield "It is in an evaluation split, and goes only for a keeper in the same split."
    yield from _format_differences(explanation.ignored_differences.get(record.location, []))
    if record.is_unproven:
        yield "It is unproven: its search ran out of budget, so a keeper may exist."
    yield from _format_cluster(
        record.dropped_members, "It is the keeper of {}:", "dropped document"
    )
    yield from _format_cluster(record.held_members, "The guard holds {} against it:", "document")
    if is_unavailable:
        yield f"The other text cannot be shown. {escape_line(str(record.texts[1]))}"
    if match and (decision or match.containment >= 0.25) and not is_unavailable:
        left, right = highlight_pair(document, keepers[0])
        document_style = _HighlightStyle(color, "what the other lacks", ("[-", "-]"))
        yield from _format_text("The document", left, document_style, full)
        yield from _format_text(
            "The other", right, _HighlightStyle("cyan", "what only it has", ("{+", "+}")), full
        )
    elif document.token_count:
        yield from _format_text(
            "The document", build_unhighlighted(document), _HighlightStyle(color), full
        )


def _format_bad_record(record: DecisionRecord) -> Iterator[str]:
    policy = record.bad_record_policy
    is_dropped = policy == "drop" or record.override
    yield f"{'DROPPED' if is_dropped else 'KEPT'}  {_format_location(record.location)}\n"
    if record.override:
        yield "It is dropped by an override."
    yield f"The record could not be read, and the run had --on-bad-record {policy}."


def _format_location(location: DocumentLocation) -> str:
    position = f"{location.file}:{location.row} in source {location.source}"
    return escape_line(position if location.id is None else f"{location.id} ({position})")


def _format_decision(match: KeeperMatch, record: DecisionRecord, rule: Rule) -> Iterator[str]:
    reason = escape_line(match.reason or "")
    if match.is_held:
        yield f"Its keeper contains it, but the guard spares it: {reason}."
    else:
        yield _KIND_DESCRIPTIONS.get(match.kind or "", "")
        if match.kind != "copy":
            yield f"Reason: {reason}."
    yield _format_measures(match, record, rule)


def _format_stored_decision(
    match: KeeperMatch | None, record: DecisionRecord, rule: Rule, rule_name: str
) -> Iterator[str]:
    yield f"Decided by the earlier rule {escape_line(rule_name)}; the decision is shown as stored."
    if match:
        yield f"Kind: {escape_line(match.kind or '')}."
        if match.is_held:
            yield f"The guard spared it: {escape_line(match.reason or '')}."
        yield _format_measures(match, record, rule)


def _format_differences(differences: list[FieldDifference]) -> Iterator[str]:
    if differences:
        yield "Ignored fields that differ (--answer-field NAME makes one count):"
    for name, value, keeper_value in differences:
        yield f"  {escape_line(name)}: {_format_value(value)}, keeper {_format_value(keeper_value)}"


def _format_value(value: str) -> str:
    truncated = value[:MAX_VALUE_CHARACTERS] + "..." * (len(value) > MAX_VALUE_CHARACTERS)
    return escape_line(repr(truncated)) if value else "empty"


def _format_measures(match: KeeperMatch, record: DecisionRecord, rule: Rule) -> str:
    threshold = format_exact_percent(rule.get_threshold(record.location.source))
    return (
        f"Containment {format_percent(match.containment)} (threshold {threshold}), "
        f"Jaccard {format_percent(match.jaccard)}, {format_count(match.novel_words, 'novel word')}."
    )


def _format_keep_reason(
    record: DecisionRecord, document: DisplayDocument, rule: Rule
) -> Iterator[str]:
    source, ngram_count = record.location.source, int(document.ngram_ids.max(initial=-1)) + 1
    if record.is_reference:
        yield "It is a reference, and references are never dropped."
    elif not document.token_count:
        yield "It has no words, and such a document is never dropped as a duplicate."
    elif differing := _find_differing_exact_parts(record.texts):
        names = ", ".join(map(escape_line, differing))
        yield f"It differs from the closest kept document in parts that must be equal: {names}."
    elif source in rule.exempt:
        yield "Its source is exempt, and no kept document has the same words."
    elif ngram_count < rule.min_shared:
        yield (
            "It is too short to go except as a copy: "
            f"it has {format_count(ngram_count, 'n-gram')}, "
            f"and a keeper must hold {rule.min_shared:,}."
        )
    else:
        yield _format_missing_keeper(record, ngram_count, rule)


def _find_differing_exact_parts(texts: tuple[Text, ...]) -> list[str]:
    """Return the names of the exact parts in which two `texts` differ, or none for one text."""
    if len(texts) < 2:
        return []
    pair = Texts.from_strings(texts)
    names = dict.fromkeys(name for text in texts if not isinstance(text, str) for name, _ in text)
    return [
        name.removesuffix(EXACT_SUFFIX)
        for name in names
        if name.endswith(EXACT_SUFFIX)
        and len(set(hash_segments(pair, pair.part_ids == compute_part_id(name)))) > 1
    ]


def _format_missing_keeper(record: DecisionRecord, ngram_count: int, rule: Rule) -> str:
    ratio_clause = " within --max-ratio" if rule.max_ratio else ""
    if record.match is None:
        return (
            f"It stays: no kept document that ranks before it{ratio_clause} has any of its n-grams."
        )
    containment, threshold = record.match.containment, rule.get_threshold(record.location.source)
    shared_count = round(containment * ngram_count)
    total = format_count(ngram_count, "n-gram")
    overlap = f"{shared_count:,} of its {total} ({format_percent(containment)})"
    closest = f"The closest kept document that ranks before it{ratio_clause} holds {overlap}"
    if containment < threshold - FRACTION_TOLERANCE or shared_count < rule.min_shared:
        requirement = f"{format_exact_percent(threshold)}, and at least {rule.min_shared:,}"
        return f"No kept document contains it. {closest}; a keeper needs {requirement}."
    if not isinstance(record.texts[0], str):
        return f"{closest}, but a keeper must also hold each part, and get past the guard."
    return f"{closest}, but the run found no keeper that gets past the guard."


def _format_cluster(members: ClusterMembers, template: str, noun: str) -> Iterator[str]:
    if members.count:
        yield template.format(format_count(members.count, noun))
    for location, match in members.examples:
        kind, containment = escape_line(match.kind or ""), format_percent(match.containment)
        yield f"  {kind:8} {containment:>6}  {_format_location(location)}"
    if omitted_count := members.count - len(members.examples):
        yield f"  and {omitted_count:,} more"


def _format_text(
    title: str, highlighted: HighlightedDocument, style: _HighlightStyle, full: bool
) -> Iterator[str]:
    """Prefix each line with a bar, so that a user's text cannot be mistaken for undup's output."""
    legend = f"; {style.highlight_text(style.meaning)}" if style.meaning else ""
    yield f"\n{apply_style(title + legend, 'bold')}"
    for region in fold_document(
        highlighted, len(highlighted.document.text) * 2 if full else MAX_TEXT_CHARACTERS
    ):
        if region.is_folded and not full:
            unshared_clause = (
                f", {region.unshared_count:,} of them not shared" if region.unshared_count else ""
            )
            yield apply_style(
                f"  ... {format_count(region.token_count, 'word')}{unshared_clause}", "dim"
            )
        else:
            text = "".join(_format_span(span, style) for span in region.spans).strip("\n")
            yield from (f"  | {line}".rstrip() for line in text.split("\n"))


def _format_span(span: TextSpan, style: _HighlightStyle) -> str:
    flag, value = span
    if flag == SEGMENT_NAME:
        return apply_style(f"<{escape_line(str(value))}> ", "dim")
    text = escape_lines(str(value).replace("\r\n", "\n").expandtabs(4))
    return style.highlight_text(text) if flag & UNSHARED and text.strip() else text

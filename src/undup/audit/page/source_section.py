"""The section of one source: an answer to each of the four questions, with its evidence."""

from operator import itemgetter

from undup.audit.corpus_result_types import RecordedSettings, SourceResult
from undup.audit.page import frame_figures
from undup.audit.page.affected_sources import render_template
from undup.audit.page.flag_figures import (
    RowFilter,
    get_bracket,
    render_fires_by_prevalence,
    render_induced_by_residue,
)
from undup.audit.page.frame_figures import format_range, format_share, get_band_range
from undup.audit.page.layout import UNIT_NAMES
from undup.audit.result_types import (
    FireRow,
    LadderRow,
    PrevalenceBracket,
    Template,
    select_matching_rows,
)
from undup.config.audit_settings import NGRAM_KINDS, NgramKind
from undup.report.charts import render_figure_grid
from undup.report.markup import Content, Html, render_name, render_tag
from undup.report.number_formats import format_count, format_number, format_percent
from undup.report.page import render_paragraphs
from undup.report.tables import TableColumn, render_table

QUESTIONS = (
    "What does a corpus-wide frame miss?",
    "Are the units confined?",
    "Can the residue threshold decide anything?",
    "What does the level do to flags?",
)


def render_source_section(source: str, result: SourceResult, settings: RecordedSettings) -> Html:
    hidden = result["words"]["nesting"]["hidden_fraction"]
    summary = f"{format_share(result['share'])} of the corpus · " + (
        "no frame of its own"
        if hidden is None
        else f"{format_percent(hidden)} of its frame is hidden"
    )
    answers = (
        _render_missed(result),
        _render_confined(source, result, settings),
        _render_residue(result, settings),
        _render_flags(result, settings),
    )
    body = (
        (render_tag("h3", question), answer)
        for question, answer in zip(QUESTIONS, answers, strict=True)
    )
    return render_tag(
        "details", render_tag("summary", render_name(source), summary), body, class_="source"
    )


def get_hidden_templates(result: SourceResult) -> list[Template]:
    return [template for template in result["templates"] if template["hidden_units"]]


def get_shown_ladder_row(result: SourceResult, settings: RecordedSettings) -> LadderRow | None:
    """Return the row of the word ladder whose prevalence is in the source's blind band."""
    flags = result["flags"]
    conditions = _get_gate_conditions(settings) | {"prevalence": flags["prevalence"]}
    rows = select_matching_rows(flags["words"]["planted"]["ladder"], **conditions)
    return rows[0] if rows else None


def _get_gate_conditions(settings: RecordedSettings) -> RowFilter:
    return {"frame_share": settings["frame_share"], "dice": settings["dice"]}


def _render_missed(result: SourceResult) -> Content:
    nesting, band = result["words"]["nesting"], result["blind_band"]
    missed_text = (
        f"It misses {nesting['source_only']:,} of the "
        f"{format_count(nesting['source_frame'], 'unit')} in this source's frame "
        f"({format_percent(nesting['hidden_fraction'])})"
        if nesting["source_frame"]
        else "Nothing: no unit is common enough here for the source to have a frame"
    )
    band_text = (
        f"A passage of this source alone is hidden when {format_range(band_range)} of its "
        "documents have it."
        if (band_range := get_band_range(band))
        else "It has no blind band: the corpus's frame takes whatever its own frame does."
        if band["from"] is not None and band["from"] <= 1
        else "It has too few documents for a frame."
    )
    share_text = (
        f"The source has {format_count(result['distinct'], 'distinct document')}, a share s of "
        f"{format_share(result['share'])}, so its critical prevalence θ/s is "
        f"{format_share(band['critical'])}."
    )
    corpus_only = format_count(nesting["corpus_only"], "unit")
    removed_text = f"It removes {corpus_only} that the source's frame does not."
    paragraphs = render_paragraphs(f"{missed_text}. {removed_text}", f"{share_text} {band_text}")
    return paragraphs, (
        render_template(template, result) for template in get_hidden_templates(result)
    )


def _render_confined(source: str, result: SourceResult, settings: RecordedSettings) -> Content:
    def describe_confinement(kind: NgramKind) -> str:
        row, frame = result[kind]["dilution"], result[kind]["nesting"]["source_frame"]
        return (
            f"{format_percent(row['confined_fraction'])} of its {row['units']:,} "
            f"{UNIT_NAMES[kind]} are confined to "
            f"it{', in the sample' if result[kind]['sampled'] else ''}. So are "
            f"{row['confined_in_frame']:,} of the {frame:,} in its frame, and the corpus's frame "
            f"misses {row['confined_hidden']:,} of those."
        )

    def render_law(kind: NgramKind) -> Html:
        sources = {source: (result["share"], result[kind]["dilution"]["points"])}
        return frame_figures.render_dilution_law(
            sources, settings["frame_share"], get_kind_label(kind)
        )

    plotted_kinds = [kind for kind in NGRAM_KINDS if result[kind]["dilution"]["points"]]
    charts = render_figure_grid(map(render_law, plotted_kinds))
    return render_paragraphs(*map(describe_confinement, NGRAM_KINDS)), charts


def get_kind_label(kind: NgramKind) -> str:
    return UNIT_NAMES[kind] + (" (sampled)" if kind == "bigrams" else "")


def _render_residue(result: SourceResult, settings: RecordedSettings) -> Content:
    templates, residue = result["templates"], settings["residue"]
    if not templates:
        return render_paragraphs(f"No template was found here, so none can reach r = {residue}.")
    max_hidden_units = max(template["hidden_units"] for template in templates)
    passing_count = sum(template["reaches_residue"] for template in templates)
    verdict = (
        f"Not under a corpus-wide frame. Of {format_count(len(templates), 'template')} found, "
        f"{passing_count} would pass r = {residue} unaided. To stop them all, r must exceed "
        f"{max_hidden_units:,}."
        if passing_count
        else f"Yes. No template found leaves more than {format_count(max_hidden_units, 'unit')} "
        f"under a corpus-wide frame, so r = {residue} stops them all."
    )
    text = f"{verdict} The source's own frame removes each one whole."
    return render_paragraphs(text), _render_template_table(templates, residue)


def _render_template_table(templates: list[Template], residue: int) -> Html:
    columns = [
        TableColumn("Template", render_name, is_numeric=False),
        TableColumn("Documents"),
        TableColumn("Of the source", format_share),
        TableColumn("Units"),
        TableColumn("Left by corpus frame"),
        TableColumn("Of its document", format_percent),
        TableColumn(f"Passes r = {residue}", str, is_numeric=False),
    ]
    get_measures = itemgetter(
        "documents", "prevalence", "units", "hidden_units", "share_of_document"
    )
    rows = (
        (
            _abbreviate_passage(template),
            *get_measures(template),
            "yes" if template["reaches_residue"] else "no",
        )
        for template in templates
    )
    return render_table(columns, rows)


def _abbreviate_passage(template: Template, max_characters: int = 48) -> str:
    text = "".join(segment for segment, _ in template["passage"])
    return text if len(text) <= max_characters else f"{text[:max_characters]}…"


def _render_flags(result: SourceResult, settings: RecordedSettings) -> Content:
    flags = result["flags"]
    sample_text = format_count(flags["documents"], "sampled document")
    observed_text = f"Among {sample_text}, {_describe_fires(flags['words']['real'])}"
    planted, conditions = flags["words"]["planted"], _get_gate_conditions(settings)
    band_conditions = conditions | {"prevalence": flags["prevalence"]}
    charts = render_figure_grid(
        render_fires_by_prevalence(
            "Fires against prevalence (sampled)", planted, conditions, is_logarithmic=True
        ),
        render_induced_by_residue(
            "Induced fires against r (sampled)", planted, band_conditions, is_logarithmic=True
        ),
    )
    inflations = ", ".join(
        f"{format_number(row['inflation'])} at m = {row['floor']}" for row in flags["chain"]
    )
    bigram_text = (
        f"By character bigrams, {_describe_fires(flags['bigrams']['real'])} The filter chain's "
        f"inflation within this source is {inflations}."
    )
    return (
        render_paragraphs(observed_text, _describe_injection(result, settings)),
        charts,
        render_tag("p", bigram_text, class_="muted"),
    )


def _describe_injection(result: SourceResult, settings: RecordedSettings) -> str | None:
    if not (row := get_shown_ladder_row(result, settings)):
        return None
    planted = result["flags"]["words"]["planted"]
    bracket, certificate = get_bracket(planted, settings["frame_share"]), planted["certificate"]
    return (
        f"With a block of {format_count(planted['register_units'], 'unit')} planted in "
        f"{format_share(row['prevalence'])} of the source, {_describe_fires(row)} The block was "
        f"{_describe_bracket(bracket)}. The dilution law predicted "
        f"{certificate['agreements']} of {len(certificate['cells'])} such cases."
    )


def _describe_bracket(bracket: PrevalenceBracket) -> str:
    hidden, visible = bracket["last_hidden"], bracket["first_visible"]
    if hidden is None or visible is None:
        return f"{'visible' if hidden is None else 'hidden'} at every prevalence tried"
    last, first = format_share(hidden), format_share(visible)
    return f"last hidden at a prevalence of {last} and first visible at {first}"


def _describe_fires(counts: FireRow) -> str:
    if not counts["eligible"]:
        return (
            f"none of {format_count(counts['sampled'], 'pair')} is eligible, so the rate is undef."
        )
    return (
        f"{counts['eligible']:,} of {format_count(counts['sampled'], 'pair')} are eligible. The "
        f"corpus's frame lets {counts['fires_corpus']:,} fire and the source's "
        f"{counts['fires_source']:,}: an induced rate of "
        f"{format_percent(counts['eligible_rate'])}."
    )

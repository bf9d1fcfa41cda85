"""The page of a user's corpus: the affected sources, the instruments, then a section per source."""

from operator import itemgetter

from undup.audit.corpus_result_types import (
    AuditResult,
    RecordedSettings,
    SampledNulls,
    SourceResult,
)
from undup.audit.page import flag_figures, frame_figures
from undup.audit.page.affected_sources import (
    build_headline,
    get_affected_sources,
    render_affected_list,
    render_affected_templates,
)
from undup.audit.page.frame_figures import format_share
from undup.audit.page.layout import CREDIT, render_audit_page
from undup.audit.page.source_section import (
    QUESTIONS,
    get_hidden_templates,
    get_kind_label,
    get_shown_ladder_row,
    render_source_section,
)
from undup.config.audit_settings import NGRAM_KINDS, NgramKind
from undup.config.resources import format_size
from undup.report.axes import Axis
from undup.report.charts import (
    ChartRow,
    Dot,
    Legend,
    render_figure,
    render_figure_grid,
    render_row_chart,
)
from undup.report.markup import Content, Html, render_enumeration, render_name, render_tag
from undup.report.number_formats import (
    compute_rate,
    format_count,
    format_exact_percent,
    format_number,
    format_percent,
)
from undup.report.page import Section, render_definition_list, render_key_metrics, render_paragraphs
from undup.report.tables import TableColumn, render_table

_ShownSources = dict[str, SourceResult]
"""The sources that were sampled."""

_MAX_PLOTTED_POINTS = 500
_SINGLE_SOURCE_TEXT = (
    "With one source the two frames are the same, so nothing can be hidden. Tell sources apart "
    "with directories or --source-field."
)
_SOURCE_COLUMN = TableColumn("Source", render_name, is_numeric=False)


def render_corpus_page(result: AuditResult) -> str:
    settings = result["settings"]
    shown = {
        source: source_result
        for source, source_result in result["sources"].items()
        if "flags" in source_result
    }
    answers = [
        render_source_section(source, source_result, settings)
        for source, source_result in shown.items()
    ]
    introduction: Content = render_paragraphs(
        _SINGLE_SOURCE_TEXT if len(result["sources"]) == 1 else None
    )
    sections = []
    if affected := get_affected_sources(result):
        introduction = render_affected_list(affected, settings)
        templates = render_affected_templates(affected, settings)
        sections.append(
            Section("templates", "The templates, and what to do", templates, "Templates")
        )
    sections += [
        Section("terms", "The instruments behind this answer", _render_terms(result), "Terms"),
        Section("residue", QUESTIONS[2], _render_residue(shown, settings), "Residue"),
        Section("missed", QUESTIONS[0], _render_missed(shown), "Frames"),
        Section("confined", QUESTIONS[1], _render_confined(shown, settings), "Confined"),
        Section("flags", QUESTIONS[3], _render_flags(shown, result), "Flags"),
        Section("sources", "Source by source", answers, "Sources"),
        Section("method", "How this was measured", _render_method(result, len(shown)), "Method"),
    ]
    return render_audit_page(build_headline(result), introduction, sections)


def _render_terms(result: AuditResult) -> Content:
    settings = result["settings"]
    nestings = [source_result["words"]["nesting"] for source_result in result["sources"].values()]
    frame_unit_count = sum(row["source_frame"] for row in nestings)
    hidden = sum(row["source_only"] for row in nestings)
    metrics = [
        (format_number(result["documents"]), "documents"),
        (format_number(nestings[0]["corpus_frame"]), "units in the corpus's frame"),
        (format_number(frame_unit_count), "units in the sources' frames, summed"),
        (format_percent(compute_rate(hidden, frame_unit_count)), "of those are hidden"),
    ]
    definitions_text = (
        f"A unit is a run of {format_count(settings['ngram'], 'word')}. A frame is the units "
        f"found in at least θ = {format_exact_percent(settings['frame_share'])} of a set of "
        f"documents, and in at least {settings['frame_min']:,} of them: it is what a filter takes "
        "for boilerplate. A small source's template can fill that source and still be too rare "
        "for a frame of the whole corpus. It is then hidden, and different documents that share "
        "it look like duplicates."
    )
    usage_text = (
        render_enumeration(render_tag("code", f"undup {command}") for command in ("run", "flag")),
        " use each source's frame by default. This page shows what would go wrong with the "
        "corpus's frame alone. Figures from a sample are labelled so; the rest are exact.",
    )
    return render_paragraphs(definitions_text, usage_text), render_key_metrics(metrics)


def _render_missed(shown: _ShownSources) -> Content:
    text = (
        "These charts count single units. A source can have many hidden units and no template, "
        "because its common phrases need not form a passage that recurs."
    )
    points = {
        get_kind_label(kind): [
            (source["share"], source[kind]["nesting"]["hidden_fraction"])
            for source in shown.values()
        ]
        for kind in NGRAM_KINDS
    }
    nestings = {name: source["words"]["nesting"] for name, source in shown.items()}
    bands = {name: source["blind_band"] for name, source in shown.items()}
    return (
        render_paragraphs(text),
        render_figure_grid(
            frame_figures.render_non_nesting(nestings, "word units"),
            frame_figures.render_blind_bands(bands),
        ),
        frame_figures.render_hidden_by_share(points, list(shown), "Each dot is a source.", "dots"),
        _render_frames_table(shown),
    )


def _render_frames_table(shown: _ShownSources) -> Html:
    columns = [
        _SOURCE_COLUMN,
        TableColumn("Share s", format_share),
        TableColumn("Critical θ/s", format_share),
    ]
    columns += map(TableColumn, ("Its frame", "Hidden", "Corpus only"))
    columns += [TableColumn("Hidden fraction", format_percent)]
    get_sizes = itemgetter("source_frame", "source_only", "corpus_only", "hidden_fraction")
    rows = (
        (
            source,
            source_result["share"],
            source_result["blind_band"]["critical"],
            *get_sizes(source_result["words"]["nesting"]),
        )
        for source, source_result in shown.items()
    )
    return render_table(columns, rows, sorted_by="Share s")


def _render_confined(shown: _ShownSources, settings: RecordedSettings) -> Content:
    points_per_source = max(_MAX_PLOTTED_POINTS // max(len(shown), 1), 1)

    def render_law(kind: NgramKind) -> Content:
        sources = {
            name: (source["share"], source[kind]["dilution"]["points"][:points_per_source])
            for name, source in shown.items()
        }
        return frame_figures.render_dilution_law(
            sources, settings["frame_share"], get_kind_label(kind)
        )

    def format_confined(kind: NgramKind) -> str:
        rows = [source_result[kind]["dilution"] for source_result in shown.values()]
        hidden = sum(
            source_result[kind]["nesting"]["source_only"] for source_result in shown.values()
        )
        return f"{sum(row['confined_hidden'] for row in rows):,} of the {hidden:,}"

    text = (
        f"Here {format_confined('words')} hidden word units are confined: no text outside their "
        f"source has them. In the sample, so are {format_confined('bigrams')} hidden character "
        "bigrams. A confined unit's frequency in the corpus is its frequency in the source times "
        "the source's share s, so the corpus's frame misses it until θ/s of the source has it. "
        "Other sources can lift a shared unit into that frame sooner."
    )
    return render_paragraphs(text), render_figure_grid(map(render_law, NGRAM_KINDS))


def _render_residue(shown: _ShownSources, settings: RecordedSettings) -> Content:
    residue = settings["residue"]
    sizes = {
        source: [template["hidden_units"] for template in get_hidden_templates(source_result)]
        for source, source_result in shown.items()
    }
    passing = [
        source
        for source, unit_counts in sizes.items()
        if unit_counts and max(unit_counts) >= residue
    ]
    gates = (
        f"A flag has two gates. A pair is eligible when its Dice similarity reaches "
        f"{settings['dice']}. It fires when its residue, the shared units outside the frame, also "
        f"reaches r = {residue}. "
    )
    verdict = (
        f"Under a corpus-wide frame, a hidden template passes r unaided in "
        f"{format_count(len(passing), 'source')}. Every eligible pair that shares such a template "
        "fires, whatever else the two say."
        if passing
        else "No hidden template that was found passes r unaided."
    )
    chart = _render_template_sizes(sizes, residue) if any(sizes.values()) else None
    return render_paragraphs(gates + verdict), chart


def _render_template_sizes(sizes: dict[str, list[int]], residue: int) -> Html:
    rows = [
        ChartRow(
            render_name(source),
            [Dot(size, "red" if size >= residue else "blue") for size in unit_counts],
            format_number(max(unit_counts)),
        )
        for source, unit_counts in sizes.items()
        if unit_counts
    ]
    legend: Legend = [(f"stopped by r = {residue}", "blue"), ("passes it", "red")]
    return render_figure(
        "The size of each template found",
        "Each dot is a template. To stop those of a row, r must exceed the number on the right.",
        render_row_chart(
            rows, Axis("units that the corpus's frame leaves", is_logarithmic=True), legend
        ),
    )


def _render_flags(shown: _ShownSources, result: AuditResult) -> Content:
    observed = result["flags"]["real"]
    text = (
        f"In a sample of {format_count(result['flags']['documents'], 'document')}, "
        f"{observed['eligible']:,} pairs are eligible. Of those, {observed['fires_none']:,} fire "
        f"with no frame, {observed['fires_corpus']:,} with the corpus's frame and "
        f"{observed['fires_source']:,} with the sources' frames. The difference of the last two "
        f"is induced by the level: {format_percent(observed['eligible_rate'])} of the eligible "
        "pairs. The table omits the pairs whose documents are in two sources."
    )
    injection_text = (
        "The last two columns are an experiment: what is induced if a block of text is planted in "
        "a share of the source that lies in its blind band, if it has one. A rate over no "
        "eligible pairs is undef."
    )
    by_source = _render_flags_table(shown, result["settings"])
    return render_paragraphs(text, injection_text), by_source, _render_nulls(result["nulls"])


def _render_flags_table(shown: _ShownSources, settings: RecordedSettings) -> Html:
    columns = [
        _SOURCE_COLUMN,
        *map(TableColumn, ("Sampled", "Eligible pairs", "Corpus fires", "Source fires")),
    ]
    columns += [TableColumn("Induced", format_percent), TableColumn("Planted in", format_share)]
    columns += [TableColumn("Then induced", format_percent)]
    get_fires = itemgetter("eligible", "fires_corpus", "fires_source", "eligible_rate")

    def build_row(source: str, source_result: SourceResult) -> tuple[object, ...]:
        flags, ladder_row = source_result["flags"], get_shown_ladder_row(source_result, settings)
        planted = flags["prevalence"], ladder_row and ladder_row["eligible_rate"]
        return source, flags["documents"], *get_fires(flags["words"]["real"]), *planted

    return render_table(columns, map(build_row, shown, shown.values()))


def _render_nulls(nulls: SampledNulls) -> Content:
    checks = (
        "If you judge flags against a baseline of random pairs, these three checks show how that "
        "baseline can mislead. They use the same sample, with "
        f"{format_count(nulls['added_copies'], 'exact or edited copy', 'exact or edited copies')} "
        "added."
    )
    transfers = {
        True: "The interval of all pairs holds the median of those that are not identical.",
        False: "Exact copies set the interval of all pairs: it misses the median of the others.",
        None: None,
    }[nulls["intervals"]["transfers"]]
    heading = render_tag("h3", "Null instruments (sampled)")
    return heading, render_paragraphs(checks, transfers), flag_figures.render_null_figures(nulls)


def _render_method(result: AuditResult, shown_count: int) -> Content:
    settings, source_count, files = result["settings"], len(result["sources"]), result["inputs"]
    size = format_size(sum(file["size"] for file in files))
    invented = "invented words, enough to make a typical pair eligible"
    planted = invented if settings["register"] is None else "the given text"
    listing = (
        f"The largest {shown_count:,} of {source_count:,} are"
        if shown_count < source_count
        else "All are"
    )
    lines = {
        "Input": f"{format_count(len(files), 'file')}, {size} in all. Skipped: "
        f"{format_count(len(result['passed_over']), 'other file')} and "
        f"{format_count(result['bad_records'], 'bad record')}.",
        "Documents": f"{result['documents']:,}, with {result['distinct']:,} distinct texts. "
        "Copies count once in the corpus, and once in each source that has them.",
        "Exact": "Word frames, their differences, dilution and prevalences count every document.",
        "Templates": "Extracted from the few documents that cover most of a source's frame. "
        "There may be more. Each is counted, word for word, in every document of its source.",
        "Sampled": f"Flags, nulls and all about bigrams use up to {settings['sample']:,} documents "
        f"a source, cut at {settings['sampled_characters']:,} characters, with seed "
        f"{settings['seed']}. Their word frames are the exact ones. Bigram frames are estimates, "
        "which cannot resolve a frequency below one document of the sample.",
        "Planted": f"A block of {planted}, in {settings['carriers']} documents.",
        "Sources": f"{listing} shown. audit.json has every source, and the whole grid.",
        "Made by": f"undup {result['version']}. {CREDIT}",
    }
    return render_definition_list(list(lines.items()))

"""The audit's answer: which sources have templates that a corpus frame misses, and what to do."""

from undup.audit.corpus_result_types import AuditResult, RecordedSettings, SourceResult
from undup.audit.page.frame_figures import format_share
from undup.audit.result_types import Template
from undup.audit.templates import get_min_hidden_units
from undup.config.audit_settings import FlagSettings, Framing
from undup.config.rule import Rule
from undup.report.markup import Content, Html, render_name, render_tag
from undup.report.number_formats import format_count, format_exact_percent
from undup.report.page import render_paragraphs


def get_affected_sources(result: AuditResult) -> dict[str, SourceResult]:
    """Return the sources with a template that passes r, those with the most prevalent one first."""
    affected = {name: source for name, source in result["sources"].items() if is_affected(source)}
    names = sorted(affected, key=lambda name: -_get_top_template(affected[name])["prevalence"])
    return {name: affected[name] for name in names}


def is_affected(source: SourceResult) -> bool:
    return bool(_get_passing_templates(source))


def build_headline(result: AuditResult) -> str:
    sources = result["sources"].values()
    searched_count = sum("templates" in source for source in sources)
    searched_all = searched_count == len(sources)
    scope = format_count(searched_count, "source" if searched_all else "largest source")
    if affected := get_affected_sources(result):
        return f"A corpus-wide frame misses templates in {len(affected):,} of the {scope}"
    if any(source["words"]["nesting"]["source_only"] for source in sources):
        headline = "A corpus-wide frame misses some boilerplate, but no long template was found"
        return headline if searched_all else f"{headline} in the {scope}"
    return "A corpus-wide frame misses no boilerplate here"


def render_affected_list(affected: dict[str, SourceResult], settings: RecordedSettings) -> Content:
    """Render the criterion, and a line per source that links to its templates and its advice."""
    criterion = (
        "A frame is the text that a boilerplate filter ignores because it is common. A source is "
        "listed here if a passage recurs in at least "
        f"{format_exact_percent(settings['frame_share'])} of its documents (and in at least "
        f"{max(settings['frame_min'], 2):,}), and "
        f"{get_min_hidden_units(settings['residue']):,} or more of the passage's "
        f"{settings['ngram']}-word units are too rare for a frame of the whole corpus. Different "
        "documents that share such a template can be flagged as duplicates."
    )
    items = []
    for index, (name, source) in enumerate(affected.items()):
        template = _get_top_template(source)
        summary = (
            f"{format_count(template['words'], 'word')} in {_format_frequency(template, source)}"
        )
        items.append(
            render_tag(
                "li",
                render_tag("a", render_name(name), href=f"#templates-{index}"),
                render_tag("span", summary),
                render_tag("a", "What to do", href=f"#advice-{index}"),
            )
        )
    return render_paragraphs(criterion), render_tag("ol", items, class_="affected-sources")


def render_affected_templates(
    affected: dict[str, SourceResult], settings: RecordedSettings
) -> Content:
    blocks = (
        render_tag(
            "article",
            render_tag("h3", render_name(name)),
            (render_template(template, source) for template in _get_passing_templates(source)),
            render_tag(
                "p", _render_advice(name, source, settings), id=f"advice-{index}", class_="advice"
            ),
            id=f"templates-{index}",
        )
        for index, (name, source) in enumerate(affected.items())
    )
    explanation = (
        "Each passage is quoted from one document and counted in its whole source, word for word "
        "as undup matches words. A corpus-wide frame misses the marked words."
    )
    return render_paragraphs(explanation), blocks


def render_template(template: Template, source: SourceResult) -> Html:
    segments = (
        render_tag("mark", text) if is_hidden else text for text, is_hidden in template["passage"]
    )
    words, count = format_count(template["words"], "word"), _format_frequency(template, source)
    caption = (
        f"All {words} are in {count}" if template["cut"] else f"In {count}",
        f"; the quoted ones are in {template['quote_documents']:,}"
        if template["quote_documents"] != template["documents"]
        else None,
        f" · {format_count(template['units'], 'unit')}, {template['hidden_units']:,} hidden · ",
        render_name(template["file"]),
        f", row {template['row']:,}",
    )
    ellipsis = " …" if template["cut"] else None
    return render_tag("blockquote", segments, ellipsis, render_tag("footer", caption))


def _get_passing_templates(source: SourceResult) -> list[Template]:
    """Return the templates that pass r, the most prevalent first."""
    passing = [template for template in source.get("templates", ()) if template["reaches_residue"]]
    return sorted(passing, key=lambda template: -template["documents"])


def _get_top_template(source: SourceResult) -> Template:
    return _get_passing_templates(source)[0]


def _format_frequency(template: Template, source: SourceResult) -> str:
    noun = "document" if source["distinct"] == source["documents"] else "distinct document"
    total, share = format_count(source["distinct"], noun), format_share(template["prevalence"])
    return f"{template['documents']:,} of {total} ({share})"


def _render_advice(name: str, source: SourceResult, settings: RecordedSettings) -> Content:
    templates = _get_passing_templates(source)
    min_residue = max(template["hidden_units"] for template in templates) + 1
    rarest, run_defaults = templates[-1], Framing(Rule.frame_share, Rule.frame_min)
    return (
        render_tag("b", "What to do about ", render_name(name), ". "),
        "Give it to undup as a source of its own, as in this audit. Then ",
        render_tag("code", _format_command("run", run_defaults, rarest, settings)),
        " and ",
        render_tag("code", _format_command("flag", FlagSettings.framing, rarest, settings)),
        " treat these passages as boilerplate. In a filter of your own, compute the frame per "
        f"source, remove the passages first, or raise the residue threshold r to {min_residue:,} "
        "so that none of them passes it alone.",
    )


def _format_command(
    name: str, defaults: Framing, template: Template, settings: RecordedSettings
) -> str:
    """Add the audit's frame options where the command's `defaults` would miss `template`."""
    command = f"undup {name}"
    if template["prevalence"] < defaults.share:
        command += f" --frame-share {settings['frame_share']:g}"
    if template["documents"] < defaults.minimum:
        command += f" --frame-min {settings['frame_min']}"
    return command

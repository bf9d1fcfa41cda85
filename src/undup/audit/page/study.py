"""The page of the study."""

from typing import Literal

from undup.audit.page import flag_figures, frame_figures
from undup.audit.page.layout import CREDIT, UNIT_NAMES, render_audit_page
from undup.audit.result_types import NestingRow, select_matching_rows
from undup.audit.study.reference import format_accepted, format_measured
from undup.audit.study.result_types import (
    NullRuns,
    ReferenceComparison,
    StudyFrames,
    StudyRegisters,
    StudyResult,
)
from undup.config.audit_settings import NGRAM_KINDS, NgramKind
from undup.report.charts import render_figure_grid
from undup.report.markup import Content, render_tag
from undup.report.number_formats import format_exact_percent, format_number, format_percent
from undup.report.page import Section, render_definition_list, render_paragraphs
from undup.report.tables import TableColumn, render_table

_LANGUAGE_NAMES = {"it": "Italian", "en": "English"}
_SHOWN_PREVALENCES = {"it": 0.2, "en": 0.05}
"""For each language, a prevalence of the grid that is in its blind band."""


def render_study_page(result: StudyResult) -> str:
    reference, frames = result["reference"], result["frames"]
    within = sum(row["within"] for row in reference)
    introduction = render_paragraphs(
        "A boilerplate filter removes the units found in at least a share θ of documents: its "
        "frame. Taken over a whole corpus, the frame removes the majority's boilerplate and misses "
        "a minority's, whose documents are then flagged as duplicates of each other.",
        f"{CREDIT} This page reruns it on {len(result['books'])} Project Gutenberg books, with "
        "paragraphs as documents. A source is a book in the first two sections, and a language in "
        "the third.",
    )
    books = [(book["file"], render_tag("code", book["sha256"])) for book in result["books"]]
    sections = [
        Section("nesting", "Neither frame contains the other", _render_nesting(frames), "Nesting"),
        Section("dilution", "Confined units are diluted", _render_dilution(frames), "Dilution"),
        Section(
            "register", "A planted register", _render_registers(result["registers"]), "Register"
        ),
        Section("nulls", "Three checks on null models", _render_nulls(result["nulls"]), "Nulls"),
        Section(
            "figures", "Our figures beside the study's", _render_reference(reference), "Figures"
        ),
        Section("books", "Books", render_definition_list([("Seed", str(result["seed"])), *books])),
    ]
    headline = f"The frame study, rerun: {within} of {len(reference)} results within tolerance"
    return render_audit_page(headline, introduction, sections)


def _render_nesting(frames: StudyFrames) -> Content:
    def get_nesting_rows(kind: NgramKind) -> dict[str, NestingRow]:
        share = frames["frame_share"]
        return {
            pool["book"]: select_matching_rows(pool[kind]["nesting"], frame_share=share)[0]
            for pool in frames["pools"]
        }

    sweep = {
        UNIT_NAMES[kind]: [(step["share"], step["hidden_fraction"]) for step in steps]
        for kind, steps in frames["sweep"].items()
    }
    first = frames["sweep"]["words"][0]
    return (
        render_paragraphs(
            f"In {format_number(frames['documents'])} English paragraphs at θ = "
            f"{format_exact_percent(frames['frame_share'])}, the corpus's frame lacks "
            f"{format_percent(first['hidden_fraction'])} of the word units in the first book's "
            "frame. That falls to nothing only when the pool of books is the whole corpus."
        ),
        render_figure_grid(
            frame_figures.render_non_nesting(get_nesting_rows(kind), UNIT_NAMES[kind])
            for kind in NGRAM_KINDS
        ),
        frame_figures.render_hidden_by_share(
            sweep, (), "Each dot pools the first 1, 2, 4 or 8 books.", "line"
        ),
    )


def _render_dilution(frames: StudyFrames) -> Content:
    def format_total(key: Literal["confined", "confined_in_frame", "confined_hidden"]) -> str:
        return format_number(sum(pool["words"]["dilution"][key] for pool in frames["pools"]))

    def render_law(kind: NgramKind) -> Content:
        sources = {
            pool["book"]: (pool["share"], pool[kind]["dilution"]["points"])
            for pool in frames["pools"]
        }
        return frame_figures.render_dilution_law(sources, frames["frame_share"], UNIT_NAMES[kind])

    text = (
        "A unit is confined when only one book has it. Its frequency in the corpus is then its "
        f"frequency in the book times the book's share. Of {format_total('confined')} confined "
        f"word units, {format_total('confined_in_frame')} are in their book's frame, and the "
        f"corpus's frame misses {format_total('confined_hidden')} of those."
    )
    return render_paragraphs(text), render_figure_grid(map(render_law, NGRAM_KINDS))


def _render_registers(registers: StudyRegisters) -> Content:
    conditions = {"frame_share": registers["frame_share"], "dice": registers["dice"]}
    paragraphs, charts = [], []
    for key, community in registers["communities"].items():
        language, planted = _LANGUAGE_NAMES[key], community["words"]
        bracket = flag_figures.get_bracket(planted, conditions["frame_share"])
        agreements = [community[kind]["certificate"]["agreements"] for kind in NGRAM_KINDS]
        paragraphs.append(
            f"{language} is {format_percent(community['share'])} of the corpus, so the corpus's "
            "frame should miss its register below a prevalence of "
            f"{format_percent(bracket['critical'])}. It was last hidden at "
            f"{format_percent(bracket['last_hidden'])} and first visible at "
            f"{format_percent(bracket['first_visible'])}. Of "
            f"{len(planted['certificate']['cells'])} such predictions, {agreements[0]} held for "
            f"word units and {agreements[1]} for bigrams, which no register has to itself."
        )
        band_conditions = conditions | {"prevalence": _SHOWN_PREVALENCES[key]}
        charts += [
            flag_figures.render_fires_by_prevalence(
                f"{language}: fires against prevalence", planted, conditions
            ),
            flag_figures.render_induced_by_residue(
                f"{language}: induced fires against r", planted, band_conditions
            ),
        ]
    text = (
        "A register is a block of 29 words, added to some of one language's paragraphs. A pair "
        f"is eligible from a Dice of {conditions['dice']}, and fires if it also shares "
        f"{registers['residue']} units outside the frame. Here θ is "
        f"{format_exact_percent(conditions['frame_share'])}."
    )
    bands = {
        _LANGUAGE_NAMES[key]: row["blind_band"] for key, row in registers["communities"].items()
    }
    return (
        render_paragraphs(text, *paragraphs),
        render_figure_grid(charts),
        frame_figures.render_blind_bands(bands),
    )


def _render_nulls(nulls: NullRuns) -> Content:
    mean = nulls["mean"]
    text = (
        f"Exact and lightly edited copies are added, making {format_number(mean['documents'])} "
        f"paragraphs, and a scan finds {format_number(mean['scan_pairs'])} pairs. The interval of "
        "all pairs holds the median of the non-identical ones in "
        f"{format_percent(mean['intervals']['transfers'])} of runs. Every figure here is the mean "
        f"of {nulls['seeds']} seeded runs."
    )
    return render_paragraphs(text), flag_figures.render_null_figures(mean)


def _render_reference(reference: list[ReferenceComparison]) -> Content:
    def render_verdict(within: str) -> Content:
        return render_tag("span", within, class_=f"verdict {'green' if within == 'yes' else 'red'}")

    titles = ("Quantity", "Published", "Ours", "Accepted")
    columns = [
        *(TableColumn(title, str, False) for title in titles),
        TableColumn("Within", render_verdict, False),
    ]
    rows = (
        (
            row["quantity"],
            row["published"],
            format_measured(row),
            format_accepted(row),
            "yes" if row["within"] else "no",
        )
        for row in reference
    )
    text = (
        "The accepted ranges surround an independent measurement on older editions of the books, "
        "with Marianela in place of El Capitán Veneno. Other editions move the counts a little, "
        "and sampled figures move with the seed."
    )
    return render_paragraphs(text), render_table(columns, rows)

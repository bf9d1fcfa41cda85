"""List every pair that is similar enough, and shares enough outside the boilerplate.

Writes flags.parquet and flags.json. Copies are always listed.
"""

from argparse import ArgumentParser, Namespace
from operator import itemgetter

from undup.audit.flag.result_types import FlagSummary
from undup.cli import options
from undup.config.audit_settings import FRAME_LEVELS, NGRAM_KINDS, FlagSettings, Framing, Gates
from undup.pipeline.progress_display import show_progress
from undup.pipeline.terminal import escape_line, format_table, print_to_stderr
from undup.redaction import redact_url
from undup.report.number_formats import compute_rate, format_count, format_percent

_DEFAULTS = FlagSettings()
_MAX_PRINTED_SOURCES = 60
_COLUMN_TITLES = {
    "documents": "documents",
    "too_short_documents": "too short",
    "reposts": "repost pairs",
    "eligible": "eligible pairs",
    "fires": "fire",
}


def add_gate_options(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument_group("the two gates").add_argument
    help_text = f"a pair is eligible from this Dice similarity ({Gates.dice})"
    add_argument("--dice", "--tau", type=float, default=Gates.dice, metavar="SHARE", help=help_text)
    help_text = f"and fires if it shares this many units outside the frame ({Gates.residue})"
    add_argument("--residue", type=int, default=Gates.residue, metavar="N", help=help_text)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_output_directory(parser)
    options.add_overwrite(parser)
    add_gate_options(parser)
    options.add_tokenizer_options(parser)
    _add_frame_options(parser)
    add_argument = parser.add_argument_group("what is listed").add_argument
    add_argument(
        "--eligible", action="store_true", help="also list the pairs that pass only the first gate"
    )
    add_argument(
        "--copies-once", action="store_true", help="pair a repost only with the first of its text"
    )
    help_text = f"fail if there are more pairs than this ({_DEFAULTS.max_pairs:,})"
    add_argument("--max-pairs", type=int, default=_DEFAULTS.max_pairs, metavar="N", help=help_text)
    options.add_reader_options(parser)
    options.add_resources(parser)


def _add_frame_options(parser: ArgumentParser) -> None:
    add_argument, framing = (
        parser.add_argument_group("units and frames").add_argument,
        _DEFAULTS.framing,
    )
    add_argument(
        "--level",
        choices=FRAME_LEVELS,
        default=_DEFAULTS.level,
        help="whose frame is removed (source)",
    )
    help_text = "word n-grams or character bigrams (words)"
    add_argument("--units", choices=NGRAM_KINDS, default=_DEFAULTS.units, help=help_text)
    for option, default, metavar, help_text in (
        ("--ngram", _DEFAULTS.ngram, "N", "the number of words in a unit"),
        (
            "--frame-share",
            framing.share,
            "SHARE",
            "a frame's units are in this share of the documents",
        ),
        ("--frame-min", framing.minimum, "N", "and in this many of them"),
    ):
        add_argument(
            option,
            type=type(default),
            default=default,
            metavar=metavar,
            help=f"{help_text} ({default})",
        )


def main(arguments: Namespace) -> int:
    parsed_options = options.parse_options(arguments)
    settings = FlagSettings(
        arguments.level,
        arguments.units,
        Gates(arguments.dice, arguments.residue),
        Framing(arguments.frame_share, arguments.frame_min),
        arguments.ngram,
        arguments.eligible,
        arguments.copies_once,
        arguments.max_pairs,
        parsed_options.rule.tokenizer,
        parsed_options.rule.strip_markup,
    )
    from undup.audit.corpus_executor import CorpusRequest
    from undup.audit.flag.command import FLAG_PAIRS_FILE, run_flag
    from undup.storage.paths import join_path

    with show_progress(quiet=arguments.quiet) as progress:
        summary = run_flag(
            CorpusRequest(arguments.inputs, arguments.out, parsed_options, progress), settings
        )
    _print_gate_counts(summary, settings)
    pairs_location = escape_line(redact_url(join_path(arguments.out, FLAG_PAIRS_FILE)))
    print(f"{format_count(summary['listed'], 'pair')} listed in {pairs_location}")
    for note in summary["notes"]:
        print_to_stderr(f"undup: note: {escape_line(note)}")
    return 0


def _print_gate_counts(summary: FlagSummary, settings: FlagSettings) -> None:
    total, gates = summary["total"], settings.gates
    sources = sorted(summary["sources"].items(), key=lambda item: -item[1]["eligible"])
    rows = (
        (
            source,
            *itemgetter(*_COLUMN_TITLES)(row),
            format_percent(compute_rate(row["fires"], row["eligible"])),
        )
        for source, row in (*sources[:_MAX_PRINTED_SOURCES], ("total", total))
    )
    print(format_table(("source", *_COLUMN_TITLES.values(), "% of eligible"), rows))
    if len(sources) > _MAX_PRINTED_SOURCES:
        print(
            "flags.json has the other "
            f"{format_count(len(sources) - _MAX_PRINTED_SOURCES, 'source')}."
        )
    print(
        f"\nGate 1, Dice of {gates.dice} or more: {format_count(total['eligible'], 'pair')} "
        f"eligible.\nGate 2, residue of {gates.residue} or more at level {settings.level}: "
        f"{total['fires']:,} of those fire, and {total['too_short']:,} are too short "
        f"to.\nReposts, which always fire: {format_count(total['reposts'], 'more pair')}."
    )

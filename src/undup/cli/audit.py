"""Show what a corpus-wide frame would miss in each source. Writes audit.html and audit.json."""

from argparse import ArgumentParser, Namespace
from typing import get_args

from undup.audit.corpus_result_types import AuditResult
from undup.cli import options
from undup.cli.flag import add_gate_options
from undup.config.audit_settings import AuditSettings, CarrierSelection, Framing, Gates
from undup.config.rule import Rule
from undup.errors import InputError
from undup.pipeline.progress_display import show_progress
from undup.pipeline.terminal import apply_style, escape_line, format_table
from undup.redaction import redact_url
from undup.report.number_formats import format_percent


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser, required=False)
    options.add_output_directory(parser, required=False)
    parser.add_argument("--study", metavar="BOOKS", help="rerun the published study on its books")
    parser.add_argument("--selftest", action="store_true", help="check the instruments themselves")
    options.add_overwrite(parser)
    options.add_config(parser)
    options.add_tokenizer_options(parser)
    options.add_ngram_options(parser)
    add_gate_options(parser)
    add_argument = parser.add_argument_group("the sample").add_argument
    for option, help_text in (
        ("sample", "the maximum number of documents drawn from a source"),
        ("max-sources", "how many of the largest sources are sampled and shown"),
        ("pairs", "pairs drawn for each planted cell"),
        ("seed", "the random seed of all sampling"),
    ):
        default = getattr(AuditSettings, option.replace("-", "_"))
        add_argument(
            f"--{option}", type=int, default=default, metavar="N", help=f"{help_text} ({default})"
        )
    add_argument("--register", metavar="TEXT", help="the block of text to plant (invented words)")
    add_argument(
        "--carriers",
        choices=get_args(CarrierSelection),
        default=AuditSettings.carriers,
        help="which documents of a source are sampled and carry the block (random)",
    )
    options.add_reader_options(parser)
    options.add_resources(parser)


def main(arguments: Namespace) -> int:
    if bool(arguments.inputs) + (arguments.study is not None) + arguments.selftest != 1:
        raise InputError(
            "give one of INPUT, --study BOOKS and --selftest. See `undup audit --help`."
        )
    if arguments.selftest:
        return _run_selftest()
    parsed_options = options.parse_options(arguments)
    settings = _parse_settings(arguments, parsed_options.rule)
    if arguments.study is not None:
        if settings != AuditSettings(seed=settings.seed):
            raise InputError("the study has its own settings. Give --study only --seed and -o.")
        return _run_study(arguments, parsed_options.overwrite)
    if arguments.out is None:
        raise InputError("name an output directory for audit.html and audit.json: -o OUT.")
    from undup.audit.command import run_audit
    from undup.audit.corpus_executor import CorpusRequest

    with show_progress(quiet=arguments.quiet) as progress:
        result = run_audit(
            CorpusRequest(arguments.inputs, arguments.out, parsed_options, progress), settings
        )
    _print_sources(result)
    _print_page_location(arguments.out)
    return 0


def _parse_settings(arguments: Namespace, rule: Rule) -> AuditSettings:
    return AuditSettings(
        Framing(rule.frame_share, rule.frame_min),
        Gates(arguments.dice, arguments.residue),
        rule.ngram,
        arguments.sample,
        arguments.max_sources,
        arguments.register,
        arguments.carriers,
        arguments.pairs,
        arguments.seed,
        rule.tokenizer,
        rule.strip_markup,
    )


def _run_selftest() -> int:
    from undup.audit.selftest import run_selftest

    results = run_selftest()
    for description, passed in results.items():
        print(apply_style("ok  ", "green") if passed else apply_style("FAIL", "red"), description)
    print(f"{sum(results.values())} of {len(results)} checks pass.")
    return 0 if all(results.values()) else 1


def _run_study(arguments: Namespace, overwrite: bool) -> int:
    from undup.audit.study.command import run_study_command
    from undup.audit.study.reference import format_measured

    rows = run_study_command(arguments.study, arguments.out, arguments.seed, overwrite)["reference"]
    cells = (
        (row["quantity"], row["published"], format_measured(row), "yes" if row["within"] else "NO")
        for row in rows
    )
    print(
        format_table(
            ("quantity", "published", "ours", "within tolerance"), cells, left_aligned_count=4
        )
    )
    if arguments.out is not None:
        _print_page_location(arguments.out)
    return 0 if all(row["within"] for row in rows) else 1


def _print_sources(result: AuditResult) -> None:
    from undup.audit.page.affected_sources import build_headline, get_affected_sources
    from undup.audit.page.frame_figures import format_share

    rows = (
        (
            source,
            format_share(source_result["share"]),
            source_result["words"]["nesting"]["source_frame"],
            format_percent(source_result["words"]["nesting"]["hidden_fraction"]),
            max((template["hidden_units"] for template in source_result["templates"]), default=0),
        )
        for source, source_result in result["sources"].items()
        if "templates" in source_result
    )
    print(
        format_table(("source", "share", "frame units", "hidden", "largest hidden template"), rows)
    )
    names = ", ".join(map(escape_line, get_affected_sources(result)))
    print(f"\n{build_headline(result)}{f': {names}' if names else ''}.")


def _print_page_location(output_directory: str) -> None:
    from undup.audit.serialization import AUDIT_PAGE_FILE
    from undup.storage.paths import join_path

    print(
        f"Open {escape_line(redact_url(join_path(output_directory, AUDIT_PAGE_FILE)))}; "
        "audit.json beside it has every figure."
    )

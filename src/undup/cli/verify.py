"""Re-check a finished run from the original text, without the search's index.

Checks every marker and held pair, the kept files and the summary. Then compares a random sample of
kept documents with every kept document, and gives the rate of missed duplicates with an interval.
After `undup decontaminate`, repeats the search and compares its result with the stored one.
Exits with 1 if a check fails.
"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from undup.cli.options import add_resources, add_saved_run, parse_options
from undup.config.rule import RULE_NAME
from undup.errors import InputError, UndupError
from undup.pipeline.terminal import apply_style, escape_line
from undup.report.number_formats import compute_rate, format_count, format_percent

if TYPE_CHECKING:
    from undup.validation.missed_duplicates import MissRateEstimate
    from undup.validation.verify import CheckResult


def add_arguments(parser: ArgumentParser) -> None:
    add_saved_run(parser)
    parser.add_argument(
        "--sample", type=int, default=1000, metavar="N", help="kept documents to scan for (1000)"
    )
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="the seed of that sample (0)"
    )
    add_resources(parser)


def main(arguments: Namespace) -> int:
    from undup.cli.saved_run_executor import execute_on_saved_run
    from undup.decontamination.validation import verify_decontamination
    from undup.output.saved_run import open_saved_run
    from undup.validation.verify import verify_run

    if min(arguments.sample, arguments.seed) < 0:
        raise InputError("--sample and --seed take whole numbers of at least 0.")
    saved_run = open_saved_run(arguments.out)
    resources = parse_options(arguments).resources
    try:
        saved_run.check_nothing_added(resources.work_dir)
        result = execute_on_saved_run(
            saved_run,
            arguments,
            lambda executor: (
                verify_decontamination(executor, saved_run)
                if saved_run.is_decontamination
                else verify_run(executor, saved_run, arguments.sample, arguments.seed)
            ),
        )
    except InputError as error:  # Here a changed input is a check that fails, not bad usage.
        raise UndupError(str(error)) from None
    for check in result.checks:
        print(_format_check(check))
    if saved_run.summary["markers_only"]:
        print("  -     the run wrote no kept files")
    if result.miss_estimate is not None:
        print(f"\n{_format_miss_rate(result.miss_estimate)}")
    elif not saved_run.is_decontamination:
        print(_format_skipped_checks(saved_run.summary["rule"]["name"]))
    if not result.passed:
        raise UndupError(
            "the run does not verify: its files or its inputs have changed. Run again."
        )
    return 0


def _format_check(check: "CheckResult") -> str:
    if not check.failure_count:
        return f"  {apply_style('ok', 'green')}    {check.description}"
    omitted_count = check.failure_count - len(check.examples)
    lines = [
        *map(escape_line, check.examples),
        *[f"and {omitted_count:,} more"] * bool(omitted_count),
    ]
    return "\n          ".join([f"  {apply_style('FAIL', 'red')}  {check.description}", *lines])


def _format_skipped_checks(rule_name: str) -> str:
    return (
        "  -     skipped: ranks, character counts, and whether decisions follow from the text\n"
        "  -     skipped: the search for remaining duplicates, and the miss rate\n\n"
        f"The skipped checks need rule {escape_line(rule_name)}, and this version of undup has "
        f"{RULE_NAME}."
    )


def _format_miss_rate(estimate: "MissRateEstimate") -> str:
    if estimate.confidence_interval is None:
        return "Miss rate: undef. No kept document was sampled."
    low, high = estimate.confidence_interval
    is_exhaustive = estimate.sample_size == estimate.population_size
    uncertainty = (
        "no sampling error: all were tried"
        if is_exhaustive
        else f"95% interval {low:.2%} to {high:.2%}"
    )
    truncation_notice = (
        f"\n{estimate.truncated_count:,} of them lie inside many kept documents; "
        "the guard was applied only to the nearest."
    )
    miss_rate = format_percent(compute_rate(estimate.missed_count, estimate.sample_size))
    population = format_count(estimate.population_size, "kept document")
    return (
        f"Miss rate: {miss_rate} ({uncertainty}).\n"
        f"Of {estimate.sample_size:,} sampled from {population} that the rule could drop, "
        f"{estimate.missed_count:,} duplicate another."
        f"{truncation_notice if estimate.truncated_count else ''}"
    )

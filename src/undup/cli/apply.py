"""Write the kept documents of a finished run, optionally after overriding some decisions."""

from argparse import ArgumentParser, Namespace
from functools import partial

from undup.cli import options
from undup.cli.format_contamination import print_contamination_summary
from undup.cli.run_summary import print_run_summary
from undup.pipeline.progress_display import show_progress


def add_arguments(parser: ArgumentParser) -> None:
    options.add_saved_run(parser)
    parser.add_argument(
        "--overrides",
        metavar="FILE",
        help="JSONL or CSV rows of file and row (or id), and an action of keep or drop",
    )
    parser.add_argument(
        "--no-update-index",
        action="store_true",
        help="do not add the kept documents to the run's --index",
    )
    options.add_overwrite(parser)
    options.add_resources(parser)


def main(arguments: Namespace) -> int:
    settings = options.parse_options(arguments)
    from undup.decontamination.commands import apply_markers
    from undup.output.saved_run import open_saved_run
    from undup.pipeline.commands import apply

    saved_run = open_saved_run(arguments.out)
    updates_index = not arguments.no_update_index
    apply_run, print_summary = (
        (apply_markers, print_contamination_summary)
        if saved_run.is_decontamination and arguments.overrides is None
        else (
            partial(apply, overrides=arguments.overrides, updates_index=updates_index),
            partial(print_run_summary, updates_index=updates_index),
        )
    )
    with show_progress(quiet=arguments.quiet) as progress:
        result = apply_run(saved_run, settings.resources, progress, settings.overwrite)
    print_summary(result.summary, arguments.out)
    return 0

"""Remove the documents that contain an item of a benchmark, such as a test question.

Writes the kept documents, markers, each benchmark's clean items, a summary and a page to OUT.
"""

from argparse import ArgumentParser, Namespace

from undup.cli import options
from undup.cli.format_contamination import print_contamination_summary
from undup.config.decontamination import (
    DECONTAMINATION_KEYS,
    ContaminationRule,
    DecontaminationOptions,
)
from undup.pipeline.progress_display import show_progress


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_output_directory(parser)
    options.add_markers_only(parser)
    options.add_overwrite(parser)
    options.add_config(parser)
    add = options.create_group(parser, "benchmarks (all can be repeated)")
    add(
        "--against",
        action="append",
        metavar="[NAME=]BENCHMARK",
        help="a benchmark's file, directory, glob or URL; at least one is required",
    )
    for role, defaults in (
        ("question", "question, problem, prompt, input, text, ..."),
        ("choices", "choices, options, A, B, ..."),
        ("answer", "answer, solution, target, ..."),
    ):
        add(
            f"--item-{role}",
            action="append",
            metavar="[NAME=]FIELD",
            help=f"the field of an item's {role}, in all benchmarks or in NAME ({defaults})",
        )
    add = options.create_group(parser, "the rule")
    add(
        "--threshold",
        type=float,
        metavar="SHARE",
        help=f"the fraction of an item's 3-grams in a passage ({ContaminationRule.threshold})",
    )
    add(
        "--min-shared",
        type=int,
        metavar="N",
        help=f"the minimum number of 3-grams that a passage has ({ContaminationRule.min_shared})",
    )
    add(
        "--max-matches",
        type=int,
        metavar="N",
        help="an item in more documents than this is generic (0.1%% to 1%% of the corpus, "
        "and at least 20)",
    )
    options.add_strip_markup(add)
    options.add_reader_options(parser, compares_records=False)
    options.add_resources(parser)


def main(arguments: Namespace) -> int:
    settings = DecontaminationOptions.from_settings(
        {key: value for key, value in vars(arguments).items() if key in DECONTAMINATION_KEYS}
    )
    from undup.pipeline.input_preparation import prepare_inputs

    inputs = prepare_inputs(arguments.inputs, arguments.out, settings.shared)
    with show_progress(quiet=arguments.quiet) as progress:
        from undup.decontamination.commands import decontaminate_files

        progress.labels["read"] = "Searching"
        result = decontaminate_files(inputs, arguments.out, settings, progress)
    print_contamination_summary(result.summary, arguments.out)
    return 0

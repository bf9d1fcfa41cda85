"""Remove near-duplicates: write the kept documents, markers, a summary and a page to OUT."""

from argparse import ArgumentParser, Namespace

from undup.cli import options
from undup.cli.run_summary import print_run_summary
from undup.pipeline.progress_display import show_progress


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_output_directory(parser)
    add_settings(parser)


def add_settings(parser: ArgumentParser) -> None:
    options.add_markers_only(parser)
    options.add_overwrite(parser)
    options.add_config(parser)
    options.add_annotation(parser)
    options.add_rule(parser)
    options.add_tokenizer_options(parser)
    options.add_ngram_options(parser)
    options.add_policy(parser)
    options.add_index(parser)
    options.add_reader_options(parser)
    options.add_resources(parser)


def main(arguments: Namespace) -> int:
    settings = options.parse_options(arguments)
    from undup.pipeline.input_preparation import prepare_inputs

    inputs = prepare_inputs(arguments.inputs, arguments.out, settings)
    with show_progress(quiet=arguments.quiet) as progress:
        from undup.pipeline import commands

        result = commands.run(inputs, arguments.out, settings, progress)
    print_run_summary(result.summary, arguments.out)
    return 0

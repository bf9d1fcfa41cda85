"""Run on a small sample corpus that comes with undup. It takes every option of `undup run`."""

from argparse import ArgumentParser, Namespace

from undup.cli import options, run
from undup.demo import DEMO_CORPUS_DIRECTORY

DEFAULT_OUTPUT_DIRECTORY = "undup-demo"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_output_directory(parser, required=False)
    run.add_settings(parser)
    parser.set_defaults(inputs=[str(DEMO_CORPUS_DIRECTORY)], out=DEFAULT_OUTPUT_DIRECTORY)


def main(arguments: Namespace) -> int:
    return run.main(arguments)

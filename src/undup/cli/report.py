"""Rebuild a run's page, for example with a larger or a different sample.

Shows the stored markers and held pairs with their texts from the inputs. Does not search again.
"""

from argparse import ArgumentParser, Namespace

from undup.cli.options import add_overwrite, add_resources, add_saved_run, parse_options
from undup.pipeline.terminal import escape_line
from undup.redaction import redact_url

SAMPLING_OPTIONS = {
    "per_source": "the maximum number of drops shown for one source (as many as fill the page)",
    "size": "the approximate maximum number of pairs shown (1000)",
    "seed": "the seed of the sample (0)",
}


def add_arguments(parser: ArgumentParser) -> None:
    add_saved_run(parser)
    for name, help_text in SAMPLING_OPTIONS.items():
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, dest=f"sample_{name}", type=int, metavar="N", help=help_text)
    add_overwrite(parser)
    add_resources(parser)


def main(arguments: Namespace) -> int:
    from undup.cli.saved_run_executor import execute_on_saved_run
    from undup.decontamination.page import rebuild_match_page
    from undup.decontamination.saved_run import SavedDecontamination
    from undup.output.saved_run import open_saved_run
    from undup.output.summary import list_protected_urls
    from undup.pipeline.report_rebuild import rebuild_page
    from undup.report.sample import validate_sample_options
    from undup.storage import paths as storage
    from undup.storage.atomic_output import check_output_conflicts, write_files
    from undup.storage.layout import ITEMS_FILE, REPORT_FILE

    values = {name: getattr(arguments, f"sample_{name}") for name in SAMPLING_OPTIONS}
    sampling = {name: value for name, value in values.items() if value is not None}
    validate_sample_options(**sampling)
    saved_run = open_saved_run(arguments.out)
    overwrite = parse_options(arguments).overwrite
    check_output_conflicts(saved_run.output_directory, [REPORT_FILE], overwrite=overwrite)
    input_urls = list_protected_urls(saved_run.summary)
    if saved_run.is_decontamination:
        saved_run = SavedDecontamination.from_saved_run(saved_run)
        input_urls.append(storage.join_path(saved_run.output_directory, ITEMS_FILE))
    summary, tables = saved_run.summary, saved_run.read_tables()
    page = execute_on_saved_run(
        saved_run,
        arguments,
        lambda executor: (
            rebuild_match_page(executor, saved_run.corpus, summary, tables, **sampling)
            if saved_run.is_decontamination
            else rebuild_page(
                executor,
                saved_run.read_catalog(executor),
                summary,
                tables,
                saved_run.overrides,
                **sampling,
            )
        ),
    )
    write_files(
        saved_run.output_directory,
        {REPORT_FILE: page.encode()},
        input_urls=input_urls,
        overwrite=overwrite,
    )
    print(escape_line(redact_url(storage.join_path(arguments.out, REPORT_FILE))))
    return 0

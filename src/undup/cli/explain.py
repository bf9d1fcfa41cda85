"""Show why one document went or stayed, with its differences from its keeper.

ID is the document's id, or its file and row, as in `news/part-0.jsonl:17`. Rows count from 0.
"""

from argparse import ArgumentParser, Namespace

from undup.cli.options import add_resources, add_saved_run


def add_arguments(parser: ArgumentParser) -> None:
    add_saved_run(parser)
    parser.add_argument("query", metavar="ID", help="a document's id, or FILE:ROW")
    parser.add_argument("--full", action="store_true", help="show the texts whole, without folds")
    parser.add_argument(
        "--all",
        action="store_true",
        help="also search a large input for kept documents that have the same id",
    )
    add_resources(parser)


def main(arguments: Namespace) -> int:
    from undup.cli.format_explanation import format_explanation
    from undup.cli.saved_run_executor import execute_on_saved_run
    from undup.output.saved_run import open_saved_run
    from undup.validation.explain import explain_documents

    saved_run = open_saved_run(arguments.out)
    if saved_run.is_decontamination:
        from undup.cli.format_contamination import format_explained_documents
        from undup.decontamination.validation import explain_contamination

        explained = execute_on_saved_run(
            saved_run,
            arguments,
            lambda executor: explain_contamination(
                executor, saved_run, arguments.query, arguments.full
            ),
        )
        print(*format_explained_documents(*explained), sep="\n")
        return 0
    explanation = execute_on_saved_run(
        saved_run,
        arguments,
        lambda executor: explain_documents(executor, saved_run, arguments.query, arguments.all),
    )
    earlier_rule_name = None if saved_run.has_current_rule else saved_run.summary["rule"]["name"]
    for line in format_explanation(explanation, saved_run.rule, arguments.full, earlier_rule_name):
        print(line)
    return 0

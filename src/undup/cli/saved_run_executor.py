"""The executor for commands that read a saved run's inputs again."""

from argparse import Namespace
from collections.abc import Callable
from typing import TypeVar

from undup.cli.options import parse_options
from undup.engine.executor import Executor
from undup.engine.launcher import Workload, run_with_executor
from undup.output.saved_run import SavedRun
from undup.pipeline.progress_display import show_progress

Value = TypeVar("Value")


def execute_on_saved_run(
    saved_run: SavedRun, arguments: Namespace, pipeline: Callable[[Executor], Value]
) -> Value:
    """Call `pipeline` with an executor that does not resume, and spills nothing into OUT."""
    resources, workload = (
        parse_options(arguments).resources,
        Workload(input_bytes=saved_run.corpus.size_bytes),
    )
    with show_progress(quiet=arguments.quiet) as progress:
        progress.labels["write"] = "Comparing the kept files"
        return run_with_executor(pipeline, resources, workload, progress)

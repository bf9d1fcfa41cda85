"""Manage a saved index, which `undup run --index DIRECTORY` creates and extends.

info lists its batches. verify checks every checksum. remove takes a batch out. compact rebuilds the
lookup segments from the stored documents, which also repairs damaged ones.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from undup.archive.manifest import Batch, DamagedIndexError, Manifest, Segment, read_manifest
from undup.cli.options import add_resources, parse_options
from undup.cli.run_summary import format_names
from undup.config.resources import format_size
from undup.config.suggestions import suggest_name
from undup.errors import InputError
from undup.pipeline.progress_display import show_progress
from undup.pipeline.terminal import escape_line, format_table
from undup.redaction import redact_url
from undup.report.number_formats import format_count
from undup.storage import paths as storage

if TYPE_CHECKING:
    from undup.engine.executor import Executor

Value = TypeVar("Value")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=("info", "verify", "remove", "compact"))
    parser.add_argument("directory", metavar="DIRECTORY", help="the index's directory or URL")
    parser.add_argument("batch_name", nargs="?", metavar="BATCH", help="the batch to remove")
    add_resources(parser)


def main(arguments: Namespace) -> int:
    if (arguments.action == "remove") != (arguments.batch_name is not None):
        raise InputError("Use `undup index remove DIRECTORY BATCH`. Other actions take no BATCH.")
    location = storage.make_absolute(arguments.directory)
    manifest = read_manifest(location)
    if arguments.action == "info":
        _print_info(manifest)
    elif arguments.action == "verify":
        _verify_index(arguments, location, manifest)
    else:
        _rewrite_index(arguments, location)
    return 0


def _print_info(manifest: Manifest) -> None:
    header = ("batch", "documents", "characters", "dropped for earlier batches", "output")
    rows: list[list[str | int]] = [
        [
            batch.name + " (interrupted)" * batch.is_being_replaced,
            batch.document_count,
            batch.character_count,
            sum(batch.drop_counts.values()),
            batch.output_directory or "(in memory)",
        ]
        for batch in manifest.batches
    ]
    settings = (
        f"{key.replace('_', '-')} {value}".lower() for key, value in manifest.settings.items()
    )
    print(format_table(header, rows), _format_size(manifest), sep="\n\n")
    if manifest.batches:
        print(escape_line(f"Settings: {', '.join(settings)}."))


def _format_size(manifest: Manifest) -> str:
    batch_count = len(manifest.batches)
    documents = format_count(sum(batch.document_count for batch in manifest.batches), "document")
    size = format_size(sum(file.size_bytes for file in manifest.iterate_files()))
    return (
        f"The index has {documents} of {batch_count:,} batch{'es' * (batch_count != 1)}, in "
        f"{format_count(len(manifest.segments), 'segment')}, and takes {size}."
    )


def _verify_index(arguments: Namespace, location: str, manifest: Manifest) -> None:
    from undup.archive.integrity import find_damaged_files

    files = list(manifest.iterate_files())
    problems = _run_stages(
        arguments, lambda executor: find_damaged_files(executor, location, files)
    )

    def print_problems(owner: Batch | Segment, label: str) -> bool:
        names = [file.name for file in owner.list_files() if file.name in problems]
        for name in names:
            print(escape_line(f"{label}: {name} {problems[name]}"))
        return bool(names)

    batches = [b.name for b in manifest.batches if print_problems(b, f"batch {b.name}")]
    segments = [s for i, s in enumerate(manifest.segments, 1) if print_problems(s, f"segment {i}")]
    if batches or segments:
        advice = _describe_repair(batches, bool(segments))
        raise DamagedIndexError(f"{redact_url(location)} is damaged. {advice}")
    if names := [batch.name for batch in manifest.batches if batch.is_being_replaced]:
        raise DamagedIndexError(
            f"The replacement of {format_names(names)} was interrupted. Repeat that command."
        )
    print(f"{_format_size(manifest)} All of its {len(files):,} files match their checksums.")


def _describe_repair(batch_names: Sequence[str], has_damaged_segments: bool) -> str:
    if not batch_names:
        return "`undup index compact` rebuilds the segments."
    names = format_names(batch_names)
    if has_damaged_segments:  # A run reads the segments, and compaction reads the batches.
        return f"Remove these batches, run `undup index compact`, and then run them again: {names}."
    return f"Run these batches again in this order, or remove them: {names}."


def _rewrite_index(arguments: Namespace, location: str) -> None:
    from undup.archive.writer import open_writer

    with open_writer(location) as writer:
        name, batches = arguments.batch_name, writer.manifest.batches
        index = None if name is None else writer.manifest.find_batch(name)
        if name is not None and index is None:
            suggestion = suggest_name(name, [batch.name for batch in batches])
            raise InputError(f"The index has no batch {name!r}. {suggestion}".strip())
        manifest = _run_stages(
            arguments,
            writer.compact_segments
            if index is None
            else lambda executor: writer.remove_batch(executor, index),
        )
        writer.sync_files(manifest)
        writer.commit_manifest(manifest)
    if index is not None:
        print(escape_line(_describe_removal(name, batches[index + 1 :])))
    print(_format_size(manifest))


def _describe_removal(name: str, later_batches: Sequence[Batch]) -> str:
    counts = {b.name: b.drop_counts[name] for b in later_batches if name in b.drop_counts}
    if not counts:
        return f"Removed {name}. No later drop had its keeper there."
    by_batch = format_names(f"{batch} ({count:,})" for batch, count in counts.items())
    return (
        f"Removed {name}. {format_count(sum(counts.values()), 'later drop')} had a keeper there. "
        f"To get those documents back, run these batches again: {by_batch}."
    )


def _run_stages(arguments: Namespace, pipeline: Callable[["Executor"], Value]) -> Value:
    from undup.engine.launcher import Workload, run_with_executor

    with show_progress(quiet=arguments.quiet) as progress:
        return run_with_executor(pipeline, parse_options(arguments).resources, Workload(), progress)

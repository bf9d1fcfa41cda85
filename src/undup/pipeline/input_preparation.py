"""Listing and checking the inputs. It runs before Numba and Arrow load, so errors come early."""

from collections.abc import Sequence

from undup.config.options import Options, check_source_names
from undup.corpus.discovery.input_discovery import find_inputs
from undup.corpus.discovery.inputs import InputFiles
from undup.corpus.discovery.nested_outputs import canonicalize_location
from undup.engine.spill_directory import list_written_directories
from undup.errors import InputError
from undup.storage import paths as storage
from undup.storage.layout import RUN_OUTPUT_NAMES


def prepare_inputs(locations: Sequence[str], output_directory: str, options: Options) -> InputFiles:
    """List the input and reference files, and check the source names in `options.rule`."""
    excluded_directories = list_written_directories(output_directory, options.resources.work_dir)
    if options.index:
        _check_index_location(options.index.location, output_directory)
        excluded_directories.append(options.index.location)
    reader_options = options.reader_options
    inputs = find_inputs(locations, options.references, reader_options, excluded_directories)
    if not (reader_options.source_field or options.index):
        check_source_names(options.rule, {file.source for file in inputs.files})
    return inputs


def _check_index_location(location: str, output_directory: str) -> None:
    """The index can be in OUT, but neither may contain files that belong to the other."""
    index, output = (
        canonicalize_location(storage.make_absolute(path)) + "/"
        for path in (location, output_directory)
    )
    reserved = tuple(f"{output}{name}/" for name in (*RUN_OUTPUT_NAMES, storage.STATE_DIRECTORY))
    if output.startswith(index) or index.startswith(reserved):
        raise InputError(
            f"The index {location} overlaps the files of OUT, {output_directory}. "
            "Give --index a directory of its own."
        )

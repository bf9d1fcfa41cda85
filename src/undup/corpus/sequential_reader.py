"""Reading one file in the calling thread, without an executor."""

from collections.abc import Iterator

from undup.config.reader_options import ReaderOptions
from undup.corpus.batch import Batch
from undup.corpus.discovery.files import TABLE_FORMATS, File, FileRange
from undup.corpus.formats.stream_reader import read_stream_batches


def read_file_batches(
    file: File, reader_options: ReaderOptions, batch_bytes: int
) -> Iterator[Batch]:
    file_range = FileRange(0, file, 0, file.size)
    if file.format in TABLE_FORMATS:
        from undup.corpus.formats.table_reader import read_table_batches

        return read_table_batches(file_range, reader_options, batch_bytes)
    return read_stream_batches([file_range], reader_options, batch_bytes)

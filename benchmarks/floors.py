"""Time what Parquet's and zstd's own libraries need to read a corpus twice and write it once.

Give it the directory of corpora that `benchmarks.shapes --keep` leaves.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import format_markdown_table

FORMATS: dict[str, tuple[Callable[[Path], Any], Callable[[Any], Any]]] = {
    "parquet": (
        lambda path: pq.ParquetFile(path).read(use_threads=False),
        lambda table: pq.write_table(
            table, pa.MockOutputStream(), use_dictionary=False, write_statistics=False
        ),
    ),
    "zstd": (lambda path: pa.input_stream(path).read_buffer(), pa.Codec("zstd", 1).compress),
}


def measure_user_seconds(function: Callable[[], Any]) -> tuple[float, Any]:
    """Return the user CPU time and result of `function`. System time is mostly page faults."""
    start_seconds = os.times().user
    result = function()
    return os.times().user - start_seconds, result


def measure_format(name: str, corpora: Path) -> list[str]:
    (read, write), read_seconds, write_seconds = FORMATS[name], 0.0, 0.0
    for path in (corpora / name).glob("*/*"):
        seconds, data = measure_user_seconds(partial(read, path))
        read_seconds, write_seconds = (
            read_seconds + seconds,
            write_seconds + measure_user_seconds(partial(write, data))[0],
        )
    return [
        name,
        *(
            f"{seconds:.2f}"
            for seconds in (read_seconds, write_seconds, 2 * read_seconds + write_seconds)
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.floors", description=__doc__)
    parser.add_argument("corpora", type=Path)
    rows = [measure_format(name, parser.parse_args().corpora) for name in FORMATS]
    print(format_markdown_table(["Format", "Read, CPU s", "Write, CPU s", "In a run, CPU s"], rows))


if __name__ == "__main__":
    main()

"""Timing whole commands, from outside: wall time, CPU time and peak memory."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median

import psutil

from benchmarks.tools import Command

SAMPLE_INTERVAL_SECONDS = 0.25
RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024

MEMORY_STATES = {
    "as-left": "",
    "warm": "import numpy; numpy.ones(4 * 10**9, 'u1')",
    "cold": "import time; time.sleep(20)",
}
"""Code run before each command. A virtual machine's host may reclaim idle memory pages."""

CommandFactory = Callable[[Path], Command]
"""Returns the command that writes to a given output directory."""


@dataclass(frozen=True)
class ResourceUsage:
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: float
    """The maximum resident size of one process or of the sampled process tree."""


@dataclass(frozen=True)
class Measurements:
    rounds: list[ResourceUsage]
    output_directory: Path
    """The output of the last round."""

    @property
    def median(self) -> ResourceUsage:
        return ResourceUsage(*map(median, zip(*map(astuple, self.rounds), strict=True)))

    def compute_time_ratio(self, other: "Measurements") -> float:
        """Return the median over rounds of this wall time divided by `other`'s."""
        return median(
            usage.wall_seconds / other_usage.wall_seconds
            for usage, other_usage in zip(self.rounds, other.rounds, strict=False)
        )


def add_timing_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each command (5)")
    parser.add_argument("--no-warm-up", action="store_true", help="skip the uncounted first round")
    parser.add_argument(
        "--memory-state",
        choices=MEMORY_STATES,
        default="as-left",
        help="before each command: do nothing (the default), use and free 4 GB, or wait 20 s",
    )
    parser.add_argument(
        "--scratch",
        dest="scratch_directory",
        metavar="DIRECTORY",
        type=Path,
        help="where outputs go while they are needed",
    )


def create_scratch_directory(arguments: argparse.Namespace) -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="undup-bench-", dir=arguments.scratch_directory)


def measure_interleaved(
    factories: Mapping[str, CommandFactory],
    arguments: argparse.Namespace,
    scratch_directory: Path,
    single_round_names: Collection[str] = (),
) -> dict[str, Measurements]:
    """Run every command in each round, so that varying machine load affects all equally.

    `arguments` has the options of `add_timing_arguments`. An uncounted warm-up round fills the
    caches. Commands in `single_round_names` run only in the first counted round.
    """
    measurements = {
        name: Measurements([], scratch_directory / f"out-{index}")
        for index, name in enumerate(factories)
    }
    for round_index in range(1 if arguments.no_warm_up else 0, arguments.rounds + 1):
        for name in factories if round_index % 2 else reversed(list(factories)):
            if round_index == 1 or name not in single_round_names:
                shutil.rmtree(measurements[name].output_directory, ignore_errors=True)
                state = arguments.memory_state if round_index else "as-left"
                usage = measure_command(factories[name](measurements[name].output_directory), state)
                print(f"round {round_index}: {name}: {usage.wall_seconds:.2f} s", file=sys.stderr)
                measurements[name].rounds.extend([usage] if round_index else [])
    return measurements


def measure_command(command: Command, memory_state: str = "as-left") -> ResourceUsage:
    """Run `command` once. Linux counts this process's memory in the child's peak."""
    environment = os.environ | command.environment
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    os.sync()  # Flushes the previous command's writes, so they are not timed.
    if preparation := MEMORY_STATES[memory_state]:
        subprocess.run([sys.executable, "-c", preparation], check=True)
    rss_samples, exited = [0], threading.Event()
    with tempfile.TemporaryFile() as log:
        start_time = time.perf_counter()
        process = subprocess.Popen(command.argv, env=environment, stdout=log, stderr=log)
        threading.Thread(
            target=_sample_memory, args=(process.pid, rss_samples, exited), daemon=True
        ).start()
        _, status, usage = os.wait4(process.pid, 0)
        os.sync()  # undup syncs its output itself, so every tool is timed until that is on disk.
        wall_seconds = time.perf_counter() - start_time
        exited.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{command.argv} failed:\n{log.read().decode(errors='replace')[-2000:]}")
    return ResourceUsage(
        wall_seconds,
        usage.ru_utime + usage.ru_stime,
        max(usage.ru_maxrss * RSS_UNIT_BYTES, *rss_samples),
    )


def _sample_memory(pid: int, rss_samples: list[int], exited: threading.Event) -> None:
    while not exited.wait(SAMPLE_INTERVAL_SECONDS):
        with suppress(psutil.Error):
            root = psutil.Process(pid)
            rss_samples.append(
                sum(process.memory_info().rss for process in [root, *root.children(True)])
            )


def format_markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    alignment = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, alignment, *rows))


def get_corpus_bytes(corpus: Path) -> int:
    return sum(path.stat().st_size for path in corpus.glob("*/*.jsonl"))

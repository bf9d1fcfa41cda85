"""The tools that are compared: how to start each, and which documents it dropped."""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# No tool may send telemetry, or start more threads than it was given workers.
PEER_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DAFT_ANALYTICS_ENABLED": "0",
    "DAFT_PROGRESS_BAR": "0",
    "DAFT_RUNNER": "native",
    "DO_NOT_TRACK": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONPATH": str(ROOT),
    "SCARF_NO_ANALYTICS": "true",
}


@dataclass(frozen=True)
class Command:
    argv: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    """Variables added to this process's environment."""


@dataclass(frozen=True)
class Tool:
    label: str
    package: str
    options: tuple[str, ...] = ()
    python: str = sys.executable

    def build_command(self, corpus: Path, output_directory: Path, worker_count: int) -> Command:
        options = ["--workers", str(worker_count), *self.options]
        if self.package == "undup":
            return Command(
                [
                    self.python,
                    "-m",
                    "undup",
                    "run",
                    str(corpus),
                    "-o",
                    str(output_directory),
                    *options,
                ]
            )
        driver = f"benchmarks.peers.run_{self.package}"
        thread_count = 1 if self.package == "rensa" else worker_count  # Its workers are processes.
        environment = {**PEER_ENVIRONMENT, "RAYON_NUM_THREADS": str(thread_count)}
        return Command(
            [self.python, "-m", driver, str(corpus), str(output_directory), *options], environment
        )

    def run_untimed(
        self, corpus: Path, output_directory: Path, worker_count: int = 2
    ) -> set[tuple[str, str]]:
        """Run the tool and return the result of `read_dropped_ids`."""
        command = self.build_command(corpus, output_directory, worker_count)
        process = subprocess.run(
            command.argv, env=os.environ | command.environment, capture_output=True
        )
        if process.returncode:
            sys.exit(f"{self.label} failed:\n{process.stderr.decode(errors='replace')[-2000:]}")
        return read_dropped_ids(output_directory)

    def get_version(self) -> str:
        code = f"import importlib.metadata as m; print(m.version({self.package!r}))"
        if self.package == "undup":  # It may run from a checkout, without being installed.
            code = "import undup; print(undup.__version__)"
        process = subprocess.run([self.python, "-c", code], capture_output=True, text=True)
        if process.returncode:
            sys.exit(
                f"{self.python} has no {self.package}. Install it, name another Python with "
                f"--python {self.package}=PATH, or leave it out of --tools."
            )
        return process.stdout.strip()


TOOLS = {
    "undup": Tool("undup", "undup"),
    "undup-2gb": Tool("undup, --memory 2GB", "undup", ("--memory", "2GB")),
    "undup-off": Tool("undup, guard off", "undup", ("--guard", "off")),
    "rensa-tuned": Tool("rensa, tuned", "rensa", ("--mode", "tuned")),
    "rensa-plain": Tool("rensa, plain", "rensa", ("--mode", "plain")),
    "rensa-characters": Tool("rensa, by characters", "rensa", ("--mode", "characters")),
    "rensa-tuned-characters": Tool(
        "rensa, tuned, by characters", "rensa", ("--mode", "tuned-characters")
    ),
    "daft": Tool("Daft", "daft"),
    "datatrove": Tool("datatrove", "datatrove"),
}


def add_python_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python",
        action="append",
        default=[],
        metavar="PACKAGE=PATH",
        help="the Python that has rensa, daft or datatrove, and orjson (default: this one)",
    )


def get_tool(name: str, python_overrides: list[str]) -> Tool:
    """Return `TOOLS[name]` with the interpreter that `--python` sets for its package."""
    paths = dict(override.split("=", 1) for override in python_overrides)
    return replace(TOOLS[name], python=paths.get(TOOLS[name].package, sys.executable))


def read_dropped_ids(output_directory: Path) -> set[tuple[str, str]]:
    """Return the source and id of each document that a finished run of any tool dropped."""
    if (output_directory / "dropped.txt").exists():
        lines = (output_directory / "dropped.txt").read_text(encoding="utf-8").split("\n")[:-1]
        return {(source, name) for source, _, name in (line.partition("\t") for line in lines)}
    from undup.output.saved_run import open_saved_run

    markers = open_saved_run(str(output_directory)).read_markers()
    return set(zip(markers["source"].to_pylist(), markers["id"].to_pylist(), strict=True))

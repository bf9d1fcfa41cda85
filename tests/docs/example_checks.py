"""Checks the arguments of a command without running it."""

import re
import runpy
import shutil
import sys
import tomllib
from argparse import ArgumentParser
from pathlib import Path
from unittest.mock import patch

import pytest
from example_parser import ROOT

from undup.cli.main import main


def check_arguments(words):
    program, arguments = Path(words[0]).name, words[1:]
    if program == "undup":
        assert is_valid_undup_command(arguments)
    elif program == "pip":
        check_pip_arguments(arguments)
    elif " ".join(arguments).startswith("-m benchmarks."):
        parse_benchmark_arguments(*arguments[1:])
    elif program == "pytest":
        assert (ROOT / arguments[0]).exists()
    elif program in ("ruff", "mypy", "lint-imports"):
        assert " ".join([program, *arguments[:1]]) in (ROOT / ".ci/run").read_text()
    else:
        assert (ROOT / words[0]).exists() or shutil.which(words[0])


def is_valid_undup_command(arguments):
    with patch(f"undup.cli.{arguments[0]}.main", return_value=0):
        return main(arguments) == 0


def check_pip_arguments(arguments):
    """The project is installed from its clone, and with extras that exist."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    path, *extras = re.findall(r"[^\[\],]+", arguments[-1])
    assert path == "." and set(extras) <= project["optional-dependencies"].keys()


def parse_benchmark_arguments(module, *arguments):
    def parse_and_exit(parser, parse_args=ArgumentParser.parse_args):
        parse_args(parser, arguments)
        sys.exit(0)

    with (
        patch.object(ArgumentParser, "parse_args", parse_and_exit),
        pytest.raises(SystemExit, match=r"^0$"),
    ):
        runpy.run_module(module, run_name="__main__")

"""Choosing a command, and turning its errors into one message and an exit status.

A command is the module of its name, with `add_arguments(parser)` and `main(arguments) -> int`.
It imports NumPy, Numba and Arrow inside `main`, so that help and usage errors are instant.
"""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from undup.config.suggestions import suggest_name
from undup.errors import InputError, UndupError
from undup.pipeline.terminal import escape_lines, print_to_stderr
from undup.redaction import redact_exceptions, redact_text
from undup.version import VERSION

COMMANDS = {
    "run": "remove near-duplicates: write kept documents, markers, a summary and a page",
    "demo": "the same, on a small sample corpus",
    "decontaminate": "remove the documents that contain items of benchmarks",
    "apply": "write the kept documents of a run made with --markers-only",
    "report": "rebuild a run's page",
    "explain": "show why one document went or stayed",
    "verify": "re-check a run from the original text",
    "index": "list, verify, compact or remove the batches of a saved index",
    "audit": "audit the frames of a corpus",
    "flag": "list the pairs on which the two-gate guard fires",
}
INTERRUPTED_EXIT_STATUS = 130


def run_process() -> NoReturn:
    """The console entry point: apply process-wide settings, run `main` and exit."""
    # BLAS is never called, and starting its threads costs more than a small run's search.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage; the data is in arrays, which need no collector.
    gc.set_threshold(1_000_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main(sys.argv[1:])
    gc.freeze()  # Interpreter shutdown would otherwise traverse every object several times.
    sys.exit(status)


def main(argv: Sequence[str]) -> int:
    try:
        with redact_exceptions():
            status = _dispatch_command(argv)
        sys.stdout.flush()
    except UndupError as error:
        return _report_error(error, error.exit_status)
    except BrokenPipeError:  # As in `undup ... | head`. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _report_error(error, 1)
    except MemoryError:
        return _report_error(UndupError("out of memory. Set --memory to a lower limit."), 1)
    except KeyboardInterrupt:
        print_to_stderr("undup: interrupted. The same command continues or starts again.")
        return INTERRUPTED_EXIT_STATUS
    return status


def _report_error(error: Exception, status: int) -> int:
    message = "\n".join([f"undup: error: {error}", *getattr(error, "__notes__", ())])
    print_to_stderr(escape_lines(redact_text(message)))
    return status


class _RaisingArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _dispatch_command(argv: Sequence[str]) -> int:
    if argv and argv[0] == "help":
        return _dispatch_command([*argv[1:2], "--help"])
    name = argv[0] if argv else "--help"
    if name in ("-h", "--help"):
        print(_format_overview(), file=sys.stdout if argv else sys.stderr)
        return 0 if argv else InputError.exit_status
    if name in ("-V", "--version"):
        print(f"undup {VERSION}")
        return 0
    if name not in COMMANDS:
        raise InputError(f"there is no command {name!r}. {suggest_name(name, COMMANDS)}")
    command = import_module(f"undup.cli.{name}")
    parser = _RaisingArgumentParser(
        f"undup {name}", description=command.__doc__, allow_abbrev=False
    )
    command.add_arguments(parser)
    arguments, unknown = parser.parse_known_intermixed_args(argv[1:])
    if unknown:
        _reject_argument(parser, unknown[0])
    status: int = command.main(arguments)
    return status


def _reject_argument(parser: argparse.ArgumentParser, argument: str) -> NoReturn:
    if not argument.startswith("-"):
        parser.error(f"{argument!r} is one argument too many")
    flags = [flag for action in parser._actions for flag in action.option_strings]
    raise InputError(
        f"there is no option {argument}. {suggest_name(argument.partition('=')[0], flags)}"
    )


def _format_overview() -> str:
    commands = "\n".join(f"  {name:15}{description}" for name, description in COMMANDS.items())
    return (
        "usage: undup COMMAND ...\n\n"
        "Exact near-duplicate removal for text corpora made of many sources.\n\n"
        f"commands:\n{commands}\n\n"
        "Start with `undup demo -o out`, then `undup run CORPUS -o out`.\n"
        "`undup COMMAND --help` lists a command's options; `undup --version` shows the version."
    )

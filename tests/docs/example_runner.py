"""Runs the examples of the documentation in the working directory."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import duckdb
from example_checks import check_arguments
from example_inputs import (
    BENCHMARK_OVERRIDES,
    INPUT_WRITERS,
    PLACEHOLDERS,
    UNEXECUTED_COMMANDS,
    VARIABLE_FACTORIES,
)
from example_parser import ROOT, SHELL_LANGUAGES, parse_shell_commands
from ray_namespace import enable_loopback, run_script_in_namespace

import undup
from undup.cli.main import main
from undup.storage import paths as storage
from undup.storage.listing import list_files

EXAMPLE_BUCKET = "s3://bucket"
FILE_LANGUAGES = ("toml", "csv")
DISPLAY_LANGUAGES = ("mermaid", "text", "json")


def create_input(argument):
    """Write the input that an argument such as `name=corpus/` refers to, if it is missing."""
    for path in map(Path, Path(argument.rpartition("=")[2]).parts[:1]):
        if path.name in INPUT_WRITERS and not path.exists():
            INPUT_WRITERS[path.name](path)


def upload_corpus(bucket):
    create_input("corpus")
    for path in Path("corpus").rglob("*.jsonl"):
        storage.write_bytes(f"{bucket}/{path}", path.read_bytes())


def get_unexecuted_prefix(words):
    command = " ".join(words).removeprefix(".venv/bin/")
    return next((key for key in UNEXECUTED_COMMANDS if f"{command} ".startswith(f"{key} ")), None)


class ExampleRunner:
    """Its examples share their files, Python variables and database, like those of a section."""

    def __init__(self, request):
        self.query_results = []
        self._request = request
        self._capsys = request.getfixturevalue("capsys")
        self._variables = {"__name__": "__main__"}
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False})

    def run_example(self, example):
        if example.language in FILE_LANGUAGES:
            assert example.preceding_span.endswith(f".{example.language}"), "the file has no name"
            Path(example.preceding_span).write_text(example.code)
        elif example.language == "sql":
            self.query_results.append(self._database.execute(example.code).fetchall())
        elif example.language == "python":
            self._run_python(example.code)
        elif example.language in (*SHELL_LANGUAGES, "inline"):
            for command in parse_shell_commands(example):
                output = self.run_command(command.words)
                for line in command.output_lines:
                    assert line.removesuffix("...").strip() in output
        else:
            assert example.language in DISPLAY_LANGUAGES, f"unknown language {example.language!r}"

    def run_command(self, words):
        """Run a command, or check its arguments if it is listed. Return its standard output."""
        if get_unexecuted_prefix(words):
            check_arguments(words)
            return ""
        # Brackets mark the optional arguments of a synopsis.
        program, *arguments = (PLACEHOLDERS.get(word, word).strip("[]") for word in words)
        for previous, argument in zip(words, arguments, strict=False):
            assert not argument.startswith(("/", "~")), f"add {argument} to PLACEHOLDERS"
            is_url = "://" in argument.removeprefix(EXAMPLE_BUCKET)
            assert not is_url or arguments[0] == "explain", f"add {argument} to PLACEHOLDERS"
            if previous.strip("[") != "-o":
                create_input(argument)
        if program == "undup":
            return self._run_undup(arguments)
        is_benchmark = " ".join([Path(program).name, *arguments]).startswith(
            "python -m benchmarks."
        )
        assert is_benchmark, f"cannot run {words}; add it to UNEXECUTED_COMMANDS with a reason"
        return self._run_benchmark(*arguments[1:])

    def _run_python(self, code):
        nodes = list(ast.walk(ast.parse(code)))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        assigned_names = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        for name in {node.id for node in names} - assigned_names - self._variables.keys():
            if name in VARIABLE_FACTORIES:
                self._variables[name] = VARIABLE_FACTORIES[name]()
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                create_input(node.value)
        exec(code, self._variables)

    def _run_undup(self, arguments):
        if "ray" in arguments:
            return run_script_in_namespace(__file__, *arguments)
        if any(argument.startswith(EXAMPLE_BUCKET) for argument in arguments):
            upload_corpus(bucket := self._request.getfixturevalue("bucket"))
            arguments = [argument.replace(EXAMPLE_BUCKET, bucket) for argument in arguments]
        self._capsys.readouterr()
        run_undup(arguments)
        return self._capsys.readouterr().out

    def _run_benchmark(self, module, *arguments):
        assert module in BENCHMARK_OVERRIDES, f"add {module} to BENCHMARK_OVERRIDES"
        overrides = BENCHMARK_OVERRIDES[module].split()
        python_path = os.pathsep.join([str(ROOT), str(Path(undup.__file__).parents[1])])
        return subprocess.check_output(
            [sys.executable, "-m", module, *arguments, *overrides],
            env=os.environ | {"PYTHONPATH": python_path},
            text=True,
        )


def run_undup(arguments):
    try:
        exit_status = main(arguments)
    except SystemExit as system_exit:  # argparse exits after it prints the help.
        exit_status = system_exit.code
    assert exit_status == 0
    if "-o" in arguments:
        assert list_files(arguments[arguments.index("-o") + 1].rstrip("/"))


if __name__ == "__main__":  # Inside the network namespace, which needs its own S3 server.
    from ray_cluster_runs import start_cluster
    from s3_server import start_s3_server

    enable_loopback()
    with start_s3_server() as file_system:
        file_system.call_s3("create_bucket", Bucket=EXAMPLE_BUCKET.removeprefix("s3://"))
        upload_corpus(EXAMPLE_BUCKET)
        _, cluster, _ = start_cluster()
        run_undup(sys.argv[1:])
        cluster.shutdown()

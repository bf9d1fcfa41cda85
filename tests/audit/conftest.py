import json

import pytest
from audit_corpora import write_corpus
from samples import read_tree


@pytest.fixture
def run_audit(cli, tmp_path):
    """Audit (source, text) pairs, and return the parsed audit.json and the page."""

    def run_command(documents, *options, output_directory="out"):
        corpus = write_corpus(tmp_path, documents)
        cli_result = cli(
            "audit", corpus, "-o", tmp_path / output_directory, "--source-field", "source", *options
        )
        assert cli_result.exit_status == 0, cli_result.stderr
        files = read_tree(tmp_path / output_directory)
        return json.loads(files["audit.json"]), files["audit.html"].decode()

    return run_command

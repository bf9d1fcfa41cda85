import os
import signal
from dataclasses import dataclass

import pytest

from undup.cli.main import main

pytest_plugins = ["s3_server"]

# No library that a test imports may send telemetry or query a cloud metadata service.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    RAY_USAGE_STATS_ENABLED="0",
)

# A process started in the background inherits an ignored SIGINT, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass(frozen=True)
class CliResult:
    exit_status: int
    stdout: str
    stderr: str


@pytest.fixture
def cli(capsys):
    """Run a command in this process: `cli("run", corpus, "-o", output).exit_status`."""

    def run_command(*arguments):
        capsys.readouterr()
        exit_status = main([str(argument) for argument in arguments])
        return CliResult(exit_status, *capsys.readouterr())

    return run_command


@pytest.fixture
def text_with_hash_collision():
    """A text with two 3-grams whose stored hash bits are equal, as occurs in very long documents.

    If the hash function changes, sort the hashes of all triples of 500 words to find a pair.
    """
    from undup.config.rule import TokenizerOptions
    from undup.index.posting_keys import HASH_BITS
    from undup.schemas.texts import Texts
    from undup.text.ngrams import assign_ngram_ids
    from undup.text.tokenizer import tokenize_texts

    text = "cvx apx elx and jsx eox ohx"
    token_hashes = tokenize_texts(Texts.from_strings([text]), TokenizerOptions()).get_tokens(0)
    first_hash, *_, last_hash = assign_ngram_ids(token_hashes, 3)[1].tolist()
    assert 0 < first_hash ^ last_hash < 1 << 64 - HASH_BITS
    return text

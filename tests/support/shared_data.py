"""Access to third-party corpora in a directory beside the repository."""

from pathlib import Path

import pytest

DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"


def get_shared_corpus(name: str) -> Path:
    """Return the path of the corpus `web` or `books`. Skips the test if it is absent."""
    if not (DATA_DIRECTORY / name).is_dir():
        pytest.skip(f"needs the {name} corpus, which is not in the repository, in {DATA_DIRECTORY}")
    return DATA_DIRECTORY / name

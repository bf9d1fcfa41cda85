"""Known duplicates, added to a sample so that the null instruments have pairs to find."""

import string

import numpy as np
from numpy.random import Generator

from undup.config.audit_settings import NullDesign
from undup.kernels.arrays import I64


def make_copies(texts: list[str], design: NullDesign, rng: Generator) -> tuple[I64, list[str]]:
    """Return the indices of randomly chosen texts and their copies: exact ones, then edited."""
    originals = rng.permutation(len(texts))[: design.exact_copies + design.edited_copies]
    copies = [texts[document] for document in originals]
    for index in range(design.exact_copies, len(copies)):
        copies[index] = _replace_letters(copies[index], design.edit_rate, rng)
    return originals, copies


def _replace_letters(text: str, probability: float, rng: Generator) -> str:
    characters = list(text)
    for index in np.flatnonzero(rng.random(len(text)) < probability):
        if characters[index].isalpha():
            characters[index] = string.ascii_lowercase[rng.integers(26)]
    return "".join(characters)

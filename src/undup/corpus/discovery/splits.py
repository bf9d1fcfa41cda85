"""Detection of train, validation and test splits from the names of files or sources."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from undup.corpus.discovery.files import File, FileName, Split

_SPLIT_BY_KEYWORD: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "validate", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout", "heldout"), "test"),
}
_WORD = re.compile(r"[A-Z][a-z]+|[^\W\d_A-Z]+|[A-Z]+(?![a-z])")
_DATA_SUFFIX = re.compile(r"(?:data)?(?:set)?$")
"""Matches the end of `testset` and `traindata`, and all of `data`."""
_HUB_SHARD = re.compile(r"(\w+)-\d+-of-\d+")
"""A Hugging Face shard starts with its split's whole name, such as `validation_matched`."""
_SHARD_SUFFIX = re.compile(r"[-._]\d+-of-\d+$")


class _KeywordMatch(NamedTuple):
    """A split keyword in one component of a file's path."""

    parent: str
    split_name: str
    """The keyword, or the longer name of a Hugging Face split."""
    split: Split
    is_exact: bool
    """Whether the component has only the keyword and shard numbers, unlike `c4-train`."""


def assign_splits(files: Sequence[File]) -> list[File]:
    """Set `split` on the files of a run that has several splits, and give each its own source.

    A keyword among other words, as in `web-dev`, counts only if a sibling names another split.
    """
    matches = [_match_keywords(file) for file in files]
    splits_by_parent = defaultdict(set)
    for file_matches in matches:
        for match in file_matches:
            splits_by_parent[match.parent].add(match.split)
    selected = {}
    for index, file_matches in enumerate(matches):
        valid = [
            match
            for match in file_matches
            if match.is_exact or len(splits_by_parent[match.parent]) > 1
        ]
        if valid:
            selected[index] = max(valid, key=lambda match: (match.is_exact, match.split != "train"))
    if not any(match.split == "train" for match in selected.values()):
        # Text files under `test/` and `dev/` are more likely a source tree than a data set.
        selected = {i: match for i, match in selected.items() if files[i].format != "text"}
    if len({match.split for match in selected.values()}) < 2:
        return list(files)
    return _separate_sources(files, selected)


def detect_source_splits(source_names: Sequence[str]) -> list[Split | None]:
    """Return the split that each value of a source field names, if they name several splits.

    A keyword among other words, as in `test_sft`, counts only if every value has a keyword.
    """
    keywords = [_find_keywords(name.rpartition("/")[2]) for name in source_names]
    all_have_keyword = all(keywords)
    splits = [
        _SPLIT_BY_KEYWORD[found[0][0]] if found and (found[0][1] or all_have_keyword) else None
        for found in keywords
    ]
    return splits if len(set(splits) - {None}) > 1 else [None] * len(splits)


def _match_keywords(file: File) -> list[_KeywordMatch]:
    *directories, basename = file.name.split("/")
    name = FileName.from_path(basename)
    if file.format == "text" and not name.is_plain_text:
        return []
    # `wiki.train.txt` names a split, but a document such as `how-to-train-a-dog.txt` does not.
    is_document = file.format == "text" and name.stem.rpartition(".")[2] not in _SPLIT_BY_KEYWORD
    components = directories if is_document else [*directories, name.stem]
    return [
        _KeywordMatch(
            "/".join(components[:depth]),
            _get_split_name(component, keyword),
            _SPLIT_BY_KEYWORD[keyword],
            is_exact,
        )
        for depth, component in enumerate(components)
        for keyword, is_exact in _find_keywords(component)
    ]


def _get_split_name(component: str, keyword: str) -> str:
    shard = _HUB_SHARD.match(component)
    return shard[1] if shard and shard[1].startswith(f"{keyword}_") else keyword


@lru_cache(maxsize=1024)
def _find_keywords(component: str) -> list[tuple[str, bool]]:
    """Return the last keyword of `component`, if any, and whether it is the only word."""
    words = [_DATA_SUFFIX.sub("", word.lower()) for word in _WORD.findall(component)]
    words = [word for word in words if word not in ("of", "")]
    return [(word, len(words) == 1) for word in words if word in _SPLIT_BY_KEYWORD][-1:]


def _separate_sources(files: Sequence[File], matches: dict[int, _KeywordMatch]) -> list[File]:
    """Set each file's split from its match, and divide the sources that have several splits."""
    result = list(files)
    for index, match in matches.items():
        source = _SHARD_SUFFIX.sub("", files[index].source)
        result[index] = replace(files[index], source=source, split=match.split)
    splits_by_source = defaultdict(set)
    for index, file in enumerate(result):
        splits_by_source[file.source].add(matches[index].split_name if index in matches else None)
    for index, match in matches.items():
        file = result[index]
        if len(splits_by_source[file.source]) > 1:
            source = f"{file.source}/{match.split_name}" if "/" in file.name else match.split_name
            result[index] = replace(file, source=source)
    return result

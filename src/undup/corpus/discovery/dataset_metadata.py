"""Metadata files of the `datasets` library, which are stale in `kept/` once rows are dropped."""

import hashlib
import json
import posixpath
import re
from collections.abc import Sequence

from undup.corpus.discovery.files import File

STATE_FILE, INFO_FILE, CARD_FILE = "state.json", "dataset_info.json", "README.md"

_SIZE_KEYS = ("splits", "dataset_size", "size_in_bytes")
_FRONT_MATTER = re.compile(rb"\s*---\r?\n.*?\n---", re.DOTALL)
_DATASET_INFO_BLOCK = re.compile(rb"^dataset_info:.*\n(?:[ -].*\n|\r?\n)*", re.MULTILINE)
_FEATURES_BLOCK = re.compile(rb"^( +)features:\s*\n( +)-.*\n(?:\2[ -].*\n)*", re.MULTILINE)
_SPLITS_BLOCK = re.compile(rb"^( +)splits:.*\n(?:\1[ -].*\n)*", re.MULTILINE)


def find_dataset_metadata(companions: Sequence[File]) -> tuple[str, ...]:
    """Return the names of the companions that `update_metadata` applies to."""
    names = (file.name for file in companions)
    return tuple(
        name for name in names if posixpath.basename(name) in (STATE_FILE, INFO_FILE, CARD_FILE)
    )


def update_metadata(
    name: str, content: bytes, drops_digest: str, added_field: str | None = None
) -> bytes:
    """Return `content` without the values that describe the input's rows.

    `drops_digest` identifies the rows dropped in and below the file's directory. A file that
    `datasets` did not write has none of these values, and is returned unchanged. `added_field`
    is appended to the declared features, which `datasets` requires to match the columns.
    """
    basename = posixpath.basename(name)
    if basename == CARD_FILE:
        return _update_card(content, added_field)
    try:
        metadata = json.loads(content)
    except ValueError:
        return content
    if isinstance(metadata, dict) and basename == STATE_FILE and "_fingerprint" in metadata:
        # `Dataset.map` looks up its cache files by this value.
        digest = hashlib.sha256(f"{metadata['_fingerprint']} {drops_digest}".encode())
        metadata["_fingerprint"] = digest.hexdigest()[:16]
    elif (
        isinstance(metadata, dict)
        and basename == INFO_FILE
        and ("splits" in metadata or (added_field and "features" in metadata))
    ):
        metadata = {key: value for key, value in metadata.items() if key not in _SIZE_KEYS}
        if added_field and isinstance(metadata.get("features"), dict):
            metadata["features"][added_field] = {"dtype": "int64", "_type": "Value"}
    else:
        return content
    return json.dumps(metadata, indent=2).encode()


def _update_card(card: bytes, added_field: str | None) -> bytes:
    """`load_dataset` raises `NonMatchingSplitsSizesError` if the card's row counts are wrong."""
    if not (front_matter := _FRONT_MATTER.match(card)):
        return card

    def update_info(info: re.Match[bytes]) -> bytes:
        block = _SPLITS_BLOCK.sub(b"", info[0])
        if added_field:
            feature = rb"\g<0>\2- name: %s\n\2  dtype: int64\n" % added_field.encode()
            block = _FEATURES_BLOCK.sub(feature, block.replace(b"- features:", b"-\n  features:"))
        return block

    updated = _DATASET_INFO_BLOCK.sub(update_info, front_matter[0])
    return updated + card[front_matter.end() :]

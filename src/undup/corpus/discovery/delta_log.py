"""The Parquet files that belong to the current version of a Delta Lake table."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from undup.errors import InputError
from undup.storage import paths as storage

DELTA_LOG = "_delta_log"

_COMMIT = re.compile(r"(\d+)\.json")
_CHECKPOINT = re.compile(
    r"(?P<version>\d+)\.checkpoint(?:\.\d+\.(?P<part_count>\d+)|\..+)?\.(?:parquet|json)"
)
_ABSOLUTE_PATH = re.compile(r"/|[a-zA-Z][\w+.-]*:/")
_ACTIONS = ("add", "remove", "protocol", "sidecar")


def find_inactive_files(table_url: str, log_names: Sequence[str], paths: set[str]) -> set[str]:
    """Return those `paths`, relative to `table_url`, that are removed or were never committed.

    `log_names` are the files in the table's log directory.
    """
    added: dict[str, Any] = {}
    removed, has_protocol = set(), False
    for name in _select_log_files(log_names):
        actions = list(_read_actions(storage.join_path(table_url, DELTA_LOG), name))
        has_protocol |= any(action.get("protocol") for action in actions)
        # One commit can remove a file and add it again, in either order.
        for removal in (action["remove"] for action in actions if action.get("remove")):
            path = _resolve_path(removal["path"], paths)
            added.pop(path, None)
            removed.add(path)
        additions = (action["add"] for action in actions if action.get("add"))
        added |= {_resolve_path(addition["path"], paths): addition for addition in additions}
    if any(action.get("deletionVector") for action in added.values()):
        raise InputError(
            f"{table_url} is a Delta table with deletion vectors, so its Parquet files contain "
            "deleted rows. Run REORG TABLE ... APPLY (PURGE), or export the table to Parquet."
        )
    # Only a log that starts at version 0 or at a checkpoint has the protocol and every file.
    return (paths if has_protocol else paths & removed) - added.keys()


def _resolve_path(action_path: str, paths: set[str]) -> str:
    """Return the table-relative form of an action's `path`, which is a percent-encoded URI.

    An absolute one is matched by its longest suffix in `paths`, since the table may be a copy.
    """
    path = unquote(action_path)
    if not _ABSOLUTE_PATH.match(action_path):
        return path.removeprefix("./")
    suffixes = (path[separator.end() :] for separator in re.finditer("/", path))
    return next((suffix for suffix in suffixes if suffix in paths), path)


def _select_log_files(log_names: Sequence[str]) -> list[str]:
    """Return the parts of the latest complete checkpoint, and then the later commits in order."""
    checkpoints = defaultdict(list)
    for match in filter(None, map(_CHECKPOINT.fullmatch, sorted(log_names))):
        checkpoints[int(match["version"]), int(match["part_count"] or 1)].append(match[0])
    latest_version, parts = max(
        (
            (version, names)
            for (version, part_count), names in checkpoints.items()
            if len(names) >= part_count
        ),
        default=(-1, []),
    )
    commits = sorted(
        (int(match[1]), match[0]) for match in filter(None, map(_COMMIT.fullmatch, log_names))
    )
    return [*parts, *(name for version, name in commits if version > latest_version)]


def _read_actions(log_url: str, name: str) -> Iterator[dict[str, Any]]:
    url = storage.join_path(log_url, name)
    try:
        if name.endswith(".json"):
            lines = storage.read_bytes(url).splitlines()
            actions = [json.loads(line) for line in lines if line.strip()]
        else:
            actions = _read_checkpoint(url)
    except ValueError as error:
        raise InputError(f"{url} is not a valid Delta log file: {error}") from None
    for action in actions:
        if sidecar := action.get("sidecar"):
            yield from _read_actions(log_url, f"_sidecars/{sidecar['path'].rpartition('/')[2]}")
        yield action


def _read_checkpoint(url: str) -> list[dict[str, Any]]:
    import pyarrow.parquet as pq

    with storage.open_reader(url) as reader:
        checkpoint = pq.ParquetFile(reader)
        columns = [name for name in _ACTIONS if name in checkpoint.schema_arrow.names]
        actions: list[dict[str, Any]] = checkpoint.read(columns, use_threads=False).to_pylist()
    return actions

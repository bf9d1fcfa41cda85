"""A script that kills updates of an index at spread file operations, and prints what each left.

It runs in a directory that has the months, `archive.index` and `out`. Each update is a fork.
"""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

from killed_runs import add_file_operation_hook
from samples import read_tree

import undup
from undup.archive.manifest import read_manifest
from undup.cli.main import main
from undup.errors import InputError

UPDATES = {
    "add": ["run", "march", "-o", "work/out/march", "--index", "work/archive.index", "-q"],
    "replace": [
        *("run", "revised", "-o", "work/out/february", "--index", "work/archive.index"),
        *("--batch", "february", "--overwrite", "--work-dir", "work/spill", "-q"),
    ],
    "remove": ["index", "remove", "work/archive.index", "january", "-q"],
}


def reset_directory():
    shutil.rmtree("work", ignore_errors=True)
    for name in ("archive.index", "out"):
        shutil.copytree(name, f"work/{name}")


def run_forked(arguments, kill_index):
    if not (child_pid := os.fork()):
        add_file_operation_hook(
            os.path.abspath("work"),
            lambda index: index == kill_index and os.kill(os.getpid(), signal.SIGKILL),
        )
        os._exit(main(arguments))
    return os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])


def get_state():
    batches = read_manifest("work/archive.index").batches
    kept = {batch.name: read_tree(Path(f"work/out/{batch.name}/kept")) for batch in batches}
    return [batch.digest for batch in batches], kept


def classify_state(old_state, new_state):
    """An index must be undamaged, and must either match its outputs or refuse to be used."""
    assert main(["index", "info", "work/archive.index"]) == 0
    try:
        undup.dedup(["probe"], index="work/archive.index", update_index=False)
    except InputError as error:
        assert "was interrupted" in str(error)
        return "refused"
    assert main(["index", "verify", "work/archive.index", "-q"]) == 0
    return ["old", "new"][[old_state, new_state].index(get_state())]


def kill_update(arguments, kill_count, operations):
    reset_directory()
    old_state = get_state()
    operations.clear()
    assert main(arguments) == 0
    operation_count, new_state, outcomes = len(operations), get_state(), []
    for number in range(kill_count):
        reset_directory()
        # The commit is near the end, so the kills get denser there.
        kill_index = int((operation_count - 1) * (1 - (number / kill_count) ** 2))
        status = run_forked(arguments, kill_index)
        outcomes.append(classify_state(old_state, new_state) if status else "finished")
        if outcomes[-1] in ("old", "refused") or arguments[0] == "run":
            assert main(arguments) == 0
        assert get_state() == new_state
    return outcomes


if __name__ == "__main__":
    file_operations = []
    add_file_operation_hook(os.path.abspath("work"), file_operations.append)
    results = {
        name: kill_update([*arguments, "--workers", "1"], int(sys.argv[1]), file_operations)
        for name, arguments in UPDATES.items()
    }
    print(json.dumps(results))

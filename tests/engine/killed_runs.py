"""A script that kills runs at random file operations, and resumes each with the same call.

The runs are forks of this process, so that the kernels are loaded only once. Which shards spill
depends on the order of tasks, so a run that is killed has one worker. Its resume has two.
"""

import itertools
import os
import random
import signal
import sys
from functools import partial

from partitioned_runs import run_in_small_tasks

FILE_EVENTS = {"open", "os.rename", "os.remove", "os.rmdir"}


def add_file_operation_hook(directory, callback):
    """Call `callback` with the index of each file operation under `directory`."""
    counter = itertools.count()

    def handle_event(event, arguments):
        if event in FILE_EVENTS and str(arguments[0]).startswith(directory):
            callback(next(counter))

    sys.addaudithook(handle_event)


def run_in_directory(corpus, directory, is_checkpointing, workers=1):
    work_dir = f"{directory}/work" if is_checkpointing else None
    run_in_small_tasks(corpus, f"{directory}/out", workers=workers, work_dir=work_dir)


def run_forked(corpus, directory, is_checkpointing, kill_index=None):
    if not (child_pid := os.fork()):
        add_file_operation_hook(
            directory, lambda index: index == kill_index and os.kill(os.getpid(), signal.SIGKILL)
        )
        run_in_directory(corpus, directory, is_checkpointing, 2 if kill_index is None else 1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])


def count_file_operations(corpus, directory, is_checkpointing):
    operations = []
    add_file_operation_hook(directory, operations.append)
    run_in_directory(corpus, directory, is_checkpointing)
    return len(operations)


def main(corpus, parent, kill_count):
    """Even runs are killed without checkpoints, and odd runs with them."""
    operation_counts = [
        count_file_operations(corpus, f"{parent}/whole{mode}", mode) for mode in (0, 1)
    ]
    rng = random.Random(0)
    for index in range(int(kill_count)):
        fraction = (index + rng.random()) / int(kill_count)
        run = partial(run_forked, corpus, f"{parent}/{index}", index % 2)
        assert run(int(fraction * operation_counts[index % 2])) == -signal.SIGKILL
        assert run() == 0


if __name__ == "__main__":
    main(*sys.argv[1:])

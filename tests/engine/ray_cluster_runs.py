"""A script that runs on two Ray nodes and kills one. It needs its own network namespace.

Prints its observations as JSON.
"""

import json
import os
import sys
import threading
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from partitioned_runs import SMALL_TASK_BYTES, run_audit_commands, run_batches
from ray_namespace import enable_loopback

import undup
from undup.config.resources import Resources
from undup.engine.launcher import Workload, run_with_executor
from undup.errors import InputError
from undup.storage import paths as storage

NODE_RESOURCES = {"num_cpus": 1, "memory": 2 * 10**9, "object_store_memory": 10**8}
HEALTH_CHECK_CONFIG = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}


def start_cluster():
    import ray
    from ray.cluster_utils import Cluster

    enable_loopback()
    cluster = Cluster()
    cluster.add_node(include_dashboard=False, _system_config=HEALTH_CHECK_CONFIG, **NODE_RESOURCES)
    second_node = cluster.add_node(**NODE_RESOURCES)
    os.environ["RAY_ADDRESS"] = cluster.address
    return ray, cluster, second_node


def get_node_id(index):
    import ray

    time.sleep(0.3)
    return {"node": np.array([ray.get_runtime_context().get_node_id()], "S64")}


def raise_input_error(index):
    time.sleep(0.5 if index == 1 else 0)
    if index:
        raise InputError(f"task {index}")
    return {}


def get_error_message(pipeline, directory):
    try:
        run_with_executor(pipeline, Resources(engine="ray"), Workload("key", str(directory)))
    except InputError as error:
        return str(error)


def run_without_token(directory, executor):
    storage.remove_files(f"{directory}/.undup/shared_storage_token")
    executor.map_tasks("unseen", raise_input_error, [0])


def block_until_killed(directory, target_node_id, generate_steps, argument):
    """Block on the target node until it is killed. On the other, wait until that has a task."""
    import ray

    if ray.get_runtime_context().get_node_id() == target_node_id:
        (directory / "stalled").touch()
        time.sleep(600)
    wait_for_path(directory / "stalled")
    return generate_steps(argument)


class WrappedStage:
    """Delegates to `stage`, but calls its `generate_steps` through `wrapper`."""

    def __init__(self, stage, wrapper):
        self.name, self.output_schema = stage.name, stage.output_schema
        self.has_side_effects = stage.has_side_effects
        self.estimate_memory_bytes = stage.estimate_memory_bytes
        self.generate_steps = partial(wrapper, stage.generate_steps)


def wait_for_path(path):
    while not path.exists():
        time.sleep(0.05)


def run_with_node_loss(corpus, directory, cluster, node):
    from undup.engine.executors import ray_executor

    def kill_node():
        wait_for_path(directory / "stalled")
        cluster.remove_node(node, allow_graceful=False)

    def run_tasks(executor, run, original=ray_executor.RayExecutor._run_tasks):
        if executor.spilled_bytes and len(run.tasks) > 1:  # The search has started.
            block = partial(block_until_killed, directory, node.node_id)
            run.stage = WrappedStage(run.stage, block)
        original(executor, run)

    threading.Thread(target=kill_node, daemon=True).start()
    with (
        patch.object(ray_executor.RayExecutor, "_run_tasks", run_tasks),
        patch.object(ray_executor, "MAX_TASK_MEMORY_BYTES", SMALL_TASK_BYTES),
    ):
        undup.run([corpus], str(directory / "out"), engine="ray")


def identify_loaded_arrays(broadcast, payload, index):
    """Identify the worker process, and its copies of a broadcast array and of a stage's field."""
    time.sleep(0.3)
    loaded_arrays = vars(sys).setdefault("loaded_arrays", [])  # Keeps their addresses distinct.
    loaded_arrays += [broadcast.read_shard("values"), payload]
    return {"ids": np.array([os.getpid(), *map(id, loaded_arrays[-2:])])}


def observe_workers(executor):
    node_ids = executor.map_tasks("get_node_id", get_node_id, range(8)).read_column("node")
    broadcast = executor.broadcast_arrays("broadcast", {"values": np.arange(10**5)})
    loads = executor.map_tasks(
        "load", partial(identify_loaded_arrays, broadcast, np.arange(9)), range(8)
    )
    rows = loads.read_column("ids").reshape(-1, 3)
    return {
        "nodes": len(set(node_ids)),
        "loads_per_process": len(np.unique(rows, axis=0)) / len(set(rows[:, 0])),
    }


def main(corpus, directory):
    ray, cluster, second_node = start_cluster()
    ray.init(address=cluster.address, log_to_driver=False)
    resources = Resources(engine="ray", work_dir=directory / "work")
    observations = run_with_executor(observe_workers, resources, Workload())
    run_audit_commands(corpus, directory, "--engine", "ray", "--work-dir", directory / "work")
    observations["index"] = run_batches(corpus, directory, engine="ray")
    observations["error"] = get_error_message(
        lambda executor: executor.map_tasks("raise_input_error", raise_input_error, range(4)),
        directory / "failed",
    )
    observations["unshared"] = get_error_message(
        partial(run_without_token, directory / "unshared"), directory / "unshared"
    )
    ray.shutdown()
    run_with_node_loss(corpus, directory, cluster, second_node)
    observations["stalled"] = (directory / "stalled").exists()
    print(json.dumps(observations), flush=True)
    cluster.shutdown()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

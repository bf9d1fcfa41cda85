"""Run as a script, inside a network namespace, this file decontaminates on a Ray cluster."""

import sys
from pathlib import Path

from contamination_samples import QUESTION, embed_texts
from ray_namespace import run_script_in_namespace
from samples import read_tree, write_jsonl

import undup


def test_output_is_identical_on_ray(tmp_path):
    for name in "ab":
        write_jsonl(tmp_path / f"corpus/{name}.jsonl", embed_texts([name, QUESTION]))
    write_jsonl(tmp_path / "exam.jsonl", [QUESTION])
    result = undup.decontaminate(tmp_path / "corpus", tmp_path / "exam.jsonl", tmp_path / "local")
    assert result.keep.tolist() == [True, False] * 2
    run_script_in_namespace(__file__, tmp_path)
    assert read_tree(tmp_path / "ray") == read_tree(tmp_path / "local")


if __name__ == "__main__":
    from ray_cluster_runs import start_cluster

    directory, (_, cluster, _) = Path(sys.argv[1]), start_cluster()
    undup.decontaminate(
        directory / "corpus", directory / "exam.jsonl", directory / "ray", engine="ray"
    )
    cluster.shutdown()

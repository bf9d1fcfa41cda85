"""The index as stored data: its format, damage, kills, locks, and object stores."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from partitioned_runs import read_outputs, run_in_small_tasks, write_corpus
from samples import generate_text, read_tree, write_jsonl

import undup
from undup.archive import block_file, key_table
from undup.archive.block_file import BlockFile, BlockFileWriter
from undup.archive.manifest import DamagedIndexError, KeyLayout, KeyTable, read_manifest
from undup.storage.lock import lock_directory


def find_file(kind):
    return next(Path("archive.index/data").glob(f"*.{kind}*"))


def flip_every_block(path):
    data = np.frombuffer(path.read_bytes(), np.uint8) ^ np.uint8(1)
    path.write_bytes(data.tobytes())


DAMAGES = {
    "flipped": flip_every_block,
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-8]),
    "missing": Path.unlink,
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("kind", ["fingerprints", "contents", "documents"])
def test_damage_stops_a_run_and_can_be_repaired(run_month, cli, kind, damage):
    run_month("january")
    DAMAGES[damage](path := find_file(kind))
    assert path.name in run_month("february", exit_status=1).stderr
    assert not Path("out/february").exists()
    verification = cli("index", "verify", "archive.index")
    assert (verification.exit_status, path.name in verification.stdout) == (1, True)
    if kind == "documents":
        assert "again in this order, or remove them: january" in verification.stderr
        assert cli("index", "compact", "archive.index").exit_status == 1
        run_month("january")
    else:
        assert "`undup index compact` rebuilds" in verification.stderr
        cli("index", "compact", "archive.index")
    assert cli("index", "verify", "archive.index").exit_status == 0
    assert "dropped 3 for a keeper" in run_month("february").stdout


def test_damaged_batches_can_be_removed_one_at_a_time(run_month, months, cli):
    for name in months:
        run_month(name)
    cli("index", "compact", "archive.index")
    for batch in read_manifest("archive.index").batches[:2]:
        Path("archive.index/data", batch.parts[0].name).unlink()
    for name in ("february", "january"):
        assert cli("index", "remove", "archive.index", name).exit_status == 0
    assert cli("index", "verify", "archive.index").exit_status == 0
    assert not undup.dedup([generate_text("march")], index="archive.index").keep.any()


def test_damaged_batches_can_be_run_again_in_order(run_month, months, cli):
    for name in months:
        run_month(name)
    for batch in read_manifest("archive.index").batches:
        Path("archive.index/data", batch.header.name).unlink()
    assert "again in this order" in cli("index", "verify", "archive.index").stderr
    for name in months:
        run_month(name)
    assert cli("index", "verify", "archive.index").exit_status == 0


def test_damaged_batch_and_segment_are_repaired_as_verify_says(run_month, cli):
    run_month("january")
    run_month("february")
    manifest = read_manifest("archive.index")
    for owner in (manifest.batches[1], manifest.segments[0]):
        Path("archive.index/data", owner.header.name).unlink()
    assert "Remove these batches, run" in cli("index", "verify", "archive.index").stderr
    cli("index", "remove", "archive.index", "february")
    cli("index", "compact", "archive.index")
    assert "dropped 3 for a keeper" in run_month("february").stdout


def test_every_changed_bit_of_a_block_or_its_entry_is_detected(tmp_path):
    writer = BlockFileWriter(str(tmp_path), "file", 0o666)
    stored = writer.write_blocks("a", np.arange(24, dtype=np.uint8), np.array([0, 5, 5, 24]))
    path = tmp_path / "data" / stored.name
    data = path.read_bytes()
    for bit in range(8 * (len(data) - 4)):  # The last entry has no checksum.
        path.write_bytes((int.from_bytes(data, "little") ^ 1 << bit).to_bytes(len(data), "little"))
        with pytest.raises(DamagedIndexError):
            BlockFile(str(tmp_path), stored).read_blocks(np.arange(3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "has format_version 2"),
        ({"hash_scheme": 0}, "has hash_scheme 0"),
        ({"batches": []}, "does not match its checksum"),
        ({"format": "other"}, "is not the manifest"),
        (None, "but no index.json"),
    ],
)
def test_changed_manifest_is_refused(run_month, cli, change, message):
    run_month("january")
    path = Path("archive.index/index.json")
    if change:
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
    else:
        path.unlink()
    before = read_tree(path.parent)
    assert message in cli("run", "february", "-o", "out/2", "--index", "archive.index").stderr
    assert read_tree(path.parent) == before


@pytest.mark.parametrize("seed", range(4))
def test_key_table_returns_what_was_stored(tmp_path, seed):
    rng = np.random.default_rng(seed)
    document_count, source_count = [(1, 1), (40, 3), (5000, 1), (5000, 700)][seed]
    layout = KeyLayout(4, 26, document_count, source_count, 64, 2)
    keys = np.unique(rng.integers(1 << 29, size=600, dtype=np.uint64)) << np.uint64(34)
    sources = rng.integers(source_count, size=document_count).astype(np.int32)
    lists = [
        [
            (rank, int(rng.choice([7, 7, 7, 3, 1])))
            for rank in np.unique(
                rng.integers(document_count, size=rng.choice([1, 1, 5, 200]))
            ).tolist()
        ]
        for _ in keys[::2]
    ]
    hashes = keys[::2].repeat([len(postings) for postings in lists])
    postings = np.array(
        [rank << key_table.FLAG_BITS | flags for pairs in lists for rank, flags in pairs]
    )
    order = rng.permutation(len(hashes))
    blocks = key_table.encode_blocks(layout, range(16), hashes[order], postings[order], sources)
    table = KeyTable(
        layout, (BlockFileWriter(str(tmp_path), "table", 0o666).write_blocks("0", *blocks),)
    )
    entries = key_table.look_up_hashes(str(tmp_path), table, keys)
    for row in range(len(keys)):
        pairs = [] if row % 2 else lists[row // 2]
        holders = [rank for rank, flags in pairs if flags == 7]
        assert entries.holder_counts[row] == len(holders)
        assert entries.frequencies[row] == sum(flags >= 3 for _, flags in pairs)
        stored = entries.holders[entries.holders[:, 0] == row, 1].tolist()
        assert stored == (holders if len(holders) <= 64 else holders[:2])
        counts = entries.sources[entries.sources[:, 0] == row]
        assert sorted(counts[:, 1].repeat(counts[:, 2])) == sorted(
            sources[rank] for rank, _ in pairs
        )


def test_index_is_smaller_than_its_text_and_a_run_loads_only_candidates(index_directory):
    rng = random.Random(0)
    vocabulary = generate_text("vocabulary", 3000).split()
    archive = [" ".join(rng.choices(vocabulary, k=300)) for _ in range(600)]
    undup.dedup(archive, index=index_directory)
    assert sum(map(len, read_tree(index_directory).values())) < 0.6 * sum(map(len, archive))
    # Each shares a few anchors with one archived document, and one is an excerpt.
    batch = [f"{text[:200]} {generate_text(text, 200)}" for text in archive[:100]] + [
        archive[-1][:900]
    ]
    result = undup.dedup(batch, index=index_directory)
    assert result.kept_rows.tolist() == list(range(100))
    stages = {stage["name"]: stage["output_bytes"] for stage in result.stats["stages"]}
    loaded_bytes = stages["load_archive-selected"] - stages["load_archive-selected-archive"]
    assert 4 * 300 < loaded_bytes < 2 * 4 * 300


def test_second_writer_is_refused_and_a_reader_is_not(run_month, cli):
    run_month("january")
    run_month("march", "--markers-only")
    with lock_directory("archive.index"):
        assert "Another undup run is using" in run_month("february", exit_status=1).stderr
        for arguments in (["apply", "out/march"], ["index", "compact", "archive.index"]):
            assert "Another undup run is using" in cli(*arguments).stderr
        run_month("february", "--no-update-index")
    assert len(read_manifest("archive.index").batches) == 1


def test_kill_leaves_the_old_index_or_the_new_one(run_month, months):
    run_month("january")
    run_month("february")
    write_jsonl(
        Path("revised/web/february.jsonl"), [*months["february"][:4], generate_text("other")]
    )
    output = subprocess.check_output(
        [sys.executable, Path(__file__).with_name("killed_updates.py"), "8"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        text=True,
    )
    outcomes = json.loads(output.splitlines()[-1])
    assert sum(len(kills) - kills.count("finished") for kills in outcomes.values()) >= 20
    assert {"old", "new"} <= {*outcomes["add"]} & {*outcomes["remove"]}
    assert {"old", "new", "refused"} <= {*outcomes["replace"]}


def test_small_tasks_and_spilling_give_the_same_result(tmp_path):
    batches = sorted(write_corpus(tmp_path / "corpus").iterdir())
    for name, run in (("large", undup.run), ("small", run_in_small_tasks)):
        for batch in batches:
            result = run(batch, tmp_path / name / batch.name, index=tmp_path / f"{name}.index")
    assert result.summary["index"]["dropped"]
    for batch in batches:
        assert read_outputs(tmp_path / "small" / batch.name) == read_outputs(
            tmp_path / "large" / batch.name
        )


def test_index_works_in_an_object_store(months, bucket, s3_server, cli, monkeypatch):
    monkeypatch.setattr(block_file, "MAX_RANGE_GAP_BYTES", 64)
    location = f"{bucket}/archive.index"
    drop_counts = [
        undup.run(name, f"out/{name}", index=location).summary["index"]["dropped"]
        for name in months
    ]
    assert drop_counts == [0, 3, 2]
    assert cli("index", "remove", location, "march").exit_status == 0
    files = list(read_manifest(location).iterate_files())
    assert len(s3_server.find(location)) == len(files) + 1
    s3_server.pipe_file(f"{location}/data/{files[-1].name}", bytes(files[-1].size_bytes))
    assert files[-1].name in cli("index", "verify", location).stdout


def test_index_stores_no_credentials(months):
    import fsspec
    from fsspec.implementations.local import LocalFileSystem

    class PasswordFileSystem(LocalFileSystem):
        protocol = "vault"

        @classmethod
        def _strip_protocol(cls, path):
            return "/" + path.split("@host/")[-1].lstrip("/")

    fsspec.register_implementation("vault", PasswordFileSystem, clobber=True)
    root = f"vault://user:hunter2@host{Path.cwd()}"
    undup.run(f"{root}/january/web/january.jsonl", "out", index="archive.index")
    (batch,) = read_manifest("archive.index").batches
    (header,) = BlockFile("archive.index", batch.header).read_arrays([0])
    assert b"vault://user:***@host" in header.tobytes()
    assert b"hunter2" not in header.tobytes() + Path("archive.index/index.json").read_bytes()

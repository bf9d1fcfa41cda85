"""Naming, replacing and removing batches, and the other commands on a run that used an index."""

import gzip
import json
import os
import shutil
import stat
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import generate_text, read_tree, take_first_words, write_jsonl
from small_runs import get_text, parse_page_data

import undup
from undup.archive.manifest import read_manifest
from undup.errors import InputError
from undup.pipeline import incremental


def list_batches(location="archive.index"):
    return {batch.name: batch.document_count for batch in read_manifest(str(location)).batches}


def read_keepers(name):
    markers = pq.read_table(f"out/{name}/markers/web/{name}.jsonl.parquet").to_pylist()
    return {m["id"]: (m["keeper_file"], m["keeper_row"], m["keeper_id"]) for m in markers}


def read_keeper_texts(name):
    pairs = parse_page_data(Path(f"out/{name}/report.html").read_text())["pairs"]
    return {pair["document"]["id"]: get_text(pair["keeper"]) for pair in pairs}


def test_markers_name_the_keeper_by_batch_file_row_and_id(run_month):
    run_month("january")
    stdout = run_month("february").stdout
    assert read_keepers("february") == {
        "february-0": ("january::web/january.jsonl", 0, "january-0"),
        "february-1": ("january::web/january.jsonl", 2, "january-2"),
        "february-2": ("january::web/january.jsonl", 2, "january-2"),
        "february-5": ("web/february.jsonl", 4, "february-4"),
    }
    held = pq.read_table("out/february/held.parquet")
    assert held["reason"].to_pylist() == ["the numbers differ: 100, 110"]
    assert "compared with 4 documents of january, and dropped 3 for a keeper there" in stdout
    assert list_batches() == {"january": 4, "february": 2}


@pytest.mark.parametrize("removed", [[], ["january"], ["january", "out/january"]])
def test_keeper_text_comes_from_the_input_or_else_the_kept_file(run_month, months, cli, removed):
    run_month("january")
    for directory in removed:
        shutil.rmtree(directory)
    run_month("february")
    assert len(read_keepers("february")) == 4
    has_text, notice = len(removed) < 2, "the file of this document is gone"
    page = Path("out/february/report.html").read_bytes()
    assert (months["january"][2] if has_text else notice) in read_keeper_texts("february")[
        "february-2"
    ]
    explanation = cli("explain", "out/february", "february-2").stdout
    assert "january-2 (january::web/january.jsonl:2" in explanation
    assert ("[-zeppelin-]" if has_text else notice) in explanation
    assert cli("report", "out/february").exit_status == 0
    assert Path("out/february/report.html").read_bytes() == page
    assert cli("verify", "out/february").exit_status == 0


def test_text_of_a_changed_file_is_not_shown_for_a_keeper(run_month):
    run_month("january")
    for path in ("january/web/january.jsonl", "out/january/kept/web/january.jsonl"):
        write_jsonl(Path(path), [generate_text(seed) for seed in range(5)])
    run_month("february")
    assert "gone or has changed" in read_keeper_texts("february")["february-1"]


def test_run_reads_a_limited_amount_of_compressed_archived_files(run_month, cli, monkeypatch):
    path = write_jsonl(Path("padding.jsonl"), [generate_text("padding", 9000)])
    january = Path("january/web/january.jsonl")
    january.with_suffix(".jsonl.gz").write_bytes(
        gzip.compress(january.read_bytes() + path.read_bytes())
    )
    january.unlink()
    monkeypatch.setattr(incremental, "MIN_DECODED_BYTES", 0)
    run_month("january")
    run_month("february")
    assert "was not read" in read_keeper_texts("february")["february-2"]
    assert "[-zeppelin-]" in cli("explain", "out/february", "february-2").stdout


def test_rerun_replaces_its_batch_and_is_compared_only_with_earlier_ones(run_month, months, cli):
    write_jsonl(Path("march/web/long.jsonl"), [f"{months['january'][2]} {generate_text('more')}"])
    for name in months:
        run_month(name)
    outputs, batches = (
        {name: read_tree(Path(f"out/{name}/kept")) for name in months},
        list_batches(),
    )
    cli("index", "compact", "archive.index")  # February now shares a segment with January.
    for name in ("february", "january", "march"):
        assert f"replaced the batch {name}" in run_month(name).stdout
        assert read_tree(Path(f"out/{name}/kept")) == outputs[name]
    assert list(list_batches().items()) == list(batches.items())
    assert cli("verify", "out/march").exit_status == 0


def test_edited_or_moved_batch_is_recognized(run_month, cli):
    run_month("january")
    write_jsonl(Path("january/web/late.jsonl"), [generate_text("late")])
    run_month("january")
    shutil.copytree("january", "moved/january")
    cli("run", "moved/january", "-o", "elsewhere", "--index", "archive.index")
    os.rename("moved/january", "renamed")
    cli("run", "renamed", "-o", "elsewhere", "--index", "archive.index", "--overwrite")
    assert list_batches() == {"january": 5}
    refusal = cli("run", "renamed", "-o", "third", "--index", "archive.index", "--batch", "again")
    assert "already the batch 'january'" in refusal.stderr


def test_other_documents_under_a_used_name_are_refused(run_month, months):
    run_month("january")
    shutil.rmtree("january")
    write_jsonl(Path("january/web/january.jsonl"), months["march"])
    before = read_tree(Path("out"))
    assert "--batch NAME" in run_month("january", exit_status=2).stderr
    assert (read_tree(Path("out")), list_batches()) == (before, {"january": 4})
    assert "--batch NAME" in run_month("january", "--no-update-index", exit_status=2).stderr
    refusal = run_month("january", "--batch", "2026-01", "--overwrite", exit_status=2)
    assert "holds the kept documents of the index's batch 'january'" in refusal.stderr
    os.rename("out", "published")
    for _ in range(2):
        run_month("january", "--batch", "2026-01")
    assert list_batches() == {"january": 4, "2026-01": 2}


@pytest.mark.parametrize("first_seed", [0, 1])
def test_new_crawl_into_the_same_directories_is_not_a_replacement(run_month, first_seed):
    def write_crawl(seeds):
        write_jsonl(Path("data/web/pages.jsonl"), [generate_text(seed) for seed in seeds])

    write_crawl(range(10))
    assert "no earlier batch" in run_month("data").stdout
    write_crawl(range(first_seed, 12))
    if first_seed:  # One document is missing, so a replacement would lose it.
        assert "--batch data" in run_month("data", "--overwrite", exit_status=2).stderr
    os.rename("out/data/kept", "published")
    assert "--batch NAME" in run_month("data", exit_status=2).stderr
    run_month("data", "--batch", "second")
    assert list_batches() == {"data": 10, "second": 2}


def test_moved_index_is_reported_and_not_created_again(run_month, cli):
    run_month("january")
    run_month("february")
    os.rename("archive.index", "moved.index")
    for arguments in (("apply", "out/january"), ("verify", "out/february")):
        assert "index is no longer in" in cli(*arguments).stderr
    assert not Path("archive.index").exists()
    os.symlink("moved.index", "archive.index")
    assert cli("verify", "out/february").exit_status == 0


def test_read_only_index_is_refused_with_the_option_that_reads_it(run_month, monkeypatch):
    run_month("january")
    # File modes do not restrict root.
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).endswith("archive.index"))
    assert "--no-update-index" in run_month("february", exit_status=1).stderr
    run_month("february", "--no-update-index")


def test_replacement_that_loses_the_keeper_of_a_later_drop_is_refused(run_month, months, cli):
    for name in months:
        run_month(name)
    write_jsonl(Path("january/web/january.jsonl"), months["january"][:2] + months["january"][3:])
    message = run_month("january", "--batch", "january", exit_status=2).stderr
    assert "dropped 3 of their documents" in message
    assert "february, march" in message
    stdout = run_month("january", "--batch", "january", "--overwrite").stdout
    assert "run the later batches again: february, march" in stdout
    assert "'january' of the index" in cli("verify", "out/february").stderr
    run_month("february")
    assert read_keepers("february")["february-1"][2] == "february-2"


def test_remove_counts_the_later_drops_that_had_their_keeper_there(run_month, months, cli):
    for name in months:
        run_month(name)
    stdout = cli("index", "remove", "archive.index", "january").stdout
    assert "4 later drops had a keeper there" in stdout
    assert "february (3), march (1)" in stdout
    assert "january" not in cli("index", "info", "archive.index").stdout
    assert "has been removed" in cli("explain", "out/february", "february-1").stdout
    assert "no batch 'januar'" in cli("index", "remove", "archive.index", "januar").stderr
    for name in ("march", "february"):
        cli("index", "remove", "archive.index", name)
    assert not [*Path("archive.index/data").iterdir()]


def test_no_update_index_only_compares(run_month):
    assert "There is no index" in run_month("january", "--no-update-index", exit_status=2).stderr
    run_month("january")
    before = read_tree(Path("archive.index"))
    run_month("february", "--no-update-index")
    run_month("january", "--no-update-index")
    assert (len(read_keepers("february")), len(read_keepers("january"))) == (4, 1)
    undup.apply("out/february")
    assert read_tree(Path("archive.index")) == before


def test_apply_adds_the_batch_of_a_markers_only_run(run_month, cli):
    run_month("january", "--markers-only")
    assert not Path("archive.index").exists()
    undup.apply("out/january")
    run_month("february", "--markers-only", "--annotate")
    run_month("march", "--markers-only")
    for _ in range(2):
        assert cli("apply", "out/february").exit_status == 0
    assert list_batches() == {"january": 4, "february": 2}
    assert read_manifest("archive.index").batches[1].drop_counts == {"january": 3}
    kept = Path("out/february/kept/web/february.jsonl").read_text().splitlines()
    assert [json.loads(line)["cluster_size"] for line in kept] == [1, 2]
    assert "has gained the batch 'february'" in cli("apply", "out/march").stderr
    assert not Path("out/march/kept").exists()
    assert cli("apply", "out/march", "--no-update-index").exit_status == 0
    assert "march" not in list_batches()


def test_apply_refuses_markers_whose_keepers_were_removed(run_month, cli):
    run_month("january")
    run_month("february", "--markers-only")
    cli("index", "remove", "archive.index", "january")
    assert "has been removed since the run" in cli("apply", "out/february").stderr


def test_overrides_change_the_batch(run_month, cli):
    run_month("january")
    run_month("february", "--annotate")
    undup.apply("out/february", overrides=[{"id": "february-0", "action": "keep"}])
    assert list_batches() == {"january": 4, "february": 3}
    assert cli("verify", "out/february").exit_status == 0
    with pytest.raises(InputError, match="dropped 2 of their documents"):
        undup.apply("out/january", overrides=[{"id": "january-2", "action": "drop"}])
    undup.apply("out/january", overrides=[{"id": "january-4", "action": "drop"}])
    assert undup.dedup([generate_text("unused")], index="archive.index").keep.all()


def test_result_has_clusters_and_pages_with_archived_keepers(months):
    for name in ("january", "february"):
        undup.run(name, f"out/{name}", index="archive.index", batch=name[::-1])
    result = undup.run("march", "out/march", index="archive.index", reference="out/january/kept")
    assert result.clusters["id"].to_pylist() == ["january-2", "february-4"]
    assert result.clusters.equals(pq.read_table("out/march/clusters.parquet"))
    assert len(parse_page_data(result.report(seed=1))["pairs"]) == 2


@pytest.mark.parametrize("source_field", [None, "split"])
def test_evaluation_split_continues_across_batches(tmp_path, source_field):
    train, test = generate_text("train"), generate_text("test")
    batches = {
        "first": {"train": [train], "test": [test]},
        "second": {"train": [f"{test} more"], "test": [train, take_first_words(test, 60)]},
    }
    for name, splits in batches.items():
        for split, texts in splits.items():
            file_name = f"{split[::-1]}.jsonl" if source_field else f"{split}.jsonl"
            write_jsonl(
                tmp_path / name / "web" / file_name, [{"text": t, "split": split} for t in texts]
            )
    settings = {"source_field": source_field, "index": tmp_path / "index"}
    undup.run(tmp_path / "first", tmp_path / "out1", **settings)
    actual = undup.run(tmp_path / "second", tmp_path / "out2", **settings)
    expected = undup.run(
        tmp_path / "second",
        tmp_path / "out3",
        reference=tmp_path / "out1/kept",
        source_field=source_field,
    )
    assert actual.keep.tolist() == expected.keep.tolist()
    assert (actual.keep.sum(), actual.summary["leakage"]) == (1, expected.summary["leakage"])


def test_explain_finds_the_closest_archived_document(run_month, months, cli):
    run_month("january")
    write_jsonl(Path("half/a.jsonl"), [f"{months['january'][0]} {generate_text('rest', 30)}"])
    run_month("half")
    assert "closest  january-0 (january::" in cli("explain", "out/half", "a-0").stdout


def test_dedup_names_a_batch_after_its_content(index_directory):
    first, second = [generate_text(1), generate_text(2)], [generate_text(2), generate_text(3)]
    masks = [
        undup.dedup(texts, index=index_directory).keep.tolist() for texts in (first, second) * 2
    ]
    assert masks == [[True, True], [False, True]] * 2
    result = undup.dedup(pa.table({"text": first[:1]}), index=index_directory)
    assert "had no file" in result.report(seed=1)
    assert [*list_batches(index_directory).values()] == [2, 1, 0]
    assert undup.dedup([*second, ""], index=index_directory).keep.tolist() == [False, False, True]


@pytest.mark.parametrize(
    "options",
    [("--ngram", "4"), ("--tokenizer", "whitespace"), ("--compare-answers", "containment")],
)
def test_other_settings_are_refused_by_name(run_month, options):
    run_month("january")
    assert f"was built with {options[0]}" in run_month("february", *options, exit_status=2).stderr


def test_setting_may_name_a_source_that_only_the_index_has(run_month):
    run_month("january")
    write_jsonl(Path("books/novels/a.jsonl"), [generate_text("novel")])
    run_month("books", "--exempt", "web")
    assert "no source has that name" in run_month("books", "--exempt", "wbe", exit_status=2).stderr


@pytest.mark.parametrize("location", ["january/index", "out/index"])
def test_index_can_be_inside_the_input_or_the_output(months, cli, location):
    for _ in range(2):
        assert undup.run("january", "out", index=location).summary["total"]["documents"] == 5
    assert cli("verify", "out").exit_status == cli("index", "verify", location).exit_status == 0


@pytest.mark.parametrize(
    "location", ["out", "out/kept/index", ".", "february", "february/web/february.jsonl"]
)
def test_directory_with_other_files_is_refused_as_an_index(months, cli, location):
    before = read_tree(Path())
    assert cli("run", "january", "-o", "out", "--index", location).exit_status == 2
    assert read_tree(Path()) == before


def test_index_and_later_outputs_are_no_more_readable_than_any_input(run_month):
    def collect_modes(directory):
        paths = [Path(directory), *Path(directory).rglob("*")]
        return {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths}

    run_month("january")
    assert collect_modes("archive.index") != {0}
    os.chmod("february/web/february.jsonl", 0o600)
    run_month("february")
    run_month("march")
    assert collect_modes("archive.index") == collect_modes("out/march/kept") == {0}
    assert not Path("out/march/report.html").stat().st_mode & 0o077

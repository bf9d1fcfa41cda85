"""A run with an index decides as one with all earlier kept documents as references."""

import random
from dataclasses import asdict
from unittest.mock import patch

import numpy as np
import pytest
from corpora import generate_corpus, generate_rule
from samples import generate_text

import undup
from undup.archive import compaction, document_file
from undup.archive.manifest import read_manifest
from undup.engine.scoped_executor import open_scope
from undup.join import eligibility
from undup.join.decision import find_duplicates

COMPARED_COLUMNS = [
    *("id", "keeper_id", "keeper_source", "kind"),
    *("containment", "jaccard", "novel_words", "reason"),
]


def make_records(name, texts, sources):
    def get_fields(text):
        return {"text": text} if isinstance(text, str) else dict(text)

    return [
        {"id": f"{name}-{row}", "source": source, **get_fields(text)}
        for row, (text, source) in enumerate(zip(texts, sources, strict=True))
    ]


def list_decisions(result):
    """Without a keeper's text, a reason has a position in place of a quotation."""
    rows = [
        row
        for table in (result.decisions, result.held)
        for row in table.select(COMPARED_COLUMNS).to_pylist()
    ]
    for row in rows:
        row["reason"] = row["reason"] and row["reason"].split(": ")[0].split(", at word")[0]
    return rows


def dedup_with_annotations(records, **settings):
    """Also return each fingerprint's frequency and boilerplate bits, which few decisions reveal."""
    annotations = []

    def record_annotations(executor, *arguments, **keywords):
        decisions, evidence = find_duplicates(executor, *arguments, **keywords)
        with open_scope(executor, "test") as scope:
            arrays = evidence.read_annotations(scope, np.arange(len(records)))
        annotations.extend(array.tolist() for array in arrays)
        return decisions, evidence

    with patch("undup.pipeline.commands.find_duplicates", record_annotations):
        return undup.dedup(records, **settings), annotations


def check_batch(index_directory, name, records, earlier_records, update_index=True, **settings):
    """Return the kept records, and the number of drops for an archived keeper."""
    settings["source_field"] = "source"
    expected, expected_annotations = dedup_with_annotations(
        records, reference=earlier_records or None, **settings
    )
    actual, annotations = dedup_with_annotations(
        records, index=index_directory, batch=name, update_index=update_index, **settings
    )
    assert annotations == expected_annotations
    assert list_decisions(actual) == list_decisions(expected)
    assert actual.summary["total"] == expected.summary["total"]
    return actual.filter(records), actual.summary["index"]["dropped"]


def check_sequence(index_directory, batches, **settings):
    """Return the kept records by batch, and the number of drops for an archived keeper."""
    kept, drop_count = [], 0
    for number, records in enumerate(batches):
        earlier = [record for batch in kept for record in batch]
        batch_kept, count = check_batch(index_directory, f"b{number}", records, earlier, **settings)
        kept, drop_count = [*kept, batch_kept], drop_count + count
    return kept, drop_count


def generate_batches(rng, size, batch_count, **corpus_options):
    texts, sources = generate_corpus(rng, size, **corpus_options)
    records = make_records("d", texts, sources)
    # Every batch has every source, since a setting must name one that exists.
    fillers = make_records("filler", [""] * 4, "abcd")
    return [records[start::batch_count] + fillers for start in range(batch_count)]


@pytest.mark.parametrize("seed", range(10))
def test_random_batches_match_references(index_directory, monkeypatch, seed):
    rng = random.Random(seed)
    if seed % 2:  # Make common fingerprints, and several groups in a file, frequent.
        rule = eligibility.ELIGIBILITY_RULE._replace(max_rare_holders=rng.choice([2, 3, 6]))
        monkeypatch.setattr(eligibility, "ELIGIBILITY_RULE", rule)
        monkeypatch.setattr(document_file, "GROUP_TOKENS", 300)
    settings = asdict(generate_rule(rng, rng.choice(["source", "source", "corpus", "strict"])))
    settings["per_source"] = settings.pop("sources")
    if seed < 7:  # These use the segments.
        settings |= {"ngram": rng.choice([3, 3, 5]), "min_shared": 10, "per_source": {}}
    batches = generate_batches(rng, 300, rng.choice([3, 6]), cluster_sizes=(1, 3, 10, 40, 90))
    _, drop_count = check_sequence(index_directory, batches, **settings)
    assert drop_count


def test_guard_off_matches_references_on_an_index_built_with_the_guard(index_directory):
    first, second = generate_batches(random.Random(1), 200, 2)
    kept, _ = check_batch(index_directory, "first", first, [])
    _, drop_count = check_batch(index_directory, "second", second, kept, guard="off")
    assert drop_count


def test_records_with_parts_and_answers_match_references(index_directory):
    rng = random.Random(2)
    questions = [generate_text(number, rng.choice([20, 200])) for number in range(12)]
    records = [
        {
            "id": str(row),
            "source": "quiz",
            "question": rng.choice(questions) + rng.choice(["", "", " please"]),
            "answer": rng.choice("AAab"),
        }
        for row in range(90)
    ]
    kept, drop_count = check_sequence(index_directory, [records[:30], records[30:60], records[60:]])
    assert drop_count
    assert {record["answer"] for record in kept[1]} > {"A"}


@pytest.mark.parametrize("template_length", [40, 300])
def test_archive_protects_a_template_in_a_batch_of_five(index_directory, template_length):
    start, end = (generate_text(seed, template_length // 2) for seed in ("start", "end"))
    texts = [f"{start} {generate_text(f'slot {number}', 1)}x {end}" for number in range(105)]
    archive, batch = (
        make_records(n, t, ["forms"] * len(t)) for n, t in enumerate([texts[:100], texts[100:]])
    )
    assert not undup.dedup(batch).keep.all()
    kept, _ = check_sequence(index_directory, [archive, batch])
    assert len(kept[1]) == 5


def test_fifty_batches_match_references_in_few_segments(index_directory):
    batches = generate_batches(random.Random(3), 500, 50, cluster_sizes=(3, 10, 60))
    kept = []
    for number, records in enumerate(batches):
        if number % 12 == 1:
            batch_kept, _ = check_batch(index_directory, f"b{number}", records, kept)
        else:
            settings = {"index": index_directory, "batch": f"b{number}", "source_field": "source"}
            batch_kept = undup.dedup(records, **settings).filter(records)
        kept += batch_kept
        assert len(read_manifest(str(index_directory)).segments) <= compaction.MAX_SEGMENT_COUNT
    manifest = read_manifest(str(index_directory))
    assert sum(batch.document_count for batch in manifest.batches) == len(kept)
    stored_names = {path.name for path in (index_directory / "data").iterdir()}
    assert stored_names == {file.name for file in manifest.iterate_files()}


@pytest.mark.parametrize("seed", range(2))
def test_counts_stay_exact_after_replacement_and_removal(index_directory, cli, monkeypatch, seed):
    rule = eligibility.ELIGIBILITY_RULE._replace(max_rare_holders=4)
    monkeypatch.setattr(eligibility, "ELIGIBILITY_RULE", rule)
    settings = {"frame_min": 3, "frame_share": 0.05}
    *batches, probe = generate_batches(random.Random(seed), 350, 7, cluster_sizes=(3, 10, 40))
    kept, _ = check_sequence(index_directory, batches, **settings)
    assert cli("index", "compact", index_directory).exit_status == 0
    assert [segment.batch_count for segment in read_manifest(str(index_directory)).segments] == [
        5,
        1,
    ]

    # The replacement is compared with the earlier batch alone, so it has copies of later ones.
    replacement = batches[1] + [record | {"source": "e"} for record in batches[4]] + batches[5]
    kept[1], _ = check_batch(
        index_directory, "b1", replacement, kept[0], overwrite=True, **settings
    )
    for removed in (None, 1, 0):
        if removed is not None:
            assert cli("index", "remove", index_directory, f"b{removed}").exit_status == 0
            kept[removed] = []
        earlier = [record for batch in kept for record in batch]
        check_batch(index_directory, "probe", probe, earlier, update_index=False, **settings)


def test_segment_count_is_bounded_for_any_batch_sizes():
    rng = random.Random(0)
    for sizes in (
        [1] * 1000,
        [2**-n for n in range(60)],
        [rng.paretovariate(1) for _ in range(300)],
    ):
        plans, built_size = [], 0
        for size in sizes:
            plans = compaction.plan_merges([*plans, compaction.SegmentPlan(1, size, 1)], 10**9)
            built_size += sum(plan.size for plan in plans if plan.existing_index is None)
            plans = [plan._replace(existing_index=0) for plan in plans]
            assert len(plans) <= compaction.MAX_SEGMENT_COUNT
        assert sum(plan.batch_count for plan in plans) == len(sizes)
        assert built_size < 10 * sum(sizes)

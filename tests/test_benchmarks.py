"""The benchmarks' own arithmetic. Nothing here depends on how long anything takes."""

import random
import sys
from argparse import Namespace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from samples import generate_text, take_first_words, write_jsonl

from benchmarks.chart import render_speed_chart
from benchmarks.dry_run import ShufflePlan
from benchmarks.projection import format_projection
from benchmarks.score import Score, Scorer
from benchmarks.timing import Measurements, ResourceUsage, measure_interleaved
from benchmarks.tools import Command
from benchmarks.workers import compute_serial_fraction


def compute_trigrams(text):
    words = text.split()
    return set(zip(words, words[1:], words[2:], strict=False))


def test_wrong_drops_equal_brute_force(tmp_path):
    rng, passages = random.Random(0), [generate_text(seed, 6) for seed in range(25)]
    texts = [" ".join(rng.choices(passages, k=rng.randint(1, 4))) for _ in range(300)]
    write_jsonl(tmp_path / "source/a.jsonl", texts)
    is_dropped = np.array([rng.random() < 0.8 for _ in texts])
    survivors = [compute_trigrams(texts[index]) for index in np.flatnonzero(~is_dropped)]
    dropped = [compute_trigrams(texts[index]) for index in np.flatnonzero(is_dropped)]
    expected = sum(
        all(2 * len(trigrams & other) < len(trigrams) for other in survivors)
        for trigrams in dropped
    )
    assert 0 < Scorer(tmp_path).count_wrong_drops(is_dropped) == expected < len(dropped)


def test_score_counts_remaining_duplicates_and_wrong_drops(tmp_path):
    texts = [
        generate_text(1),
        take_first_words(generate_text(1), 40),
        generate_text(2),
        "yes",
        "Yes",
        "no",
    ]
    write_jsonl(tmp_path / "corpus/source/a.jsonl", texts)
    dropped = {("source", f"a-{row}") for row in (2, 4, 5)}
    assert Scorer(tmp_path / "corpus").compute_score(dropped, tmp_path) == Score(
        3, remaining_duplicates=1, wrong_drops=2
    )


def test_commands_are_interleaved_after_a_warm_up(tmp_path):
    def create_factory(name):
        code = f"open({str(tmp_path / 'log')!r}, 'a').write({name!r})"
        return lambda _: Command([sys.executable, "-S", "-c", code])

    arguments = Namespace(rounds=2, memory_state="as-left", no_warm_up=False)
    measurements = measure_interleaved(
        {name: create_factory(name) for name in "abc"},
        arguments,
        tmp_path,
        single_round_names=["c"],
    )
    assert (tmp_path / "log").read_text() == "ba" + "abc" + "ba"
    assert [len(measurement.rounds) for measurement in measurements.values()] == [2, 2, 1]


def test_ratios_are_paired_by_round():
    def create_measurements(*wall_times):
        return Measurements(
            [ResourceUsage(wall_seconds, 0, 0) for wall_seconds in wall_times], Path()
        )

    assert create_measurements(2, 40, 9).compute_time_ratio(create_measurements(1, 20, 1)) == 2
    assert compute_serial_fraction(1 / (0.1 + 0.9 / 4), worker_count=4) == pytest.approx(0.1)


def test_bars_are_in_proportion_to_speed():
    table = (
        "| Corpus | GB | undup s | Tuned rensa s |\n|---|\n| <a> & b | 1.0 | 2.0 | 8.0 |\n\nText"
    )
    chart = ElementTree.fromstring(render_speed_chart(table))
    _, fast, slow = (float(bar.get("width")) for bar in chart.findall("{*}rect"))
    assert fast / 4 == pytest.approx(slow, abs=0.1)


def test_committed_chart_is_drawn_from_the_table_of_peers():
    docs = Path(__file__).parents[1] / "docs"
    expected = render_speed_chart((docs / "benchmarks.md").read_text("utf-8"))
    assert (docs / "images/speed.svg").read_text("utf-8") == expected


def test_projection_bounds_each_stage_by_its_work_and_span():
    stages = [
        {"name": "read", "task_count": 100, "task_seconds": 65, "span_seconds": 1},
        {"name": "verify-0", "task_count": 1, "task_seconds": 2, "span_seconds": 2},
        {"name": "verify-1", "task_count": 1, "task_seconds": 1, "span_seconds": 1},
    ]
    table = format_projection({"stages": stages, "seconds": {"sync": 5}}, 75, [64])
    assert "| `verify` | 2 | 3.00 | 3.00 |" in table
    assert "| Speed-up |  | 1.0 | 10.0 |" in table and "Serial fraction: 2.9%" in table


def test_dry_run_requests_grow_linearly_beyond_the_fan_in():
    def count_requests(task_count):
        plan = ShufflePlan("postings", task_count, task_count, task_count, 1, task_count << 28)
        return plan.count_requests(1 << 30)

    assert count_requests(1000) == (0, 1000, 1000 * 2001)
    merge_task_count, fan_in, request_count = count_requests(1_000_000)
    assert (merge_task_count, fan_in) == (750_000, 1000)
    assert request_count < 3 * 1000 * count_requests(1000)[2]

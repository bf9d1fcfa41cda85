"""Each instrument against plain Python sets, on small seeded corpora."""

import math
import random
import statistics
from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from undup.audit.calibration import CalibrationPool, NullPairSampler, compare_with_null
from undup.audit.dilution import compute_blind_band, compute_dilution
from undup.audit.document_frequency import PopulationSizes, build_frequency_index
from undup.audit.filter_chain import compute_filter_chain
from undup.audit.gates import DocumentCollection, FireCounts, score_pairs
from undup.audit.injection import InjectionExperiment, draw_distinct_pairs
from undup.audit.intervals import bootstrap_median, compute_poisson_bound
from undup.audit.nesting import compute_nesting
from undup.audit.ngrams import build_bigram_sets, build_word_sets, normalize_text
from undup.audit.scan import PAIRS_PER_BLOCK, scan_pairs
from undup.audit.unit_sets import UnitSets
from undup.config.audit_settings import FRAME_LEVELS, Framing, InjectionDesign, NullDesign

SEEDS = range(8)
UNITS = np.random.default_rng(0).integers(2**64, size=60, dtype=np.uint64).tolist()


def generate_sets(seed, count=40):
    """Return random unit sets and their sources. Every source has units of its own."""
    rng = random.Random(seed)
    source = sorted([0, 0, 1, 1, 2, 2, *rng.choices(range(3), (1, 3, 6), k=count - 6)])
    pools = [
        UNITS[:12] + UNITS[12 + 8 * source_index : 24 + 8 * source_index]
        for source_index in range(3)
    ]
    return [
        set(rng.sample(pools[source_index], rng.randrange(18))) for source_index in source
    ], source


def build_collection(sets, source):
    arrays = [np.array(list(units), np.uint64) for units in sets]
    return DocumentCollection.from_corpus(UnitSets.from_arrays(arrays), np.array(source, np.int32))


def compute_frame(sets, framing):
    counts = Counter(unit for units in sets for unit in units)
    return {
        unit
        for unit, count in counts.items()
        if count / len(sets) >= framing.share and count >= framing.minimum
    }


def select_members(sets, source, requested_source):
    return [units for units, name in zip(sets, source, strict=True) if name == requested_source]


def compute_dice(left, right):
    return 2 * len(left & right) / (len(left) + len(right)) if left or right else 0


@pytest.mark.parametrize("seed", SEEDS)
def test_nesting_and_dilution_match_python_sets(seed):
    sets, source = generate_sets(seed)
    framing, index = Framing(0.25, 1 + seed % 3), build_collection(sets, source).frequency_index
    corpus_frame = compute_frame(sets, framing)
    for source_index in range(3):
        members = select_members(sets, source, source_index)
        source_frame = compute_frame(members, framing)
        others = [units for units, other in zip(sets, source, strict=True) if other != source_index]
        confined = set().union(*members) - set().union(*others)
        nesting = compute_nesting(index, framing).to_row(source_index)
        assert (nesting["corpus_only"], nesting["source_only"]) == (
            len(corpus_frame - source_frame),
            len(source_frame - corpus_frame),
        )
        dilution = compute_dilution(index.frequencies, framing).to_row(source_index)
        assert dilution["confined"] == len(confined)
        assert dilution["confined_hidden"] == len(confined & source_frame - corpus_frame)
        assert (dilution["largest_error"] or 0) < 1e-12


@pytest.mark.parametrize("seed", SEEDS)
def test_cross_source_pair_is_filtered_by_both_frames(seed):
    sets, source = generate_sets(seed)
    framing, pairs = Framing(0.4), list(combinations(range(len(sets)), 2))
    frames = [
        compute_frame(select_members(sets, source, source_index), framing)
        for source_index in range(3)
    ]
    scores = score_pairs(build_collection(sets, source), *np.array(pairs).T, framing)
    assert scores.dice.tolist() == [compute_dice(sets[left], sets[right]) for left, right in pairs]
    residues = [
        sets[left] & sets[right] - frames[source[left]] - frames[source[right]]
        for left, right in pairs
    ]
    assert scores.residues[FRAME_LEVELS.index("source")].tolist() == [
        len(units) for units in residues
    ]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("sampling", ["affected", "source"])
def test_injection_matches_set_union_and_recount(seed, sampling):
    sets, source = generate_sets(seed)
    framing, register, prevalence = Framing(0.3), set(UNITS[9:14] + UNITS[50:56]), 0.1 * (seed + 3)
    design = InjectionDesign(framings=(framing,), dices=(0.3,), corpus_control=False)
    start = source.index(2)
    members = build_collection(sets, source).select_documents(np.arange(start, len(sets)))
    experiment = InjectionExperiment(members, np.array(list(register), np.uint64), design)
    injection = experiment.inject_register(prevalence)
    scores = experiment.score_sample(injection, sampling, np.random.default_rng(seed))[framing]

    carriers = round(prevalence * (len(sets) - start))
    injected = [
        units | register if document < carriers else units
        for document, units in enumerate(sets[start:])
    ]
    frames = {
        "none": set(),
        "corpus": compute_frame(sets[:start] + injected, framing),
        "source": compute_frame(injected, framing),
    }
    pool = carriers if sampling == "affected" else len(injected)
    pairs = zip(*draw_distinct_pairs(pool, design.pairs, np.random.default_rng(seed)), strict=True)
    eligible = [
        (injected[left], injected[right])
        for left, right in pairs
        if compute_dice(injected[left], injected[right]) >= 0.3
    ]
    for residue in (1, 4, 9):
        fires = [
            sum(len(left & right - frame) >= residue for left, right in eligible)
            for frame in frames.values()
        ]
        assert scores.count_fires_by_residue(0.3, [residue]) == [
            FireCounts(design.pairs, len(eligible), *fires)
        ]


@pytest.mark.parametrize("seed", SEEDS)
def test_scan_finds_every_eligible_pair(seed):
    sets, source = generate_sets(seed)
    min_dice = (0.3, 0.5, 0.7)[seed % 3]
    actual = scan_pairs(build_collection(sets, source).sets, min_dice, None, 1)
    pairs = combinations(range(len(sets)), 2)
    assert sorted(zip(*actual, strict=True)) == [
        (left, right) for left, right in pairs if compute_dice(sets[left], sets[right]) >= min_dice
    ]


def test_scan_continues_after_full_block():
    count = math.isqrt(3 * PAIRS_PER_BLOCK)
    first, second = scan_pairs(build_word_sets(["a b c"] * count, 3), 0.5, None, 1)
    assert len(np.unique(first * count + second)) == len(first) == math.comb(count, 2)


def test_scan_shortcut_misses_six_copies():
    def count_pairs(copies, max_frequency):
        return len(scan_pairs(build_word_sets(["a b c d"] * copies, 3), 0.5, max_frequency, 1)[0])

    assert (count_pairs(5, 5), count_pairs(6, 5), count_pairs(6, None)) == (10, 0, 15)


def test_bigrams_use_casefolded_text_with_single_spaces():
    sets = build_bigram_sets(
        [normalize_text(text) for text in (" Aß\t\n b ", "ass b", "x", "", "😀\ud800😀")]
    )
    assert sets.sizes.tolist() == [4, 4, 0, 0, 2]
    assert sets[0].tolist() == sets[1].tolist()


def test_sample_frequencies_scale_to_population():
    sets = build_word_sets(["a b c", "x y z", "a b c", "a b c"], 3)
    index = build_frequency_index(
        sets, np.array([0, 0, 1, 1], np.int32), PopulationSizes(np.array([100, 10]), 110)
    )
    counts = index.look_up_units(sets.units[:2], np.array([0, 1], np.int32))
    assert (counts.in_source.tolist(), counts.in_corpus.tolist()) == ([50, 0], [60, 50])


def test_blind_band_accounts_for_minimum_frequency():
    sizes = PopulationSizes(np.array([200, 99_800, 0]), 100_000)
    assert compute_blind_band(sizes, 0, Framing(0.001, 8)) == {
        "critical": 0.5,
        "from": 0.04,
        "below": 0.5,
    }
    assert set(compute_blind_band(sizes, 2, Framing(0.001, 8)).values()) == {None}


def test_fire_rates_can_be_undefined_or_negative():
    assert FireCounts(0, 0, 0, 0, 0).to_row()["pass_fraction"] is None
    assert FireCounts(9, 0, 0, 0, 0).to_row()["eligible_rate"] is None
    assert FireCounts(9, 4, 4, 1, 3).to_row()["eligible_rate"] == -0.5


def test_inflation_is_inverse_of_null_survival():
    residual_sizes, fires = np.array([5, 30] * 200), (np.array([0, 1]), np.array([2, 3]))
    design = NullDesign(floors=(1, 10, 99))
    rows = compute_filter_chain(
        residual_sizes, np.arange(400), fires, design, np.random.default_rng(0)
    )
    assert [row["one_sided"] for row in rows] == [2, 1, 0]
    assert [row["inflation"] for row in rows] == [1, pytest.approx(4, rel=0.05), None]
    assert rows[1]["matched"] == pytest.approx(1 / rows[1]["inflation"])


@pytest.mark.parametrize("seed", SEEDS)
def test_bootstrap_matches_explicit_resampling(seed):
    rng = np.random.default_rng(seed)
    scores, group = rng.integers(50, 101, 30) / 100, np.arange(30, dtype=np.int32) % 7
    interval = bootstrap_median(scores, group, 200, np.random.default_rng(1))
    weights = np.random.default_rng(1).multinomial(7, [1 / 7] * 7, 200)
    medians = [statistics.median_high(np.repeat(scores, times[group])) for times in weights]
    expected = np.percentile(medians, [2.5, 50, 97.5])
    assert [interval[key] for key in ("low", "median", "high")] == pytest.approx(expected)


def test_poisson_bound_handles_zero_and_large_counts():
    assert compute_poisson_bound(0, 0.05) == pytest.approx(-math.log(0.05))
    assert compute_poisson_bound(10**6, 0.025) == pytest.approx(10**6 + 1_960, abs=3)


def test_ties_lower_below_median_but_not_rank():
    nulls = np.array([[1.0, 1.0], [1.0, 1.0], [np.nan, 0.0]])
    assert compare_with_null(np.ones(3), nulls) == {"references": 2, "below_median": 0, "rank": 0.5}


@pytest.mark.parametrize("relation", ["control", "class"])
def test_null_pairs_match_length_and_relation(relation):
    rng = np.random.default_rng(0)
    lengths, source = rng.integers(100, 400, 600), rng.integers(6, size=600, dtype=np.int32)
    pool = CalibrationPool(
        UnitSets.from_arrays([np.array(UNITS, np.uint64)] * 600), lengths, source // 2, source
    )
    sampler = NullPairSampler(pool, relation, NullDesign(), rng)

    def is_related(left, right):
        return (
            source[left] == source[right]
            if relation == "class"
            else source[left] // 2 != source[right] // 2
        )

    first, second = sampler.draw_references()
    assert len(first) == 150 and is_related(first, second).all() and (first != second).all()
    assert (abs(lengths[first] - lengths[second]) <= 0.2 * lengths[[first, second]].max(0)).all()
    nulls, (left, right) = sampler.draw_nulls(first, second), np.repeat([first, second], 8, axis=1)
    for name in ("anchored", "marginal", "marginal_enforced"):
        replacements = nulls[name][1]
        assert (
            (replacements != left)
            & (replacements != right)
            & (abs(lengths[replacements] - lengths[right]) <= 0.2 * lengths[right] + 1e-9)
        ).all()
    assert is_related(*nulls["anchored"]).all() and is_related(*nulls["marginal_enforced"]).all()
    assert is_related(*nulls["marginal"]).all() == (relation == "class")

import random

import numpy as np
import pytest

from undup.report.alignment import align_pair


def align_lists(tokens, keeper_tokens):
    return align_pair(np.array(tokens, np.uint32), np.array(keeper_tokens, np.uint32))


def generate_tokens(generator, count, vocabulary_size):
    return [generator.randrange(vocabulary_size) for _ in range(count)]


@pytest.mark.parametrize("vocabulary_size", [1, 2, 5, 1000])
def test_changes_transform_document_into_keeper(vocabulary_size):
    generator = random.Random(vocabulary_size)
    for _ in range(300):
        keeper = generate_tokens(generator, generator.choice([0, 1, 5, 40, 300]), vocabulary_size)
        document = keeper[generator.randint(0, len(keeper) // 2) :]
        for _ in range(generator.randrange(8)):
            index = generator.randint(0, len(document))
            replacement = generate_tokens(
                generator, generator.choice([0, 1, 9]), vocabulary_size + 1
            )
            document[index : index + generator.choice([0, 1, 9])] = replacement
        result, position = [], 0
        for start, stop, keeper_start, keeper_stop in align_lists(
            document, keeper
        ).changes.tolist():
            assert start >= position
            result += document[position:start]
            assert len(result) == keeper_start
            result += keeper[keeper_start:keeper_stop]
            position = stop
        assert result + document[position:] == keeper


@pytest.mark.parametrize("vocabulary_size", [3, 30, 1000])
def test_substitutions_are_the_only_changes(vocabulary_size):
    generator = random.Random(0)
    for _ in range(100):
        keeper = generate_tokens(generator, 400, vocabulary_size)
        indices = sorted(generator.sample(range(0, 400, 13), 6))
        document = [5000 if index in indices else token for index, token in enumerate(keeper)]
        expected = [[index, index + 1] * 2 for index in indices]
        assert align_lists(document, keeper).changes.tolist() == expected


def test_substitution_is_found_although_keeper_has_its_ngrams_elsewhere():
    keeper = [*range(20), 100, *range(20, 40), 18, 19, 200, 20, 21]
    document = [200 if token == 100 else token for token in keeper]
    alignment = align_lists(document, keeper)
    assert alignment.changes.tolist() == [[20, 21, 20, 21]]
    assert not alignment.is_moved.any()


@pytest.mark.parametrize("length", [2, 500])
def test_shared_first_and_last_tokens_are_aligned(length):
    keeper = [98, *range(200, 200 + length), *range(20), *range(800, 800 + length), 99]
    changes = align_lists([98, *range(20), 100, 99], keeper).changes
    assert changes.tolist() == [[1, 1, 1, 1 + length], [21, 22, 21 + length, 21 + 2 * length]]


def test_excerpt_aligns_consecutively_despite_earlier_occurrence_of_its_start():
    excerpt = [*range(30)]
    keeper = [0, 1, 2, *range(100, 600), *excerpt, *range(600, 900), 29]
    assert align_lists(excerpt, keeper).changes.tolist() == [[0, 0, 0, 503], [30, 30, 533, 834]]


def test_chance_match_inside_replaced_passage_is_discarded():
    document = [*range(20), *range(100, 110), 999, *range(110, 120), *range(20, 40)]
    keeper = [*range(20), *range(200, 210), 999, *range(210, 220), *range(20, 40)]
    assert align_lists(document, keeper).changes.tolist() == [[20, 41, 20, 41]]


def test_reordered_passage_is_moved_on_both_sides():
    alignment = align_lists([*range(30, 40), 100, *range(30)], [*range(40)])
    assert np.flatnonzero(alignment.is_moved).tolist() == [*range(10)]
    assert np.flatnonzero(alignment.is_keeper_moved).tolist() == [*range(30, 40)]

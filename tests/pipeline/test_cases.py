"""Cases that pin the rule, each a whole search under the default settings."""

import random
from datetime import datetime, timedelta
from itertools import accumulate, islice, product

import pytest
from text_search import deduplicate_texts

from undup.config.rule import Rule

VOCABULARY = ["".join(letters) for letters in islice(product("bcdfghklmnprvz", repeat=4), 20_000)]
ZIPF_WEIGHTS = list(accumulate(1 / (rank + 10) for rank in range(len(VOCABULARY))))

each_position = pytest.mark.parametrize("position", [0, 0.5, 1], ids=["start", "middle", "end"])


@pytest.fixture
def rng():
    return random.Random(0)


@pytest.fixture
def generate_words(rng):
    return lambda count=300: rng.choices(VOCABULARY, cum_weights=ZIPF_WEIGHTS, k=count)


def find_drops(documents, sources=None, **settings):
    """Each dropped document's keeper."""
    texts = [text if isinstance(text, str) else " ".join(text) for text in documents]
    dropped = deduplicate_texts(texts, sources, Rule(**settings)).dropped
    return dict(zip(dropped.document.tolist(), dropped.keeper.tolist(), strict=True))


def insert_payload(template, position, payload):
    index = int(len(template) * position)
    return template[:index] + payload + template[index:]


def replace_words(rng, words, rate):
    return [rng.choice(VOCABULARY) if rng.random() < rate else word for word in words]


def test_first_of_three_copies_is_kept(generate_words):
    assert find_drops([generate_words()] * 3, ["b", "a", "c"]) == {1: 0, 2: 0}


def test_excerpt_is_dropped_in_either_order(generate_words):
    original = generate_words(1000)
    assert find_drops([original[400:600], original]) == {0: 1}
    assert find_drops([original, original[400:600]]) == {1: 0}


def test_sentence_is_dropped_for_its_book(generate_words):
    book = generate_words(500_000)
    assert find_drops([book[333_333 : 333_333 + 15], book]) == {0: 1}


@pytest.mark.parametrize("length", [302, 1000])
def test_threshold_is_inclusive(generate_words, length):
    keeper = generate_words(length)
    enough, too_few = keeper[:227] + generate_words(75), keeper[:226] + generate_words(76)
    assert find_drops([keeper, enough], guard="off") == {1: 0}
    assert find_drops([keeper, too_few], guard="off") == {}
    assert find_drops([keeper, enough, too_few], guard="off") == {1: 0}


@each_position
@pytest.mark.parametrize(("length", "expected"), [(1, {1: 0}), (11, {1: 0}), (12, {}), (70, {})])
def test_only_long_added_passage_keeps_a_document(generate_words, position, length, expected):
    before, text, after = generate_words(100), generate_words(), generate_words(100)
    keeper = (before if position else []) + text + ([] if position else after)
    assert find_drops([keeper, insert_payload(text, position, generate_words(length))]) == expected


def test_sliding_windows_are_dropped_only_for_containing_keepers(generate_words):
    text = generate_words(1500)
    dropped = find_drops([text[20 * index : 20 * index + 300] for index in range(60)], guard="off")
    assert dropped
    for window, keeper in dropped.items():
        assert keeper not in dropped
        assert 20 * abs(window - keeper) <= 298 / 4


def test_chinese_text_with_one_changed_character_is_dropped(rng):
    text = "".join(chr(rng.randrange(0x4E00, 0x5A00)) for _ in range(500))
    assert find_drops([text, text[:250] + "龍" + text[251:]]) == {1: 0}


def test_distinct_arabic_texts_are_kept(rng):
    letters = "ابتثجحخدذرزسشصضطظعغفقكلمنهوي"
    one, other = (["".join(rng.choices(letters, k=4)) for _ in range(300)] for _ in range(2))
    assert find_drops([one, other, one]) == {2: 0}


def test_tiny_texts_are_dropped_only_as_copies():
    assert find_drops(["yes", "no", "Yes", "", "  ", "!!!"]) == {2: 0}


def test_shared_header_does_not_outweigh_dna_sequence(rng, generate_words):
    header = generate_words(50)
    assert find_drops([[*header, "".join(rng.choices("ACGT", k=5000))] for _ in range(2)]) == {}


def test_random_digit_sequences_are_kept(rng):
    assert find_drops([rng.choices("0123456789", k=3000) for _ in range(2)]) == {}


@pytest.mark.parametrize(("heading_words", "columns"), [(1, 4), (2, 1), (6, 2)])
def test_tables_with_equal_headings_are_kept(rng, generate_words, heading_words, columns):
    top, headings = generate_words(30), [generate_words(heading_words) for _ in range(30)]

    def build_row(heading):
        return heading + [str(rng.randrange(10_000)) for _ in range(columns)]

    assert (
        find_drops(
            [top + [w for heading in headings for w in build_row(heading)] for _ in range(5)]
        )
        == {}
    )


def test_only_copy_of_two_texts_is_dropped(generate_words):
    """Ids play no part: the search never sees them."""
    one, other = generate_words(), generate_words()
    assert find_drops([one, other, one]) == {2: 0}


@each_position
def test_template_family_is_kept_except_copies(generate_words, position):
    template = generate_words(200)
    documents = [insert_payload(template, position, generate_words(20)) for _ in range(50)]
    assert find_drops([*documents, documents[7]]) == {50: 7}


def test_small_source_template_is_kept_except_under_corpus_guard(generate_words):
    template = generate_words(200)
    documents = [template + generate_words(20) for _ in range(50)]
    documents += [documents[7], *(generate_words(12) for _ in range(100_000))]
    sources = ["small"] * 51 + ["large"] * 100_000
    assert find_drops(documents, sources) == {50: 7}
    assert find_drops(documents, sources, guard="corpus") == dict.fromkeys(range(1, 51), 0)


@each_position
@pytest.mark.parametrize("vocabulary", [5, 100, 20_000])
def test_six_different_words_keep_a_document(rng, generate_words, position, vocabulary):
    text = generate_words()
    payloads = {tuple(rng.choices(VOCABULARY[:vocabulary], k=6)) for _ in range(300)}
    assert (
        find_drops([insert_payload(text, position, list(payload)) for payload in sorted(payloads)])
        == {}
    )


@pytest.mark.parametrize("vocabulary", [3, 30, 20_000])
@pytest.mark.parametrize("size", [10, 300])
def test_filled_forms_are_kept(rng, generate_words, vocabulary, size):
    lines, values = [generate_words(50) for _ in range(6)], VOCABULARY[:vocabulary]
    forms = [[w for line in lines for w in line + rng.choices(values, k=2)] for _ in range(size)]
    assert find_drops(forms) == {}


@each_position
@pytest.mark.parametrize("form", ["What is {} times {}? {}", "{} x {} = {}", "Q: {} * {} A: {}"])
@pytest.mark.parametrize("largest", [21, 1000])
def test_multiplications_are_kept(rng, generate_words, position, form, largest):
    prompt, span = generate_words(150), largest - 2
    factors = [
        (2 + index // span, 2 + index % span) for index in rng.sample(range(span * span), 300)
    ]
    sums = [form.format(x, y, x * y).split() for x, y in factors]
    assert find_drops([insert_payload(prompt, position, payload) for payload in sums]) == {}


@each_position
@pytest.mark.parametrize("form", ["e{0}", "e{0} f{0}", "English: e{0} French: f{0}"])
def test_one_word_translations_are_kept(generate_words, position, form):
    prompt = generate_words(150)
    assert (
        find_drops(
            [
                insert_payload(prompt, position, form.format(word).split())
                for word in VOCABULARY[:300]
            ]
        )
        == {}
    )


@each_position
def test_binary_puzzles_are_kept(rng, generate_words, position):
    prompt = generate_words(150)
    assert (
        find_drops([insert_payload(prompt, position, rng.choices("01", k=36)) for _ in range(300)])
        == {}
    )


@each_position
@pytest.mark.parametrize("size", [2, 3, 7, 8, 10])
def test_questions_on_one_passage_are_kept_for_any_family_size(generate_words, position, size):
    passage = generate_words(150)
    documents = [insert_payload(passage, position, generate_words(8)) for _ in range(size)]
    assert find_drops(documents) == {}
    assert (
        find_drops([*documents, *(generate_words(12) for _ in range(100))], frame_share=0.5) == {}
    )


def test_whitespace_padding_does_not_raise_rank(generate_words):
    text = generate_words()
    assert find_drops([(" " * 20).join(text), text + generate_words(80)]) == {0: 1}


@each_position
@pytest.mark.parametrize("size", [2, 7, 8, 300])
def test_documents_with_another_number_are_kept(generate_words, position, size):
    text = generate_words(900)
    assert find_drops([insert_payload(text, position, [str(n)]) for n in range(size)]) == {}


@pytest.mark.parametrize("size", [2, 7, 8, 30])
def test_term_replaced_throughout_keeps_a_document(generate_words, size):
    lines = [generate_words(100) for _ in range(4)]
    terms = [f"x{word}" for word in VOCABULARY[:size]]
    assert find_drops([[w for line in lines for w in (*line, term)] for term in terms]) == {}


def test_widespread_instruction_keeps_a_document(generate_words):
    instructions = [generate_words(6) for _ in range(5)]
    passages, ending = [generate_words(100) for _ in range(40)], generate_words(7)
    documents = [[*start, *passage] for start in instructions for passage in passages]
    assert find_drops(documents + [passage + ending for passage in passages]) == {}


def test_one_common_word_at_each_end_is_not_another_site(generate_words):
    header, footer = generate_words(4), generate_words(4)
    documents = [
        [*header, platform, *body, platform, *footer]
        for body in [generate_words(80) for _ in range(20)]
        for platform in ("linux", "windows")
    ]
    assert find_drops(documents) == {}


def test_replaced_subject_keeps_a_document_that_uses_it_elsewhere(generate_words):
    body = [word for _ in range(20) for word in (*generate_words(10), "packet")]
    first, second = generate_words(10), generate_words(10)
    assert find_drops([[*first, term, *second, term, *body] for term in ("error", "packet")]) == {}
    assert find_drops([[*first, term, *second, term, *body] for term in ("pakket", "packet")])


@pytest.mark.parametrize("size", [2, 3, 7, 8, 10, 30])
def test_multiple_choice_answers_are_kept(rng, generate_words, size):
    questions, options = [generate_words(30) for _ in range(12)], generate_words(4)
    answer_sheets = [rng.choices(options, k=len(questions)) for _ in range(size)]
    documents = [
        [
            word
            for question, answer in zip(questions, sheet, strict=True)
            for word in (*question, answer)
        ]
        for sheet in answer_sheets
    ]
    assert find_drops(documents) == {}


@each_position
@pytest.mark.parametrize("negation", ["not", "nicht", "не", "不"])
def test_negation_keeps_a_document(generate_words, position, negation):
    first, text, last = generate_words(1), generate_words(), generate_words(1)
    negated = first + insert_payload(text, position, [negation]) + last
    assert find_drops([first + text + last, negated]) == {}


def test_sequences_of_three_symbols_are_kept(rng):
    assert find_drops([rng.choices(["-1", "0", "1"], k=1000 + n) for n in range(5)]) == {}
    assert find_drops([rng.choices("xyz", k=1000 + n) for n in range(5)]) == {}


@pytest.mark.parametrize("length", [60, 300, 2000])
@pytest.mark.parametrize("replacements", [["alpha", "beta", "gamma"], ["typo"] * 3])
@pytest.mark.parametrize("order", [1, -1], ids=["edited_last", "edited_first"])
def test_prose_with_scattered_replacements_is_dropped(generate_words, length, replacements, order):
    text = generate_words(length)
    edited = list(text)
    edited[length // 6 :: length // 3] = replacements
    assert find_drops([text, edited][::order]) == {1: 0}


def test_story_with_new_headline_and_three_corrections_is_dropped(generate_words):
    story = generate_words()
    corrected = list(story)
    corrected[50::100] = ["alpha", "beta", "gamma"]
    assert find_drops([generate_words(8) + story, generate_words(8) + corrected]) == {1: 0}


@pytest.mark.parametrize("size", [7, 8])
def test_short_insertions_are_dropped_on_both_sides_of_frame_min(generate_words, size):
    text = generate_words()
    documents = [insert_payload(text, (n + 1) / 10, generate_words(10)) for n in range(size)]
    # An insertion at a position that no anchor of the keeper spans cannot be told from a slot.
    assert len(find_drops(documents)) >= size - 2


@each_position
@pytest.mark.parametrize("size", [2, 7, 8, 30])
@pytest.mark.parametrize(
    "form", ["%Y-%m-%d %H:%M:%S", "%B %d", "%b %d, %Y", "%a, %d %b %Y %H:%M GMT", "%I:%M %p"]
)
def test_timestamp_variants_are_dropped(rng, generate_words, position, size, form):
    page = generate_words()
    times = [datetime(2020, 1, 1) + timedelta(seconds=rng.randrange(10**8)) for _ in range(size)]
    assert (
        len(find_drops([insert_payload(page, position, t.strftime(form).split()) for t in times]))
        == size - 1
    )


def test_lightly_edited_copies_are_dropped(rng, generate_words):
    text = generate_words()
    assert len(find_drops([replace_words(rng, text, 0.01) for _ in range(300)])) >= 0.85 * 300


@pytest.mark.parametrize("original", ["first", "last", "absent"])
def test_heavily_edited_copies_are_dropped(rng, generate_words, original):
    documents = []
    for text in (generate_words() for _ in range(50)):
        family = [replace_words(rng, text, 0.03) for _ in range(10)]
        if original != "absent":
            family[0 if original == "first" else -1] = text
        documents += family
    assert len(find_drops(documents)) >= 0.8 * 500


@pytest.mark.parametrize("sites", [2, 7, 8, 20])
def test_page_on_many_sites_is_kept_once(generate_words, sites):
    chrome, pages = (
        [(generate_words(9), generate_words(9)) for _ in range(sites)],
        [generate_words() for _ in range(40)],
    )
    documents = [header + page + footer for header, footer in chrome for page in pages]
    assert sorted(find_drops(documents)) == list(range(40, 40 * sites))


def test_truncations_are_dropped(generate_words):
    text = generate_words()
    assert find_drops([text[: 30 * index] for index in range(1, 11)]) == dict.fromkeys(range(9), 9)


def test_strict_guard_drops_edits_but_not_revisions(rng, generate_words):
    text = generate_words()
    documents = [
        text,
        text[:100] + text[101:],
        text[:200] + generate_words(5) + text[200:280],
        text[50:150],
    ]
    assert find_drops(documents, guard="strict") == {1: 0, 3: 0}
    assert len(find_drops(documents)) == 3

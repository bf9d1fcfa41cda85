"""Which documents count as containing an item."""

import random
import re
import string
import textwrap

import pytest
from contamination_samples import (
    ANSWER,
    QUESTION,
    decontaminate,
    embed_text,
    embed_texts,
    find_pairs,
)
from reference_contamination import find_matches
from samples import generate_text

import undup
from undup.config.rule import TokenizerOptions
from undup.decontamination.sequences import OPERATORS, tokenize_strings

CODE = '''def scale_rows(rows: List[float], max_value: float) -> List[float]:
    """Scale rows so that the largest doesn't exceed max_value.
    >>> scale_rows([1.5, 3.0, 4.5], 9.0)
    [3.0, 6.0, 9.0]
    """'''
INSTRUCTION = "Read the problem below with care, think step by step, and then give one number. "
CHOICES = ["Helium", "Carbon dioxide", "Nitrogen", "Argon"]
MULTIPLE_CHOICE = {"question": "Which gas fills most of the air?", "choices": CHOICES, "answer": 2}
LISTING = "Which gas fills most of the air?\nA. Helium\nB. Carbon dioxide\nC. Nitrogen\nD. Argon\n"


def generate_case(seed):
    """Return documents and questions from so few words that their n-grams often coincide."""
    rng = random.Random(seed)
    vocabulary = generate_text(seed, rng.choice([4, 12, 300])).split()

    def draw_words(max_count):
        return rng.choices(vocabulary, k=rng.randint(0, max_count))

    def edit_words(words):
        words = list(words)
        for _ in range(rng.choice([0, 0, 1, 2, 4])):
            start = rng.randint(0, len(words))
            words[start : start + rng.randint(0, 2)] = draw_words(rng.choice([1, 1, 30]))
        return words

    prefixes = [[], draw_words(5), draw_words(20)][: rng.randint(1, 3)]
    items = [rng.choice(prefixes) + draw_words(40) for _ in range(rng.choice([1, 2, 5, 25]))]
    items[0] += rng.choices(vocabulary, k=3)
    items += [edit_words(rng.choice(items)) for _ in range(rng.choice([0, 0, 4]))]
    documents = []
    for _ in range(30):
        parts = [edit_words(rng.choice(items)) for _ in range(rng.randint(0, 2))]
        parts += [draw_words(30) for _ in range(rng.randint(0, 3))]
        documents.append([word for part in rng.sample(parts, len(parts)) for word in part])
    middle = len(items[0]) // 2  # An item across two documents is in neither.
    documents += [items[0][:middle], items[0][middle:], *items[:3]]
    return [" ".join(words) for words in documents], [" ".join(words) for words in items]


@pytest.mark.parametrize("seed", range(60))
def test_matches_equal_reference(seed):
    documents, questions = generate_case(seed)
    rule = {"threshold": (0.75, 0.5, 0.7, 1.0)[seed % 4], "min_shared": (8, 4, 12)[seed % 3]}
    result = decontaminate(documents, questions, max_matches=1000, **rule)
    expected_scores, expected_short_items = find_matches(documents, questions, **rule)
    markers, items = result.decisions.to_pylist(), result.items.to_pylist()
    assert {(row["row"], row["item"]): row["score"] for row in markers} == expected_scores
    assert [row["item"] for row in items if row["too_short"]] == expected_short_items
    assert set((~result.keep).nonzero()[0]) == {row for row, _ in expected_scores} != set()


@pytest.mark.parametrize("question", [QUESTION, CODE], ids=["prose", "code"])
def test_reformatted_item_is_found(question):
    passages = [
        question.upper(),
        textwrap.indent(textwrap.fill(question, 25), "> "),
        textwrap.indent(textwrap.fill(question, 25), " * | "),
        re.sub(r"[^\w\s]", "", question),
        re.sub(r"[^\w\s]", " ", question),
        question.translate(str.maketrans("", "", string.punctuation)),
        question.replace("'", "’").replace(" ", "\u00a0"),
        question.replace("largest", "biggest").replace("pump", "hose"),
    ]
    assert not decontaminate(embed_texts(passages), [question]).keep.any()


def test_scattered_ngrams_are_no_match():
    words = QUESTION.split()
    pieces = (" ".join(words[start : start + 8]) for start in range(0, len(words), 6))
    assert find_pairs([" ".join(embed_texts(pieces)), " ".join(words[:18])], [QUESTION]) == []


def test_span_is_the_passage_in_characters():
    document = f"Ünïcödé 😀 {generate_text(1, 50_000)} {QUESTION} {ANSWER}"
    [marker] = decontaminate([document], [QUESTION]).decisions.to_pylist()
    assert (document[marker["start"] : marker["stop"]], marker["score"]) == (QUESTION, 1.0)


@pytest.mark.parametrize("item_count", [2, 3, 50])
def test_shared_instruction_is_no_evidence(item_count):
    instruction = INSTRUCTION + generate_text(99, 200) + " "
    questions = [generate_text(seed, 12) for seed in range(item_count)]
    passages = [instruction, instruction + QUESTION, instruction + questions[0], questions[1]]
    items = [instruction + question for question in questions]
    assert find_pairs([*embed_texts(passages), instruction], items) == [(2, 0), (3, 1)]


def test_templated_item_matches_only_with_its_own_values():
    template = "What is the remainder when the number {} is divided by {} and then doubled?"
    items = [template.format(100 + index, 7 + index) for index in range(30)]
    passages = [items[4], template.format(104, 12), template.format(999, 11)]
    assert find_pairs(embed_texts(passages), items) == [(0, 4)]


def test_templated_formula_matches_without_punctuation_but_not_with_another_operator():
    template = "Find all real numbers $x$ for which $x^2 + {}x = {}$ holds."
    items = [template.format(10 + index, 500 + index) for index in range(30)]
    passages = [re.sub(r"[^\w\s]", "", items[4]), items[4].replace("+", "<")]
    assert find_pairs(embed_texts(passages), items) == [(0, 4)]


def test_item_in_several_benchmarks_is_not_shared_text():
    against = {name: [QUESTION] * 3 for name in "abc"}
    result = undup.decontaminate([embed_text(QUESTION.replace("pump", "hose"))], against=against)
    assert result.decisions["benchmark"].to_pylist() == list("aaabbbccc")


def test_short_item_matches_only_a_whole_document_or_turn():
    items = [{"question": "What is 2+2?", "answer": "4"}, {"question": QUESTION}, {"question": ""}]
    texts = ["> WHAT IS 2 + 2", "What is 2+2?\n4", "What is 2*2?", embed_text("What is 2+2?"), ""]
    result = decontaminate(texts, items)
    assert result.keep.tolist() == [False, False, True, True, True]
    assert result.decisions["has_answer"].to_pylist() == [False, True]
    assert result.items["too_short"].to_pylist() == [True, False, True]
    turns = [{"role": "user", "content": "What is 2+2?"}, {"role": "assistant", "content": "Four"}]
    assert find_pairs([{"messages": turns}], items) == [(0, 0)]


def test_every_turn_of_a_chat_is_searched():
    def build_chat(position):
        contents = [generate_text(seed, 20) for seed in range(5)]
        contents[position] += f" {QUESTION}"
        roles = ["system", "user", "assistant", "user", "assistant"]
        return {
            "messages": [{"role": r, "content": c} for r, c in zip(roles, contents, strict=True)]
        }

    assert find_pairs([*map(build_chat, range(5))], [QUESTION]) == [(row, 0) for row in range(5)]


def test_short_question_is_identified_by_its_choices():
    passages = [
        LISTING,
        f"{MULTIPLE_CHOICE['question']} (1) Helium (2) Carbon dioxide (3) Nitrogen (4) Argon",
        f"{MULTIPLE_CHOICE['question']}\n- " + "\n- ".join(CHOICES),
        f"{MULTIPLE_CHOICE['question']} A. Steam B. Smoke C. Neon D. Ozone",
    ]
    assert find_pairs(embed_texts(passages), [MULTIPLE_CHOICE]) == [(0, 0), (1, 0), (2, 0)]


def test_question_that_many_items_ask_is_no_evidence():
    question = "Which one of the following statements about the matter in hand is true?"
    items = [{"question": question, "choices": generate_text(seed, 4).split()} for seed in range(9)]
    passages = [question, f"{question} {generate_text(50, 4)}", f"{question} {generate_text(3, 4)}"]
    assert find_pairs([*embed_texts(passages), question], items) == [(2, 3)]


@pytest.mark.parametrize(
    ("item", "passage", "expected"),
    [
        ({"question": QUESTION, "answer": ANSWER}, QUESTION, False),
        ({"question": QUESTION, "answer": ANSWER}, f"{QUESTION} Solution: {ANSWER}", True),
        ({"question": QUESTION, "answer": 47}, f"{QUESTION} After 47 hours.", True),
        ({"question": QUESTION, "answer": 19}, f"{QUESTION} After 47 hours.", False),
        ({"question": QUESTION, "answers": ["47", "two days"]}, f"{QUESTION} Two days.", True),
        (MULTIPLE_CHOICE, LISTING, False),
        (MULTIPLE_CHOICE, f"{LISTING}Answer: C", True),
        (MULTIPLE_CHOICE, f"{LISTING}Answer: B", False),
        (MULTIPLE_CHOICE, f"{LISTING}It is nitrogen.", True),
    ],
)
def test_marker_says_whether_the_answer_is_present(item, passage, expected):
    markers = decontaminate([embed_text(passage), embed_text(ANSWER, 1)], [item]).decisions
    assert markers["has_answer"].to_pylist() == [expected]


def test_generic_item_drops_only_conclusive_matches():
    notice = "All rights reserved, and no part of this page may be copied without permission."
    documents = [*embed_texts([notice] * 21), notice]
    result = decontaminate(documents, [notice, QUESTION])
    assert result.kept_rows.tolist() == list(range(21))
    assert result.items["generic"].to_pylist() == [True, False]
    assert not decontaminate(documents, [notice], max_matches=21).keep.any()


def test_widely_leaked_item_is_not_generic():
    items = [{"question": QUESTION, "answer": ANSWER}]
    for documents in ([embed_text(QUESTION)] * 200, embed_texts([f"{QUESTION} {ANSWER}"] * 200)):
        assert not decontaminate(documents, items).keep.any()


def test_han_item_needs_twice_the_tokens():
    question = (
        "一个水池有两根进水管，甲管单独注满需要六小时，乙管单独注满需要四小时，同时打开需要多久？"
    )
    short_question = "中华人民共和国的首都是哪里"
    passages = [
        f"今天的作业：{question.replace('，', ', ').replace('六', '八')}请回答",
        short_question,
    ]
    result = decontaminate(embed_texts(passages), [question, short_question])
    assert result.keep.tolist() == [False, True]
    assert result.items["too_short"].to_pylist() == [False, True]


def test_strip_markup_finds_highlighted_text():
    html = "<p>" + " ".join(f'<span class="k">{word}</span>' for word in QUESTION.split()) + "</p>"
    result = decontaminate([html], [QUESTION], strip_markup=True)
    assert result.decisions.select(["start", "stop"]).to_pylist() == [
        {"start": 0, "stop": len(QUESTION)}
    ]


def test_all_operators_and_no_other_symbols_are_matched():
    sequences = tokenize_strings([OPERATORS, "> $ | ~ ( ) [ ] { } € →"], TokenizerOptions())
    assert sequences.get_lengths().tolist() == [15, 0]

"""Templates and their document counts, against substring search."""

import random
from itertools import combinations

import numpy as np
import pytest
from audit_corpora import casefold_text, generate_mixed_corpus, get_distinct_texts
from samples import generate_text
from text_search import index_texts

from undup.audit.passage_frequency import MATCHES_PER_BLOCK, match_passages
from undup.config.rule import TokenizerOptions
from undup.engine.executors.local_executor import LocalExecutor
from undup.schemas.texts import Texts
from undup.text.tokenizer import tokenize_texts

BACKGROUND = [("big", generate_text(seed, 20)) for seed in range(1000, 1600)]


def count_containing(texts, passage):
    return sum(f" {casefold_text(passage)} " in f" {text} " for text in texts)


def get_quote(template):
    return "".join(segment for segment, _ in template["passage"])


def match_texts(executor, documents, passages, seed_length):
    """`documents` and `passages` are (source, text) pairs."""
    sources, texts = zip(*documents, strict=True)
    index = index_texts(executor, texts, sources)
    batch = tokenize_texts(Texts.from_strings([text for _, text in passages]), TokenizerOptions())
    tokens = [batch.get_tokens(passage) for passage in range(len(passages))]
    passage_sources = [index.metadata.source_names.index(source) for source, _ in passages]
    return match_passages(executor, index, tokens, np.array(passage_sources, np.int32), seed_length)


@pytest.mark.parametrize("task_memory_bytes", [20_000, 1 << 28])
@pytest.mark.parametrize("seed", range(4))
def test_match_passages_counts_every_range_like_substring_search(seed, task_memory_bytes):
    rng, seed_length = random.Random(seed), 2 + seed
    documents = [
        (rng.choice("ab"), " ".join(rng.choices("xy", k=rng.randrange(40)))) for _ in range(150)
    ]
    passages = [*documents[:5], ("a", "x " * 12), ("b", "x")]
    histograms = match_texts(LocalExecutor(2, task_memory_bytes), documents, passages, seed_length)
    for (source, passage), histogram in zip(passages, histograms, strict=True):
        words, texts = passage.split(), get_distinct_texts(documents, source)
        positions = np.arange(len(words) + 1)
        counts = histogram.count_documents(positions, positions)
        for start, stop in combinations(positions, 2):
            if stop - start >= seed_length:
                assert counts[start, stop] == count_containing(texts, " ".join(words[start:stop]))


def test_match_passages_continues_after_full_block():
    passages = [("a", "x y z")] * 600
    documents = [("a", f"x y z {index}") for index in range(2 * MATCHES_PER_BLOCK // 600)]
    histograms = match_texts(LocalExecutor(), documents, passages, 3)
    counts = {int(item.count_documents(np.array([0]), np.array([3]))[0, 0]) for item in histograms}
    assert counts == {len(documents)}


@pytest.mark.parametrize("seed", range(6))
def test_every_template_recurs_in_its_reported_number_of_documents(run_audit, seed):
    documents = generate_mixed_corpus(seed, 200)
    result, _ = run_audit(documents, "--frame-share", 0.08, "--frame-min", 3, "--pairs", 1)
    assert any(source["templates"] for source in result["sources"].values())
    for name, source in result["sources"].items():
        texts = get_distinct_texts(documents, name)
        for template in source["templates"]:
            assert template["quote_documents"] == count_containing(texts, get_quote(template))
            assert template["documents"] >= max(3, 0.08 * len(texts))
            assert template["prevalence"] == template["documents"] / len(texts)
            assert template["cut"] or template["documents"] == template["quote_documents"]


def test_chain_of_frequent_units_is_not_a_template(run_audit):
    words = generate_text(0, 30).split()
    units = [" ".join(words[start : start + 3]) for start in range(28)]
    documents = [("small", " ".join(words))]
    documents += [("small", f" {index} ".join(units)) for index in range(10)]
    result, page = run_audit(BACKGROUND + documents, "--frame-share", 0.05)
    small = result["sources"]["small"]
    assert small["words"]["nesting"]["source_only"] == 28
    assert small["templates"] == []
    assert "no long template was found" in page


def test_adjacent_templates_are_counted_separately(run_audit):
    header, footer = generate_text(0, 20), generate_text(1, 15)
    junction = " ".join(header.split()[-2:] + footer.split()[:2])
    documents = [("small", f"{header} {footer}")]
    documents += [("small", f"{header} {generate_text(seed, 30)}") for seed in range(10, 22)]
    documents += [("small", f"{generate_text(seed, 30)} {footer}") for seed in range(30, 39)]
    documents += [("small", f"{junction} {generate_text(seed, 40)}") for seed in range(40, 50)]
    result, _ = run_audit(BACKGROUND + documents, "--frame-share", 0.05)
    templates = result["sources"]["small"]["templates"]
    assert [(get_quote(item), item["documents"]) for item in templates] == [
        (header, 13),
        (footer, 10),
    ]


def test_truncated_quote_reports_both_counts_and_copies_count_once(run_audit):
    words = generate_text(0, 200).split()
    documents = [("small", " ".join([*words, str(index)])) for index in range(10)]
    documents += [("small", " ".join(words[:60]) + generate_text(seed, 300)) for seed in (1, 2)]
    result, page = run_audit(BACKGROUND + documents + documents[:3], "--frame-share", 0.05)
    [template] = result["sources"]["small"]["templates"]
    assert (template["words"], template["documents"], template["quote_documents"]) == (200, 10, 12)
    assert "All 200 words are in 10 of 12 distinct documents" in page
    assert "the quoted ones are in 12" in page


def test_repetitive_documents_give_one_bounded_template(run_audit):
    documents = [("small", "ha ho hi " * 5_000 + str(index)) for index in range(10)]
    result, _ = run_audit(BACKGROUND + documents, "--frame-share", 0.05)
    [template] = result["sources"]["small"]["templates"]
    assert (template["units"], template["documents"]) == (3, 10)
    assert template["words"] < 100

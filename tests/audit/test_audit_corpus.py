"""`undup audit` on users' corpora."""

from itertools import combinations

import numpy as np
import pytest
from audit_corpora import (
    casefold_text,
    compute_frame,
    count_units,
    extract_units,
    generate_mixed_corpus,
    get_distinct_texts,
    write_corpus,
)
from reference_tokenizer import tokenize_text
from samples import generate_text, read_tree
from text_search import index_texts, tokenize_corpus
from toy_pipeline import limit_cache

from undup.audit.frequency_table import build_frequency_table
from undup.audit.gates import DocumentCollection
from undup.audit.ngrams import build_word_sets
from undup.audit.page.flag_figures import render_fires_by_prevalence, render_induced_by_residue
from undup.config.audit_settings import Framing
from undup.config.rule import Rule
from undup.engine.executors.local_executor import LocalExecutor
from undup.join.decision import find_duplicates
from undup.schemas.annotations import CORPUS_BOILERPLATE

BANNER = "Sent from the <b>Harbour</b> Board & its </script> friends, who never answer any post"


def generate_minority_corpus(name="small"):
    """Half of a source of 40, beside 1,960 other documents, opens with a banner."""
    small = [
        (name, f"{BANNER if index % 2 else ''} {generate_text(index, 6)}") for index in range(40)
    ]
    return [("big", generate_text(index + 100, 20)) for index in range(1960)] + small


def unpack_rows(packed):
    return [dict(zip(packed["columns"], row, strict=True)) for row in packed["rows"]]


@pytest.mark.parametrize("seed", range(6))
def test_audit_counts_match_python_sets(run_audit, seed):
    documents, framing = generate_mixed_corpus(seed), ((0.01, 1), (0.1, 2), (0.2, 8))[seed % 3]
    result, _ = run_audit(
        documents, "--frame-share", framing[0], "--frame-min", framing[1], "--pairs", 5
    )
    all_texts = get_distinct_texts(documents)
    corpus_frame, in_corpus = compute_frame(all_texts, *framing), count_units(all_texts)
    for source, source_result in result["sources"].items():
        texts = get_distinct_texts(documents, source)
        source_frame, counts = compute_frame(texts, *framing), count_units(texts)
        confined = {unit for unit, count in counts.items() if count == in_corpus[unit]}
        nesting, dilution = source_result["words"]["nesting"], source_result["words"]["dilution"]
        assert source_result["share"] == len(texts) / len(all_texts)
        assert (nesting["source_only"], nesting["corpus_only"]) == (
            len(source_frame - corpus_frame),
            len(corpus_frame - source_frame),
        )
        assert (dilution["units"], dilution["confined"]) == (len(counts), len(confined))
        assert dilution["confined_hidden"] == len(confined & source_frame - corpus_frame)
        pairs = combinations([extract_units(text) for text in texts], 2)
        eligible = [
            left & right
            for left, right in pairs
            if left & right and 4 * len(left & right) >= len(left) + len(right)
        ]
        observed = source_result["flags"]["words"]["real"]
        assert observed["eligible"] == len(eligible)
        assert observed["fires_corpus"] == sum(
            len(shared - corpus_frame) >= 10 for shared in eligible
        )
        assert observed["fires_source"] == sum(
            len(shared - source_frame) >= 10 for shared in eligible
        )


@pytest.mark.parametrize("task_memory", [20_000, 1 << 28])
def test_frequency_table_matches_run_for_any_partitioning(task_memory):
    sources, texts = zip(*generate_mixed_corpus(1, 300), strict=True)
    executor, framing = LocalExecutor(2, task_memory), Framing(0.03, 4)
    rule = Rule(frame_share=0.03, frame_min=4, guard="off")
    index, sets = index_texts(executor, texts, sources), build_word_sets(texts, 3)
    table, run_executor = build_frequency_table(executor, index, framing, framing), LocalExecutor()
    _, evidence = find_duplicates(
        run_executor, *tokenize_corpus(run_executor, texts, sources, rule), rule
    )
    frequency_index = table.load_frequencies("all", sets.units)
    residual = DocumentCollection(
        sets, index.metadata.source_indices, frequency_index
    ).remove_frame("corpus", framing)
    annotations = evidence.read_annotations(run_executor, np.arange(len(texts)))
    assert residual.sizes.tolist() == [
        np.count_nonzero(row & CORPUS_BOILERPLATE == 0) for row in annotations
    ]
    assert 0 < len(residual.units) < len(sets.units)


def test_audit_reports_minority_template_and_induced_fires(run_audit):
    result, page = run_audit(generate_minority_corpus(), "--frame-share", 0.015)
    small, units = result["sources"]["small"], len(extract_units(" ".join(tokenize_text(BANNER))))
    assert small["blind_band"] == {"critical": pytest.approx(0.75), "from": 0.2, "below": 0.75}
    assert small["words"]["nesting"]["hidden_fraction"] == 1
    [template] = small["templates"]
    assert template["passage"] == [[BANNER, True]]
    assert (template["hidden_units"], template["prevalence"]) == (units, 0.5)
    assert template["reaches_residue"] and template["row"] in range(1961, 2000, 2)
    assert small["flags"]["words"]["real"]["induced"] == 20 * 19 // 2
    assert result["sources"]["big"]["words"]["nesting"]["hidden_fraction"] is None
    assert "misses templates in 1 of the 2 sources" in page

    planted = small["flags"]["words"]["planted"]
    certificate = planted["certificate"]
    assert certificate["agreements"] == len(certificate["cells"]["rows"])
    assert (
        certificate["brackets"][1]["last_hidden"],
        certificate["brackets"][1]["first_visible"],
    ) == (0.5, 1)
    ladder = [
        row
        for row in unpack_rows(planted["ladder"])
        if (row["frame_share"], row["dice"]) == (0.015, 0.5)
    ]
    assert {row["prevalence"] for row in ladder if row["eligible_rate"] == 1} >= {0.2, 0.3, 0.5}
    assert all(row["fires_source"] == row["eligible"] for row in ladder if 2 <= row["carriers"] < 8)


def test_audit_defaults_to_run_settings(run_audit, tmp_path):
    documents, config = generate_mixed_corpus(0, 20), tmp_path / "undup.toml"
    settings = run_audit(documents)[0]["settings"]
    assert (settings["frame_share"], settings["frame_min"]) == (Rule.frame_share, Rule.frame_min)
    config.write_text("frame-share = 0.2\nframe-min = 3\nthreshold = 0.9\n")
    settings = run_audit(documents, "--config", config, "--frame-min", 4)[0]["settings"]
    assert (settings["frame_share"], settings["frame_min"]) == (0.2, 4)


def test_sampling_is_labelled_and_leaves_exact_results_unchanged(run_audit):
    documents = generate_mixed_corpus(2, 200)
    unsampled, _ = run_audit(documents)
    result, page = run_audit(documents, "--sample", 10, "--max-sources", 1, "--seed", 3)
    assert [entry["words"] for entry in result["sources"].values()] == [
        entry["words"] for entry in unsampled["sources"].values()
    ]
    big, mid = result["sources"]["big"], result["sources"]["mid"]
    assert not big["words"]["sampled"] and "flags" not in mid
    assert all(part["sampled"] for part in (big["bigrams"], big["flags"], result["nulls"]))
    assert big["flags"]["documents"] == 10
    assert "Among 10 sampled documents" in page and "The largest 1 of 3" in page


def test_page_qualifies_claims_about_unsearched_sources(run_audit):
    _, page = run_audit(generate_minority_corpus(), "--frame-share", 0.1, "--max-sources", 1)
    assert "no long template was found in the 1 largest source" in page
    _, page = run_audit(generate_minority_corpus(), "--frame-min", 1000)
    assert "hidden at every prevalence tried" in page and "at undef" not in page


def test_register_option_sets_injected_text(run_audit):
    result, _ = run_audit(
        generate_minority_corpus(), "--register", "One two three four five", "--carriers", "first"
    )
    flags = result["sources"]["big"]["flags"]
    assert flags["words"]["planted"]["register_units"] == 3
    assert flags["bigrams"]["planted"]["register_units"] == len(
        extract_units("one two three four five", "bigrams")
    )


def test_output_is_independent_of_workers_and_spilling(run_audit, tmp_path):
    run_audit(generate_mixed_corpus(4), "--workers", 1, output_directory="one")
    with limit_cache(0):
        run_audit(generate_mixed_corpus(4), "--workers", 3, output_directory="three")
    assert read_tree(tmp_path / "one") == read_tree(tmp_path / "three")


def test_page_escapes_user_text(run_audit):
    _, page = run_audit(generate_minority_corpus("<img src=x>\u202e"), "--frame-share", 0.015)
    assert "&lt;b&gt;Harbour" in page and "&lt;img" in page
    assert "<b>Harbour" not in page and "<img" not in page and "\u202e" not in page
    assert page.count("</script>") == 1


@pytest.mark.parametrize(
    "documents",
    [
        [("a", "just one document")],
        [("a", "x"), ("a", "x"), ("b", ""), ("c", "y")],
        [("a", f"漢字の文章です{index} \ud800 نص عربي") for index in range(12)],
    ],
)
def test_audit_renders_page_for_tiny_corpora(run_audit, documents):
    result, page = run_audit(documents)
    assert result["distinct"] == len({casefold_text(text) for _, text in documents} - {""})
    assert (
        "misses no boilerplate" in page and "undef" in page and "nan" not in page.split("<body>")[1]
    )


def test_charts_omit_undefined_rates():
    ladder_row = {
        "frame_share": 0.05,
        "dice": 0.5,
        "eligible": 0,
        "fires_corpus": 0,
        "fires_source": 0,
    }
    cell = ladder_row | {
        "prevalence": 0.2,
        "sampling": "affected",
        "residue": 5,
        "eligible_rate": None,
    }
    planted = {
        "register_units": 27,
        "ladder": [cell, cell | {"prevalence": 0.5, "eligible": 3}],
        "grid": {"cells": [cell]},
        "certificate": {"brackets": [{"frame_share": 0.05, "critical": 0.3}]},
    }
    assert render_fires_by_prevalence("", planted, {"frame_share": 0.05}).count("<circle") == 2
    assert "<circle" not in render_induced_by_residue("", planted, {"prevalence": 0.2})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "give one of"),
        (("CORPUS", "--selftest"), "give one of"),
        (("CORPUS",), "-o OUT"),
        (("CORPUS", "-o", "OUT", "--sample", 0), "sample"),
        (("CORPUS", "-o", "OUT", "--register", "too short"), "register"),
        (("BLANK", "-o", "OUT"), "no document has any words"),
    ],
)
def test_audit_rejects_invalid_arguments(cli, tmp_path, arguments, cause):
    paths = {
        "CORPUS": write_corpus(tmp_path / "a", generate_mixed_corpus(0, 5)),
        "BLANK": write_corpus(tmp_path / "b", [("a", " ")]),
        "OUT": tmp_path / "out",
    }
    cli_result = cli("audit", *(paths.get(argument, argument) for argument in arguments))
    assert cli_result.exit_status == 2 and cause in cli_result.stderr
    assert not (tmp_path / "out" / "audit.json").exists()

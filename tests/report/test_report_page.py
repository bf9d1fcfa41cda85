import random
import re
import shutil
from dataclasses import replace

import pytest
from samples import generate_text
from small_runs import get_spans, parse_page_data, replace_word, write_corpus

import undup
from undup.errors import UndupError
from undup.report import cards, evidence
from undup.report.axes import Axis, fit_scale
from undup.report.charts import Bar, ChartRow, Dot, Series, render_plot, render_row_chart
from undup.report.folding import SEGMENT_NAME
from undup.report.markup import render_tag
from undup.report.number_formats import format_percent


def test_segments_are_labelled():
    record = {"question": generate_text(1, 20), "answer": generate_text(2, 30)}
    result = undup.dedup([record, record], text_field=["question", "answer"])
    (pair,) = parse_page_data(result.report())["pairs"]
    spans = [(flags, text.strip()) for flags, text in get_spans(pair["document"])]
    assert spans == [
        (SEGMENT_NAME, "question"),
        (0, generate_text(1, 20)),
        (SEGMENT_NAME, "answer (exact)"),
        (0, generate_text(2, 30)),
    ]


@pytest.mark.parametrize("letters", ["abcdefgh", "<\x01\x02\x03", "𠀀𠀁𠀂𠀃𠀄𠀅𠀆𠀇𠀈"])
def test_page_data_respects_size_limit_in_any_encoding(monkeypatch, letters):
    monkeypatch.setattr(cards, "MAX_DATA_BYTES", 220_000)
    generator = random.Random(0)
    texts = [
        " ".join("".join(generator.choices(letters, k=9)) for _ in range(900)) for _ in range(20)
    ]
    page = undup.dedup(texts * 2, sources=[*map(str, range(40))], guard="off", ngram=12).report()
    assert len(parse_page_data(page)["pairs"]) == 20
    assert len(re.search('id="data">.*?</script>', page, re.DOTALL)[0].encode()) <= 220_000


@pytest.mark.parametrize("field", ["containment", "jaccard", "novel_words", "kind", "keeper"])
def test_report_raises_if_decision_contradicts_text(monkeypatch, field):
    def build_reversed_cards(self, pairs, verdict):
        return build_cards(self, replace(pairs, **{field: getattr(pairs, field)[::-1]}), verdict)

    build_cards = evidence.SampleEvidence._build_cards
    monkeypatch.setattr(evidence.SampleEvidence, "_build_cards", build_reversed_cards)
    texts = [
        generate_text(1),
        generate_text(1),
        generate_text(2),
        replace_word(generate_text(2), 50, "changed"),
    ]
    with pytest.raises(UndupError, match="does not follow from its text"):
        undup.dedup(texts).report()


def test_copy_is_rechecked_with_settings_of_its_representative(tmp_path):
    half = f"{generate_text(1, 60)} {generate_text(2, 40)}"
    config = tmp_path / "undup.toml"
    config.write_text("[sources.loose]\nthreshold = 0.5\nguard = 'off'\n")
    result = undup.dedup(
        [generate_text(1, 200), half, half], sources=["a", "loose", "b"], config=config
    )
    assert [pair["kind"] for pair in parse_page_data(result.report())["pairs"]] == ["overlap"] * 2


def test_charts_count_whole_run():
    keeper = generate_text(1, 400).split()
    drops = [
        " ".join(keeper[: 2 + index]) + " " + generate_text(index, 100 - index)
        for index in (76, 79, 80, 90, 100)
    ]
    result = undup.dedup([" ".join(keeper), *drops], sources=["a", *"bbbba"], guard="off")
    page = re.sub("<[^>]*>", " ", result.report(per_source=1)).split()
    page = " ".join(page)
    assert "4 drops (80.0%) went to a keeper in another source" in page
    assert "Source 0.8 0.85 0.9 0.95 1.0 b 2 3 3 4 4 All sources 2 3 3 4 4" in page
    assert "55.2% → 100%" in page


def test_report_command_rebuilds_page_or_resamples(tmp_path, cli):
    output_directory = tmp_path / "out"
    cli("run", write_corpus(tmp_path / "corpus"), "-o", output_directory)
    page = output_directory / "report.html"
    first = page.read_bytes()
    page.unlink()
    assert cli("report", output_directory).exit_status == 0
    assert page.read_bytes() == first
    assert cli("report", output_directory, "--per-source", 100).exit_status == 0
    assert len(parse_page_data(page.read_text("utf-8"))["pairs"]) == 7 + 19
    assert cli("report", output_directory, "--per-source", 0).exit_status == 2
    assert cli("report", tmp_path).exit_status == 2


def test_render_tag_escapes_plain_strings():
    assert (
        render_tag("a", "<b>", render_tag("i", "&"), title='"')
        == '<a title="&quot;">&lt;b&gt;<i>&amp;</i></a>'
    )
    assert render_tag("p", render_tag("i") + "<b>") == "<p>&lt;i&gt;&lt;/i&gt;&lt;b&gt;</p>"


def test_format_percent_never_rounds_to_zero_or_one():
    fractions = [None, 0, 1e-9, 0.5, 1 - 1e-9, 1]
    assert [*map(format_percent, fractions)] == ["undef", "0%", "<0.1%", "50.0%", ">99.9%", "100%"]


@pytest.mark.parametrize("values", [[], [0], [3], [-7, 0.2], [1e-7, 3e-7], [5, 10**9]])
@pytest.mark.parametrize("is_logarithmic", [False, True])
def test_fit_scale_covers_values(values, is_logarithmic):
    scale = fit_scale(Axis(is_logarithmic=is_logarithmic), values)
    assert 2 <= len(scale.ticks) <= 7
    assert all(
        scale.minimum <= value <= scale.maximum
        for value in values
        if value > 0 or not is_logarithmic
    )


def test_undefined_values_are_not_drawn():
    line = render_plot([Series("s", [(0, 1), (1, None), (2, 3), (3, 4)])], Axis(), Axis())
    assert (line.count("<circle"), re.search("<g.*</g>", line)[0].count("<line")) == (3, 1)
    assert not re.search(
        "<rect|<circle", render_row_chart([ChartRow("r", [Bar(0, None), Dot(None)])], Axis())
    )


def test_report_command_rejects_modified_markers(tmp_path, cli):
    output_directory = tmp_path / "out"
    cli("run", write_corpus(tmp_path / "corpus"), "-o", output_directory)
    first, markers = (output_directory / "report.html").read_bytes(), output_directory / "markers"
    shutil.copy(markers / "books/books.jsonl.parquet", markers / "news/news.jsonl.parquet")
    cli_result = cli("report", output_directory, "--seed", 1)
    assert (cli_result.exit_status, (output_directory / "report.html").read_bytes()) == (1, first)
    assert "undup verify" in cli_result.stderr

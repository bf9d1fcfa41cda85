"""The study against its reference values, and the selftest against broken instruments."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from samples import read_tree
from shared_data import get_shared_corpus

from undup.audit import (
    calibration,
    dilution,
    document_frequency,
    intervals,
    nesting,
    ngrams,
    selftest,
    unit_sets,
)
from undup.audit.study.books import BOOK_IDS, read_books
from undup.audit.study.command import run_study_command
from undup.audit.study.reference import compare_with_reference, format_measured

DOCS = Path(__file__).parents[2] / "docs" / "audit.md"


@pytest.fixture(scope="module")
def study_output(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("study")
    return run_study_command(
        str(get_shared_corpus("books")), str(output_directory), 0
    ), output_directory


@pytest.fixture
def books(tmp_path):
    """Twenty tiny books, saved as on Windows, with a manifest."""
    text = "Title\n\n*** START OF X\n\nProduced by X\n\nOne\n two.\n \nThree.\n*** END OF X\n"
    data = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
    names = [
        f"pg{book_id}_{language}.txt"
        for language, book_ids in BOOK_IDS.items()
        for book_id in book_ids
    ]
    for name in names:
        (tmp_path / name).write_bytes(data)
    digest = hashlib.sha256(data).hexdigest()
    (tmp_path / "SHA256SUMS").write_text("".join(f"{digest} *{name}\r\n" for name in names))
    return tmp_path


def test_study_values_are_within_tolerance(study_output):
    rows = study_output[0]["reference"]
    assert len(rows) == 26
    assert [row for row in rows if not row["within"]] == []


def test_comparison_detects_value_out_of_tolerance(study_output):
    result = study_output[0]
    rows = compare_with_reference(result | {"frames": result["frames"] | {"documents": 14_000}})
    assert [row["quantity"] for row in rows if not row["within"]] == ["Documents A"]


def test_study_controls_fire_and_are_calibrated(study_output):
    controls = study_output[0]["registers"]["communities"]["en"]["words"]["copy_controls"]
    assert len(controls) == 6
    assert all(row["fires_corpus"] and row["fires_source"] for row in controls)
    assert all(
        run["calibration"]["controls_calibrated"] for run in study_output[0]["nulls"]["runs"]
    )


def test_study_output_is_deterministic(study_output, cli, tmp_path):
    assert cli("audit", "--study", get_shared_corpus("books"), "-o", tmp_path).exit_status == 0
    assert read_tree(tmp_path) == read_tree(study_output[1])
    assert json.loads(read_tree(tmp_path)["audit.json"])["subject"] == "study"


def test_docs_match_unsampled_study_values(study_output):
    """Sampled values are excluded, because they depend on the version of NumPy's generator."""
    for row in study_output[0]["reference"][:9]:
        line = f"| {row['quantity']} | {row['published']} | {format_measured(row)} |"
        assert line in DOCS.read_text("utf-8")


def test_read_books_splits_paragraphs_between_markers(books):
    assert [book.paragraphs for book in read_books(books)] == [["One two.", "Three."]] * 20


def remove_manifest_entry(path):
    manifest = path.with_name("SHA256SUMS")
    lines = manifest.read_text().splitlines(keepends=True)
    manifest.write_text("".join(line for line in lines if path.name not in line))


@pytest.mark.parametrize(
    ("name", "corrupt_file", "cause"),
    [
        ("pg84_en.txt", lambda path: path.write_text("changed"), "does not match"),
        ("pg2229_de.txt", Path.unlink, "cannot be read"),
        ("pg1012_it.txt", remove_manifest_entry, "has no entry"),
        ("pg5_en.txt", lambda path: shutil.copy(path.with_name("pg84_en.txt"), path), "no entry"),
        ("SHA256SUMS", Path.unlink, "cannot be read"),
        ("SHA256SUMS", lambda path: path.write_text("nonsense"), "line 1"),
    ],
)
def test_study_rejects_unverified_book_by_name(cli, books, name, corrupt_file, cause):
    corrupt_file(books / name)
    cli_result = cli("audit", "--study", books, "-o", books / "out")
    assert cli_result.exit_status == 2
    assert name in cli_result.stderr and cause in cli_result.stderr
    assert not (books / "out").exists()


def test_study_rejects_unused_settings(cli, books):
    cli_result = cli("audit", "--study", books, "--frame-share", "0.2")
    assert cli_result.exit_status == 2 and "its own settings" in cli_result.stderr


def test_selftest_passes(cli):
    cli_result = cli("audit", "--selftest")
    assert cli_result.exit_status == 0 and "FAIL" not in cli_result.stdout


compute_frame_thresholds = document_frequency.compute_frame_thresholds
compare_with_null = calibration.compare_with_null
compute_poisson_bound = intervals.compute_poisson_bound
build_ngram_sets = ngrams.build_ngram_sets


@pytest.mark.parametrize(
    ("target", "name", "replacement", "description"),
    [
        (
            document_frequency,
            "compute_frame_thresholds",
            lambda framing, sizes: compute_frame_thresholds(framing, sizes) + 1,
            "One document in 20",
        ),
        (
            document_frequency.UnitFrequencies,
            "is_hidden",
            document_frequency.UnitFrequencies.is_in_source_frame,
            "A pool equal",
        ),
        (
            nesting,
            "compute_nesting",
            lambda *_: nesting.NestingCounts(0, *np.zeros((2, 10), int)),
            "is hidden",
        ),
        (dilution, "is_confined", lambda frequencies: frequencies.in_source > 0, "not confined"),
        (
            ngrams,
            "build_ngram_sets",
            lambda *arguments: build_ngram_sets(*arguments[:3], 2),
            "Two words",
        ),
        (
            unit_sets,
            "compute_dice",
            lambda overlap, size_sum: overlap / np.maximum(size_sum - overlap, 1),
            "Dice is 1",
        ),
        (
            selftest,
            "compute_rate",
            lambda numerator, denominator: numerator / (denominator or 1),
            "undefined",
        ),
        (
            intervals,
            "compute_poisson_bound",
            lambda count, probability: compute_poisson_bound(count - 1, probability),
            "Poisson",
        ),
        (
            calibration,
            "compare_with_null",
            lambda scores, nulls: compare_with_null(scores, nulls + 0.5),
            "unbiased",
        ),
        (
            calibration,
            "compare_with_null",
            lambda scores, nulls: compare_with_null(scores, nulls - nulls.mean()),
            "is detected",
        ),
    ],
)
def test_selftest_fails_on_broken_instrument(
    cli, monkeypatch, target, name, replacement, description
):
    monkeypatch.setattr(target, name, replacement)
    cli_result = cli("audit", "--selftest")
    assert cli_result.exit_status == 1
    assert any(
        line.startswith("FAIL") and description in line for line in cli_result.stdout.splitlines()
    )

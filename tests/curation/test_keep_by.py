import json
import random
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
from samples import generate_text, take_first_words, write_jsonl

import undup
from undup.config.rule import Rule
from undup.corpus.records.sort_values import ValueType, parse_sort_values

TEXT = generate_text(1)
MOMENT = "2024-03-25T14:05:00"


def parse_value(text, notation=None):
    texts = pa.array([text], pa.large_string())
    values = parse_sort_values(texts, np.ones(1, bool), notation)
    return ValueType(values.types[0]), values.major[0] + values.minor[0]


def find_kept_value(values, option="value:desc"):
    records = [{"text": TEXT, "value": value} for value in values]
    [row] = undup.dedup(records, keep_by=option).kept_rows
    return values[row]


@pytest.mark.parametrize(
    ("text", "notation", "expected"),
    [
        *[
            (text, None, "2024-03-25")
            for text in (
                *("2024-03-25", "2024/3/25", "25.03.2024", "3/25/2024", "25-Mar-2024"),
                *("March 25th, 2024", "Monday, 25 March 2024", "2024年3月25日", " 25. 3. 2024 "),
                *("2024-03-25 12:00 AM", "03/25/24"),
            )
        ],
        *[
            (text, None, MOMENT)
            for text in (
                *(MOMENT, "2024-03-25 14:05", "2024-03-25T19:35:00.000+05:30"),
                *("2024-03-25T14:05:00Z", "Mon, 25 Mar 2024 09:05:00 -0500"),
                *("Mon Mar 25 14:05:00 +0000 2024", "Mar 25, 2024 at 2:05 p.m."),
                *("3/25/2024 10:05:00 AM EDT", "Mon Mar 25 2024 15:05:00 GMT+0100 (CET)"),
            )
        ],
        ("2024-03-25T14:05:00.25", None, f"{MOMENT}.25"),
        ("2024-03", None, "2024-03-01"),
        ("Sept 1850", None, "1850-09-01"),
        ("02/02/2024", None, "2024-02-02"),
        ("01/02/2024", "dmy", "2024-02-01"),
        ("01/02/2024", "mdy", "2024-01-02"),
        ("01/02/03", "ymd", "2001-02-03"),
        ("2024-01-02", "dmy", "2024-01-02"),
        ("20240102", "ymd", "2024-01-02"),
        ("2024", "ymd", "2024-01-01"),
    ],
)
def test_dates_are_parsed(text, notation, expected):
    seconds = (datetime.fromisoformat(expected) - datetime.min + timedelta(1)).total_seconds()
    assert parse_value(text, notation) == (ValueType.DATE, seconds)


@pytest.mark.parametrize(
    ("text", "notation", "expected"),
    [
        *[(" +1.5 ", None, 1.5), ("-2E3", None, -2000), (".5", None, 0.5), ("-inf", None, -np.inf)],
        *[("0,75", None, 0.75), ("0,125", None, 0.125), ("1,234.5", None, 1234.5)],
        *[("1.234,5", None, 1234.5), ("1\xa0234", None, 1234), ("1,234,567", None, 1234567)],
        *[("85%", None, 0.85), ("\u22123", None, -3), ("True", None, 1)],
        *[("1,234", "decimal-point", 1234), ("1,234", "decimal-comma", 1.234)],
        ("1.234", "decimal-comma", 1234),
    ],
)
def test_numbers_are_parsed(text, notation, expected):
    assert parse_value(text, notation)[1] == expected


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        (ValueType.MISSING, ["", " ", "NaN", "N/A", "null"]),
        (ValueType.AMBIGUOUS_DATE, ["01/02/2024", "1.2.2024 10:00", "25/03/24"]),
        (ValueType.AMBIGUOUS_NUMBER, ["1,234"]),
        (
            ValueType.INVALID,
            ["high", "May", "3 May", "2024-02-30", "2024-13-01", "1,2,3,4", "12:30"],
        ),
        (ValueType.INVALID, ["2024-01-01 25:00", "2024-01-01 10:00 XYZ", "2024-01-01 10:001"]),
    ],
)
def test_other_values_are_classified(expected, texts):
    assert [parse_value(text)[0] for text in texts] == [expected] * len(texts)


@pytest.mark.parametrize(
    ("values", "option", "expected"),
    [
        ([None, 9, 10, "2"], "value:desc", 10),
        ([None, 9, 10, "2"], "value:asc", "2"),
        ([float("nan"), -1.5], "value:desc", -1.5),
        ([2**62, 2**62 + 1], "value:desc", 2**62 + 1),
        ([f"{MOMENT}.000000001", f"{MOMENT}.000000002"], "value:desc", f"{MOMENT}.000000002"),
        (["01/02/2024", "02/01/2024"], "value:desc:mdy", "02/01/2024"),
        ([date(2023, 5, 1), datetime(2024, 1, 2, tzinfo=UTC)], "value:asc", date(2023, 5, 1)),
    ],
)
def test_best_copy_is_kept(values, option, expected):
    assert find_kept_value(values, option) == find_kept_value(values[::-1], option) == expected


@pytest.mark.parametrize(
    ("values", "option", "message"),
    [
        (["25/12/2023", "01/02/2024"], "value:desc", "row 1: value is '01/02/2024'.*desc:dmy"),
        ([3, "2024-01-01"], "value:desc", "one type.*row 0: value is '3'.*row 1"),
        (["1.234", "0,5"], "value:desc", "'1.234', which is ambiguous.*decimal-comma"),
        ([1, "high"], "value:desc", "'high', which is not a number or a date"),
        ([1, 2], "score:desc", "No record has a value in the field 'score'"),
        ([1, 2], "value", "use FIELD:desc"),
        ([1, 2], "value:desc:iso", "use FIELD:desc"),
    ],
)
def test_invalid_values_raise_input_error(values, option, message):
    with pytest.raises(undup.InputError, match=message):
        find_kept_value(values, option)


def test_field_that_would_be_compared_does_not_separate_copies():
    records = [{"question": TEXT, "answer": "4", "stars": stars} for stars in (2, 5, 3)]
    assert undup.dedup(records).keep.all()
    assert undup.dedup(records, keep_by="stars:desc").kept_rows.tolist() == [1]


@pytest.mark.parametrize("extension", ["csv", "parquet", "jsonl"])
def test_file_formats_and_later_commands(cli, tmp_path, extension):
    times = pd.to_datetime(["2024-01-02", None, "2024-02-01"], utc=True)
    frame = pd.DataFrame({"id": [*"abc"], "text": TEXT, "Date": times.tz_convert("Asia/Tokyo")})
    path, output = tmp_path / f"a.{extension}", tmp_path / "out"
    if extension == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        getattr(frame, f"to_{extension}")(path, index=False)
    assert cli("run", path, "-o", output, "--keep-by", "date:desc").exit_status == 0
    assert pq.read_table(output / "clusters.parquet")["id"].to_pylist() == ["c"]
    for arguments in (["verify"], ["report"], ["apply"], ["explain", "a"]):
        assert cli(arguments[0], output, *arguments[1:]).exit_status == 0
    assert json.loads((output / "summary.json").read_text())["reading"]["keep_by"] == ["date:desc"]


@pytest.mark.parametrize("seed", range(8))
def test_decisions_equal_the_reference(cli, tmp_path, seed):
    generator, count = random.Random(seed), 40
    sources = [name for name in ("a", "b", "old") for _ in range(count)]
    texts = [
        take_first_words(generate_text(generator.randrange(12)), generator.choice([30, 80, 90, 95]))
        for _ in sources
    ]
    texts[-count + 3 :] = map(generate_text, range(100, 97 + count))
    scores = [generator.choice([None, -1, 0.5, 2]) for _ in sources]
    days = [generator.choice([None, *range(730_000, 730_400, 50)]) for _ in sources]
    records = [
        {"text": text, "meta": {"score": score}}
        | ({"date": date.fromordinal(day).strftime("%d %b %Y")} if day else {})
        for text, score, day in zip(texts, scores, days, strict=True)
    ]
    for start, name in zip((0, count, 2 * count), ("in/a", "in/b", "old"), strict=True):
        write_jsonl(tmp_path / name / "part.jsonl", records[start : start + count])
    prefer = ("b",) if seed % 2 else ()
    result = undup.run(
        tmp_path / "in",
        tmp_path / "out",
        reference=tmp_path / "old",
        prefer=prefer,
        keep_by=["meta.score:desc", "date:asc"],
    )
    arguments = texts, sources, Rule(prefer=prefer), range(2 * count, 3 * count)
    expected = reference.deduplicate_corpus(*arguments, keep_by=[(scores, "desc"), (days, "asc")])
    assert np.flatnonzero(~result.keep).tolist() == sorted(expected.dropped)
    assert expected.dropped.keys() != reference.deduplicate_corpus(*arguments).dropped.keys()
    assert cli("verify", tmp_path / "out").exit_status == 0

"""Labels whose values are equal but whose structure differs, and labels in Arrow maps."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import generate_text

import undup

TEXT = generate_text(1)


@pytest.mark.parametrize("convert", [list, pa.Table.from_pylist])
@pytest.mark.parametrize(
    "labels",
    [
        [[[0], [1]], [[0, 1]], [[0, 1], []], [[], [0, 1]]],
        [[[[0]], [[1]]], [[[0], [1]]]],
        [[None, 1], [1, None], [1]],
        [["", "a"], ["a", ""], ["a"]],
        [[{"a": 1}, {"b": 2}], [{"a": 1, "b": 2}]],
        [{"a": {"b": 1}, "c": 2}, {"a": {"b": 1, "c": 2}}],
    ],
)
def test_labels_with_different_structure_are_distinct(labels, convert):
    records = [{"text": TEXT, "label": label} for label in labels * 2]
    expected = [True] * len(labels) + [False] * len(labels)
    assert undup.dedup(convert(records)).keep.tolist() == expected


@pytest.mark.parametrize("column", ["meta", "label"])
def test_parquet_map_equals_json_object(tmp_path, column):
    values = [{"label": 0}, {"label": 1}, None, {"label": 1}, {"label": 2}]
    maps = pa.array(values, pa.map_(pa.string(), pa.int64()))
    pq.write_table(pa.table({"text": [TEXT] * 5, column: maps}), tmp_path / "a.parquet")
    (tmp_path / "b.jsonl").write_text(f'{{"text": "{TEXT}", "{column}": {{"label": 2}}}}\n')
    result = undup.run([tmp_path / "a.parquet", tmp_path / "b.jsonl"], tmp_path / "out")
    assert result.keep.tolist() == [True, True, True, False, True, False]

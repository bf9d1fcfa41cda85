"""Reading documents from lists, Arrow objects and dataframes."""

import numpy as np
import pyarrow as pa
import pytest
from readers import SMALL_TASK_MEMORY, LoadedCorpus

from undup.config.reader_options import ReaderOptions
from undup.corpus.in_memory import open_in_memory
from undup.engine.executors.local_executor import LocalExecutor
from undup.errors import InputError

TEXTS = [f"text é {row} " * (row % 9) for row in range(60)]
TABLE = {"text": TEXTS, "id": list(range(60)), "set": ["a", "b"] * 30}


def load_data(data, sources=None, ids=None, **reader_options):
    return LoadedCorpus(
        open_in_memory(data, sources, ids, ReaderOptions(**reader_options)), SMALL_TASK_MEMORY
    )


def create_dataset_with_index_mapping():
    reversed_table = {name: values[::-1] for name, values in TABLE.items()}
    return (
        pytest.importorskip("datasets").Dataset.from_dict(reversed_table).select(range(59, -1, -1))
    )


TABLE_FACTORIES = {
    "dictionary": lambda: TABLE,
    "arrow": lambda: pa.concat_tables([pa.table(TABLE).slice(0, 7), pa.table(TABLE).slice(7)]),
    "batch": lambda: pa.record_batch(TABLE),
    "pandas": lambda: pytest.importorskip("pandas").DataFrame(TABLE, index=range(60, 0, -1)),
    "pandas objects": lambda: pytest.importorskip("pandas").DataFrame(TABLE, dtype=object),
    "pandas categories": lambda: pytest.importorskip("pandas").DataFrame(TABLE, dtype="category"),
    "polars": lambda: pytest.importorskip("polars").DataFrame(TABLE),
    "polars categories": lambda: pytest.importorskip("polars").DataFrame(
        TABLE, schema_overrides={"set": pytest.importorskip("polars").Categorical}
    ),
    "datasets": create_dataset_with_index_mapping,
}


@pytest.mark.parametrize("table_type", TABLE_FACTORIES)
def test_table_and_its_columns_yield_equal_documents(table_type):
    table = TABLE_FACTORIES[table_type]()
    for corpus in (load_data(table, "set"), load_data(table["text"], table["set"], table["id"])):
        assert corpus.texts == TEXTS
        assert (corpus.ids, corpus.sources) == ([str(row) for row in range(60)], TABLE["set"])


@pytest.mark.parametrize(
    "convert_texts", [tuple, iter, np.array, lambda texts: pa.array(["x", *texts])[1:]]
)
def test_any_string_iterable_is_accepted(convert_texts):
    assert load_data(convert_texts(TEXTS)).texts == TEXTS


def test_lone_surrogates_mixed_id_types_and_empty_input_are_accepted():
    corpus = load_data(["a\ud800", "b", "c"], ids=[1, "x", None])
    assert (corpus.texts, corpus.ids) == (["a\ud800", "b", "c"], ["1", "x", None])
    assert (
        load_data([]).texts == load_data(pa.table({"text": pa.array([], pa.string())})).texts == []
    )


def test_chats_are_equal_in_lists_and_dataframes():
    chats = [[{"role": "user", "content": "hi"}]] * 2
    frame = pa.table({"messages": chats}).to_pandas()
    polars = pytest.importorskip("polars").DataFrame({"messages": chats})
    assert (
        load_data(chats).texts
        == load_data(frame).texts
        == load_data(polars).texts
        == [[("user", "hi")]] * 2
    )


def test_arrow_text_is_not_copied():
    array, text_buffers = pa.array(TEXTS), []

    def record_buffer(texts):
        text_buffers.append(texts.data)
        return {}

    table = pa.table({"text": array, "id": range(60)})
    open_in_memory(table, None, None, ReaderOptions()).read_catalog(LocalExecutor(), record_buffer)
    assert np.shares_memory(text_buffers[0], np.frombuffer(array.buffers()[2], np.uint8))


@pytest.mark.parametrize(
    ("data", "sources", "message"),
    [
        ("corpus/", None, "undup.run"),
        (["a", 5], None, "row 1: 'text' is a number"),
        (["a", b"b"], None, "row 1: 'text' is"),
        ({"body": ["a"]}, None, "'body'"),
        (["a", "b"], ["x"], "2 documents, but 1 sources"),
    ],
)
def test_invalid_data_raises_input_error(data, sources, message):
    with pytest.raises(InputError, match=message):
        load_data(data, sources)


def test_duplicate_column_name_is_an_error_only_if_read():
    table = pa.table([["a"], [1], [2]], ["text", "n", "n"])
    assert load_data(table).texts == ["a"]
    for ambiguous_table in (
        table.append_column("text", [["b"]]),
        table.to_pandas()[["text", "text"]],
    ):
        with pytest.raises(InputError, match="several fields could be 'text'"):
            load_data(ambiguous_table)

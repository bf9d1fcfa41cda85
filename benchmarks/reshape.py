"""Corpora of other shapes, and the same documents in other formats, made from a JSONL corpus."""

import csv
import random
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import get_corpus_bytes

SHORT_DOCUMENT_WORDS = 15
LONG_DOCUMENT_CHARACTERS = 5_000_000
SHARD_CHARACTERS = 24_000_000
MANY_FILES_COUNT = 5000
TEXT_FILE_COUNT, MAX_TEXT_FILE_CHARACTERS = 100_000, 4096
HAN = range(0x4E00, 0xA000)
NOT_CJK = re.compile("[^\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]+")


@dataclass(frozen=True)
class Shard:
    source: str
    texts: list[str]

    @property
    def ids(self) -> list[str]:
        return [str(row) for row in range(len(self.texts))]


Shards = list[Shard]


def read_sample(corpus: Path, sample_bytes: float) -> Shards:
    """Read about `sample_bytes`, as the same leading fraction of every file."""
    fraction, shards = min(sample_bytes / get_corpus_bytes(corpus), 1), []
    for path in sorted(corpus.glob("*/*.jsonl")):
        with open(path, "rb") as file:
            lines = file.readlines(int(path.stat().st_size * fraction) + 1)
        shards.append(Shard(path.parent.name, [orjson.loads(line)["text"] for line in lines]))
    return shards


def make_short_documents(shards: Shards) -> Shards:
    def split_text(text: str) -> Iterator[str]:
        words = text.split()
        return (
            " ".join(words[start : start + SHORT_DOCUMENT_WORDS])
            for start in range(0, len(words), SHORT_DOCUMENT_WORDS)
        )

    return [
        Shard(shard.source, [piece for text in shard.texts for piece in split_text(text)])
        for shard in shards
    ]


def make_long_documents(shards: Shards) -> Shards:
    texts = (text for shard in shards for text in shard.texts)
    return _split_into_shards("long", map("\n".join, _batch_texts(texts, LONG_DOCUMENT_CHARACTERS)))


def make_cjk_documents(shards: Shards) -> Shards:
    """Extract the CJK passages and repeat them to the input's size, shifting Han code points."""
    texts = [text for shard in shards for text in shard.texts]
    passages = [passage for text in texts if len(passage := NOT_CJK.sub("", text)) >= 50]
    if not passages:
        raise ValueError("the corpus has no Chinese or Japanese")
    rotation_count = max(_count_bytes(texts) // _count_bytes(passages), 1)
    tables = (
        {han: HAN[(han + 97 * rotation) % len(HAN)] for han in HAN}
        for rotation in range(rotation_count)
    )
    return _split_into_shards(
        "cjk", (passage.translate(table) for table in tables for passage in passages)
    )


def make_near_duplicates(shards: Shards) -> Shards:
    """Return every tenth text and nine copies of it, each with 1% of its words replaced."""
    rng = random.Random(0)

    def replace_words(text: str) -> str:
        words = text.split(" ")
        for index in rng.sample(range(len(words)), len(words) // 100):
            words[index] = rng.choice(words)
        return " ".join(words)

    originals = [text for shard in shards for text in shard.texts][::10]
    texts = [*originals, *(replace_words(text) for text in originals for _ in range(9))]
    rng.shuffle(texts)
    return _split_into_shards("duplicates", texts)


def make_small_shards(shards: Shards) -> Shards:
    limit = sum(len(text) for shard in shards for text in shard.texts) // MANY_FILES_COUNT + 1
    return [
        Shard(shard.source, batch) for shard in shards for batch in _batch_texts(shard.texts, limit)
    ]


def sample_short_texts(shards: Shards) -> Shards:
    """Sample up to `TEXT_FILE_COUNT` of the short texts."""
    short_texts = [
        (shard.source, text)
        for shard in shards
        for text in shard.texts
        if len(text) <= MAX_TEXT_FILE_CHARACTERS
    ]
    indices = sorted(
        random.Random(0).sample(range(len(short_texts)), min(TEXT_FILE_COUNT, len(short_texts)))
    )
    by_source = groupby((short_texts[index] for index in indices), itemgetter(0))
    return [Shard(source, [text for _, text in pairs]) for source, pairs in by_source]


def _count_bytes(texts: Iterable[str]) -> int:
    return sum(len(text.encode()) for text in texts)


def _batch_texts(texts: Iterable[str], min_characters: int) -> Iterator[list[str]]:
    batch, character_count = [], 0
    for text in texts:
        batch.append(text)
        if (character_count := character_count + len(text)) >= min_characters:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch


def _split_into_shards(source: str, texts: Iterable[str]) -> Shards:
    return [Shard(source, batch) for batch in _batch_texts(texts, SHARD_CHARACTERS // 4)]


def write_jsonl(shard: Shard, stem: Path, suffix: str = ".jsonl") -> None:
    _write_lines(f"{stem}{suffix}", stem, ({"text": text} for text in shard.texts))


def write_chats(shard: Shard, stem: Path) -> None:
    """The first third of each text is the user's turn, and the rest the assistant's."""

    def split_turns(text: str) -> list[dict[str, str]]:
        split_offset = text.find(" ", len(text) // 3) + 1
        return [
            {"role": "user", "content": text[:split_offset]},
            {"role": "assistant", "content": text[split_offset:]},
        ]

    _write_lines(f"{stem}.jsonl", stem, ({"messages": split_turns(text)} for text in shard.texts))


def _write_lines(path: str, stem: Path, records: Iterable[dict]) -> None:
    lines = (
        orjson.dumps({"id": f"{stem.name}-{row}", **record}) for row, record in enumerate(records)
    )
    with pa.output_stream(path, compression="detect") as file:
        file.write(b"\n".join([*lines, b""]))


def write_parquet(shard: Shard, stem: Path) -> None:
    pq.write_table(pa.table({"id": shard.ids, "text": shard.texts}), f"{stem}.parquet")


def write_csv(shard: Shard, stem: Path) -> None:
    with open(f"{stem}.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *zip(shard.ids, shard.texts, strict=True)])


def write_text_files(shard: Shard, stem: Path) -> None:
    for row, text in enumerate(shard.texts):
        Path(f"{stem}-{row:07}.txt").write_bytes(text.encode())


def write_corpus(shards: Shards, directory: Path, write: Callable[[Shard, Path], None]) -> None:
    for shard_index, shard in enumerate(shards):
        (directory / shard.source).mkdir(parents=True, exist_ok=True)
        write(shard, directory / shard.source / f"{shard_index:05}")


def write_table(shards: Shards, path: Path) -> None:
    """Write one Arrow IPC file with `source` and `text` columns."""
    tables = [
        pa.table({"source": [shard.source] * len(shard.texts), "text": shard.texts})
        for shard in shards
    ]
    with pa.ipc.new_file(path, tables[0].schema) as file:
        file.write_table(pa.concat_tables(tables))


SHAPES = {
    "short": make_short_documents,
    "long": make_long_documents,
    "cjk": make_cjk_documents,
    "duplicates": make_near_duplicates,
    "files": make_small_shards,
    "text": sample_short_texts,
}
FORMATS = {
    "parquet": write_parquet,
    "zstd": partial(write_jsonl, suffix=".jsonl.zst"),
    "gzip": partial(write_jsonl, suffix=".jsonl.gz"),
    "csv": write_csv,
    "chat": write_chats,
    "text": write_text_files,
}


def write_missing_corpora(
    names: Iterable[str], corpus: Path, sample_bytes: float, directory: Path
) -> None:
    """Write each of `names` (`sample`, `dedup`, keys of `SHAPES` or `FORMATS`) if absent."""
    missing = [name for name in names if not (directory / name).exists()]
    shards = read_sample(corpus, sample_bytes) if missing else []
    for name in missing:
        with TemporaryDirectory(dir=directory) as staging_directory:
            target = Path(staging_directory, name)
            if name == "dedup":
                write_table(shards, target)
            else:
                write_corpus(SHAPES.get(name, list)(shards), target, FORMATS.get(name, write_jsonl))
            target.rename(directory / name)

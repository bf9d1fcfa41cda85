"""WET files, written and read with warcio, which is independent of the parser under test."""

import io

from warcio.archiveiterator import ArchiveIterator
from warcio.warcwriter import WARCWriter


def write_wet(path, pages, record_type="conversion"):
    """Write `(url, text)` or `(url, text, headers)` tuples, with a gzip member for each."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer = WARCWriter(file, gzip=path.suffix == ".gz")
        writer.write_record(writer.create_warcinfo_record(path.name, {"format": "WET"}))
        for url, text, *headers in pages:
            payload = text if isinstance(text, bytes) else text.encode()
            record = writer.create_warc_record(
                url,
                record_type,
                io.BytesIO(payload),
                len(payload),
                warc_content_type="text/plain",
                warc_headers_dict=dict(*headers),
            )
            writer.write_record(record)
    return path


def read_wet(path):
    """Return `(url, text)` for each page. Raises if a gzip member has several records."""
    with path.open("rb") as file:
        records = ArchiveIterator(file, check_digests="raise")
        assert next(records).rec_type == "warcinfo"
        return [
            (record.rec_headers["WARC-Target-URI"], record.content_stream().read().decode())
            for record in records
        ]

"""HTTP and S3 inputs, from a server on loopback: credentials, query strings and failures."""

import base64
import json
import re
import stat
import threading
import traceback
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from readers import load_records, save_records
from samples import generate_text

import undup
from undup.redaction import redact_text, redact_url, strip_credentials
from undup.storage import paths as storage

pytest.importorskip("aiohttp", reason="the HTTP tests need aiohttp")

SECRET = "hunter2secret"
SIGNED_QUERY = f"X-Amz-Credential=key%2F2027%2Fs3&X-Amz-Signature={SECRET}%3D"
BASIC_AUTHORIZATION = "Basic " + base64.b64encode(f"user:{SECRET}".encode()).decode()
RECORDS = [{"text": generate_text(seed)} for seed in (1, 2, 1)]


class FileHandler(BaseHTTPRequestHandler):
    """Serves `/<behaviour>/<file name>` from `server.directory`."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        _, behaviour, name = path.split("/", 2)
        data = (self.server.directory / name).read_bytes()
        byte_range = list(map(int, re.findall(r"\d+", self.headers["Range"] or "")))
        is_denied = {
            "signed": query != SIGNED_QUERY or self.command != "GET",
            "basic": self.headers["Authorization"] != BASIC_AUTHORIZATION,
            "metadata-only": bool(byte_range),
        }
        headers = {"Accept-Ranges": "none"} if behaviour == "declares-no-range" else {}
        if is_denied.get(behaviour):
            status, data = 403, b"<Error><Code>AccessDenied</Code><Message>No</Message></Error>"
        elif byte_range and "no-" not in behaviour:
            first, last = byte_range[0], min(byte_range[1], len(data) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
            status, data = 206, data[first : last + 1]
        else:
            status = 200
        if behaviour != "no-length":
            headers["Content-Length"] = str(len(data))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def host(tmp_path):
    directory = tmp_path / "served"
    for name in ("a.jsonl", "a.jsonl.gz", "a.parquet"):
        save_records(directory / name, RECORDS)
    with zipfile.ZipFile(directory / "a.zip", "w") as archive:
        archive.write(directory / "a.jsonl", "a.jsonl")
    with ThreadingHTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.directory = directory
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("url", "expected_redacted", "expected_stripped"),
    [
        ("https://user:p@ss@host/a", "https://***@host/a", "https://host/a"),
        ("https://token@host:80/a", "https://***@host:80/a", "https://host:80/a"),
        ("https://host/a?sig=x/y&download=1", "https://host/a?download=1&***", "https://host/a"),
        ("s3://key:sec/ret@bucket/a?.csv", "s3://key:***@bucket/a?.csv", "s3://key@bucket/a?.csv"),
        ("abfs://data@account/a?sig=x", "abfs://data@account/a?***", "abfs://data@account/a"),
        ("zip://a::ftp://u:p@host/z", "zip://a::ftp://u:***@host/z", "zip://a::ftp://u@host/z"),
    ],
)
def test_redact_url_removes_credentials(url, expected_redacted, expected_stripped):
    assert redact_url(url) == redact_url(expected_redacted) == expected_redacted
    assert strip_credentials(url) == strip_credentials(expected_redacted) == expected_stripped
    assert redact_text(f"403, url='{url}', retry") == f"403, url='{expected_redacted}', retry"


@pytest.mark.parametrize(
    "location", ["hf://datasets/a/b@v1/c", "http://host:80/a@b", "s3://b/a?.csv", "/a:b@c?d=e"]
)
def test_redact_url_keeps_a_location_without_credentials(location):
    assert redact_url(location) == strip_credentials(location) == location


@pytest.mark.parametrize(
    ("template", "name"),
    [
        (f"http://user:{SECRET}@{{}}/basic/a.jsonl", "a.jsonl"),
        (f"http://{{}}/signed/a.jsonl.gz?{SIGNED_QUERY}", "a.jsonl.gz"),
        (f"http://{{}}/signed/a.parquet?{SIGNED_QUERY}", "a.parquet"),
        (f"zip://a.jsonl::http://user:{SECRET}@{{}}/basic/a.zip", "a.jsonl"),
        (f"zip://a.jsonl::http://{{}}/signed/a.zip?{SIGNED_QUERY}", "a.jsonl"),
    ],
)
def test_credentials_are_used_but_not_stored_or_printed(cli, tmp_path, host, template, name):
    url, output_directory = template.format(host), tmp_path / "out"
    results = [
        cli(command, url, "-o", output_directory) for command in ("run", "run", "flag", "audit")
    ]
    assert [result.exit_status for result in results] == [0] * 4, results
    assert load_records(output_directory / "kept" / name) == RECORDS[:2]
    assert stat.S_IMODE((output_directory / "kept" / name).stat().st_mode) == 0o600
    for command in ("apply", "verify"):
        results.append(cli(command, output_directory))
        assert results[-1].exit_status and "without its credentials" in results[-1].stderr
    assert SECRET not in repr(results)
    for path in output_directory.rglob("*"):
        assert SECRET not in path.name
        assert path.is_dir() or SECRET.encode() not in path.read_bytes()


def test_download_url_can_be_applied_and_verified_later(cli, tmp_path, host):
    url, output_directory = f"http://{host}/public/a.parquet?download=true", tmp_path / "out"
    assert cli("run", url, "-o", output_directory, "--markers-only").exit_status == 0
    assert json.loads((output_directory / "summary.json").read_text())["inputs"][0]["url"] == url
    assert (
        cli("apply", output_directory).exit_status
        == cli("verify", output_directory).exit_status
        == 0
    )
    assert load_records(output_directory / "kept/a.parquet") == RECORDS[:2]


@pytest.mark.parametrize(
    "template",
    [
        f"http://{{}}/signed/a.jsonl?expired={SECRET}",
        f"http://other:{SECRET}@{{}}/basic/a.jsonl",
        f"http://user:{SECRET}@{{}}/metadata-only/a.parquet",
        f"zip://a.jsonl::http://other:{SECRET}@{{}}/basic/a.zip",
    ],
)
def test_denied_access_is_reported_without_credentials(cli, tmp_path, host, template):
    url = template.format(host)
    result = cli("run", url, "-o", tmp_path / "out")
    assert (
        result.exit_status == 2 and "Access denied" in result.stderr and SECRET not in result.stderr
    )
    with pytest.raises(undup.InputError) as raised:
        undup.run(url, tmp_path / "out")
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.parquet"])
def test_s3_403_is_reported_as_denied_access(cli, tmp_path, host, monkeypatch, name):
    s3fs = pytest.importorskip("s3fs", reason="the S3 tests need s3fs")
    filesystem = s3fs.S3FileSystem(
        anon=True, endpoint_url=f"http://{host}", skip_instance_cache=True
    )
    monkeypatch.setattr(
        storage, "get_filesystem", lambda url: (filesystem, url.removeprefix("s3://"))
    )
    result = cli("run", f"s3://metadata-only/{name}", "-o", tmp_path / "out")
    assert result.exit_status == 2 and "Access denied" in result.stderr, result.stderr


@pytest.mark.parametrize("behaviour", ["no-range", "declares-no-range", "no-length"])
def test_server_without_range_support_gets_a_clear_error(cli, tmp_path, host, behaviour):
    save_records(
        tmp_path / "served/large.parquet", [{"text": generate_text(seed)} for seed in range(1500)]
    )
    result = cli("run", f"http://{host}/{behaviour}/large.parquet", "-o", tmp_path / "out")
    assert result.exit_status == 2 and "HTTP Range" in result.stderr, result.stderr

"""`hf://` inputs, read by the real client from a mock of the Hub's API on loopback."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from readers import load_records, save_records, write_file
from samples import generate_text

pytest.importorskip("huggingface_hub", reason="the Hub tests need huggingface-hub")

API_PATH = re.compile(r"/api/datasets/owner/name(?:/(revision|tree|paths-info)/\w+/?(.*))?")
FILE_PATH = re.compile(r"/datasets/owner/name/resolve/\w+/(.+)")


class HubHandler(BaseHTTPRequestHandler):
    """Serves `server.directory` as the dataset `owner/name`, at any revision."""

    def do_GET(self):
        url, directory = urlsplit(self.path), self.server.directory
        api, file = (pattern.fullmatch(unquote(url.path)) for pattern in (API_PATH, FILE_PATH))
        if not file:
            with open(directory.parent / "api_calls.log", "a") as log:
                print(self.path, file=log)
        if file and "Range" not in self.headers:
            self.send_body(200, (directory / file[1]).read_bytes())
        elif file:
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            self.send_body(206, (directory / file[1]).read_bytes()[first : last + 1])
        elif not api:
            self.send_body(404, b"{}", "RepoNotFound")
        elif api[1] != "tree":
            self.send_body(200, b'{"id": "owner/name"}')
        elif (directory / api[2]).is_dir():
            is_recursive = "recursive=true" in url.query.lower()
            self.send_entries(sorted((directory / api[2]).glob("**/*" if is_recursive else "*")))
        else:
            self.send_body(404, b"{}", "EntryNotFound")

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_entries(
            filter(os.path.exists, map(self.server.directory.joinpath, form["paths"]))
        )

    def send_entries(self, paths):
        def build_entry(path):
            data = path.read_bytes() if path.is_file() else b""
            return {
                "type": "file" if path.is_file() else "directory",
                "path": str(path.relative_to(self.server.directory)),
                "size": len(data),
                "oid": hashlib.sha1(data).hexdigest(),
            }

        self.send_body(200, json.dumps(list(map(build_entry, paths))).encode())

    def send_body(self, status, body, error=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Error-Code", error)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def run_undup(tmp_path):
    """Run a command in a subprocess, because the client reads `HF_ENDPOINT` on import."""
    save_records(
        tmp_path / "hub/data/a.parquet", [{"text": generate_text(seed)} for seed in (1, 2, 1)]
    )
    save_records(
        tmp_path / "hub/more/b.jsonl.zst", [{"text": generate_text(seed)} for seed in (2, 3)]
    )
    write_file(tmp_path / "hub/README.md", "# About")
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.directory = tmp_path / "hub"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        environment = {key: value for key, value in os.environ.items() if key[:3] != "HF_"} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        yield lambda *arguments: subprocess.run(
            [sys.executable, "-m", "undup", *arguments],
            env=environment,
            capture_output=True,
            text=True,
        )
        server.shutdown()


def test_dataset_repository_is_read_like_a_directory(run_undup, tmp_path):
    result = run_undup("run", "hf://datasets/owner/name", "-o", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert load_records(tmp_path / "out/kept/data/a.parquet") == [
        {"text": generate_text(1)},
        {"text": generate_text(2)},
    ]
    assert load_records(tmp_path / "out/kept/more/b.jsonl.zst") == [{"text": generate_text(3)}]
    assert "README.md" in result.stdout


@pytest.mark.parametrize("pattern", ["name/*/*.parquet", "name@v1/**/*.parquet"])
def test_glob_selects_files_and_modification_is_detected(run_undup, tmp_path, pattern):
    output_directory = tmp_path / "out"
    result = run_undup(
        "run", f"hf://datasets/owner/{pattern}", "-o", output_directory, "--markers-only"
    )
    assert result.returncode == 0, result.stderr
    assert [
        marker["row"] for marker in load_records(output_directory / "markers/data/a.parquet")
    ] == [2]
    path = tmp_path / "hub/data/a.parquet"
    path.write_bytes(path.read_bytes()[::-1])
    assert "has changed" in run_undup("apply", output_directory).stderr


def test_api_call_count_does_not_grow_with_file_count(run_undup, tmp_path):
    call_counts = []
    for file_count in (1, 20):
        for seed in range(file_count):
            save_records(tmp_path / f"hub/data/{seed}.parquet", [{"text": generate_text(seed)}] * 2)
        result = run_undup("run", "hf://datasets/owner/name/data/*", "-o", tmp_path / "out")
        assert result.returncode == 0, result.stderr
        call_counts.append(len((tmp_path / "api_calls.log").read_text().splitlines()))
        (tmp_path / "api_calls.log").unlink()
    assert call_counts[0] == call_counts[1]


def test_missing_dataset_raises_input_error(run_undup, tmp_path):
    result = run_undup("run", "hf://datasets/owner/other", "-o", tmp_path / "out")
    assert result.returncode == 2 and "does not exist" in result.stderr

import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import pytest


@pytest.fixture(scope="session")
def s3_server():
    with start_s3_server() as file_system:
        yield file_system


@contextmanager
def start_s3_server():
    """Start moto's S3 server on loopback. Every client of this process and its children uses it."""
    pytest.importorskip("moto", reason="the S3 tests need moto[server]")
    s3fs = pytest.importorskip("s3fs", reason="the S3 tests need s3fs")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        with pytest.MonkeyPatch.context() as monkeypatch:
            for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "FSSPEC_S3_ENDPOINT_URL"):
                monkeypatch.delenv(name, raising=False)
            for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
                monkeypatch.setenv(name, f"http://127.0.0.1:{port}")
            for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
                monkeypatch.setenv(name, "testing")
            monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
            monkeypatch.setenv("NO_PROXY", "127.0.0.1")
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            wait_for_port(server, port)
            s3fs.S3FileSystem.clear_instance_cache()
            yield s3fs.S3FileSystem()
    finally:
        server.kill()
        server.wait()


def wait_for_port(server, port):
    while server.poll() is None:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    pytest.fail("the S3 server did not start")


@pytest.fixture
def bucket(s3_server):
    name = uuid.uuid4().hex
    s3_server.call_s3("create_bucket", Bucket=name)
    return f"s3://{name}"


@pytest.fixture(params=["disk", "s3"])
def storage_directory(request, tmp_path):
    """A directory that does not exist yet, whose name has glob characters."""
    parent = request.getfixturevalue("bucket") if request.param == "s3" else tmp_path
    return f"{parent}/a [directory]"

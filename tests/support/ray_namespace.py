"""Runs a script that starts Ray in a network namespace, because Ray probes outside addresses."""

import fcntl
import importlib.util
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile

import pytest

from undup.kernels.cache import get_cache_root

UNSHARE_COMMAND = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def run_script_in_namespace(script_path, *arguments):
    """Return the script's standard output. Skips the test without Ray or namespaces."""
    if not importlib.util.find_spec("ray"):
        pytest.skip("Ray is not installed")
    if not shutil.which("unshare") or subprocess.run([*UNSHARE_COMMAND, "true"]).returncode:
        pytest.skip("Ray probes outside addresses, and no network namespace can be made for it")
    with tempfile.TemporaryDirectory() as short_path:  # Socket paths are limited to 107 bytes.
        environment = {
            "HOME": short_path,
            "NUMBA_CACHE_DIR": str(get_cache_root()),
            "PYTHONPATH": os.pathsep.join(sys.path),
            "RAY_TMPDIR": short_path,
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        return subprocess.check_output(
            [*UNSHARE_COMMAND, sys.executable, script_path, *arguments],
            env=os.environ | environment,
            text=True,
            timeout=600,
        )


def enable_loopback():
    """Bring up the loopback interface, which is down in a new namespace."""
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))

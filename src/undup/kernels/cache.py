"""The on-disk cache of compiled kernels: one directory for each kernel, source version and CPU."""

import hashlib
import os
import platform
import re
import sys
import tempfile
import zlib
from functools import cache
from pathlib import Path

import llvmlite.binding
import numba
import platformdirs

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_IMPORT_PATTERN = re.compile(rb"^from undup\.([\w.]+) import", re.MULTILINE)
_CODE_GENERATION_SETTINGS = ("BOUNDSCHECK", "CPU_FEATURES", "CPU_NAME", "ENABLE_AVX", "OPT")
_CHECKSUM_FILE_NAME = "checksum"


def get_cache_root() -> Path:
    """Raises RuntimeError if NUMBA_CACHE_DIR is unset and the user has no home directory."""
    configured_root = os.environ.get("NUMBA_CACHE_DIR")
    return Path(configured_root or platformdirs.user_cache_dir("undup", False)).expanduser()


def get_cpu_features() -> str:
    """Return the features that kernels are compiled for, in LLVM's notation: "+avx2,-avx512f"."""
    if numba.config.CPU_FEATURES is not None:
        return str(numba.config.CPU_FEATURES)
    try:
        return str(llvmlite.binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list the features on every platform.
        return ""


@cache
def compute_cache_key(module_name: str) -> str:
    """Hash the CPU, the compiler's settings, and the source of a module and of its imports.

    Numba's own key omits the imports. It also numbers the files of different CPUs without a lock,
    so two nodes that share a directory could load each other's machine code.
    """
    module_path = Path(str(sys.modules[module_name].__file__))
    digest = hashlib.sha256(f"{module_path} {_describe_compiler()}".encode(errors="replace"))
    pending_paths, visited_paths = [module_path], set()
    while pending_paths:
        path = pending_paths.pop()
        if path not in visited_paths and path.exists():
            visited_paths.add(path)
            source, imported_paths = _read_source(path)
            digest.update(source)
            pending_paths += imported_paths
    return digest.hexdigest()[:16]


def prepare_cache_directory(relative_path: str) -> Path:
    """Create a kernel's directory, and delete its files unless they match their checksum.

    Numba would execute damaged machine code. Raises OSError if the directory is not writable.
    """
    directory = get_cache_root() / relative_path
    directory.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=directory).close()
    if _read_checksum(directory) != _compute_checksum(directory):
        for path in _list_cache_files(directory):
            path.unlink(missing_ok=True)
    return directory


def update_checksum(directory: Path) -> None:
    checksum = _compute_checksum(directory)
    if checksum != _read_checksum(directory):
        (directory / _CHECKSUM_FILE_NAME).write_bytes(checksum)


def _read_checksum(directory: Path) -> bytes | None:
    path = directory / _CHECKSUM_FILE_NAME
    return path.read_bytes() if path.exists() else None


def _compute_checksum(directory: Path) -> bytes:
    checksums = (zlib.crc32(path.read_bytes()) for path in _list_cache_files(directory))
    return b"".join(b"%08x\n" % checksum for checksum in checksums)


def _list_cache_files(directory: Path) -> list[Path]:
    """List Numba's data (.nbc) and index (.nbi) files, without its temporary files."""
    return sorted(directory.rglob("*.nb[ci]"))


def _describe_compiler() -> str:
    cpu = platform.machine(), llvmlite.binding.get_host_cpu_name(), get_cpu_features()
    settings = [os.environ.get(f"NUMBA_{name}") for name in _CODE_GENERATION_SETTINGS]
    return repr((cpu, settings, numba.__version__, sys.implementation.cache_tag))


@cache
def _read_source(path: Path) -> tuple[bytes, list[Path]]:
    source = path.read_bytes()
    module_paths = (name.decode().replace(".", "/") for name in _IMPORT_PATTERN.findall(source))
    return source, [_PACKAGE_DIRECTORY / f"{module_path}.py" for module_path in module_paths]

"""The kernel cache never prevents a run, and never supplies incorrect machine code."""

import numba
import pytest

from undup.kernels import cache as kernel_cache
from undup.kernels.jit import compile_kernel


def add_offset(value):
    return value + 12345


def count_compilations():
    """Call a new instance of the kernel, as a new process would."""
    with numba.core.event.install_recorder("numba:compile") as recorder:
        assert compile_kernel(add_offset)(1) == 12346
    return sum(event.is_start for _, event in recorder.buffer)


@pytest.fixture(autouse=True)
def cache_root(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc", "checksum"])
@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"", lambda data: data[:-5], lambda data: data[:-9] + b"?" + data[-8:]],
    ids=["emptied", "truncated", "altered"],
)
def test_corrupt_cache_file_is_recompiled_once(cache_root, pattern, corrupt):
    assert count_compilations() == 1
    (path,) = cache_root.rglob(pattern)
    path.write_bytes(corrupt(path.read_bytes()))
    assert [count_compilations(), count_compilations()] == [1, 0]


def test_kernel_runs_without_a_writable_home(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "file" / "home"))
    assert [count_compilations(), count_compilations()] == [1, 1]


def test_kernel_runs_when_the_cache_becomes_unwritable(cache_root):
    compiled_function = compile_kernel(add_offset)
    assert compiled_function(1) == 12346
    cache_root.rename(cache_root.with_name("moved"))
    cache_root.touch()
    assert compiled_function(0.5) == 12345.5


def test_different_cpus_use_different_directories(cache_root, monkeypatch):
    for cpu_features in ("+avx2", "-avx2"):
        monkeypatch.setattr(kernel_cache, "get_cpu_features", lambda value=cpu_features: value)
        kernel_cache.compute_cache_key.cache_clear()
        assert [count_compilations(), count_compilations()] == [1, 0]
    kernel_cache.compute_cache_key.cache_clear()
    assert len(list(cache_root.iterdir())) == 2

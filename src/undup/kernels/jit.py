"""Numba decorators for kernels, which are cached on disk, release the GIL and never allocate.

Kernels allocate nothing, so Numba's reference counting is off: they run and compile faster, and
all memory is NumPy's. Indices are not checked; set NUMBA_BOUNDSCHECK=1 to test with checks.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from undup.kernels.cache import compute_cache_key, prepare_cache_directory, update_checksum

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for kernels. An unsigned index avoids Numba's negative-index check, but arithmetic that
# mixes u64 with a signed value is signed, so both sides of a shift or product need the cast.
u64: Any = numba.uint64
u32: Any = numba.uint32
u16: Any = numba.uint16
i64: Any = numba.int64

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_HELPER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True}
_CONFIG_LOCK = threading.Lock()


def compile_kernel(function: Function) -> Function:
    """Compile a function that only Python calls."""
    cached_kernel = _CachedKernel(function)

    @wraps(function)  # Unlike an instance, a function is pickled by name.
    def call_kernel(*args: Any, **kwargs: Any) -> Any:
        return cached_kernel.call_dispatcher(args, kwargs)

    return cast(Function, call_kernel)


def compile_helper(function: Function) -> Function:
    """Compile a function that only kernels call. It is linked into each caller."""
    return cast(Function, numba.njit(**_HELPER_OPTIONS)(function))


def compile_inline(function: Function) -> Function:
    """Like `compile_helper`, for the body of a hot loop: LLVM must inline it."""
    return cast(Function, numba.njit(forceinline=True, **_HELPER_OPTIONS)(function))


class _CachedKernel:
    """A Numba dispatcher that compiles in memory if its cache cannot be read or written."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._relative_path = f"{compute_cache_key(function.__module__)}/{function.__name__}"
        self._cache_directory: Path | None = None
        self._dispatcher: Any = None
        self._signature_count = 0

    def call_dispatcher(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._dispatcher is None:
            with _CONFIG_LOCK:
                self._dispatcher = self._dispatcher or self._create_dispatcher()
        try:
            result = self._dispatcher(*args, **kwargs)
        except OSError:  # Raised by the cache, as on a full disk, before the kernel starts.
            with _CONFIG_LOCK:
                if self._cache_directory:
                    self._dispatcher = numba.njit(**_OPTIONS)(self._function)
                    self._cache_directory = None
            return self._dispatcher(*args, **kwargs)
        directory, signature_count = self._cache_directory, len(self._dispatcher.overloads)
        if directory and signature_count != self._signature_count:
            self._signature_count = signature_count
            with _CONFIG_LOCK, suppress(OSError):
                update_checksum(directory)
        return result

    def _create_dispatcher(self) -> Any:
        try:
            self._cache_directory = prepare_cache_directory(self._relative_path)
        except (OSError, RuntimeError):
            return numba.njit(**_OPTIONS)(self._function)
        configured_directory = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(self._cache_directory)
        try:
            return numba.njit(cache=True, **_OPTIONS)(self._function)
        finally:
            numba.config.CACHE_DIR = configured_directory

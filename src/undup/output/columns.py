"""Arrow arrays built from buffers. `pyarrow.array` would import pandas, which takes 0.2 s."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from undup.kernels.arrays import Array, compute_offsets


def escape_name(name: str) -> str:
    """Return `name` as markers store it: bytes of a file name that are not UTF-8 are escaped."""
    return name.encode("utf-8", "backslashreplace").decode()


class StringTable:
    """Escaped strings that can be selected by index."""

    def __init__(self, strings: Sequence[str]) -> None:
        encoded = [escape_name(string).encode() for string in strings]
        self._bytes = np.array(encoded, object)

    def select_bytes(self, indices: Array) -> Array:
        """Return a new array of `bytes` objects."""
        selected: Array = self._bytes[indices]
        return selected

    def select_strings(self, indices: Array) -> pa.Array:
        return wrap_strings(self.select_bytes(indices))


def wrap_strings(values: Array) -> pa.Array:
    """`values` is an array of `bytes` objects in UTF-8."""
    encoded = values.tolist()
    offsets = compute_offsets(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def wrap_numbers(values: Array, dtype: type[np.generic]) -> pa.Array:
    data = pa.py_buffer(np.ascontiguousarray(values, dtype))
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(values), [None, data])


def wrap_booleans(values: Array) -> pa.Array:
    bits = pa.py_buffer(np.packbits(values, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(values), [None, bits])

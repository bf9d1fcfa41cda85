"""JIT compilation, SIMD intrinsics, hash tables and array utilities."""

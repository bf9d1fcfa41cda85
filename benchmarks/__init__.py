"""Measurements of undup, alone and beside its peers. Run each as `python -m benchmarks.NAME`."""

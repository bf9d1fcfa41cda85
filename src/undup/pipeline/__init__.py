"""The stage graphs of `run`, `dedup` and `apply`, their result and their progress display."""

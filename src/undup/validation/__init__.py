"""The `verify` and `explain` commands, which check a saved run against its input."""

"""The guard: whether a contained document is a duplicate of its keeper or has distinct content."""

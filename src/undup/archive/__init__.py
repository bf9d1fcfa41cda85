"""The saved index: the kept documents of earlier runs. `docs/index.md` gives its format."""

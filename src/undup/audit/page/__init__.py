"""The audit's HTML pages, rendered from the same results as audit.json."""

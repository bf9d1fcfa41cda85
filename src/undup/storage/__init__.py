"""Paths and URLs, locks, the manifest and atomic output."""

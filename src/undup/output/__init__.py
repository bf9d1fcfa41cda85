"""Markers, the summary, and saved runs of every stored format."""

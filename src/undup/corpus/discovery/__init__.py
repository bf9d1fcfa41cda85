"""Listing of input files, with their formats, sources and splits."""

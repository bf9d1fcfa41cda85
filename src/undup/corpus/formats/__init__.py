"""Parsers and writers of the file formats."""

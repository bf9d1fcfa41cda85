"""Normalization, tokenization and token n-grams."""

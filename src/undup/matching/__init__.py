"""Containment and the guard, for one pair of documents."""

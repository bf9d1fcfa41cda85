"""A small corpus about an imaginary harbour town, written for this project.

It has every kind of duplicate, and support chats that share a prompt, which the guard saves.
"""

from pathlib import Path

DEMO_CORPUS_DIRECTORY = Path(__file__).parent / "corpus"

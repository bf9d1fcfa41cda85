"""Drivers of other tools. They import nothing of undup, so each can have a Python of its own.

A driver reads CORPUS/<source>/<file>.jsonl. It writes the kept records under OUT/kept, and a line
`<source> TAB <id>` for each dropped document to OUT/dropped.txt.
"""

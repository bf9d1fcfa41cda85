"""Extracts the code blocks and the inline commands of the documentation."""

import re
import shlex
import textwrap
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
SHELL_LANGUAGES = ("sh", "bash", "console")
TOKEN_PATTERN = re.compile(
    r"^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```|^#+ (?P<heading>[^\n]+)|`(?P<span>[^`]+)`",
    re.MULTILINE | re.DOTALL,
)
INLINE_COMMAND_PATTERN = re.compile(r"(undup|python3?|pip) ")


@dataclass(frozen=True)
class Example:
    page: str
    heading: str
    language: str
    """The language of a block, or "inline" for a command within a sentence or a table."""
    code: str
    preceding_span: str
    """The last code span before the example, which names the file of a TOML or CSV block."""


@dataclass(frozen=True)
class ShellCommand:
    words: list[str]
    output_lines: list[str]
    """The output that a console block shows."""


@cache
def read_examples():
    return [example for page in PAGES for example in parse_page(page.name, page.read_text("utf-8"))]


def parse_page(page, markdown):
    heading = span = ""
    for token in TOKEN_PATTERN.finditer(markdown):
        if token["heading"]:
            heading = token["heading"]
        elif token["span"]:
            span = " ".join(token["span"].split())
            if INLINE_COMMAND_PATTERN.match(span):
                yield Example(page, heading, "inline", span, "")
        else:
            yield Example(page, heading, token["language"], textwrap.dedent(token["code"]), span)


def group_blocks_by_section():
    """Return the code blocks of each (page, heading), in order."""
    sections = {}
    for example in read_examples():
        if example.language != "inline":
            sections.setdefault((example.page, example.heading), []).append(example)
    return sections


def parse_shell_commands(example):
    """Split an example at line ends and at `&&`. In a console block, commands follow `$ `."""
    commands = []
    for line in example.code.replace("\\\n", " ").splitlines():
        if example.language == "console" and not line.startswith("$ "):
            commands[-1].output_lines.append(line)
            continue
        words = shlex.split(line.removeprefix("$ "), comments=True)
        groups = groupby(words, lambda word: word == "&&")
        commands += [ShellCommand([*group], []) for is_operator, group in groups if not is_operator]
    return commands

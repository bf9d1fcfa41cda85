"""Every code block and inline command of the documentation runs, and every link resolves.

`example_inputs.py` has the files that the examples read, and lists those that cannot run here.
"""

import re
import subprocess
from pathlib import Path

import pytest
from example_checks import check_arguments, is_valid_undup_command
from example_inputs import UNEXECUTED_COMMANDS, UNEXECUTED_SECTIONS
from example_parser import (
    PAGES,
    SHELL_LANGUAGES,
    TOKEN_PATTERN,
    group_blocks_by_section,
    parse_page,
    parse_shell_commands,
    read_examples,
)
from example_runner import get_unexecuted_prefix

from undup.cli.main import COMMANDS

INLINE_COMMANDS = {
    example.code: example for example in read_examples() if example.language == "inline"
}


def list_sections_without_own_test():
    source = Path(__file__).with_name("test_recipes.py").read_text()
    calls = re.findall(r'run_section\(\s*"(.+?)"(?:,\s*"(.+?)")?', source)
    tested_sections = {(page or "recipes.md", heading) for heading, page in calls}
    return sorted(group_blocks_by_section().keys() - tested_sections - UNEXECUTED_SECTIONS.keys())


def is_command_name(words):
    """Return whether `words` name a command, like `undup explain --full`, without its operands."""
    if words[:2] == ["python", "-m"]:
        return len(words) == 3
    has_only_flags = all(word.startswith("--") for word in words[2:])
    return words[1] in COMMANDS and has_only_flags and not is_valid_undup_command(words[1:])


@pytest.mark.parametrize(("page", "heading"), list_sections_without_own_test())
def test_section_runs(run_section, page, heading):
    run_section(heading, page)


@pytest.mark.parametrize("code", INLINE_COMMANDS)
def test_inline_command_runs(runner, code):
    words = code.split()
    if not is_command_name(words):
        runner.run_example(INLINE_COMMANDS[code])
        return
    name = [word for word in words if not word.startswith("--")]
    usage = runner.run_command([*name, "--help"])
    assert set(words) - set(name) <= set(re.findall(r"--[\w-]+", usage))


@pytest.mark.parametrize("section", UNEXECUTED_SECTIONS, ids=":".join)
def test_unexecuted_section_parses(section):
    for block in group_blocks_by_section()[section]:
        subprocess.run(["bash", "-n"], input=block.code, text=True, check=True)
        (words,) = (c.words for c in parse_shell_commands(block) if "undup" in c.words)
        check_arguments(words[words.index("undup") :])


def test_every_unexecuted_command_is_in_the_documentation():
    examples = (e for e in read_examples() if e.language in (*SHELL_LANGUAGES, "inline"))
    commands = (command for example in examples for command in parse_shell_commands(example))
    assert UNEXECUTED_COMMANDS.keys() <= {get_unexecuted_prefix(c.words) for c in commands}


@pytest.mark.parametrize(
    "markdown",
    [
        "```sh\nundup demo --no-such-option\n```",
        "1. A step:\n\n   ```sh\n   undup --version && echo unlisted\n   ```",
        "```console\n$ undup --version\nother output\n```",
        "```\nno language\n```",
        "A command `undup verify\nmissing` on two lines.",
        "`undup audit --study BOOKS --no-such-option`",
        "`pip install '.[no-such-extra]'`",
        "`python -m benchmarks.corpus bench --no-such-option`",
    ],
)
def test_wrong_example_fails(runner, markdown):
    (example,) = parse_page("page.md", markdown)
    with pytest.raises(AssertionError):
        runner.run_example(example)


def list_anchors(page):
    headings = (token["heading"] for token in TOKEN_PATTERN.finditer(page.read_text("utf-8")))
    return [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in filter(None, headings)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https:)([^)"]+)', page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in list_anchors(target)), link

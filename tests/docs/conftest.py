import pytest
from example_parser import group_blocks_by_section
from example_runner import ExampleRunner


@pytest.fixture
def runner(request, tmp_path, monkeypatch):
    """An `ExampleRunner` in an empty directory."""
    monkeypatch.chdir(tmp_path)
    return ExampleRunner(request)


@pytest.fixture
def run_section(runner):
    """Run the code blocks under a heading. Return each SQL block's rows."""

    def run_blocks(heading, page="recipes.md"):
        for block in group_blocks_by_section()[page, heading]:
            runner.run_example(block)
        return runner.query_results

    return run_blocks

import io
import time

import pytest

from undup.kernels.jit import compile_helper
from undup.pipeline import progress_display as progress
from undup.pipeline.terminal import compute_display_width, escape_line, format_table


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_control_characters_are_escaped():
    assert escape_line("a\x1b[2J\r\n\x9b\u202e\udcffé中") == r"a\x1b[2J\r\n\x9b\u202e\udcffé中"


def test_columns_align_for_wide_and_combining_characters():
    rows = [("新闻", 1), ("cafe\u0301", 1234567), ("a\tb", 20)]
    lines = format_table(("source", "n"), rows).split("\n")
    assert {compute_display_width(line) for line in lines} == {len("source  1,234,567")}


def test_progress_line_has_rate_and_remaining_time():
    task = progress.StageProgress("Reading", 4 * 10**9, "bytes", completed=10**9, start_time=0)
    assert task.format_line(25, show_bar=False).split("  ")[-3:] == [
        "25%",
        "40 MB/s",
        "1 min 15 s left",
    ]
    assert "[#####...............]" in task.format_line(25, show_bar=True)


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_only_terminal_output_is_redrawn(stream, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", stream := stream())
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.01)
    with progress.show_progress() as display:
        display.start_stage("read", 200, "bytes")
        display.add_progress(100)
        while "left" not in stream.getvalue():
            time.sleep(0.01)
    assert "50%" in stream.getvalue()
    assert ("\r" in stream.getvalue()) == ("\x1b" in stream.getvalue()) == stream.isatty()


def test_compilation_is_announced_once(capsys):
    with progress.show_progress():
        compile_helper(lambda x: x + 1).compile("(int64,)")
        compile_helper(lambda x: x + 2).compile("(int64,)")
    assert capsys.readouterr().err == progress.COMPILATION_MESSAGE + "\n"

"""Tests of progress bars."""

import io

from dptools.runtime.progress import ProgressBar


def test_progress_bar_ends_line_after_redraw_by_message():
    stream = io.StringIO()
    with ProgressBar(desc="job", delay=10, file=stream) as progress_bar:
        ProgressBar.write("early message", file=stream)
        assert "job" not in stream.getvalue()
        # Move the start back, as if the delay had elapsed without an update.
        progress_bar.start_t = progress_bar.last_print_t = progress_bar.start_t - 20
        ProgressBar.write("late message", file=stream)
    assert "job" in stream.getvalue()
    assert stream.getvalue().endswith("\n")

"""The behavior of commands with pipes, signals and write errors."""

import bz2
import gzip
import lzma
import select
import signal
import subprocess
from compression import zstd
from pathlib import Path

import pytest

from dptools.cli.output import write_batches

PREPARE_COMMAND = ["dp-prepare", "--lang", "zh"]


def start_process(*command):
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def exchange_line(process, line):
    """Write one line to `process`, and return its next output line without closing its input."""
    process.stdin.write(f"{line}\n".encode())
    assert select.select([process.stdout], [], [], 300)[0], "timed out waiting for an output line"
    return process.stdout.readline().decode()


@pytest.mark.parametrize("command", ["dp-prepare", "dp-restore", "dp-translate"])
def test_command_streams_line_by_line_until_sigint(request, command):
    options = PREPARE_COMMAND[1:]
    if command != "dp-prepare":
        options = ["--model", request.getfixturevalue("sample_work")]
    with start_process(command, *options) as process:
        assert "ABC" in exchange_line(process, "ABC")
        assert exchange_line(process, "") == "\n"
        assert "XYZ" in exchange_line(process, "XYZ")
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
        assert b"Traceback" not in process.stderr.read()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_leaves_no_output_file(run, tmp_path, signal_number):
    with start_process(*PREPARE_COMMAND, "-o", tmp_path / "out") as process:
        # This exceeds the pipe buffer, so the command has started when the write returns.
        process.stdin.write(b"a\n" * 100_000)
        process.send_signal(signal_number)
        assert not process.communicate()[1]
    remaining_suffixes = [path.suffix for path in tmp_path.iterdir()]
    assert remaining_suffixes == ([".partial"] if signal_number == signal.SIGKILL else [])
    run(*PREPARE_COMMAND, "-o", tmp_path / "out", input="我走")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["我 走\n"]


def test_broken_pipe_exits_silently(run, write):
    script = 'dp-prepare --lang zh "$0" | head -1'
    result = run("sh", "-c", script, write("long", 50_000 * "我走了\n"))
    assert (result.stdout, result.stderr) == ("我 走 了\n", "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["dp-prepare --lang zh", "dp-lm train"])
def test_full_disk_error_is_reported(run, command):
    result = run("sh", "-c", f"{command} > /dev/full", input="a\n", fails=True)
    assert result.stderr.endswith("No space left on device\n")


@pytest.mark.parametrize("command", ['dp-lm train "$0" -o out', 'dp-align "$0" "$0" --save out'])
def test_file_size_limit_leaves_no_partial_model(run, write, tmp_path, command):
    text = write("text", " ".join(map(str, range(150))))
    run("sh", "-c", f"{command} && rm -r out", text, cwd=tmp_path)
    result = run("sh", "-c", f"ulimit -f 8; {command}", text, cwd=tmp_path, fails=True)
    assert "File too large" in result.stderr
    assert list(tmp_path.iterdir()) == [text]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("ulimit -f 1; dp-prepare --lang zh text > out", "File too large"),
        ("ulimit -f 1; dp-prepare --lang zh text -o out.gz", "File too large"),
        ("dp-prepare --lang zh text >&-", "Bad file descriptor"),
    ],
)
def test_incomplete_write_fails_in_unbuffered_mode(run, write, tmp_path, script, message):
    write("text", " ".join(map(str, range(2000))) + "\n")
    result = run("sh", "-c", script, cwd=tmp_path, env={"PYTHONUNBUFFERED": 1}, fails=True)
    assert (result.returncode, result.stderr) == (1, f"dp-prepare: {message}\n")
    assert not (tmp_path / "out.gz").exists()


@pytest.mark.parametrize(
    ("suffix", "module"), [("gz", gzip), ("xz", lzma), ("bz2", bz2), ("zst", zstd)]
)
def test_write_batches_compresses_by_suffix(tmp_path, suffix, module):
    path = tmp_path / f"out.{suffix}"
    write_batches([["我走"], [], ["", "b"]], path)
    assert module.decompress(path.read_bytes()).decode() == "我走\n\nb\n"


def test_invalid_input_leaves_no_output_file(run, write, tmp_path):
    text = write("text", b"a\n" * 9 + b"\0")
    assert "text, line 10" in run(*PREPARE_COMMAND, text, "-o", tmp_path / "out", fails=True).stderr
    assert list(tmp_path.iterdir()) == [text]


def test_output_to_dev_stdout_appends(run, write):
    log = write("log", "first\n")
    run("sh", "-c", 'dp-prepare --lang zh -o /dev/stdout >> "$0"', log, input="我走")
    assert log.read_text() == "first\n我 走\n"


def test_encoding_option_works_in_c_locale(run):
    env = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}
    result = run(*PREPARE_COMMAND, "--encoding", "big5", input="妳\n".encode("big5"), env=env)
    assert result.stdout == "你\n"


def test_unmark_converts_marks_to_words(run):
    assert run("dp-unmark", input="<妳> 走 <zp> &lt;i&gt;\n\n").stdout == "你 走 &lt;i&gt;\n\n"

"""The rejection of outputs that are inputs, and of repeated path options."""

from pathlib import Path

import click
import pytest

from dptools.cli.main import dptools
from dptools.errors import UserError
from dptools.storage.manifest import ModelFormat


def parse_command(line):
    """Parse the arguments of a command without running it."""
    command, arguments = dptools, line.split()
    while isinstance(command, click.Group):
        command = command.get_command(None, arguments.pop(0))
    return command.make_context("test", arguments)


@pytest.fixture(autouse=True)
def _files(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "b", "c.zh", "w/prepare/truecase-model", "w/report.html", "w/mine/out"):
        write(name, "text\n")
    Path("symlink").symlink_to("a")
    Path("hardlink").hardlink_to("a")
    for directory in ("model", "packed"):
        with ModelFormat("toy model", 1, "").create(Path(directory), {}) as partial_directory:
            (partial_directory / "nested").mkdir()
            for name in ("weights", "nested/weights"):
                (partial_directory / name).write_text("1")
    write("packed/out", "text\n")
    Path("w/detect").symlink_to("../model")


@pytest.mark.parametrize(
    "line",
    [
        "unmark a -o a",
        "unmark a -o w/../a",
        "unmark a -o symlink",
        "unmark symlink -o a",
        "unmark a -o hardlink",
        "symmetrize b b --tokens b a -o a",
        "import c.zh -o c",
        "align model/weights b --save model",
        "lm train b model/weights -o model",
        "corpus copy model/text model",
        "detect adapt model a -o model",
        "neural train w --start model -o model",
        "eval crc-train a model/weights -o model",
        "translate --model w -o w/prepare/truecase-model",
        "translate --model w -o model/nested/weights",
        "restore --model packed -o packed/nested/weights",
        "report w -o w/detect/manifest.json",
        "pack w -o .",
        "pack w -o w/detect",
        "unmark a -o model/weights",
    ],
)
def test_output_that_overwrites_input_is_rejected(line):
    with pytest.raises(UserError, match="Specify another output path"):
        parse_command(line)


@pytest.mark.parametrize(
    "line",
    [
        "unmark a -o b",
        "unmark - -o -",
        "unmark /dev/null -o /dev/null",
        "import a -o a",
        "lm train a -o model",
        "report w -o w/report.html",
        "translate --model w -o w/mine/out",
        "translate --model w -o w/prepare/new",
        "translate --model packed -o packed/out",
        "smt tune a b --tables w --tables model --lm a -o system",
    ],
)
def test_other_output_is_accepted(line):
    assert parse_command(line).params["output"] == Path(line.split()[-1])


@pytest.mark.parametrize("script", ["dp-unmark -o a < hardlink", "dp-unmark a >> symlink"])
def test_redirection_to_input_is_rejected(run, script):
    assert run("sh", "-c", script, fails=True).returncode == 1
    assert Path("a").read_text() == "text\n"


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("smt tune a b --tables w --lm a --lm=b -o system", "--lm"),
        ("unmark a -o x --output y", "--output"),
        ("eval apt a b -r a -r b", "--reference"),
    ],
)
def test_repeated_path_option_is_rejected(line, option):
    with pytest.raises(click.UsageError, match=f"{option} takes one path, but was given 2 times"):
        parse_command(line)

"""The help of `dptools`, and the launchers and entry points of its commands."""

import re
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from dptools.cli.main import COMMANDS, HELP_SECTIONS, INTERNAL_COMMANDS, dptools

ROOT = Path(__file__).resolve().parents[2]


def render_help(*arguments, width=80):
    result = CliRunner().invoke(dptools, [*arguments, "--help"], terminal_width=width)
    assert result.exit_code == 0, result.output
    return result.output


def test_help_groups_commands_under_four_headings():
    sections = {
        heading: tuple(re.findall(r"^  (\S+)", body, re.MULTILINE))
        for heading, body in re.findall(r"^(\S.*):\n((?:  .*\n)+)", render_help(), re.MULTILINE)
    }
    assert list(sections) == ["Options", "Use a model", "Train", "Evaluate", "Pipeline support"]
    del sections["Options"]
    assert sections == HELP_SECTIONS
    assert sections["Use a model"][0] == "translate"
    assert len(set(COMMANDS)) == len(COMMANDS)


@pytest.mark.parametrize("width", [50, 80])
def test_help_wraps_summaries_without_truncation(width):
    _, command_list = render_help(width=width).split("Use a model:")
    assert "..." not in command_list
    assert max(map(len, command_list.splitlines())) <= width
    for name in COMMANDS:
        summary = dptools.load_command(name).help.partition("\n\n")[0]
        assert summary.endswith(".")
        # Wrapping may break a line after a hyphen, so whitespace is ignored.
        assert "".join([name, *summary.split()]) in "".join(command_list.split())


@pytest.mark.parametrize("name", INTERNAL_COMMANDS)
def test_internal_command_runs_but_is_hidden_from_help(name):
    assert not re.search(rf"^  {name}\b", render_help(), re.MULTILINE)
    assert f"dptools {name} " in render_help(name)


def test_help_imports_no_heavy_library(run):
    script = (
        "import sys; from dptools.cli.main import dptools\n"
        "dptools(['--help'], standalone_mode=False)\n"
        "print({'numpy', 'numba', 'torch', 'sacremoses', 'transformers'} & set(sys.modules))"
    )
    assert run(sys.executable, "-c", script).stdout.endswith("set()\n")


def test_every_public_command_has_a_launcher_and_an_entry_point(run, tmp_path):
    names = {f"dp-{command}" for command in COMMANDS}
    assert {path.name for path in ROOT.glob("bin/dp-*")} == names
    setup_text = (ROOT / "setup.cfg").read_text()
    assert (
        set(re.findall(r"^ +(dp-\S+) = dptools\.cli\.main:main$", setup_text, re.MULTILINE))
        == names
    )
    (tmp_path / "dp-prepare").symlink_to(ROOT / "bin" / "dp-prepare")
    assert run(tmp_path / "dp-prepare", "--lang", "zh", input="我走").stdout == "我 走\n"

"""The checkout's virtual environment, and Make's use of it."""

import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
OLD_PYTHON = '#!/bin/sh\n[ "$1" = --version ] && echo Python 3.12.1 && exit\nexit 1\n'


@pytest.fixture
def checkout(tmp_path, write):
    """The files that create .venv, and a .venv of an older Python."""
    for name in ("Makefile", "setup.cfg", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("pipelines", "bin"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True)
    for name in ("python", "dp-prepare"):
        write(f".venv/bin/{name}", OLD_PYTHON).chmod(0o755)
    write(".venv/installed", "")
    return tmp_path


@pytest.mark.parametrize("python", [".venv/bin/python", "no-such-python"])
def test_install_rejects_wrong_python_and_keeps_venv(run, checkout, python):
    result = run("make", "install", f"PYTHON={python}", cwd=checkout, fails=True)
    assert f"needs Python 3.15 or later, but PYTHON={python} gives" in result.stderr
    assert (checkout / ".venv/installed").exists()


def test_install_recreates_venv_of_older_python(run, checkout):
    # The checkout has no package, so make stops after it has created the environment.
    environment = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": ""}
    run("make", "install", f"PYTHON={sys.executable}", cwd=checkout, env=environment, fails=True)
    assert not (checkout / ".venv/installed").exists()
    assert (
        run(checkout / ".venv/bin/python", "--version").stdout == run(sys.executable, "-V").stdout
    )


def test_launcher_rejects_venv_of_older_python(run, checkout):
    assert "not installed for Python 3.15" in run(checkout / "bin/dp-prepare", fails=True).stderr


def test_make_stops_on_error_of_stale(make, work_copy):
    (work_copy / "steps" / "unreadable.json").mkdir()
    result = make("prepare", f"WORK={work_copy}", fails=True)
    assert "unreadable.json: Is a directory" in result.stderr


def test_make_finds_stale_steps_when_installed_late(make, work_copy, write, tmp_path):
    # After a copy, the changed setting is older than the model that it invalidates.
    (work_copy / "settings" / "LM_ORDER").write_text("3\n")
    os.utime(work_copy / "settings" / "LM_ORDER", (0, 0))
    commands, marker = tmp_path / "commands", tmp_path / "installed"
    rule = write("install.mk", f"{marker}:\n\tln -s {ROOT}/bin {commands}\n\ttouch $@\n")
    result = make("-f", rule, "lm", f"WORK={work_copy}", f"BIN={commands}/", f"INSTALLED={marker}")
    assert [line for line in result.stderr.split() if line[0] == "["] == ["[lm/zh]", "[lm/en]"]

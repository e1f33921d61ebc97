"""The installer's checks and error paths. These tests neither download nor compile anything."""

import logging
import sys
import tempfile

import pytest

from dptools.errors import UserError
from dptools.lm import kenlm_install


@pytest.fixture
def incompatible_kenlm(monkeypatch, write, tmp_path):
    """Shadow any installed kenlm in subprocesses, and keep temporary files in tmp_path."""
    module_path = write("modules/kenlm.py", "Model = State = object\n")
    monkeypatch.setenv("PYTHONPATH", str(module_path.parent))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_install_kenlm_skips_compatible_installation(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "dptools")
    monkeypatch.setattr(kenlm_install, "is_kenlm_installed", lambda: True)
    monkeypatch.setenv("CXX", "missing-compiler")
    kenlm_install.install_kenlm()
    assert caplog.messages == ["A compatible kenlm is already installed."]


@pytest.mark.usefixtures("incompatible_kenlm")
def test_install_kenlm_reports_missing_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "missing-compiler -pthread")
    with pytest.raises(UserError, match="missing-compiler was not found"):
        kenlm_install.install_kenlm()


@pytest.mark.usefixtures("incompatible_kenlm")
def test_install_kenlm_reports_missing_pip(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    with pytest.raises(UserError, match="-m ensurepip"):
        kenlm_install.install_kenlm()


@pytest.mark.usefixtures("incompatible_kenlm")
def test_install_kenlm_reports_failed_step_and_keeps_only_its_log(monkeypatch, write, tmp_path):
    write("modules/pip.py", "print('first line' + '\\n' * 20 + 'last line'); raise SystemExit(3)")
    monkeypatch.setenv("CXX", "true")
    with pytest.raises(UserError, match=r"(?s)Downloading .* status 3.*last line") as raised:
        kenlm_install.install_kenlm()
    (log_path,) = tmp_path.glob("dptools-*")
    assert str(log_path) in str(raised.value)
    assert log_path.read_text().startswith("first line")

import pytest

from dptools.workspace.layout import Workspace


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty work directory, which is also the current directory."""
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path)

import re
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def get_built_steps():
    """A function that returns the names of the steps that a make run executed."""
    return lambda result: set(re.findall(r"^\[(.*)\]$", result.stderr, re.MULTILINE))


@pytest.fixture(scope="session")
def read_artifacts():
    """A function that reads every file of a WORK, except for settings, records and backups."""

    def read_artifacts(work):
        paths = (path.relative_to(work) for path in work.rglob("*") if path.is_file())
        return {
            path: (work / path).read_bytes()
            for path in paths
            if path.parts[0] not in ("steps", "settings", "backup")
        }

    return read_artifacts


@pytest.fixture(scope="session")
def create_corpus(sample):
    """A function that copies a small corpus to a directory, and returns its Make variables."""

    def create_corpus(directory):
        directory.mkdir(parents=True, exist_ok=True)
        for split in ("train", "dev", "test"):
            for language in ("zh", "en"):
                shutil.copy(sample / f"dev.{language}", directory / f"{split}.{language}")
        return [f"{split.upper()}={directory / split}" for split in ("train", "dev", "test")]

    return create_corpus


@pytest.fixture(scope="session")
def _aligned_work(make, create_corpus, tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    make("align", "lm", "WORK=./工作/", "LM_ORDER=3", *create_corpus(root / "语料"), cwd=root)
    shutil.rmtree(root / "语料")
    return root / "工作"


@pytest.fixture
def aligned_work(_aligned_work, tmp_path):
    """A WORK after `make align lm`, since relocated, whose original corpus has been deleted."""
    return Path(shutil.copytree(_aligned_work, tmp_path / "work"))

"""Only `dp-neural train` changes the allocator and the environment, and never the library."""

import os
from unittest import mock

import pytest
from click.testing import CliRunner

from dptools.cli.neural.train import command
from dptools.seq2seq.training.step import TrainingStep

pytestmark = pytest.mark.integration


@pytest.fixture
def libc(monkeypatch, sentence_model_directory):
    """Mock glibc, and restore the environment afterwards.

    The model fixture has already triggered torch's lazy imports, which set variables of their own.
    """
    with mock.patch("ctypes.CDLL") as load_library, mock.patch.dict(os.environ):
        monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", ""))
        for name in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":
            os.environ.pop(name, None)
        yield load_library.return_value


def test_trainer_leaves_environment_and_allocator_unchanged(libc, train_model, build_config):
    expected = dict(os.environ)
    train_model(build_config(updates=2, backbone="recurrent"))
    assert dict(os.environ) == expected
    assert not libc.mallopt.called and not libc.malloc_trim.called


def test_train_command_configures_memory_before_first_update(
    libc, dataset_directory, tmp_path, monkeypatch
):
    observed, run_update = [], TrainingStep.run_update

    def record_settings(*arguments):
        capacities = os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"], os.environ["LRU_CACHE_CAPACITY"]
        observed.append((*capacities, libc.mallopt.call_count))
        return run_update(*arguments)

    monkeypatch.setattr(TrainingStep, "run_update", record_settings)
    options = [
        "--updates",
        "1",
        "--device",
        "cpu",
        "--set",
        "backbone=recurrent",
        "--set",
        "width=32",
    ]
    arguments = [str(dataset_directory), *options, "-o", str(tmp_path / "model")]
    CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert observed == [("0", "1", 2)]
    libc.malloc_trim.assert_called_once_with(0)

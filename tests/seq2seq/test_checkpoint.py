"""The integrity of training checkpoints."""

import pytest
import torch

from dptools.errors import UserError
from dptools.seq2seq.training.checkpoint import Checkpoint, TrainState


def test_load_rejects_zeroed_tensor(tmp_path):
    checkpoint = Checkpoint(tmp_path / "model", {})
    tensors = {"matrix": torch.ones(8, 8, dtype=torch.bfloat16), "step": torch.tensor(3.0)}
    checkpoint.save(TrainState(5), {"model": tensors})
    assert checkpoint.load()[1]["model"]["step"] == 3
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:-64] + bytes(64))
    with pytest.raises(UserError, match="does not match its checksum"):
        checkpoint.load()


def test_describe_config_changes_ignores_user_files(tmp_path, write):
    write("model.run/checkpoint-notes.txt", "mine")
    assert Checkpoint(tmp_path / "model", {}).describe_config_changes() == ""

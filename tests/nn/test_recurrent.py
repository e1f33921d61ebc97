"""Length bucketing of recurrent layers."""

import torch

from dptools.arrays.ragged import Ragged
from dptools.nn.device import CPU
from dptools.nn.recurrent import SequenceBatch


def test_run_rnn_matches_unbatched_outputs_in_both_directions():
    torch.manual_seed(1)
    lstm = torch.nn.LSTM(3, 2)
    lines = Ragged.from_lists([range(length) for length in (1, 9, 4, 5, 30, 2)])
    inputs = torch.randn(len(lines.values), 3)
    sequences = inputs.split(lines.lengths.tolist())
    torch.testing.assert_close(
        SequenceBatch(lines, CPU).run_rnn(lstm, inputs, reverse=False),
        torch.cat([lstm(sequence)[0] for sequence in sequences]),
    )
    torch.testing.assert_close(
        SequenceBatch(lines, CPU).run_rnn(lstm, inputs, reverse=True),
        torch.cat([lstm(sequence.flip(0))[0].flip(0) for sequence in sequences]),
    )

"""Language model queries on ARPA and KenLM files, callable from kernels.

`states` is always a uint32 array (rows, STATE_FIELDS), and a state is passed as a row index.
"""

import io
import mmap
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dptools.arrays.ragged import Ragged
from dptools.arrays.types import Float64Array, Int32Array, UInt32Array
from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.lm.arpa_reader import read_arpa
from dptools.lm.config import STATE_FIELDS
from dptools.lm.estimate import BOS_ID, EOS_ID, SPECIAL_WORDS, escape_reserved_word
from dptools.lm.kenlm_model import KenlmModel
from dptools.lm.probing_reader import ProbingModel, is_probing_model, score_probing_word
from dptools.lm.probing_writer import MAGIC, SANITY_HEADER, write_probing_binary
from dptools.runtime.jit import inline_kernel, kernel


class Scorer(NamedTuple):
    """A kernel's handle on a LanguageModel, valid only during that object's lifetime."""

    model_address: int
    score_function: int  # the address of KenLM's BaseScore, or 0 for a probing model
    bos_id: int
    eos_id: int


@intrinsic
def _call_base_score(_: Any, *arguments: Any) -> Any:
    """Call KenLM's BaseScore. The arguments are (function, model, in_state, word_id, out_state)."""

    def generate_code(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        function, model, in_state, word_id, out_state = (
            builder.extract_value(values[0], index) for index in range(5)
        )
        pointer, integer = ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.FloatType(), [pointer, pointer, integer, pointer])
        model, in_state, out_state = (
            builder.inttoptr(address, pointer) for address in (model, in_state, out_state)
        )
        operands = [model, in_state, builder.trunc(word_id, integer), out_state]
        return builder.call(builder.inttoptr(function, function_type.as_pointer()), operands)

    return types.float32(types.StarArgTuple(arguments)), generate_code


@inline_kernel
def score_word(
    lm: Scorer, states: UInt32Array, in_state: int, word_id: int, out_state: int
) -> float:
    """Return log10 p(word_id | in_state), and write `out_state`, which must be another row."""
    if not lm.score_function:
        return score_probing_word(lm.model_address, states, in_state, word_id, out_state)
    base_address, stride = np.int64(states.ctypes.data), 4 * STATE_FIELDS
    return _call_base_score(
        lm.score_function,
        lm.model_address,
        base_address + in_state * stride,
        np.int64(word_id),
        base_address + out_state * stride,
    )


@kernel
def write_bos_state(lm: Scorer, states: UInt32Array) -> None:
    """Write the state after <s> to row 0. Row 1 is overwritten."""
    states[1, STATE_FIELDS - 1] = 0
    score_word(lm, states, np.int64(1), lm.bos_id, np.int64(0))


@inline_kernel
def copy_state(states: UInt32Array, source: int, target: int) -> None:
    """Copy row `source` to row `target`."""
    for field in range(STATE_FIELDS):
        states[target, field] = states[source, field]


@inline_kernel
def hash_state(states: UInt32Array, row: int) -> np.uint64:
    """Hash a state's context words. States that score all continuations equally hash equally."""
    value = np.uint64(0)
    for index in range(states[row, STATE_FIELDS - 1] & 0xFF):
        value = (value + np.uint64(states[row, index]) + np.uint64(1)) * np.uint64(
            0x9E3779B97F4A7C15
        )
    return value


@kernel
def _score_lines(lm: Scorer, lines: Ragged) -> Float64Array:
    scores = np.zeros(len(lines.offsets) - 1)
    states = np.zeros((2, STATE_FIELDS), np.uint32)
    for row in range(len(scores)):
        write_bos_state(lm, states)
        state = np.int64(0)
        for index in range(lines.offsets[row], lines.offsets[row + 1] + 1):
            word_id = lines.values[index] if index < lines.offsets[row + 1] else lm.eos_id
            scores[row] += score_word(lm, states, state, np.int64(word_id), 1 - state)
            state = 1 - state
    return scores


def _open_model(path: Path) -> tuple[ProbingModel | KenlmModel, bytes | None]:
    """Return the backend for the file's format, and the value of LanguageModel.probing_binary."""
    with path.open("rb") as stream:
        if stream.read(len(MAGIC)) == MAGIC:
            data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            if data[: len(SANITY_HEADER)] != SANITY_HEADER:
                raise ValueError("the file is incomplete, or has another version or byte order")
            return ProbingModel(data) if is_probing_model(data) else KenlmModel(path), None
    model, buffer = read_arpa(path), io.BytesIO()
    write_probing_binary(model, buffer)
    is_complete = not any(np.isnan(table.log_probabilities).any() for table in model.tables)
    binary = buffer.getvalue()
    return ProbingModel(binary), binary if is_complete else None


class LanguageModel:
    """An n-gram model loaded from an ARPA file or a KenLM binary.

    For an ARPA file, `probing_binary` holds the converted model, provided that KenLM can read it
    too (it has no NaN entries for pruned n-grams). Otherwise it is None.
    """

    def __init__(self, path: Path) -> None:
        try:
            self._model, self.probing_binary = _open_model(path)
        except (ValueError, struct.error) as error:
            raise UserError(
                f"{path} cannot be read as an ARPA or KenLM model ({error}). "
                "Create one with `dp-lm train`."
            ) from None
        self.order: int = self._model.order
        boundary_ids = self._model.look_up_ids(
            [SPECIAL_WORDS[BOS_ID], SPECIAL_WORDS[EOS_ID]]
        ).tolist()
        self.scorer = Scorer(self._model.address, self._model.score_function, *boundary_ids)

    def look_up_ids(self, words: Sequence[str]) -> Int32Array:
        """Return the model's id of each word, or 0 for an out-of-vocabulary word."""
        return self._model.look_up_ids([escape_reserved_word(word) for word in words])

    def encode_corpus(self, corpus: TokenizedCorpus) -> Ragged:
        """Return the lines of `corpus` as the model's word ids."""
        return corpus.lines.map_values(self.look_up_ids(corpus.words))

    def score_lines(self, corpus: TokenizedCorpus) -> Float64Array:
        """Return the log10 probability of each line, (lines,), with <s> and </s> added."""
        return _score_lines(self.scorer, self.encode_corpus(corpus))

    def compute_perplexity(self, corpus: TokenizedCorpus) -> float:
        """Return the perplexity of the non-empty lines, counting </s> and unknown words."""
        is_sentence = corpus.lines.lengths > 0
        if not is_sentence.any():
            raise UserError("There is no text to compute the perplexity of: every line is empty.")
        token_count = len(corpus.lines.values) + is_sentence.sum()
        return float(10 ** (-self.score_lines(corpus)[is_sentence].sum() / token_count))

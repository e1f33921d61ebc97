"""Access to KenLM's non-probing binary formats, such as tries, through the kenlm package.

The package's Python methods cost a Python call and hold the GIL for every word. Kernels instead
call the underlying C++ method, lm::base::Model::BaseScore.
"""

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dptools.arrays.types import Int32Array
from dptools.errors import UserError
from dptools.lm.config import MAX_ORDER, STATE_FIELDS

_OBJECT_HEADER_BYTES = object.__basicsize__
_POINTER_BYTES = ctypes.sizeof(ctypes.c_void_p)
# In the Itanium C++ ABI of Linux and macOS, two destructors precede it in the vtable.
_BASE_SCORE_SLOT = 2


def _read_pointer(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def import_kenlm(model_name: str) -> Any:
    """Return the kenlm module, or raise UserError unless it has the layout that kernels use."""
    try:
        import kenlm  # noqa: PLC0415 (an optional dependency)

        sizes = (
            kenlm.Model.__basicsize__ - _OBJECT_HEADER_BYTES,
            kenlm.State.__basicsize__ - _OBJECT_HEADER_BYTES,
        )
    except (ImportError, AttributeError) as error:
        # AttributeError: a directory named kenlm on sys.path imports as a namespace package.
        raise UserError(
            f"{model_name} is in a KenLM format that needs the kenlm package ({error}). "
            "Run `dptools install-kenlm`, or use the ARPA file or a probing binary."
        ) from None
    state_bytes = -(-4 * STATE_FIELDS // _POINTER_BYTES) * _POINTER_BYTES
    if sizes != (3 * _POINTER_BYTES, state_bytes):
        raise UserError(
            f"{model_name} needs the kenlm package, but the installed build is incompatible: "
            f"it is another release, or its MAX_ORDER is not {MAX_ORDER}. "
            "Run `dptools install-kenlm` to replace it."
        )
    return kenlm


class KenlmModel:
    """A model loaded by kenlm, with the addresses of its C++ object and scoring method."""

    def __init__(self, path: Path) -> None:
        kenlm = import_kenlm(str(path))
        config = kenlm.Config()
        config.show_progress, config.load_method = False, kenlm.LoadMethod.LAZY
        try:
            self._model = kenlm.Model(os.fsencode(path), config)
        except (OSError, UnicodeDecodeError) as error:
            raise ValueError(str(error).split(" threw ")[-1][:400]) from None
        self._null_state, self._out_state = kenlm.State(), kenlm.State()
        self._model.NullContextWrite(self._null_state)
        self.order: int = self._model.order
        self.address = _read_pointer(id(self._model) + _OBJECT_HEADER_BYTES)
        self.score_function = _read_pointer(
            _read_pointer(self.address) + _BASE_SCORE_SLOT * _POINTER_BYTES
        )

    def look_up_ids(self, words: Sequence[str]) -> Int32Array:
        """Return the id of each word, or 0 for an out-of-vocabulary word."""
        # kenlm has no lookup method, but BaseScore stores the word id in the state's first field.
        first_field = ctypes.c_uint32.from_address(id(self._out_state) + _OBJECT_HEADER_BYTES)
        word_ids = np.empty(len(words), np.int32)
        for index, word in enumerate(words):
            self._model.BaseScore(self._null_state, word, self._out_state)
            word_ids[index] = first_field.value
        return word_ids

"""Streaming tokenization, in a process pool if the input has more than one batch."""

__lazy_modules__ = ["dptools.text"]

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from multiprocessing.connection import wait

from dptools.errors import UserError
from dptools.text import chinese, english
from dptools.text.languages import SOURCE


def _get_tokenizer(language: str) -> Callable[[str], str]:
    return chinese.tokenize_line if language == SOURCE else english.tokenize_line


def _tokenize_batch(language: str, lines: list[str]) -> list[str]:
    return list(map(_get_tokenizer(language), lines))


def _initialize_worker() -> None:
    """Ignore SIGINT, which the parent process handles, and exit when the parent exits."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            wait([parent.sentinel])
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def tokenize_batches(
    language: str, batches: Iterable[list[str]], process_count: int = 1
) -> Iterator[list[str]]:
    """Yield the tokenized batches in order. With `process_count=1` there is no read-ahead."""
    batches = iter(batches)
    for lines in batches:
        yield _tokenize_batch(language, lines)
        if process_count > 1:
            break
    # The pool starts no process unless there is a second batch.
    try:
        yield from _tokenize_in_pool(language, batches, process_count)
    except BrokenExecutor:
        raise UserError(
            "A tokenizer worker process was killed, possibly because it ran out of memory. "
            "Set OMP_NUM_THREADS=1 to use one process."
        ) from None


def _tokenize_in_pool(
    language: str, batches: Iterable[list[str]], process_count: int
) -> Iterator[list[str]]:
    # Forked workers inherit the loaded tokenizer, and leak no named semaphores on SIGINT.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
    with ProcessPoolExecutor(process_count, context, _initialize_worker) as pool:
        yield from pool.map(partial(_tokenize_batch, language), batches, buffersize=process_count)

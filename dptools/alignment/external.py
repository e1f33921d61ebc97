"""External aligners: a user-supplied shell command, and the fast_align program.

fast_align's translation tables are converted into an Aligner, so that they can align new text.
"""

import re
import tempfile
from pathlib import Path

import numpy as np

from dptools.alignment.config import AlignerType, AlignmentConfig
from dptools.alignment.model import Aligner, DirectionalModel
from dptools.alignment.pairs import SentencePairs
from dptools.alignment.train import select_training_pairs
from dptools.arrays.hashing import KeyIndex, pack_pair_keys
from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.arrays.types import Float64Array, Int32Array
from dptools.errors import UserError
from dptools.formats.lines import encode_lines, read_derived_batches
from dptools.formats.number_parsing import parse_floats
from dptools.formats.pharaoh import read_corpus_links
from dptools.formats.tokens import TokenizedCorpus, Vocabulary, split_tokens
from dptools.runtime.subprocesses import build_program_error, run_program, run_shell_command

# Conditioning word ids (-1 for the null word), emitted word ids and probabilities, each (entries,).
type _TranslationTable = tuple[Int32Array, Int32Array, Float64Array]

_FAST_ALIGN = "fast_align"
_FAST_ALIGN_HINT = (
    "Put a working build of github.com/clab/fast_align on PATH, or use the built-in aligner "
    f"(ALIGNER={AlignerType.HMM}, or --aligner {AlignerType.HMM})."
)
_NULL_WORD = b"<eps>"
_TENSION_PATTERN = re.compile(r"final tension: ([0-9.]+)")
# The lookarounds exclude a path component named "nan", because the log also contains paths.
_NAN_PATTERN = re.compile(r"(?<!/)\bnan\b(?!/)", re.IGNORECASE)
# fast_align prunes the table entries below a threshold relative to a word's best translation.
# This exponent disables the pruning.
_NO_PRUNING_THRESHOLD = "-1000000"


def run_external_aligner(
    command: str, source: TokenizedCorpus, target: TokenizedCorpus
) -> list[Ragged]:
    """Run the shell `command`, and return the forward and reverse links.

    The links are read from {forward} and {reverse}. If `command` has neither placeholder, its
    standard output is used for both directions.
    """
    with tempfile.TemporaryDirectory(prefix="dptools-") as directory:
        paths = {name: Path(directory, name) for name in ("source", "target", "forward", "reverse")}
        paths["source"].write_bytes(source.encode())
        paths["target"].write_bytes(target.encode())
        link_paths = [paths[name] for name in ("forward", "reverse") if f"{{{name}}}" in command]
        wrap_error = run_shell_command(command, paths, Path(directory, "output"))
        try:
            links = [
                read_corpus_links(path, source, target)
                for path in link_paths or [Path(directory, "output")]
            ]
        except UserError as error:
            raise wrap_error(error) from None
    return [links[0], links[-1]]


def _build_id_corpus(lines: Ragged, vocabulary_size: int) -> TokenizedCorpus:
    """Return a corpus whose words are decimal ids, so that none is parsed as ||| or <eps>."""
    return TokenizedCorpus(lines, Vocabulary([str(word_id) for word_id in range(vocabulary_size)]))


def _read_translation_table(path: Path) -> _TranslationTable:
    """Parse the output of `fast_align -p` for a corpus from _build_id_corpus."""
    blocks = []
    for lines in read_derived_batches(path):
        data = np.frombuffer(encode_lines(lines).replace(_NULL_WORD, b"-1"), np.uint8)
        spans, _, offsets = split_tokens(data)
        values = parse_floats(data, spans)
        if (np.diff(offsets) != 3).any() or np.isnan(values).any():
            raise UserError("its translation table has a line that is not three numeric fields")
        blocks.append(values.reshape(-1, 3))
    if not blocks:
        raise UserError("its translation table is empty")
    conditioning, emitted, log_probabilities = np.concatenate(blocks).T
    return conditioning.astype(np.int32), emitted.astype(np.int32), np.exp(log_probabilities)


def _build_fast_align_command(
    corpus_path: Path, config: AlignmentConfig, reverse: bool
) -> list[str | Path]:
    return [
        *(_FAST_ALIGN, "-i", corpus_path, "-d", "-o", "-v", "-I", str(config.iterations)),
        *("-q", str(config.null_probability), "-T", str(config.initial_tension)),
        *("-a", str(config.dirichlet_prior)),
        *(["-r"] if reverse else []),
    ]


def run_fast_align(
    source: TokenizedCorpus, target: TokenizedCorpus, config: AlignmentConfig, keep_model: bool
) -> tuple[Aligner | None, list[Ragged]]:
    """Return the model (None unless `keep_model`) and fast_align's forward and reverse links."""
    pairs = select_training_pairs(source, target, config)
    # fast_align aborts, or prints NaN, on a pair with an empty side.
    valid_rows = np.flatnonzero(pairs.source.lengths)
    sizes = len(source.words), len(target.words)
    valid_pairs = SentencePairs(pairs.source.take(valid_rows), pairs.target.take(valid_rows))
    sides = [_build_id_corpus(lines, size) for lines, size in zip(valid_pairs, sizes, strict=True)]
    links, tables, tensions = [], [], []
    with tempfile.TemporaryDirectory(prefix="dptools-") as directory:
        corpus_path, links_path, table_path = (
            Path(directory, name) for name in ("corpus", "links", "table")
        )
        line_pairs = zip(sides[0].to_lines(), sides[1].to_lines(), strict=True)
        corpus_path.write_bytes(encode_lines([" ||| ".join(pair) for pair in line_pairs]))
        for reverse in (False, True):
            options = ["-p", str(table_path), "-t", _NO_PRUNING_THRESHOLD] if keep_model else []
            log = run_program(
                _build_fast_align_command(corpus_path, config, reverse) + options,
                links_path,
                _FAST_ALIGN_HINT,
            )
            if _NAN_PATTERN.search(log):
                raise build_program_error(_FAST_ALIGN, "printed NaN", log, _FAST_ALIGN_HINT)
            try:
                valid_links = read_corpus_links(links_path, *sides)
                tables += [_read_translation_table(table_path)] if keep_model else []
            except UserError as error:
                raise build_program_error(
                    _FAST_ALIGN, f"produced invalid output ({error})", log, _FAST_ALIGN_HINT
                ) from None
            lengths = np.zeros(len(source), np.int64)
            lengths[valid_rows] = valid_links.lengths
            links.append(Ragged(valid_links.values, compute_offsets(lengths)))
            tensions.append(float([config.initial_tension, *_TENSION_PATTERN.findall(log)][-1]))
    if not keep_model:
        return None, links
    vocabularies = source.vocabulary, target.vocabulary
    return _build_aligner(tables, tensions, vocabularies, config), links


def _build_aligner(
    tables: list[_TranslationTable],
    tensions: list[float],
    vocabularies: tuple[Vocabulary, Vocabulary],
    config: AlignmentConfig,
) -> Aligner:
    """Merge the forward and reverse translation tables under one index of word pairs."""
    pair_index = KeyIndex()
    pair_ids = []
    for reverse, (conditioning, emitted, _) in enumerate(tables):
        columns = conditioning[conditioning >= 0], emitted[conditioning >= 0]
        pair_ids.append(pair_index.add(pack_pair_keys(*(columns[::-1] if reverse else columns))))
    directions = []
    for reverse, (conditioning, emitted, probabilities) in enumerate(tables):
        pair_table, null_table = np.zeros(len(pair_index)), np.zeros(len(vocabularies[1 - reverse]))
        pair_table[pair_ids[reverse]] = probabilities[conditioning >= 0]
        null_table[emitted[conditioning < 0]] = probabilities[conditioning < 0]
        directions.append(DirectionalModel(pair_table, null_table, tensions[reverse]))
    return Aligner(config, vocabularies, pair_index.keys(), directions).prune_pairs()

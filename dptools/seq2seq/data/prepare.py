"""Dataset preparation: vocabulary training and encoding of raw parallel text with marks."""

import contextlib
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from dptools.errors import UserError
from dptools.formats.lines import MAX_DERIVED_CHARACTERS, read_parallel
from dptools.runtime.progress import track_progress
from dptools.seq2seq.config import DATASET_FIELDS, Seq2SeqConfig
from dptools.seq2seq.data.dataset import ARRAY_NAMES, FORMAT, STORAGE_DTYPE
from dptools.seq2seq.data.encoding import TextEncoder, normalize_source, normalize_target
from dptools.seq2seq.data.subwords import SubwordVocabularies, train_subword_model
from dptools.seq2seq.presets import Preset
from dptools.text.languages import get_source_script_pattern
from dptools.text.marks import MARK_SYNTAX

logger = logging.getLogger(__name__)

# Vocabularies are trained on a sample with one to two times this many source characters.
_SAMPLE_CHARACTERS = 1_500_000
_MAX_DEV_EXAMPLES = 3000

# Each batch has one list of lines per file: source, target and optionally labels.
type ParallelBatches = Iterable[list[list[str]]]


def _sample_pairs(batches: ParallelBatches) -> list[tuple[str, str]]:
    """Sample pairs at a fixed stride, which doubles whenever the sample exceeds its size limit."""
    sample: list[tuple[str, str]] = []
    stride, line_count = 1, 0
    for source, target, *_ in batches:
        sample += list(zip(source, target, strict=True))[-line_count % stride :: stride]
        line_count += len(source)
        while len(sample) > 1 and sum(len(line) for line, _ in sample) > 2 * _SAMPLE_CHARACTERS:
            sample, stride = sample[::2], 2 * stride
    return sample


def _train_vocabularies(
    batches: ParallelBatches, config: Seq2SeqConfig, source_path: str
) -> SubwordVocabularies:
    """Train a unigram model per side, or one joint character model for monolingual data."""
    monolingual = config.monolingual
    pairs = [
        (
            normalize_source(MARK_SYNTAX.strip(source), monolingual),
            normalize_target(target, monolingual),
        )
        for source, target in _sample_pairs(batches)
    ]
    if not (pairs := list(filter(all, pairs))):
        raise UserError(f"{source_path} has no pair with text on both sides.")
    source, target = map(list, zip(*pairs, strict=True))
    if monolingual:
        joint_model = train_subword_model(
            source + target, config.source_vocabulary, is_source_language=True, character_level=True
        )
        return SubwordVocabularies.from_serialized_models([joint_model, joint_model])
    return SubwordVocabularies.from_serialized_models(
        [
            train_subword_model(source, config.source_vocabulary, is_source_language=True),
            train_subword_model(target, config.target_vocabulary, is_source_language=False),
        ]
    )


def _write_split(
    batches: ParallelBatches,
    encoder: TextEncoder,
    max_tokens: int,
    prefix: Path,
    max_examples: int | None,
) -> dict[str, int]:
    """Encode and filter a split, write its arrays, and return the counts for the manifest."""
    counts = {"examples": 0, "one_side_empty": 0, "too_long": 0}
    current_document_id, last_written_document_id = 0, -1
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(Path(f"{prefix}.{name}").open("wb")) for name in ARRAY_NAMES]
        for columns in track_progress(batches, f"encoding {prefix.name}"):
            source = encoder.encode_source(columns[0], *columns[2:])
            target = encoder.encode_target(columns[1])
            min_lengths, max_lengths = np.sort([source.lengths, target.lengths], axis=0)
            rows = np.flatnonzero((min_lengths > 0) & (max_lengths <= max_tokens))
            rows = rows if max_examples is None else rows[: max_examples - counts["examples"]]
            document_ids = current_document_id + np.cumsum(max_lengths == 0)
            is_start = np.diff(document_ids[rows], prepend=last_written_document_id) > 0
            current_document_id = document_ids[-1]
            last_written_document_id = document_ids[rows].max(initial=last_written_document_id)
            source, target = source.take(rows), target.take(rows)
            arrays = source.values, source.lengths, target.values, target.lengths, is_start
            for stream, array in zip(streams, arrays, strict=True):
                stream.write(array.astype(STORAGE_DTYPE).data)
            counts["examples"] += len(rows)
            counts["one_side_empty"] += int(((min_lengths == 0) & (max_lengths > 0)).sum())
            counts["too_long"] += int(((min_lengths > 0) & (max_lengths > max_tokens)).sum())
    if counts["one_side_empty"] or counts["too_long"]:
        logger.warning(
            f"Skipped in {prefix.name}: {counts['one_side_empty']:,} pairs with an empty side, "
            f"and {counts['too_long']:,} longer than max_tokens={max_tokens} subwords."
        )
    if not counts["examples"]:
        raise UserError(
            f"Every {prefix.name} pair has an empty side or exceeds max_tokens={max_tokens}. "
            "Check the input files, or increase max_tokens with --set."
        )
    return counts


def prepare_dataset(
    train_paths: Sequence[str],
    dev_paths: Sequence[str],
    encoding: str | None,
    preset: Preset,
    config: Seq2SeqConfig,
    output_directory: Path,
) -> None:
    """Train the vocabularies and write the encoded splits to `output_directory`.

    Each split has a source path and a target path. `train_paths` may end with a labels path.
    """
    FORMAT.check_destination(output_directory)
    if pipe := next((path for path in train_paths if path == "-" or Path(path).is_fifo()), None):
        raise UserError(f"{pipe}: the training text is read twice, so it must be a regular file.")

    def read_split(paths: Sequence[str]) -> ParallelBatches:
        return read_parallel(paths, encoding, MAX_DERIVED_CHARACTERS, get_source_script_pattern())

    dev_batches = list(read_split(dev_paths))
    vocabularies = _train_vocabularies(read_split(train_paths), config, train_paths[0])
    metadata = {name: getattr(config, name) for name in DATASET_FIELDS}
    metadata |= {"preset": preset, "labelled": len(train_paths) > 2}
    with FORMAT.create(output_directory, metadata) as staging_directory:
        vocabularies.save(staging_directory)
        encoder, max_tokens = TextEncoder(vocabularies, config.monolingual), config.max_tokens
        metadata["dev"] = _write_split(
            dev_batches, encoder, max_tokens, staging_directory / "dev", _MAX_DEV_EXAMPLES
        )
        metadata["train"] = _write_split(
            read_split(train_paths), encoder, max_tokens, staging_directory / "train", None
        )

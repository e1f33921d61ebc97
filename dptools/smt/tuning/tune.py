"""The tuning loop: decode, merge the n-best lists into the pool, and optimize the weights."""

from collections.abc import Sequence

import numpy as np

from dptools.arrays.ragged import Ragged
from dptools.arrays.types import Int64Array
from dptools.errors import UserError
from dptools.formats.lines import require_equal_lengths
from dptools.formats.tokens import TokenizedCorpus
from dptools.runtime.progress import create_progress_bar
from dptools.smt.config import OptimizerType, TuningConfig
from dptools.smt.decoding.decoder import Decoder
from dptools.smt.decoding.source import DecoderInput
from dptools.smt.moses_ini import FeatureType, SystemConfig
from dptools.smt.tuning import mert, mira
from dptools.smt.tuning.bleu import compute_bleu, compute_bleu_statistics, hash_bleu_tokens
from dptools.smt.tuning.nbest_pool import NBestPool

_OPTIMIZERS = {OptimizerType.MIRA: mira.optimize_weights, OptimizerType.MERT: mert.optimize_weights}


def read_references(
    paths: Sequence[str], source_path: str, line_count: int
) -> list[TokenizedCorpus]:
    """Read reference sets of `line_count` lines each. A file may concatenate several sets."""
    references = []
    for path in paths:
        corpus = TokenizedCorpus.read(path)
        if not (line_count and len(corpus)) or len(corpus) % line_count:
            require_equal_lengths([(source_path, line_count), (path, len(corpus))])
        for start in range(0, len(corpus), line_count or 1):
            references.append(corpus.slice_rows(start, start + line_count))
    if not references:
        raise UserError(f"{source_path} is empty, so there is nothing to tune on.")
    return references


def find_tunable_lines(source: DecoderInput, references: Sequence[TokenizedCorpus]) -> Int64Array:
    """Return the indices of the lines with a non-empty source and a non-empty reference."""
    has_reference = np.any([reference.lines.lengths for reference in references], axis=0)
    indices = np.flatnonzero(has_reference & (np.diff(source.network.line_offsets) > 0))
    if not len(indices):
        raise UserError("The tuning set has no line with both a source and a reference.")
    return indices


def tune_weights(
    decoder: Decoder,
    source: DecoderInput,
    references: Sequence[TokenizedCorpus],
    tuning_config: TuningConfig,
) -> tuple[SystemConfig, list[float]]:
    """Return the tuned system, and the dev BLEU of each iteration's weights.

    The final weights are the mean of all iterations' optima except the first, which was fitted
    only to untuned n-best lists. The iteration with the best dev BLEU mostly reflects noise, and
    generalizes worse. If the final weights score below the initial ones, those are returned.
    """
    line_count = len(references[0])
    references_by_set = Ragged.concatenate(
        [hash_bleu_tokens(reference.lines, reference.words) for reference in references]
    )
    references_by_line = references_by_set.take(
        np.arange(references_by_set.row_count).reshape(len(references), line_count).T.ravel()
    )
    tunable_lines = find_tunable_lines(source, references)
    config = decoder.config
    is_tunable = np.arange(len(config.weights)) != config.get_weight_index(FeatureType.OOV_PENALTY)
    rng = np.random.default_rng(tuning_config.seed)
    pool = NBestPool.create_empty(len(tunable_lines), len(is_tunable))
    optima, bleu_history, is_final = [], [], not tuning_config.iterations
    with create_progress_bar("tuning", tuning_config.iterations + 1) as progress_bar:
        for iteration in range(1, tuning_config.iterations + 2):
            nbest = decoder.decode_nbest(source, 1 if is_final else tuning_config.nbest_size)
            hypothesis_ids = Ragged(np.arange(nbest.hypotheses.row_count), nbest.line_offsets).take(
                tunable_lines
            )
            hypotheses = hash_bleu_tokens(nbest.hypotheses.take(hypothesis_ids.values), nbest.words)
            line_ids = tunable_lines[hypothesis_ids.row_ids]
            statistics = compute_bleu_statistics(
                hypotheses, line_ids, references_by_line, len(references)
            )
            bleu_history.append(
                round(100 * compute_bleu(statistics[hypothesis_ids.offsets[:-1]].sum(axis=0)), 3)
            )
            progress_bar.set_postfix_str(f"dev BLEU {bleu_history[-1]:.2f}", refresh=False)
            progress_bar.update()
            if is_final:
                break
            previous_size = len(pool.features)
            pool = pool.merge_hypotheses(
                NBestPool(hypothesis_ids.offsets, nbest.features[hypothesis_ids.values], statistics)
            )
            optimize_weights = _OPTIMIZERS[tuning_config.optimizer]
            optima.append(optimize_weights(pool, decoder.config.weights, is_tunable, rng))
            is_final = iteration == tuning_config.iterations or len(pool.features) == previous_size
            weights = np.mean(optima[1:] or optima, axis=0) if is_final else optima[-1]
            decoder.config = config.replace_weights(weights)
    return (decoder.config if bleu_history[-1] >= bleu_history[0] else config), bleu_history

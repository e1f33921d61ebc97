"""Batched beam search."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from dptools.seq2seq.config import Seq2SeqConfig
from dptools.seq2seq.data.subwords import EOS_ID, PAD_ID, PLACEHOLDER_ID, UNK_ID
from dptools.seq2seq.model.backbones import DecoderCache

# The signature of `Seq2SeqModel.decode_step`.
type DecodeStep = Callable[[Tensor, int, DecoderCache], tuple[Tensor, DecoderCache]]

_NEGATIVE_INFINITY = -torch.inf
_VOCABULARY_BLOCK_SIZE = 64
# The stopping criterion assumes that this many more tokens have probability 1. With 0, search
# would stop as soon as EOS ranks first, before a longer hypothesis could outscore it.
_LOOKAHEAD_TOKENS = 4


def _block_repeated_ngrams(log_probs: Tensor, prefixes: Tensor, ngram_size: int) -> None:
    """Mask, in place, each token that would repeat an n-gram of its hypothesis.

    `log_probs` is (batch, beam, vocabulary) and `prefixes` is int64 (batch, beam, length).
    """
    if ngram_size and prefixes.shape[2] >= ngram_size:
        ngrams = prefixes.unfold(2, ngram_size, 1)
        suffixes = prefixes[:, :, None, prefixes.shape[2] - ngram_size + 1 :]
        is_repeat = (ngrams[..., :-1] == suffixes).all(dim=3)
        log_probs.scatter_(2, torch.where(is_repeat, ngrams[..., -1], PAD_ID), _NEGATIVE_INFINITY)


def _select_top_candidates(
    log_probs: Tensor, scores: Tensor, beam_size: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the top candidates' scores, parent indices and token ids, each (batch, beam_size).

    `log_probs` is (batch, beam, vocabulary) and `scores` is (batch, beam). The top k tokens lie in
    the k vocabulary blocks with the highest maxima, and `amax` is much faster than `topk`.
    """
    block_size = _VOCABULARY_BLOCK_SIZE
    if padding := -log_probs.shape[2] % block_size:
        log_probs = functional.pad(log_probs, (0, padding), value=_NEGATIVE_INFINITY)
    blocks = log_probs.unflatten(2, (-1, block_size))
    block_count = blocks.shape[2]
    maxima = (blocks.amax(dim=3) + scores.unsqueeze(2)).flatten(1)
    top_blocks = maxima.topk(min(beam_size, maxima.shape[1]), dim=1).indices
    candidates = blocks.flatten(1, 2).gather(1, top_blocks.unsqueeze(2).expand(-1, -1, block_size))
    totals = (candidates + scores.gather(1, top_blocks // block_count).unsqueeze(2)).flatten(1)
    top_scores, indices = totals.topk(min(beam_size, totals.shape[1]), dim=1)
    block_indices = top_blocks.gather(1, indices // block_size)
    token_ids = block_indices % block_count * block_size + indices % block_size
    # An index into the padding is selected only if no candidate with a finite score is left.
    token_ids = token_ids.masked_fill(top_scores == _NEGATIVE_INFINITY, PAD_ID)
    return top_scores, block_indices // block_count, token_ids


def run_beam_search(
    decode_step: DecodeStep, cache: DecoderCache, max_lengths: Tensor, config: Seq2SeqConfig
) -> list[list[int]]:
    """Return the token ids of each sentence's best hypothesis, without EOS.

    `max_lengths` is int64 (batch,). A sentence leaves the batch when no active hypothesis can beat
    the length-normalized score of its best finished one within `_LOOKAHEAD_TOKENS` more tokens.
    """
    batch_size, device = len(max_lengths), max_lengths.device
    sentence_ids = torch.arange(batch_size, device=device)
    scores = torch.zeros(batch_size, 1, device=device)
    prefixes = torch.full((batch_size, 1, 1), EOS_ID, device=device)
    outputs = torch.full((batch_size, int(max_lengths.max()) + 1), EOS_ID, device=device)
    best_scores = torch.full((batch_size,), _NEGATIVE_INFINITY, device=device)
    for position in range(outputs.shape[1]):
        log_probs, cache = decode_step(prefixes[:, :, -1], position, cache)
        length_penalty = (position + 1) ** config.length_penalty_alpha
        eos_scores, eos_parents = (scores + log_probs[:, :, EOS_ID]).max(dim=1)
        log_probs[:, :, [PAD_ID, UNK_ID, EOS_ID, PLACEHOLDER_ID]] = _NEGATIVE_INFINITY
        _block_repeated_ngrams(log_probs, prefixes, config.no_repeat_ngram_size)
        scores, parents, token_ids = _select_top_candidates(log_probs, scores, config.beam_size)

        # EOS is accepted only if it ranks within the beam, and never as the first token.
        at_max_length = max_lengths == position
        can_finish = (eos_scores >= scores[:, -1]) | at_max_length
        is_improved = can_finish & (eos_scores / length_penalty > best_scores) & (position > 0)
        best_scores = torch.where(is_improved, eos_scores / length_penalty, best_scores)
        improved = is_improved.nonzero().squeeze(1)
        outputs[sentence_ids[improved], :position] = prefixes[improved, eos_parents[improved], 1:]

        lookahead_penalty = (position + 1 + _LOOKAHEAD_TOKENS) ** config.length_penalty_alpha
        optimistic_scores = scores[:, 0] / lookahead_penalty
        active = (~at_max_length & (optimistic_scores > best_scores)).nonzero().squeeze(1)
        if not len(active):
            break
        parent_rows = (active.unsqueeze(1) * prefixes.shape[1] + parents[active]).flatten()
        parent_prefixes = prefixes.flatten(0, 1)[parent_rows].view(len(active), -1, position + 1)
        prefixes = torch.cat([parent_prefixes, token_ids[active].unsqueeze(2)], dim=2)
        per_sentence = cache.per_sentence
        if len(active) < len(sentence_ids):
            per_sentence = [tensor.index_select(0, active) for tensor in per_sentence]
            sentence_ids, max_lengths, scores, best_scores = (
                tensor[active] for tensor in (sentence_ids, max_lengths, scores, best_scores)
            )
        cache = DecoderCache(
            per_sentence, [tensor.index_select(0, parent_rows) for tensor in cache.per_hypothesis]
        )
    return [row[: row.index(EOS_ID)] for row in outputs.tolist()]

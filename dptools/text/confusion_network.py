"""Confusion network tokens, which give the decoder alternative pronouns with probabilities.

The syntax is <a:0.41|b:0.12>. The remaining probability mass belongs to the epsilon arc.
"""

import re

from dptools.arrays.types import FloatArray, IntArray
from dptools.formats.tokens import TokenizedCorpus, Vocabulary
from dptools.text.insertions import select_top_pronouns
from dptools.text.inventory import INVENTORY

MIN_ALTERNATIVE_PROBABILITY = 0.04
_MAX_ALTERNATIVES = 3
_ALTERNATIVE_REGEX = r"[^\s<>|:]+:[01](?:\.[0-9]+)?"
_TOKEN_PATTERN = re.compile(rf"<{_ALTERNATIVE_REGEX}(?:\|{_ALTERNATIVE_REGEX})*>")


def insert_alternatives(
    corpus: TokenizedCorpus, rows: IntArray, positions: IntArray, probabilities: FloatArray
) -> TokenizedCorpus:
    """Insert a token at each position where a pronoun reaches MIN_ALTERNATIVE_PROBABILITY.

    `rows` and `positions` have shape (candidates,), and `probabilities` (candidates, pronouns).
    """
    is_selected = probabilities.max(axis=1, initial=0) >= MIN_ALTERNATIVE_PROBABILITY
    tokens = [
        "|".join(
            f"{INVENTORY.pronouns[pronoun_id].text}:{probability:.3f}"
            for pronoun_id, probability in alternatives
            if probability >= MIN_ALTERNATIVE_PROBABILITY
        )
        for alternatives in select_top_pronouns(probabilities[is_selected], _MAX_ALTERNATIVES)
    ]
    vocabulary = Vocabulary(corpus.words)
    token_ids = vocabulary.add([f"<{token}>" for token in tokens])
    return TokenizedCorpus(
        corpus.lines.insert_values(rows[is_selected], positions[is_selected], token_ids), vocabulary
    )


def parse_alternatives(token: str) -> dict[str, float]:
    """Return the probability of each pronoun in `token`, or {} if it is an ordinary token."""
    if not _TOKEN_PATTERN.fullmatch(token):
        return {}
    return {
        pronoun: float(probability)
        for pronoun, probability in (arc.split(":") for arc in token[1:-1].split("|"))
    }

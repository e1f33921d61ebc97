"""APT, the accuracy of pronoun translation (Miculicich Werlen and Popescu-Belis 2017)."""

import zlib
from collections.abc import Collection, Sequence

import numpy as np

from dptools.arrays.types import Float64Array
from dptools.metrics.aligned import AlignedTranslation, SourceSentence
from dptools.metrics.config import AptConfig
from dptools.metrics.statistics import Statistics, build_count_formula, divide_or_zero
from dptools.text.inventory import INVENTORY

# The paper's six cases, with its numbering.
CASES = range(1, 7)
IDENTICAL, EQUIVALENT, DIFFERENT, NOT_IN_HYPOTHESIS, NOT_IN_REFERENCE, NOT_IN_EITHER = CASES
_CASE_WEIGHTS = np.array([1, 0.5, 0, 0, 0, 0])
_MAX_REPAIR_DISTANCE = 2
# Replaces aligned words that are not pronouns. Words are lowercased, so it collides with none.
_OTHER = "OTHER"


def _get_equivalence_groups(config: AptConfig) -> Sequence[frozenset[str]]:
    return (
        INVENTORY.english_person_groups
        if config.equivalence_groups is None
        else config.equivalence_groups
    )


def _repair_links(
    source_positions: Sequence[int], translation: AlignedTranslation, pronoun_list: Collection[str]
) -> dict[int, list[int]]:
    """Move each link without a pronoun to the unaligned pronoun nearest its window's center."""
    links = {i: translation.links.get(i, []) for i in source_positions}
    target_pronouns = {j for j, word in enumerate(translation.words) if word in pronoun_list}
    unaligned = target_pronouns.difference(*links.values())
    for i, target_positions in links.items():
        if target_positions and target_pronouns.isdisjoint(target_positions):
            low = max(target_positions[0] - _MAX_REPAIR_DISTANCE, 0)
            high = min(target_positions[-1] + _MAX_REPAIR_DISTANCE, len(translation.words) - 1)
            if candidates := [(abs(2 * j - low - high), j) for j in unaligned if low <= j <= high]:
                links[i] = [min(candidates)[1]]
                unaligned -= set(links[i])
    return links


def _find_aligned_words(
    source_positions: Sequence[int], translation: AlignedTranslation, config: AptConfig
) -> list[set[str]]:
    """Return the target words to compare for each source position; empty if it is unaligned."""
    pronoun_list = set(INVENTORY.english_persons).union(*_get_equivalence_groups(config))
    links = (
        _repair_links(source_positions, translation, pronoun_list)
        if config.repair_links
        else translation.links
    )
    aligned_words = [{translation.words[j] for j in links.get(i, [])} for i in source_positions]
    if not config.pronouns_only:
        return aligned_words
    return [(words & pronoun_list or {_OTHER}) if words else words for words in aligned_words]


def _classify_pronoun(reference: set[str], hypothesis: set[str], config: AptConfig) -> int:
    """Return the case of one source pronoun, from its aligned words on each side."""
    if not reference:
        return NOT_IN_REFERENCE if hypothesis else NOT_IN_EITHER
    if not hypothesis:
        return NOT_IN_HYPOTHESIS
    if (overlap := reference & hypothesis) and (config.other_equal or overlap != {_OTHER}):
        return IDENTICAL
    if any(group & reference and group & hypothesis for group in _get_equivalence_groups(config)):
        return EQUIVALENT
    return DIFFERENT


def classify_pronouns(
    source: SourceSentence,
    reference: AlignedTranslation,
    hypothesis: AlignedTranslation,
    config: AptConfig,
) -> dict[int, int]:
    """Map the position of each source pronoun to its APT case."""
    positions = source.pronoun_positions
    reference_words, hypothesis_words = (
        _find_aligned_words(positions, side, config) for side in (reference, hypothesis)
    )
    return {
        position: _classify_pronoun(reference_words[index], hypothesis_words[index], config)
        for index, position in enumerate(positions)
    }


def _build_signature(config: AptConfig) -> dict[str, object]:
    groups = repr(sorted(map(sorted, _get_equivalence_groups(config)))).encode()
    return {
        "cases": config.cases,
        "list": config.pronouns_only,
        "repair": config.repair_links,
        "other-equal": config.other_equal,
        "groups": "person" if config.equivalence_groups is None else f"{zlib.crc32(groups):08x}",
    }


def compute_apt(
    source: Sequence[SourceSentence],
    references: Sequence[AlignedTranslation],
    hypotheses: Sequence[AlignedTranslation],
    config: AptConfig,
) -> list[Statistics]:
    """Compute APT of all pronouns and, if the source has marks, of the zero pronouns alone."""
    all_counts, zero_pronoun_counts = np.zeros((2, len(source), len(CASES)))
    for row, (sentence, reference, hypothesis) in enumerate(
        zip(source, references, hypotheses, strict=True)
    ):
        marked_positions = {label.position for label in sentence.zero_pronouns}
        for position, case in classify_pronouns(sentence, reference, hypothesis, config).items():
            all_counts[row, case - 1] += 1
            zero_pronoun_counts[row, case - 1] += position in marked_positions
    case_mask = np.isin(CASES, config.cases)

    def compute_score(totals: Float64Array) -> float:
        return divide_or_zero(totals[case_mask] @ _CASE_WEIGHTS[case_mask], totals[case_mask].sum())

    details = {f"case {case}": build_count_formula(case - 1) for case in CASES}
    rows_by_name = {"APT": all_counts} | (
        {"APT of dropped": zero_pronoun_counts} if zero_pronoun_counts.any() else {}
    )
    return [
        Statistics(name, rows, compute_score, _build_signature(config), details)
        for name, rows in rows_by_name.items()
    ]

"""AZPT, the accuracy of zero-pronoun translation (Xu et al. 2022)."""

from collections import Counter
from collections.abc import Sequence

from dptools.metrics.aligned import AlignedTranslation, SourceSentence
from dptools.metrics.config import AzptRules
from dptools.metrics.statistics import (
    Statistics,
    build_count_formula,
    build_ratio_formula,
    divide_or_zero,
    stack_rows,
)
from dptools.text.inventory import INVENTORY
from dptools.text.marks import Mark

# The search radius around a link, in tokens. The authors' script adds one token on the right.
_MAX_DISTANCE = 2


def _compute_window(
    position: int, translation: AlignedTranslation, authors_rules: bool
) -> list[int]:
    """Return the target positions to search for the mark at `position`, nearest first."""
    links, length = translation.links, len(translation.words)
    if target_positions := links.get(position):
        by_distance = sorted(
            (abs(offset), j + offset)
            for j in target_positions
            for offset in range(-_MAX_DISTANCE, _MAX_DISTANCE + 1 + authors_rules)
        )
        return list(dict.fromkeys(j for _, j in by_distance if 0 <= j < length))
    # An unaligned mark uses the links of its nearest aligned neighbors.
    left = links.get(max((i for i in links if i < position), default=-1), [0])
    right = links.get(min((i for i in links if i > position), default=-1), [])
    if authors_rules:
        # The authors' script omits the last token if no source word to the right is aligned.
        return list(range(left[0], length if right else length - 1))
    bounds = left + (right or [length - 1])
    return list(range(min(bounds), max(bounds) + 1)) if length else []


def _find_candidates(
    label: Mark, translation: AlignedTranslation, authors_rules: bool
) -> list[int]:
    """Return the positions in the label's window that hold a correct translation of it."""
    expected_words = INVENTORY.find_translations(label.pronoun, label.role)
    window = _compute_window(label.position, translation, authors_rules)
    return [j for j in window if translation.words[j] in expected_words]


def _find_maximum_matching(candidates: dict[int, list[int]]) -> dict[int, int]:
    """Match marks one to one with their candidate target positions, by augmenting paths."""
    mark_by_target: dict[int, int] = {}

    def augment_path(mark: int, visited: set[int]) -> bool:
        for j in sorted(candidates[mark], key=mark_by_target.__contains__):
            if j not in visited:
                visited.add(j)
                if j not in mark_by_target or augment_path(mark_by_target[j], visited):
                    mark_by_target[j] = mark
                    return True
        return False

    for mark in candidates:
        augment_path(mark, set())
    return {mark: j for j, mark in mark_by_target.items()}


def select_scorable_marks(sentence: SourceSentence) -> list[Mark]:
    """Return the zero pronouns that have an English translation."""
    return [
        label
        for label in sentence.zero_pronouns
        if INVENTORY.find_translations(label.pronoun, label.role)
    ]


def match_marks(
    sentence: SourceSentence, translation: AlignedTranslation, rules: AzptRules
) -> dict[int, int]:
    """Map the source position of each correctly translated mark to its target position."""
    authors_rules = rules == AzptRules.AUTHORS
    candidates = {
        label.position: _find_candidates(label, translation, authors_rules)
        for label in select_scorable_marks(sentence)
    }
    if authors_rules:
        return {mark: positions[0] for mark, positions in candidates.items() if positions}
    return _find_maximum_matching(candidates)


def infer_missing_roles(sentence: SourceSentence, reference: AlignedTranslation) -> SourceSentence:
    """Assign each mark without a role the role of its matched word in `reference`, if any."""
    matches = match_marks(sentence, reference, AzptRules.STRICT)
    labels = []
    for label in sentence.zero_pronouns:
        pronoun = INVENTORY.find_pronoun(label.pronoun)
        if pronoun and label.role is None and label.position in matches:
            role_by_word = {word: role for role, word in pronoun.english.items()}
            label = label._replace(role=role_by_word[reference.words[matches[label.position]]])
        labels.append(label)
    return sentence._replace(zero_pronouns=labels)


def _count_extra_pronouns(
    sentence: SourceSentence, translation: AlignedTranslation, matches: dict[int, int]
) -> int:
    """Count target pronouns that match no mark and no other source pronoun of their person."""
    person_by_word, matched_positions = INVENTORY.english_persons, set(matches.values())
    unmatched_counts = Counter(
        person_by_word[word]
        for j, word in enumerate(translation.words)
        if word in person_by_word and j not in matched_positions
    )
    scored_positions = {label.position for label in select_scorable_marks(sentence)}
    unscored = (
        INVENTORY.find_pronoun(sentence.words[i])
        for i in sentence.pronoun_positions
        if i not in scored_positions
    )
    return (unmatched_counts - Counter(pronoun.person for pronoun in unscored if pronoun)).total()


def compute_azpt(
    source: Sequence[SourceSentence],
    hypotheses: Sequence[AlignedTranslation],
    rules: AzptRules = AzptRules.STRICT,
) -> list[Statistics]:
    """Compute AZPT, which ignores extra pronouns, and AZPT precision, which penalizes them."""
    counts = []
    for sentence, translation in zip(source, hypotheses, strict=True):
        matches = match_marks(sentence, translation, rules)
        mark_count = len(select_scorable_marks(sentence))
        skipped_count = len(sentence.zero_pronouns) - mark_count
        extra_count = _count_extra_pronouns(sentence, translation, matches)
        counts.append((len(matches), mark_count, skipped_count, extra_count))
    rows, signature = stack_rows(counts, 4), {"rules": rules}
    details = {
        "hits": build_count_formula(0),
        "marks": build_count_formula(1),
        "left out": build_count_formula(2),
    }
    return [
        Statistics("AZPT", rows, build_ratio_formula(0, 1), signature, details),
        Statistics(
            "AZPT precision",
            rows,
            lambda totals: divide_or_zero(totals[0], totals[0] + totals[3]),
            signature,
            {"extra": build_count_formula(3)},
        ),
    ]

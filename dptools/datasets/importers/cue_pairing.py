"""Alignment of subtitle cues: within a bilingual file, or between two files by timestamp."""

import logging
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dptools.datasets.importers.cue_synchronization import synchronize_times
from dptools.datasets.importers.language_detection import detect_language
from dptools.datasets.importers.rolling_captions import tokenize_new_lines
from dptools.datasets.importers.segment_table import SegmentTable
from dptools.errors import UserError
from dptools.formats.csv_tables import Row
from dptools.formats.subtitles import SubtitleFile
from dptools.text.languages import SOURCE, TARGET
from dptools.text.utterances import extract_utterances

logger = logging.getLogger(__name__)

# The range of the tolerance for the difference between a pair's start times, or its end times.
_MIN_TOLERANCE_MS = 200
_MAX_TOLERANCE_MS = 1500
_MIN_PAIRS_TO_ESTIMATE_TOLERANCE = 10
# Times that differ by at most this are the same.
_COINCIDENCE_MS = 400
_MIN_VERIFIED_FRACTION = 0.35
_MAX_CUES_PER_SIDE = 3
_MAX_SIMULTANEOUS_CUES = 10
_NO_SPEECH_REASON = "cues without speech"
_REPEATED_REASON = "repeated cues"
_UNVERIFIED_REASON = "cues with unverified timing"
_UNPAIRED_REASON = "cues without a counterpart"


class TimedCue(NamedTuple):
    """A cue's times in milliseconds and its text in each language, which may be empty."""

    start: int
    end: int
    line_number: int
    source: str
    target: str


class SubtitleTrack(NamedTuple):
    """The non-empty cues of a monolingual or bilingual file, sorted by start time."""

    name: str
    format: str
    cues: list[TimedCue]
    languages: list[str]
    # The file's other cues, by reason.
    skipped_counts: Counter[str]


# The source cues and the target cues of one pair.
type _CueGroup = tuple[list[TimedCue], list[TimedCue]]


def build_track(subtitles: SubtitleFile, name: str) -> SubtitleTrack:
    """Extract the speech of each cue of `subtitles`, and assign it to a language."""
    sorted_cues = sorted(subtitles.cues, key=lambda cue: cue.start)
    skipped_counts: Counter[str] = Counter()
    # Keyed by times and speech: an ASS file repeats a cue for each layer of a visual effect.
    line_numbers: dict[tuple[int, int, tuple[tuple[str, bool], ...]], int] = {}
    for cue, tokens in zip(
        sorted_cues, tokenize_new_lines(sorted_cues, subtitles.format), strict=True
    ):
        parts = tuple((part.text, part.in_source_line) for part in extract_utterances(tokens or []))
        if tokens is None or (cue.start, cue.end, parts) in line_numbers:
            skipped_counts[_REPEATED_REASON] += 1
        elif parts:
            line_numbers[cue.start, cue.end, parts] = cue.line_index + 1
        else:
            skipped_counts[_NO_SPEECH_REASON] += 1
    source_masks = [[is_source for _, is_source in parts] for _, _, parts in line_numbers]
    cue_counts = sum(map(any, source_masks)), sum(not all(mask) for mask in source_masks)
    is_bilingual = 3 * min(cue_counts) > max(cue_counts)
    language = detect_language(" ".join(text for text, _ in parts) for _, _, parts in line_numbers)
    if not (is_bilingual or language):
        raise UserError(f"{name} has no cues in {SOURCE} or {TARGET}.")
    cues = []
    for (start, end, parts), line_number in line_numbers.items():
        sides: dict[bool, list[str]] = {True: [], False: []}
        for text, is_source in parts:
            sides[is_source if is_bilingual else language == SOURCE].append(text)
        cues.append(TimedCue(start, end, line_number, *map(" ".join, sides.values())))
    languages = [SOURCE, TARGET] if is_bilingual else [str(language)]
    return SubtitleTrack(name, subtitles.format, cues, languages, skipped_counts)


def _synchronize_source(
    source: Sequence[TimedCue], target: Sequence[TimedCue], name: str
) -> dict[TimedCue, TimedCue]:
    """Map each source cue with verified timing, retimed to `target`, to the original cue."""
    source_times, target_times = (
        np.array([(cue.start, cue.end) for cue in cues], float) for cues in (source, target)
    )
    originals = {
        cue._replace(start=round(start), end=round(end)): cue
        for cue, (start, end) in zip(
            source, synchronize_times(source_times, target_times), strict=True
        )
        if not np.isnan(start)
    }
    if len(originals) < _MIN_VERIFIED_FRACTION * min(len(source), len(target)):
        raise UserError(
            f"{name}: the times of only {len(originals):,} of {len(source):,} {SOURCE} cues match, "
            "even after synchronization. Use subtitles for the same version of one film."
        )
    delays = [cue.start - original.start for cue, original in originals.items()]
    if max(map(abs, delays)) > _COINCIDENCE_MS:
        logger.warning(
            "%s: corrected a delay of the %s times between %+.1f and %+.1f seconds.",
            name,
            TARGET,
            min(delays) / 1000,
            max(delays) / 1000,
        )
    return originals


def _find_coincident_cues(cue: TimedCue, others: Sequence[TimedCue]) -> Sequence[TimedCue]:
    """Return those of the sorted `others` that start and end when `cue` does."""
    tolerance = min(_COINCIDENCE_MS, abs(cue.end - cue.start) // 4)
    first = bisect_left(others, cue.start - tolerance, key=lambda other: other.start)
    last = bisect_right(others, cue.start + tolerance, key=lambda other: other.start)
    if last - first > _MAX_SIMULTANEOUS_CUES:
        return []
    return [other for other in others[first:last] if abs(other.end - cue.end) <= tolerance]


def _are_overlapping(first: TimedCue, second: TimedCue) -> bool:
    """Return whether the overlap exceeds half of the shorter cue's duration."""
    overlap = min(first.end, second.end) - max(first.start, second.start)
    return 2 * overlap > min(first.end - first.start, second.end - second.start)


def _group_overlapping_cues(
    source: Sequence[TimedCue], target: Sequence[TimedCue]
) -> Iterator[_CueGroup]:
    """Yield the source cues and the target cues of each chain of overlapping cues."""
    group: _CueGroup = [], []
    i = j = 0
    while i < len(source) and j < len(target):
        pair = source[i], target[j]
        if _are_overlapping(*pair):
            new_flags = [not side or side[-1] != cue for side, cue in zip(group, pair, strict=True)]
            if all(new_flags) and group[0]:
                yield group
                group = [], []
            for side, cue, is_new in zip(group, pair, new_flags, strict=True):
                side += [cue] * is_new
        i, j = i + (pair[0].end <= pair[1].end), j + (pair[1].end <= pair[0].end)
    if group[0]:
        yield group


def _match_cues(source: Sequence[TimedCue], target: Sequence[TimedCue]) -> list[_CueGroup]:
    """Group sorted, synchronized cues into pairs. No cue is in more than one pair."""
    # Times cannot tell apart the cues of one language that start and end together.
    source, target = (
        [cue for cue in cues if _find_coincident_cues(cue, cues) == [cue]]
        for cues in (source, target)
    )
    # Unique one-to-one matches come first, so that simultaneous on-screen text does not join them.
    groups: list[_CueGroup] = []
    for cue in source:
        matches = _find_coincident_cues(cue, target)
        if len(matches) == 1 and _find_coincident_cues(matches[0], source) == [cue]:
            groups.append(([cue], [matches[0]]))
    matched = {side[0] for group in groups for side in group}
    remaining = ([cue for cue in cues if cue not in matched] for cues in (source, target))
    groups += [
        group
        for group in _group_overlapping_cues(*remaining)
        if max(map(len, group)) <= _MAX_CUES_PER_SIDE
        and not any(_are_overlapping(*pair) for side in group for pair in pairwise(side))
    ]
    errors = [
        max(abs(left[0].start - right[0].start), abs(left[-1].end - right[-1].end))
        for left, right in groups
    ]
    # Where most pairs agree closely, a pair that does not is a coincidence.
    tolerance = _MAX_TOLERANCE_MS
    if len(errors) >= _MIN_PAIRS_TO_ESTIMATE_TOLERANCE:
        tolerance = int(np.clip(2 * np.quantile(errors, 0.9), _MIN_TOLERANCE_MS, tolerance))
    return [group for group, error in zip(groups, errors, strict=True) if error <= tolerance]


def pair_tracks(tracks: Sequence[SubtitleTrack]) -> SegmentTable:
    """Extract sentence pairs from one bilingual track, or from one track per language."""
    name = " and ".join(track.name for track in tracks)
    cues = [cue for track in tracks for cue in track.cues]
    pairs = [cue for cue in cues if cue.source and cue.target]
    source = [cue for cue in cues if not cue.target]
    target = [cue for cue in cues if not cue.source]
    skipped_counts = sum((track.skipped_counts for track in tracks), Counter[str]())
    unpaired_count = len(source) + len(target)
    # If bilingual cues predominate, the monolingual ones are on-screen text and credits.
    if 2 * len(pairs) < min(len(source), len(target)):
        originals = _synchronize_source(source, target, name)
        skipped_counts[_UNVERIFIED_REASON] = len(source) - len(originals)
        unpaired_count = len(originals) + len(target)
        for source_cues, target_cues in _match_cues(sorted(originals), target):
            pairs.append(
                originals[source_cues[0]]._replace(
                    source=" ".join(cue.source for cue in source_cues),
                    target=" ".join(cue.target for cue in target_cues),
                )
            )
            unpaired_count -= len(source_cues) + len(target_cues)
    skipped_counts[_UNPAIRED_REASON] = unpaired_count
    rows = (Row(cue.line_number, [cue.source, cue.target]) for cue in sorted(pairs))
    description = "subtitles paired by time" if len(tracks) > 1 else "bilingual subtitles"
    return SegmentTable(name, description, [SOURCE, TARGET], rows, +skipped_counts)


def convert_monolingual_track(track: SubtitleTrack) -> SegmentTable:
    """Return a one-column table with a row for each cue of `track`."""
    rows = (Row(cue.line_number, [cue.source or cue.target]) for cue in track.cues)
    return SegmentTable(track.name, "subtitles", track.languages, rows, track.skipped_counts)

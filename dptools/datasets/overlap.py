"""Detection of the pairs of a held-out split in another corpus."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from dptools.text.script import compute_comparison_key

# A pair is long if either side reaches its minimum. Shorter pairs recur in unrelated texts.
_MIN_LONG_SOURCE_CHARACTERS, _MIN_LONG_TARGET_WORDS = 8, 6
# A side with this many letters and digits identifies its pair, even if the other side differs.
_MIN_UNIQUE_SOURCE_LETTERS, _MIN_UNIQUE_TARGET_LETTERS = 10, 30

# (source key, target key). None matches any text.
type _PairKey = tuple[str | None, str | None]


def _compute_key(text: str) -> str:
    return compute_comparison_key(text).casefold()


class PairIndex:
    """An index of held-out pairs. Matching ignores case, spacing, punctuation and script."""

    def __init__(self) -> None:
        self.long_pair_count = 0
        self._long_pair_ids: dict[_PairKey, list[int]] = defaultdict(list)
        self._long_source_keys: set[str] = set()
        self._raw_pairs: set[tuple[str, str]] = set()

    def add_pairs(self, source: Sequence[str], target: Sequence[str]) -> None:
        """Index the pairs of non-empty lines. The long ones get consecutive ids."""
        for source_line, target_line in zip(source, target, strict=True):
            if not (source_line.strip() and target_line.strip()):
                continue
            self._raw_pairs.add((source_line, target_line))
            if (
                len(source_line) < _MIN_LONG_SOURCE_CHARACTERS
                and len(target_line.split()) < _MIN_LONG_TARGET_WORDS
            ):
                continue
            source_key, target_key = _compute_key(source_line), _compute_key(target_line)
            if not (source_key or target_key):
                continue
            keys: list[_PairKey] = [(source_key, target_key)]
            if len(source_key) >= _MIN_UNIQUE_SOURCE_LETTERS:
                keys.append((source_key, None))
            if len(target_key) >= _MIN_UNIQUE_TARGET_LETTERS:
                keys.append((None, target_key))
            for key in keys:
                self._long_pair_ids[key].append(self.long_pair_count)
            self._long_source_keys.add(source_key)
            self.long_pair_count += 1

    def _find_matches(
        self, source: Sequence[str], target: Sequence[str]
    ) -> Iterator[tuple[int, _PairKey]]:
        """Yield (row, key) for each indexed key that a row matches."""
        for row, (source_key, target_line) in enumerate(
            zip(map(_compute_key, source), target, strict=True)
        ):
            is_source_indexed = source_key in self._long_source_keys
            if is_source_indexed or len(target_line) >= _MIN_UNIQUE_TARGET_LETTERS:
                target_key = _compute_key(target_line)
                for key in (None, target_key), (source_key, None), (source_key, target_key):
                    if key in self._long_pair_ids:
                        yield row, key

    def find_long_pair_ids(self, source: Sequence[str], target: Sequence[str]) -> set[int]:
        """Return the ids of the indexed long pairs that occur in `source` and `target`."""
        keys = {key for _, key in self._find_matches(source, target)}
        return {pair_id for key in keys for pair_id in self._long_pair_ids[key]}

    def find_duplicate_rows(self, source: Sequence[str], target: Sequence[str]) -> set[int]:
        """Return the rows that match a long pair, and the adjacent rows that equal any pair.

        The adjacent rows are the short pairs of a repeated passage.
        """
        rows = {row for row, _ in self._find_matches(source, target)}
        pending = list(rows)
        while pending:
            row = pending.pop()
            for neighbor in {max(row - 1, 0), min(row + 1, len(source) - 1)} - rows:
                if (source[neighbor], target[neighbor]) in self._raw_pairs:
                    rows.add(neighbor)
                    pending.append(neighbor)
        return rows

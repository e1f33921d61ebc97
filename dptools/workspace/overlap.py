"""The overlap between a work directory's training corpus and its dev and test splits."""

import contextlib
import json
from typing import NamedTuple

from dptools.datasets.ingest import FORMAT, SOURCE_FILE, TARGET_FILE
from dptools.datasets.overlap import PairIndex
from dptools.datasets.splits import HELD_OUT_SPLITS, Split
from dptools.formats.lines import read_lines, read_parallel
from dptools.storage.atomic import open_atomic_file
from dptools.storage.manifest import MANIFEST_FILENAME, compute_fingerprint
from dptools.workspace.layout import Workspace

# Increment the version if the matching rules of PairIndex change.
_CACHE_FILE, _CACHE_VERSION = "overlap.json", 1
# A smaller training corpus is scanned in under 0.1 seconds.
_MIN_CACHED_LINES = 20_000
_TEXT_FILES = SOURCE_FILE, TARGET_FILE


class Overlap(NamedTuple):
    """The count of a split's long pairs that occur in training, and of all its long pairs."""

    shared_count: int
    long_pair_count: int


def _compute_overlap(workspace: Workspace) -> dict[str, Overlap]:
    """Scan the training corpus once for the long pairs of all held-out splits."""
    index, id_ranges = PairIndex(), {}
    for split in HELD_OUT_SPLITS:
        directory, start = workspace.get_corpus_directory(split), index.long_pair_count
        index.add_pairs(*(read_lines(directory / name, "utf-8") for name in _TEXT_FILES))
        id_ranges[split] = range(start, index.long_pair_count)
    directory = workspace.get_corpus_directory(Split.TRAIN)
    shared_ids = set()
    for batch in read_parallel([directory / name for name in _TEXT_FILES], "utf-8"):
        shared_ids |= index.find_long_pair_ids(*batch)
    return {
        split: Overlap(len(shared_ids.intersection(ids)), len(ids))
        for split, ids in id_ranges.items()
    }


def load_overlap(workspace: Workspace) -> dict[str, Overlap]:
    """Return the overlap of each held-out split, or {} if a split has not been ingested.

    The result for a large corpus is cached until a corpus manifest changes.
    """
    manifests = [workspace.get_corpus_directory(split) / MANIFEST_FILENAME for split in Split]
    if not all(path.exists() for path in manifests):
        return {}
    train_directory = workspace.get_corpus_directory(Split.TRAIN)
    if FORMAT.open(train_directory)["lines"] < _MIN_CACHED_LINES:
        return _compute_overlap(workspace)
    cache_path = train_directory.with_name(_CACHE_FILE)
    cache_key = [_CACHE_VERSION, *map(compute_fingerprint, manifests)]
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        cache = json.loads(cache_path.read_bytes())
        if cache["key"] == cache_key:
            return {split: Overlap(*cache["overlap"][split]) for split in HELD_OUT_SPLITS}
    overlap = _compute_overlap(workspace)
    # The work directory may be read-only.
    with contextlib.suppress(OSError), open_atomic_file(cache_path) as stream:
        stream.write(json.dumps({"key": cache_key, "overlap": overlap}).encode())
    return overlap

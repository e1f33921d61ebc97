from itertools import pairwise

import numpy as np

from dptools.arrays.hashing import KeyIndex, find_first_occurrences


def test_key_index_matches_dict_across_resizes():
    keys = np.random.default_rng(0).integers(0, 9000, 20_000).astype(np.uint64) << np.uint64(32)
    expected, key_index = {}, KeyIndex()
    for start, end in pairwise([0, 10, 5000, 20_000]):
        known_count, ids = len(expected), key_index.add(keys[start:end])
        assert ids.tolist() == [expected.setdefault(key, len(expected)) for key in keys[start:end]]
        assert ids[find_first_occurrences(ids, known_count)].tolist() == list(
            range(known_count, len(expected))
        )
    assert key_index.keys().tolist() == list(expected)
    assert key_index.find(np.uint64([1, keys[0]])).tolist() == [-1, 0]

from hypothesis import given
from hypothesis import strategies as st

from dptools.formats.tokens import TokenizedCorpus, Vocabulary


@given(st.lists(st.lists(st.text("ab好\u2028\xa0", min_size=1, max_size=9), max_size=4)))
def test_tokenized_corpus_round_trip(rows):
    text = TokenizedCorpus.from_lines([" \t".join(row) for row in rows])
    assert text.to_lines() == [" ".join(row) for row in rows]
    assert text.words == list(dict.fromkeys(word for row in rows for word in row))


def test_map_to_ids_uses_loaded_vocabulary(tmp_path):
    Vocabulary(["b", "好\u2028", "a"]).save(tmp_path / "words")
    word_ids = TokenizedCorpus.from_lines(["a c 好\u2028"]).map_to_ids(
        Vocabulary.load(tmp_path / "words")
    )
    assert (word_ids.row_count, word_ids.get_row(0).tolist()) == (1, [2, -1, 1])

import pytest

from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.text.truecase import Truecaser, train_truecaser


def test_truecaser_applies_non_initial_case(write):
    training_lines = [
        "The cat saw the Queen .",
        "Bill paid the bill . The bill beat Bill",
        "x a\xa0b",
    ]
    model = list(train_truecaser(TokenizedCorpus.from_lines(training_lines)))
    assert {"the (2/2)", "Queen (1/1)", "bill (2/3) Bill (1)"} <= set(model)
    corpus = TokenizedCorpus.from_lines(["&quot; The queen met Bill . Bill Unseen", ""])
    truecased = Truecaser(write("model", "\n".join(model))).truecase_corpus(corpus)
    assert truecased.to_lines() == ["&quot; the Queen met Bill . bill Unseen", ""]


def test_truecaser_rejects_malformed_model(write):
    with pytest.raises(UserError, match=r"line 2.*dp-truecase learn"):
        Truecaser(write("model", "the (2/2)\nplain words\n"))

"""The marks that Seq2SeqTranslator passes to its generator in each pronoun mode."""

from types import SimpleNamespace

import pytest

from dptools.inference.seq2seq import Seq2SeqTranslator
from dptools.inference.translator import PronounMode
from dptools.text.marks import MARK_SYNTAX, Mark, MarkedLine


class StubRestorer:
    """Keeps the marks of each line, and appends one."""

    def restore_lines(self, lines):
        return [
            MarkedLine(text, [*marks, Mark(len(text), "他")])
            for text, marks in map(MARK_SYNTAX.split, lines)
        ]


@pytest.mark.parametrize(
    ("pronoun_mode", "needs_detector", "recovers_pronouns", "expected", "expected_restorer_count"),
    [
        (PronounMode.NONE, True, False, "认识", 0),
        (PronounMode.GIVEN, True, False, "<我>认识", 0),
        (PronounMode.RESTORE, False, False, "<我>认识", 0),
        (PronounMode.RESTORE, True, False, "我认识<他>", 1),
        (PronounMode.RESTORE, True, True, "我认识<zp>", 1),
    ],
)
def test_translate_batches_marks_input_by_pronoun_mode(
    pronoun_mode, needs_detector, recovers_pronouns, expected, expected_restorer_count
):
    variant = SimpleNamespace(needs_detector=needs_detector, recovers_pronouns=recovers_pronouns)
    config = SimpleNamespace(parsed_variant=variant, monolingual=False)
    identity_generator = SimpleNamespace(config=config, generate=iter)
    restorers = []

    def create_restorer():
        restorers.append(StubRestorer())
        return restorers[-1]

    translator = Seq2SeqTranslator(identity_generator, create_restorer)
    batches = translator.translate_batches([["<我>认识"]], pronoun_mode)
    assert len(restorers) == expected_restorer_count
    assert list(batches) == [[expected]]

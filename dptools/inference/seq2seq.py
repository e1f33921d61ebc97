"""The translator that runs a seq2seq model on raw text. It also summarizes and answers."""

from collections.abc import Callable, Iterable, Iterator

from dptools.formats.lines import split_batches
from dptools.inference.translator import PronounMode
from dptools.seq2seq.data.encoding import expand_marks
from dptools.seq2seq.generator import Seq2SeqGenerator
from dptools.text.marks import MARK_SYNTAX, MarkStyle, render_line
lazy from dptools.inference.restorer import Restorer


class Seq2SeqTranslator:
    """A Translator that marks its input as the model's variant expects, and generates from it.

    `create_restorer` is called once for each stream whose pronouns are restored. A variant that
    was trained without a detector never restores any.
    """

    def __init__(
        self, generator: Seq2SeqGenerator, create_restorer: Callable[[], Restorer]
    ) -> None:
        self._generator = generator
        self._create_restorer = create_restorer

    def translate_batches(
        self, batches: Iterable[list[str]], pronoun_mode: PronounMode
    ) -> Iterator[list[str]]:
        """Translate batches of raw lines, as Translator specifies."""
        needs_detector = self._generator.config.parsed_variant.needs_detector
        inputs: Iterator[list[str]] = split_batches(batches)
        if pronoun_mode == PronounMode.NONE:
            inputs = (list(map(MARK_SYNTAX.strip, lines)) for lines in inputs)
        elif pronoun_mode == PronounMode.RESTORE and needs_detector:
            restorer = self._create_restorer()
            inputs = (self._restore_pronouns(lines, restorer) for lines in inputs)
        return self._generator.generate(inputs)

    def _restore_pronouns(self, lines: list[str], restorer: Restorer) -> list[str]:
        """Insert marks, or only placeholders if the model chooses the pronouns itself."""
        config = self._generator.config
        restore = restorer.restore_texts if config.monolingual else restorer.restore_lines
        style = (
            MarkStyle.PLACEHOLDER if config.parsed_variant.recovers_pronouns else MarkStyle.MARKS
        )
        return [render_line(*line, style) for line in restore(list(map(expand_marks, lines)))]

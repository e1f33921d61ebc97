"""The translator that runs a phrase-based system on raw text."""

from collections.abc import Callable, Iterable, Iterator

from dptools.inference.translator import PronounMode
from dptools.smt.backends import LoadedSystem
from dptools.smt.decoding.source import build_decoder_input
from dptools.smt.moses_ini import FeatureType
from dptools.text.english import detokenize_line
from dptools.text.insertions import convert_marks_to_words
from dptools.text.marks import MARK_SYNTAX
from dptools.text.raw_lines import RawLines
lazy from dptools.inference.restorer import Restorer


class PhraseBasedTranslator:
    """A Translator that tokenizes, restores pronouns, decodes and detokenizes.

    `create_restorer` is called once for each stream whose pronouns are restored.
    """

    def __init__(self, system: LoadedSystem, create_restorer: Callable[[], Restorer]) -> None:
        self._system = system
        self._create_restorer = create_restorer

    def translate_batches(
        self, batches: Iterable[list[str]], pronoun_mode: PronounMode
    ) -> Iterator[list[str]]:
        """Translate batches of raw lines, as Translator specifies."""
        restorer = self._create_restorer() if pronoun_mode == PronounMode.RESTORE else None
        return (
            self._translate_lines(lines, pronoun_mode, restorer)
            for lines in self._system.regroup_batches(batches)
        )

    def _translate_lines(
        self, lines: list[str], pronoun_mode: PronounMode, restorer: Restorer | None
    ) -> list[str]:
        if pronoun_mode == PronounMode.NONE:
            lines = list(map(MARK_SYNTAX.strip, lines))
        tokens = RawLines(lines).tokens
        if restorer:
            # Only a system that was tuned on confusion networks has the input feature.
            tokens = restorer.mark_tokens(
                convert_marks_to_words(tokens, keep_placeholders=False),
                as_confusion_network=bool(self._system.config.get_features(FeatureType.INPUT)),
            )
        return list(map(detokenize_line, self._system.decode_best(build_decoder_input(tokens))))

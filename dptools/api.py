"""The Python API: the models of a trained work directory. The commands call it too."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal, get_args

from dptools.errors import UserError
from dptools.formats.lines import require_equal_lengths, split_batches, validate_lines
from dptools.inference.translator import PronounMode, TranslationEngine
from dptools.inference.translator_factory import TranslatorFactory
from dptools.nn.config import AUTO_DEVICE, DeviceConfig, DeviceType, Precision
from dptools.text.marks import Mark, MarkedLine, render_line
from dptools.workspace.consistency import require_current_models
from dptools.workspace.layout import ANSWER, SUMMARIZE, Workspace
lazy from dptools.datasets.checks import check_language_order
lazy from dptools.inference.annotator import AnnotatedBatch, Annotator
lazy from dptools.inference.restorer import Restorer
lazy from dptools.text.raw_lines import RawLines
lazy from dptools.text.script import ScriptTracker

type Document = str | Iterable[str]
type Batches = Iterable[list[str]]
# The documented methods take these literals, since type checkers reject a string for an enum.
type PronounModeName = Literal["restore", "none", "given"]
type EngineName = Literal["smt", "neural"]
type DeviceName = Literal["auto", "cpu", "cuda"]
type PrecisionName = Literal["auto", "bf16", "fp32"]
type StyleName = Literal["marks", "plain", "placeholder"]
# In lines. This is large enough to keep several threads busy.
_RESTORE_BATCH_SIZE = 10_000


@dataclass(frozen=True)
class Pronoun:
    """A pronoun that belongs before character `offset` of its line."""

    offset: int
    text: str
    # None for a mark that the input already had.
    probability: float | None


@dataclass(frozen=True)
class Line:
    """A line without marks, and the pronouns that it drops."""

    text: str
    pronouns: tuple[Pronoun, ...]

    def render(self, style: StyleName = "marks") -> str:
        """Return the text with each pronoun inserted as a mark, as plain text, or as <zp>."""
        _validate_choice("style", style, get_args(StyleName.__value__))
        marks = [Mark(pronoun.offset, pronoun.text) for pronoun in self.pronouns]
        return render_line(self.text, marks, style)


def _convert_marked_line(line: MarkedLine) -> Line:
    pronouns = (
        Pronoun(mark.position, mark.pronoun, mark.details.get("probability")) for mark in line.marks
    )
    return Line(line.text, tuple(pronouns))


def _validate_choice(parameter: str, value: str, choices: Iterable[str]) -> None:
    """Raise UserError, which names `parameter`, unless `value` is among `choices`."""
    if value not in (values := list(choices)):
        raise UserError(f"{parameter}={value!r} is not one of {', '.join(values)}.")


class Model:
    """The models of a work directory, each loaded on first use.

    Lines are context for each other only within one call. The methods named `*_batches` stream
    for the commands, and are not part of the documented API.
    """

    def __init__(
        self,
        folder: str | Path,
        detector: Path | None = None,
        lm: Path | None = None,
        device_config: DeviceConfig = AUTO_DEVICE,
    ) -> None:
        """Open `folder`. `detector` and the `lm` that it was trained with override its own."""
        # Models load on first use, by which time the working directory may have changed.
        self._workspace = Workspace(Path(folder).expanduser().absolute())
        self._device_config = device_config
        self._restorers = _RestorerFactory(
            self._workspace,
            Path(detector or self._workspace.detector_directory).absolute(),
            Path(lm or self._workspace.get_lm_directory("inserted")).absolute(),
            device_config,
        )
        self._translators = TranslatorFactory(
            self._workspace, self._restorers.create_restorer, device_config
        )

    def restore(self, document: Document, threshold: float | None = None) -> list[Line]:
        """Predict the dropped pronouns of each line from the source text alone.

        `threshold` is the minimum probability of a position. Its default was tuned on dev.
        """
        batches = self.restore_batches([validate_lines(document)], threshold)
        return list(map(_convert_marked_line, chain.from_iterable(batches)))

    def annotate(self, document: Document, translation: Document) -> list[Line]:
        """Project onto each line the pronouns that only its `translation` has."""
        sides = [validate_lines(document), validate_lines(translation)]
        names = "the document", "the translation"
        require_equal_lengths(list(zip(names, map(len, sides), strict=True)))
        batches = self.annotate_batches(
            zip(*(split_batches([lines]) for lines in sides), strict=True), names
        )
        return [
            _convert_marked_line(line)
            for batch in batches
            for line in batch.source.apply_insertions(batch.insertions)
        ]

    def translate(
        self,
        document: Document,
        pronouns: PronounModeName | None = None,
        engine: EngineName = "smt",
    ) -> list[str]:
        """Translate each line. `pronouns` and `engine` are the options of dp-translate."""
        lines = validate_lines(document)
        if pronouns is not None:
            _validate_choice("pronouns", pronouns, PronounMode)
        _validate_choice("engine", engine, TranslationEngine)
        pronoun_mode = PronounMode(pronouns) if pronouns else None
        batches = self.translate_batches([lines], pronoun_mode, TranslationEngine(engine))
        return list(chain.from_iterable(batches))

    def summarize(self, texts: Document) -> list[str]:
        """Return a summary of each line of `texts`."""
        return list(chain.from_iterable(self.generate_batches([validate_lines(texts)], SUMMARIZE)))

    def answer(self, questions: Document) -> list[str]:
        """Return an answer to each line of `questions`."""
        return list(chain.from_iterable(self.generate_batches([validate_lines(questions)], ANSWER)))

    @cached_property
    def _annotator(self) -> Annotator:
        return Annotator(self._workspace, self._device_config)

    def restore_batches(
        self,
        batches: Batches,
        threshold: float | None = None,
        alternatives: bool = False,
        split_sentences: bool = False,
    ) -> Iterator[list[MarkedLine]]:
        """Restore a stream of raw lines. The call loads the detector, but reads no input.

        With `alternatives`, each mark lists its most probable pronouns. With `split_sentences`,
        each line is a document of its own.
        """
        if threshold is not None and not 0 <= threshold <= 1:
            raise UserError(f"threshold={threshold} is outside [0, 1].")
        restorer = self._restorers.create_restorer(threshold)
        restore = restorer.restore_texts if split_sentences else restorer.restore_lines
        return (
            restore(lines, alternatives) for lines in split_batches(batches, _RESTORE_BATCH_SIZE)
        )

    def annotate_batches(
        self, pairs: Iterable[Iterable[list[str]]], names: tuple[str, str]
    ) -> Iterator[AnnotatedBatch]:
        """Annotate pairs of source and target batches. `names` identifies the sides in errors."""
        annotator, script_tracker = self._annotator, ScriptTracker()
        for batch_index, (lines, translations) in enumerate(pairs):
            if batch_index == 0:
                check_language_order(names, lines, translations)
            yield annotator.annotate_batch(RawLines(lines, script_tracker), translations)

    def translate_batches(
        self,
        batches: Batches,
        pronoun_mode: PronounMode | None,
        engine: TranslationEngine,
        model_name: str | None = None,
        decoder: str | None = None,
    ) -> Iterator[list[str]]:
        """Translate a stream. `model_name` is a phrase-based system or a seq2seq variant.

        If `pronoun_mode` is None, pronouns are restored if the model can use them.
        """
        translator = self._translators.load_translator(engine, pronoun_mode, model_name, decoder)
        return translator.translate_batches(batches, pronoun_mode or PronounMode.RESTORE)

    def generate_batches(
        self, batches: Batches, task: str, variant: str | None = None
    ) -> Iterator[list[str]]:
        """Run the seq2seq model of `task`, and restore pronouns if its variant uses a detector."""
        translator = self._translators.load_seq2seq_translator(task, variant)
        return translator.translate_batches(batches, PronounMode.RESTORE)


class _RestorerFactory:
    """Loads a detector on first use, and shares it between the restorers of separate streams.

    It is separate from Model so that translators hold no reference cycle through their Model,
    which would keep the loaded models in memory until the next full garbage collection.
    """

    def __init__(
        self,
        workspace: Workspace,
        detector_directory: Path,
        lm_path: Path,
        device_config: DeviceConfig,
    ) -> None:
        self._workspace = workspace
        self._detector_directory, self._lm_path = detector_directory, lm_path
        self._device_config = device_config

    @cached_property
    def _prototype(self) -> Restorer:
        require_current_models(self._workspace, self._detector_directory, self._lm_path)
        return Restorer(self._detector_directory, self._lm_path, device_config=self._device_config)

    def create_restorer(self, threshold: float | None = None) -> Restorer:
        """Return a restorer without context."""
        return self._prototype.copy_without_context(threshold)


def load(
    folder: str | Path, *, device: DeviceName = "auto", precision: PrecisionName = "auto"
) -> Model:
    """Open a work directory, or a directory from dp-pack.

    `device` and `precision` are the options `--device` and `--precision` of the commands.
    """
    _validate_choice("device", device, DeviceType)
    _validate_choice("precision", precision, Precision)
    if not Path(folder).expanduser().is_dir():
        raise UserError(
            f"The directory {folder} does not exist. `make annotate detect translate` creates it."
        )
    return Model(folder, device_config=DeviceConfig(DeviceType(device), Precision(precision)))

"""Selection and loading of the translators in a work directory."""

from collections.abc import Callable
from pathlib import Path
from typing import assert_never

from dptools.errors import UserError
from dptools.inference.translator import PronounMode, TranslationEngine, Translator
from dptools.nn.config import DeviceConfig
from dptools.storage.manifest import MANIFEST_FILENAME
from dptools.workspace.layout import DEFAULT_SYSTEMS, NEURAL, Workspace
lazy from dptools.inference.literal_preserving import LiteralPreservingTranslator
lazy from dptools.inference.phrase_based import PhraseBasedTranslator
lazy from dptools.inference.restorer import Restorer
lazy from dptools.inference.seq2seq import Seq2SeqTranslator
lazy from dptools.nn.device import DeviceContext, Workload
lazy from dptools.seq2seq.config import FORMAT
lazy from dptools.seq2seq.generator import Seq2SeqGenerator
lazy from dptools.seq2seq.variants import Variant
lazy from dptools.smt.backends import open_system
lazy from dptools.smt.config import SearchConfig
lazy from dptools.text.stand_ins import DEFAULT_STAND_INS, PHRASE_BASED_STAND_INS
lazy from dptools.workspace.consistency import require_current_models
lazy from dptools.workspace.records import find_stale_targets


def select_variant(workspace: Workspace, task: str, pronoun_mode: PronounMode | None) -> str:
    """Return the up-to-date variant for `task` with the best BLEU on dev.

    Variants that use a detector rank first for RESTORE and GIVEN, and last for NONE.
    """
    stale_targets = find_stale_targets(workspace)
    names = [
        name
        for name in workspace.list_variants(task)
        if workspace.get_variant_directory(task, name) / MANIFEST_FILENAME not in stale_targets
    ]
    if not names:
        require_current_models(
            workspace,
            *(
                workspace.get_variant_directory(task, name)
                for name in workspace.list_variants(task)
            ),
        )
        raise UserError(
            f"{workspace.root / task} has no model that is up to date. Run `make {task}`."
        )

    def compute_rank(name: str) -> tuple[bool, float]:
        settings = FORMAT.open(workspace.get_variant_directory(task, name))
        needs_detector = Variant.parse(settings["variant"]).needs_detector
        matches_mode = pronoun_mode is None or needs_detector == (pronoun_mode != PronounMode.NONE)
        return matches_mode, settings["record"]["dev_bleu"]

    return max(names, key=compute_rank)


def _require_detector_variant(directory: Path) -> None:
    """Raise UserError unless the seq2seq model in `directory` reads restored pronouns."""
    variant = FORMAT.open(directory)["variant"]
    if not Variant.parse(variant).needs_detector:
        raise UserError(
            f"{directory}: the variant {variant} reads no restored pronouns, so it cannot be used "
            "with `--pronouns restore`. Omit that option, or use a variant that reads them: "
            "`make neural NEURAL_VARIANTS=restored` trains one."
        )


class TranslatorFactory:
    """Loads translators on first use, and caches them.

    `create_restorer` returns a restorer without context. It is not called until a translator
    restores pronouns, so the other modes need no detector.
    """

    def __init__(
        self,
        workspace: Workspace,
        create_restorer: Callable[[], Restorer],
        device_config: DeviceConfig,
    ) -> None:
        self._workspace = workspace
        self._create_restorer = create_restorer
        self._device_config = device_config
        self._phrase_based_translators: dict[tuple[str, str | None], Translator] = {}
        self._seq2seq_translators: dict[Path, Translator] = {}

    def load_translator(
        self,
        engine: TranslationEngine,
        pronoun_mode: PronounMode | None,
        model_name: str | None = None,
        decoder: str | None = None,
    ) -> Translator:
        """Return the translator of `engine`, wrapped so that it preserves literals.

        `model_name` is a phrase-based system or a seq2seq variant; `pronoun_mode` selects its
        default. None is like RESTORE, but also accepts a variant that uses no detector. `decoder`
        overrides the decoder that tuned a phrase-based system.
        """
        effective_mode, stand_ins = pronoun_mode or PronounMode.RESTORE, DEFAULT_STAND_INS
        match engine:
            case TranslationEngine.SMT:
                system = model_name or DEFAULT_SYSTEMS[effective_mode]
                translator = self._load_phrase_based_translator(system, decoder)
                stand_ins = PHRASE_BASED_STAND_INS
            case TranslationEngine.NEURAL:
                variant = model_name or select_variant(self._workspace, NEURAL, effective_mode)
                if pronoun_mode == PronounMode.RESTORE:
                    _require_detector_variant(
                        self._workspace.get_variant_directory(NEURAL, variant)
                    )
                translator = self.load_seq2seq_translator(NEURAL, variant)
            case _:
                assert_never(engine)
        return LiteralPreservingTranslator(translator, stand_ins)

    def _load_phrase_based_translator(self, system: str, decoder: str | None) -> Translator:
        key = system, decoder
        if key not in self._phrase_based_translators:
            directory = self._workspace.get_system_directory(system)
            require_current_models(self._workspace, directory)
            loaded_system = open_system(directory, SearchConfig(), decoder)
            self._phrase_based_translators[key] = PhraseBasedTranslator(
                loaded_system, self._create_restorer
            )
        return self._phrase_based_translators[key]

    def load_seq2seq_translator(self, task: str, variant: str | None = None) -> Translator:
        """Return the seq2seq model `variant` of `task`, by default that of `select_variant`."""
        directory = self._workspace.get_variant_directory(
            task, variant or select_variant(self._workspace, task, None)
        )
        if directory not in self._seq2seq_translators:
            require_current_models(self._workspace, directory)
            device = DeviceContext.select(self._device_config, Workload.SEQ2SEQ)
            generator = Seq2SeqGenerator(directory, device)
            self._seq2seq_translators[directory] = Seq2SeqTranslator(
                generator, self._create_restorer
            )
        return self._seq2seq_translators[directory]

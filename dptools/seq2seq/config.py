"""The configuration of the sequence-to-sequence model, its training and its search."""

from dataclasses import dataclass
from enum import StrEnum

from dptools.nn.config import ScheduleType
from dptools.seq2seq.variants import Variant, VariantAddition, VariantBase
from dptools.storage.manifest import ModelFormat

FORMAT = ModelFormat("neural model", 1, "`dp-neural train` or `make neural`")
UNLIMITED = 10**9
# The fields that are fixed when a dataset is prepared.
DATASET_FIELDS = ("monolingual", "source_vocabulary", "target_vocabulary", "max_tokens")


class BackboneType(StrEnum):
    """The encoder-decoder architecture."""

    TRANSFORMER = "transformer"
    RECURRENT = "recurrent"


class OptimizerType(StrEnum):
    """The optimizer of the backbone's weight matrices. Adam updates all other parameters."""

    MUON = "muon"
    ADAM = "adam"


@dataclass(frozen=True)
class Seq2SeqConfig:
    """Hyperparameters, whose defaults are the `cpu` preset.

    Manifests, `--set` and docs/neural.md use the stored names in `SEQ2SEQ_SETTINGS`. After loading
    from a manifest, enum fields hold plain strings, so compare them with `==`.
    """

    # Dataset.
    monolingual: bool = False
    source_vocabulary: int = 12_000
    target_vocabulary: int = 8_000
    max_tokens: int = 128
    # Model.
    variant: str = VariantBase.SENTENCE.value
    backbone: BackboneType = BackboneType.TRANSFORMER
    d_model: int = 192
    heads: int = 4
    ffn_size: int = 768
    encoder_layers: int = 3
    decoder_layers: int = 2
    copy: bool = False
    window_lines: int = 16
    history_tokens: int = 40
    # Budget: training ends at the first limit that it reaches. minutes=0 disables the time limit.
    minutes: float = 30.0
    updates: int = UNLIMITED
    epochs: float = 30.0
    fine_tuning_updates: int = 400
    # Optimization.
    seed: int = 1
    batch_tokens: int = 4096
    batch_examples: int = 0
    optimizer: OptimizerType = OptimizerType.MUON
    schedule: ScheduleType = ScheduleType.LINEAR
    learning_rate: float = 0.008
    fine_tuning_lr_scale: float = 0.25
    warmup_updates: int = 50
    weight_decay: float = 0.02
    dropout: float = 0.1
    dropout_start_epoch: int = 4
    label_smoothing: float = 0.0
    sampled_softmax_size: int = 512
    label_weight: float = 1.0
    adversarial_weight: float = 0.1
    adversarial_start_fraction: float = 0.5
    validation_count: int = 12
    early_stopping_validations: int = 4
    averaged_checkpoints: int = 3
    # Search.
    beam_size: int = 5
    length_penalty_alpha: float = 1.0
    no_repeat_ngram_size: int = 0

    @property
    def parsed_variant(self) -> Variant:
        return Variant.parse(self.variant)

    def is_adversarial_update(self, update: float, planned_updates: int) -> bool:
        """Return whether the generator and discriminator losses apply at `update`."""
        return (
            VariantAddition.ADVERSARIAL in self.parsed_variant.additions
            and update > self.adversarial_start_fraction * planned_updates
        )

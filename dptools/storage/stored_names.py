"""The names that stored models use for settings and weights, where Python's names differ.

The stored names are part of format version 1 and never change. To rename a stored dataclass field
or torch module attribute, add `python_name="stored_name"` to its table. The order in which a module
registers its parameters is also stored, in a checkpoint's optimizer state.
"""

from collections.abc import Mapping


class NameMap:
    """A one-to-one map between Python names and stored names. Other names map to themselves."""

    def __init__(self, **stored_names: str) -> None:
        self._to_stored = stored_names
        self._to_python = {stored: name for name, stored in stored_names.items()}

    def encode_name(self, name: str) -> str:
        """Return the stored form of `name`. A dotted path is mapped component by component."""
        return ".".join(self._to_stored.get(part, part) for part in name.split("."))

    def decode_name(self, stored_name: str) -> str:
        """Return the Python form of `stored_name`."""
        return ".".join(self._to_python.get(part, part) for part in stored_name.split("."))

    def encode_keys[Value](self, values: Mapping[str, Value]) -> dict[str, Value]:
        return {self.encode_name(name): value for name, value in values.items()}

    def decode_keys[Value](self, values: Mapping[str, Value]) -> dict[str, Value]:
        return {self.decode_name(name): value for name, value in values.items()}


# The stored names of these settings are also the names that `--set` takes.
SEQ2SEQ_SETTINGS = NameMap(
    d_model="width",
    ffn_size="filter_size",
    epochs="passes",
    fine_tuning_updates="further_updates",
    fine_tuning_lr_scale="further_rate_share",
    dropout_start_epoch="dropout_from_pass",
    sampled_softmax_size="sampled_words",
    early_stopping_validations="patience",
    averaged_checkpoints="averaged",
    length_penalty_alpha="length_power",
    no_repeat_ngram_size="no_repeat",
    beam_size="beam",
    adversarial_start_fraction="adversarial_from",
    validation_count="validations",
    history_tokens="recall_tokens",
)

# The keys of a manifest's "settings", by its "kind". ModelFormat applies them.
MANIFEST_SETTINGS = {
    "alignment model": NameMap(
        diagonal_iterations="diagonal_passes",
        min_posterior="least_belief",
    ),
    "annotation model": NameMap(
        max_epochs="max_passes",
        max_examples="example_budget",
        shard_count="shards",
        batch_size="batch_examples",
        source_vocabulary_size="source_words",
        target_vocabulary_size="target_words",
        shared_position_penalty="shared_place_penalty",
    ),
    "detector": NameMap(
        architecture="kind",
        max_epochs="max_passes",
        line_concatenation_rate="prose_share",
        pronoun_deletion_rate="deleted_share",
        word_dropout="hidden_share",
        person_prior_lines="cast_lines",
        person_prior_strength="cast_inertia",
        person_prior_exponent="cast_weight",
        person_prior_min_divergence="cast_divergence",
        use_muon="muon",
        spans_per_batch="batch_runs",
        span_lines="run_lines",
        window_size="window",
        person_prior="cast",
        calibration_without_lm="bare_calibration",
    ),
    "CRC ranker": NameMap(
        epochs="passes",
        max_subwords="max_pieces",
        batch_size="batch_pairs",
        synthetic_pair_count="imitated_pairs",
    ),
    "task table": NameMap(
        held_out_fraction="held_out_share",
        max_held_out="most_held_out",
    ),
    "translation system": NameMap(
        iterations="rounds",
        nbest_size="nbest",
    ),
    "neural model": SEQ2SEQ_SETTINGS,
}

# The "progress" object in a checkpoint's header.
TRAIN_STATE = NameMap(
    planned_updates="planned",
    epoch="pass_number",
    batch_index="batch_number",
)

# The tensor names in safetensors files.
ALIGNER_ARRAYS = NameMap(
    pair_probabilities="pairs",
    null_probabilities="unlinked",
    jump_weights="jumps",
)
POSITION_MODEL_WEIGHTS = NameMap(
    word_embedding="words",
    feature_embedding="clues",
    neighbor_embedding="neighbours",
    role_embedding="roles",
    gap_projection="gap",
    form_logits="forms",
    forward_rnn="forwards",
    backward_rnn="backwards",
)
TAGGER_WEIGHTS = NameMap(
    character_embedding="characters",
    line_summary="summary",
    context_summary="recall",
    context_projection="context",
    recency_projection="ages",
    gap_projection="gap",
    forget_gate="kept",
    candidate="new",
    output_gate="gate",
    output_projection="mix",
    ffn_input="up",
    ffn_output="down",
    first_lstm="first",
    second_lstm="second",
    forward_rnn="forwards",
    backward_rnn="backwards",
)
RANKER_WEIGHTS = NameMap(
    scoring_head="judge",
)
SEQ2SEQ_WEIGHTS = NameMap(
    self_norm="own_norm",
    self_attention="own_attention",
    forward_lstm="onward",
    backward_lstm="backward",
    initial_state="first_state",
    attention_output="mix",
    copy_bias="keenness",
    discriminator="adversary",
    output_bias="word_bias",
    output_extractor="of_outputs",
    reference_extractor="of_references",
    word_attention="sharing",
    word_projection="to_words",
    history_attention="recall",
)

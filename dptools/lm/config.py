"""Language model configuration, and the layout of a query state."""

from dataclasses import dataclass

# The orders that a default build of KenLM supports.
MIN_ORDER, MAX_ORDER = 2, 6
# A state has KenLM's layout, in 32-bit fields: the context's word ids, most recent first; their
# backoffs; and the context length, in the low byte of the last field.
MAX_CONTEXT = MAX_ORDER - 1
STATE_FIELDS = 2 * MAX_CONTEXT + 1


@dataclass(frozen=True)
class LanguageModelConfig:
    """The hyperparameters of n-gram estimation."""

    order: int = 5

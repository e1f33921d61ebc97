"""Model variants: how a model uses document context and dropped pronouns."""

from dataclasses import dataclass
from enum import StrEnum

from dptools.errors import UserError


class VariantBase(StrEnum):
    """How a model reads marks, and where it applies document context."""

    SENTENCE = "sentence"  # no marks and no context
    RESTORED = "restored"  # the detector's pronouns as tokens, and no context
    WORDS = "words"  # no marks; context is added to every token
    PRO = "pro"  # context selects a pronoun for each placeholder
    PRO_WORDS = "pro-words"  # both uses of context


class VariantAddition(StrEnum):
    """An optional component of a variant."""

    LABELS = "labels"  # a supervised loss on the placeholder labels
    HISTORY_ATTENTION = "recall"  # attention from each sentence to the preceding tokens
    ADVERSARIAL = "adversarial"  # adversarial training with a discriminator


@dataclass(frozen=True)
class Variant:
    """A base with any additions. These include the rows of tables 1 and 5 of Tan et al. 2021."""

    base: VariantBase
    additions: frozenset[VariantAddition]

    @classmethod
    def parse(cls, name: str) -> "Variant":
        """Parse a base and its additions, joined by `+`, such as `pro-words+labels`."""
        base, *additions = name.split("+")
        try:
            variant = cls(VariantBase(base), frozenset(map(VariantAddition, additions)))
        except ValueError:
            raise UserError(
                f"{name} is not a variant. Use one of {', '.join(VariantBase)}, "
                f"followed by any of +{', +'.join(VariantAddition)}."
            ) from None
        if VariantAddition.LABELS in variant.additions and not variant.recovers_pronouns:
            raise UserError(f"Variant {name}: +labels requires the base pro or pro-words.")
        if VariantAddition.HISTORY_ATTENTION in variant.additions and not variant.has_context:
            raise UserError(f"Variant {name}: +recall requires the base words, pro or pro-words.")
        return variant

    @property
    def recovers_pronouns(self) -> bool:
        """Whether the model predicts a pronoun for each placeholder."""
        return self.base in (VariantBase.PRO, VariantBase.PRO_WORDS)

    @property
    def adds_word_context(self) -> bool:
        """Whether document context is added to every source token."""
        return self.base in (VariantBase.WORDS, VariantBase.PRO_WORDS)

    @property
    def has_context(self) -> bool:
        """Whether the model has a document encoder."""
        return self.recovers_pronouns or self.adds_word_context

    @property
    def needs_detector(self) -> bool:
        """Whether the model reads the marks that the detector inserts."""
        return self.recovers_pronouns or self.base == VariantBase.RESTORED

"""The source language's pronouns, with their persons and English translations."""

__lazy_modules__ = ["dptools.arrays.types", "numpy"]

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from dptools.arrays.types import BoolArray, Int32Array, Int64Array
from dptools.text.languages import SOURCE, load_language_config

# Personal, possessive and reflexive: the tags of Wang et al. 2016.
CATEGORIES = ("PE", "PO", "RE")


@dataclass(frozen=True)
class PronounEntry:
    """A pronoun that can be restored."""

    text: str
    category: str
    person: str
    # By role: S subject, O object, Pa possessive adjective, P possessive pronoun, R reflexive.
    english: dict[str, str]


def _count_common_prefix(first: str, second: str) -> int:
    return sum(takewhile(bool, (a == b for a, b in zip(first, second, strict=False))))


class PronounInventory:
    """The pronouns of one language configuration. Stored models depend on the order of all ids."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        # A pronoun id is an index into this tuple.
        self.pronouns = tuple(
            PronounEntry(text, **entry) for text, entry in config["pronouns"].items()
        )
        ids = {pronoun.text: index for index, pronoun in enumerate(self.pronouns)}
        # Every form in simplified script, including synonyms.
        self.ids_by_form = ids | {form: ids[text] for form, text in config["synonyms"].items()}
        persons = sorted({pronoun.person for pronoun in self.pronouns})
        self.person_count = len(persons)
        # By pronoun id.
        self.person_ids = tuple(persons.index(pronoun.person) for pronoun in self.pronouns)

        self.english_persons = {
            word: pronoun.person for pronoun in self.pronouns for word in pronoun.english.values()
        }
        # In lowercase. An English id is an index into this tuple.
        self.english_pronouns = tuple(self.english_persons)
        self.english_person_groups = tuple(
            frozenset(
                word for word in self.english_pronouns if self.english_persons[word] == person
            )
            for person in persons
        )

        self._to_traditional = str.maketrans(config["traditional"])
        simplified = {new: old for old, new in config["traditional"].items()}
        self._to_simplified = str.maketrans(simplified | config["variants"])
        forms = [*self.ids_by_form, *config["marks"]["extra_forms"]]
        forms += [self.to_traditional(form) for form in forms]
        for variant, canonical in config["variants"].items():
            forms += [form.replace(canonical, variant) for form in forms if canonical in form]
        # Every form, in either script, that is a mark when enclosed in angle brackets.
        self.mark_forms = tuple(dict.fromkeys(forms))

    @cached_property
    def english_person_ids(self) -> Int64Array:
        """The person id of each English pronoun. Shape: (English pronouns,)."""
        return np.array(self.person_ids)[self.translation_mask.argmax(axis=1)]

    @cached_property
    def translation_mask(self) -> BoolArray:
        """Which pairs are valid translations. Shape: (English pronouns, source pronouns)."""
        return np.array(
            [
                [word in pronoun.english.values() for pronoun in self.pronouns]
                for word in self.english_pronouns
            ]
        )

    def to_traditional(self, form: str) -> str:
        """Convert a pronoun to traditional script."""
        return form.translate(self._to_traditional)

    def to_simplified(self, form: str) -> str:
        """Convert one of `mark_forms` to simplified script."""
        return form.translate(self._to_simplified)

    def look_up_pronoun_ids(self, words: Iterable[str]) -> Int32Array:
        """Return the pronoun id of each word, or -1 for a non-pronoun. Shape: (words,)."""
        return np.array([self.ids_by_form.get(word, -1) for word in words], np.int32)

    def look_up_person_ids(self, words: Iterable[str]) -> Int64Array:
        """Return the person id of each word, or -1 for a non-pronoun. Shape: (words,)."""
        return np.append(self.person_ids, -1)[self.look_up_pronoun_ids(words)]

    def _split_form(self, form: str) -> tuple[PronounEntry | None, str]:
        """Return the longest pronoun that `form` starts with, and the rest in simplified script."""
        form = self.to_simplified(form)
        for length in range(len(form), 0, -1):
            if form[:length] in self.ids_by_form:
                return self.pronouns[self.ids_by_form[form[:length]]], form[length:]
        return None, form

    def find_pronoun(self, form: str) -> PronounEntry | None:
        """Return the entry that `form` starts with. Demonstratives and <zp> have none."""
        return self._split_form(form)[0]

    def canonicalize_form(self, form: str) -> str:
        """Return `form` in simplified script, with a polite form or synonym replaced."""
        pronoun, suffix = self._split_form(form)
        return pronoun.text + suffix if pronoun else suffix

    def find_translations(self, form: str, role: str | None) -> frozenset[str]:
        """Return the English translation of `form` in `role`, or all of them if `role` is None."""
        pronoun = self.find_pronoun(form)
        if pronoun is None or role is None:
            return frozenset(pronoun.english.values() if pronoun else ())
        # Gold labels may give a personal pronoun a possessive role or vice versa, so use the entry
        # of the same person that has `role` and the longest common prefix.
        candidates = [
            entry
            for entry in self.pronouns
            if entry.person == pronoun.person and role in entry.english
        ]
        candidates.sort(key=lambda entry: -_count_common_prefix(entry.text, pronoun.text))
        return frozenset(entry.english[role] for entry in candidates[:1])


INVENTORY = PronounInventory(load_language_config(SOURCE))

"""The report's definitions of metrics and translation systems."""

# By `Score.metric`. Each text completes a sentence whose subject is the metric's name.
METRIC_DEFINITIONS = {
    "position F1": "counts a predicted zero pronoun as correct if a label has the same position.",
    "category F1": (
        "requires the same position and the same category: personal, possessive or reflexive."
    ),
    "pronoun F1": "requires the same position and the same pronoun.",
    "line F1": "requires the same pronoun, at any position in the line.",
    "BLEU": (
        "is the geometric mean of the 1- to 4-gram precisions against the references, times a "
        "brevity penalty (0 to 100, lowercased)."
    ),
    "chrF": (
        "is the F-score of character 1- to 6-grams, with recall weighted twice as much as "
        "precision (0 to 100, lowercased)."
    ),
    "NIST": (
        "sums the 1- to 5-gram precisions, with each match weighted by its information in the "
        "references, times a brevity penalty (0 and up, lowercased)."
    ),
    "APT": (
        "is the accuracy of pronoun translation: each source pronoun, overt or zero, scores 1 if "
        "it is aligned to the same pronoun as in the reference, and 0.5 for another form of that "
        "person (0 to 1)."
    ),
    "AZPT": (
        "is the accuracy of zero pronoun translation: the fraction of labeled zero pronouns whose "
        "English word occurs near their aligned position in the output (0 to 1)."
    ),
    "AZPT precision": (
        "is AZPT's hits divided by the hits plus the output pronouns that match no source "
        "pronoun, so it penalizes extra pronouns (0 to 1)."
    ),
}

# By the keys of `workspace.layout.SYSTEMS`. Each text completes a sentence about the system.
SYSTEM_DEFINITIONS = {
    "baseline": "is phrase-based MT, trained and run on the unmodified source.",
    "table": "adds a phrase table trained on the source with zero pronouns inserted.",
    "generated": (
        "translates the source with the detector's zero pronouns, as a confusion network of "
        "weighted alternatives (the built-in decoder's default) or as the 1-best prediction."
    ),
    "oracle": "translates the source with the gold zero pronouns inserted.",
}

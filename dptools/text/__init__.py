"""Tokenizers, normalization, marks and pronoun inventories."""

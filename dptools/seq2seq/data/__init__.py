"""Subword vocabularies, prepared datasets and batches."""

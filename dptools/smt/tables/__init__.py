"""Extraction, scoring and indexing of phrase tables."""

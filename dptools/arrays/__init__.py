"""Ragged arrays and hash tables."""

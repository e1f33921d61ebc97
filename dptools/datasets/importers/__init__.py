"""Conversion of corpora in other formats to line-parallel text."""

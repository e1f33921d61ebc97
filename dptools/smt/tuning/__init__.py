"""Tuning of feature weights by MIRA or MERT."""

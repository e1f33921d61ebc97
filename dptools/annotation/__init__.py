"""Projection of zero pronouns from the target side of a parallel corpus."""

"""Atomic writes, model manifests, and the names that stored models use."""

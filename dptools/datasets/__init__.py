"""Importers, ingestion, splits, corpus checks, tvsub and QA tables."""

"""Trained models applied to raw text and subtitles."""

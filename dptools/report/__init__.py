"""The results of a work directory, as a text summary or a self-contained HTML page."""

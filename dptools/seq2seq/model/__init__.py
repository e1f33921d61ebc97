"""The modules of the sequence-to-sequence model."""

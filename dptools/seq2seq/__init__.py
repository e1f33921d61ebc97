"""The document-level sequence-to-sequence model of Tan et al. 2021."""

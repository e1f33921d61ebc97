"""Training, validation and checkpoints."""

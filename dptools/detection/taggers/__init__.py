"""The sequence taggers that a detector can use."""

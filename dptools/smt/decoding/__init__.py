"""The built-in phrase-based decoder."""

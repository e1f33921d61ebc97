"""The Make files and the sample, as package data."""

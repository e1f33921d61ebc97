"""Detection of zero pronouns from the source text alone.

A tagger classifies every gap (the insertion point before a token, or at the end of a line). A
detector adds n-gram scores, calibration and a threshold to the tagger's output.
"""

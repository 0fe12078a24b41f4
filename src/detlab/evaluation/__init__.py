"""Scoring protocols and error analysis, in original-image pixels."""

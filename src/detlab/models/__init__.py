"""Detectors and their parts, as plain modules."""

"""Detectors that find two corners of each box, and pair them."""

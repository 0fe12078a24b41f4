"""Detectors that score a window at every place and scale of an image, with no network."""

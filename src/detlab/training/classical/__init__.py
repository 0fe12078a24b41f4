"""Fitting the sliding-window detectors, a round over the training images at a time."""

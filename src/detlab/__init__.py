"""Train, compare and ship object detectors."""

__version__ = "0.1.0"

"""The YOLOs: dense detectors that learn background by an objectness, and classes only where there is an object."""

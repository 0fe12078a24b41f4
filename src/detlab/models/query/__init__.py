"""Detectors whose queries each predict one object, and are matched to the objects one to one."""

"""Fetching public datasets from their publishers, into the layouts that the readers know."""

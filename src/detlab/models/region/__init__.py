"""Detectors that classify proposed regions: proposals x an RoI extractor x stages x an optional mask head."""

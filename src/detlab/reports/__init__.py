"""Self-contained pages for people to read."""

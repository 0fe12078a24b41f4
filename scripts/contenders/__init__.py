"""One module for each side of the benchmarks. A peer's runs in that peer's own Python, and imports no detlab."""

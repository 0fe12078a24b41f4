"""One-stage detectors: priors + head + coder + assigner + loss."""

"""Running a detector: predictions in original-image pixels, and the stopwatch."""

import sys

# timm imports W&B wherever it is installed, for a training script of its own. Prediction has no use for it.
if "wandb" not in sys.modules:
    sys.modules["wandb"] = None  # type: ignore[assignment]
    try:
        import timm  # noqa: F401
    finally:
        del sys.modules["wandb"]

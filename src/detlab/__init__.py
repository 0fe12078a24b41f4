"""Train, compare and ship object detectors. `detlab.load("outputs/RUN")("photo.jpg")` uses one."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["DetlabError", "Predictor", "Result", "load"]

if TYPE_CHECKING:
    from detlab.errors import DetlabError
    from detlab.inference.predictor import Predictor, load
    from detlab.inference.result import Result
else:

    def __getattr__(name: str) -> object:
        """On first use, since PyTorch takes seconds to load."""
        if name not in __all__:
            raise AttributeError(f"module 'detlab' has no attribute '{name}'")
        return getattr(
            import_module("detlab.errors" if name == "DetlabError" else "detlab.inference.predictor"), name
        )

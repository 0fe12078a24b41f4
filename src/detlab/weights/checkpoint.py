"""The checkpoint format: tensors and plain values only, and enough to rebuild the detector with nothing else."""

import pickle
from argparse import Namespace
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor

from detlab import __version__
from detlab.data.pipeline.resize import Resize
from detlab.data.settings import DataSettings
from detlab.data.table import Classes, Id
from detlab.errors import DetlabError
from detlab.files import atomic_write
from detlab.models.detector import Detector
from detlab.models.parts import build_detector
from detlab.runs import RunFolder

FORMAT_VERSION = 1
"""Raised, with a migration in `Checkpoint.of`, by any change that would misread a released checkpoint."""


@dataclass(frozen=True)
class Checkpoint:
    architecture: dict[str, dict[str, Any]]
    choices: dict[str, str]  # the option of each group that gave it
    class_names: list[str]
    class_ids: list[Id]
    data: dict[str, Any]  # the run's `data` settings, which hold its preprocessing
    kept_for_training: (
        Tensor  # `Splits.kept_for_training`, so that no later scoring takes those images for new
    )
    max_dets: int
    weights: dict[str, Tensor]  # those that validation scores
    averaged: bool  # whether they are the moving average, or else the raw weights
    mixed_precision: bool  # whether validation ran in it
    step: int
    epoch: int  # how many were complete
    scores: dict[str, Any]  # empty unless these very weights were validated
    training: dict[str, Any] | None = None  # in last.ckpt: all that a resumed run needs beyond the above

    @property
    def classes(self) -> Classes:
        return Classes(tuple(self.class_names), tuple(self.class_ids))

    @property
    def resize(self) -> Resize:
        return DataSettings.parse(self.data).resize_rule

    @property
    def published(self) -> bool:
        """Whether it is converted, and so comes with no dataset."""
        return "format" not in self.data

    def cap(self, asked: int | None, tiled: bool) -> int:
        """The `max_dets` to predict with."""
        return asked or self.max_dets

    def save(self, path: Path) -> None:
        content = {field.name: getattr(self, field.name) for field in fields(self)}
        try:
            with atomic_write(path) as file:
                torch.save({"format_version": FORMAT_VERSION, "detlab": __version__, **content}, file)
        except (OSError, RuntimeError) as error:  # torch reports a full disk as a RuntimeError
            reason = getattr(error, "strerror", None) or getattr(error.__context__, "strerror", None) or error
            raise DetlabError(
                f"Could not write {path} ({reason}); make room or fix the permissions, then resume."
            ) from error

    @classmethod
    def load(cls, path: Path) -> Self:
        """`path` is a checkpoint, or a run folder, which stands for its best one."""
        if path.is_dir():
            run = RunFolder(path)
            path = run.best if run.best.exists() or not run.last.exists() else run.last
        if not path.is_file():
            raise DetlabError(f"There is no checkpoint at {path}; give a run folder or a .ckpt file.")
        return cls.of(read_file(path), path)

    @classmethod
    def of(cls, content: Any, path: Path) -> Self:
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise DetlabError(
                f"{path} was written by a later detlab ({content.get('detlab')}); upgrade to open it."
            )
        names = [field.name for field in fields(cls)]
        if version != FORMAT_VERSION or not content.keys() >= set(names):
            raise DetlabError(
                f"{path} is not a detlab checkpoint; give a run folder or one of its .ckpt files."
            )
        return cls(**{name: content[name] for name in names})

    def detector(self) -> Detector:
        """The detector that was scored, in eval mode. Nothing is downloaded."""
        detector = build_detector(self.architecture, len(self.class_names))
        try:
            detector.load_state_dict(self.weights)
        except RuntimeError as error:
            raise DetlabError(
                "The checkpoint's weights do not fit the architecture that it names; use an unedited copy."
            ) from error
        detector.max_dets = self.max_dets
        return detector.eval()


def read_file(path: Path) -> Any:
    """Tensors and plain values. No code in the file is ever run."""
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals([Namespace]):  # plain values, which training scripts store
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise DetlabError(
            f"{path} holds more than tensors and plain values, so it is not opened; "
            "give a detlab checkpoint, or a state dict alone."
        ) from error
    except Exception as error:  # a damaged archive can fail in any of the readers
        raise DetlabError(f"{path} is damaged or cut short; copy it again, or use another.") from error

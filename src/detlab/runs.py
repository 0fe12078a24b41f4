"""What a run folder holds. Every command that takes overrides writes one."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from detlab.errors import DetlabError
from detlab.files import write_json, write_text

FORMAT_VERSION = 1
"""Of results.json and the files beside it. Checkpoints have a version of their own."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def results(self) -> Path:
        return self.path / "results.json"

    @property
    def traceback(self) -> Path:
        return self.path / "traceback.txt"

    @property
    def lock(self) -> Path:
        """Held for as long as a process works in the folder."""
        return self.path / ".lock"

    @property
    def history(self) -> Path:
        """A JSON object a line, each with `step`, `epoch` and `seconds`, and `train/` or `val/` figures."""
        return self.path / "history.jsonl"

    @property
    def best(self) -> Path:
        return self.path / "checkpoints" / "best.ckpt"

    @property
    def last(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    @property
    def predictions(self) -> Path:
        """Of the best checkpoint on the validation split, like `matches` and `samples`."""
        return self.path / "predictions.json"

    @property
    def matches(self) -> Path:
        """What a comparison needs to resample the images, without the dataset."""
        return self.path / "matches.npz"

    @property
    def samples(self) -> Path:
        """A folder of drawn predictions, each named by its image's row in the split."""
        return self.path / "samples"

    @property
    def pictures(self) -> Path:
        """The drawn images and videos of `detlab predict`."""
        return self.path / "pictures"

    @property
    def dataset(self) -> Path:
        """Its detections as labels, with copies of the images."""
        return self.path / "dataset"

    @property
    def exports(self) -> Path:
        """Those that `detlab compare` made, in a folder for each format."""
        return self.path / "exports"

    @property
    def learned(self) -> Path:
        """A sliding-window detector's templates, features or weights."""
        return self.path / "learned.png"

    @property
    def curves(self) -> Path:
        return self.path / "curves.png"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def read_config(self) -> dict[str, Any]:
        try:
            config = yaml.safe_load(self.config.read_bytes())
        except OSError, yaml.YAMLError:
            config = None
        if not isinstance(config, dict):
            raise DetlabError(f"{self.path} has no readable config.yaml; give the folder of a run.")
        return config

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.config, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def read_results(self) -> dict[str, Any]:
        try:
            results = json.loads(self.results.read_bytes())
        except OSError, ValueError:
            results = None
        if not isinstance(results, dict):
            raise DetlabError(f"{self.results} is missing or half-written; resume or repeat that run.")
        return results

    def write_results(self, results: dict[str, Any]) -> None:
        write_json(self.results, {"format_version": FORMAT_VERSION} | results)

    def read_history(self) -> list[dict[str, float]]:
        if not self.history.exists():
            return []
        # What follows the last line break is empty, or a row that a killed process did not finish.
        return [json.loads(line) for line in self.history.read_bytes().split(b"\n")[:-1]]

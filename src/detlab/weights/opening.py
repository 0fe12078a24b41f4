"""From whatever `weights=` says to a checkpoint."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from detlab.data.text import read_json
from detlab.errors import DetlabError, suggest
from detlab.runs import RunFolder
from detlab.weights.checkpoint import Checkpoint, read_file
from detlab.weights.downloads import from_hub, from_url
from detlab.weights.exported import Exported, export_in
from detlab.weights.published.catalogue import CATALOGUE, is_name
from detlab.weights.published.conversion import Tensors, converted
from detlab.weights.published.effdet import convert_effdet, is_effdet
from detlab.weights.published.torchvision import convert_torchvision, is_torchvision
from detlab.weights.published.transformers import convert_transformers

CONFIG, PREPROCESSING = "config.json", "preprocessor_config.json"
TENSOR_FILES = ("model.safetensors", "pytorch_model.bin")
REMEDY = "check the name, or give weights= a copy on this machine"


def open_weights(weights: str) -> Checkpoint:
    """A run folder, its checkpoint or an export; or published weights, by their name, their folder or their file."""
    if is_name(weights):
        url = CATALOGUE[weights].url if weights in CATALOGUE else None
        return (
            _file(from_url(url, REMEDY))
            if url
            else _folder(partial(from_hub, weights, remedy=REMEDY), weights)
        )
    path = Path(weights)
    if not (RunFolder(path).best.exists() or (path / CONFIG).exists()) and (export := export_in(path)):
        return Exported.open(export)
    folder = path.parent if path.name in TENSOR_FILES else path
    if (folder / CONFIG).is_file():
        return _folder(lambda name: folder / name if (folder / name).is_file() else None, folder)
    if path.is_file():
        return _file(path)
    if not path.exists() and (nearest := suggest(path.name, CATALOGUE)).startswith("did you"):
        raise DetlabError(f"There is no checkpoint at {path}, nor published weights of that name; {nearest}")
    return Checkpoint.load(path)


def _file(path: Path) -> Checkpoint:
    content = read_file(path)
    if tensors := _state_dict(content):
        for recognises, convert in ((is_torchvision, convert_torchvision), (is_effdet, convert_effdet)):
            if recognises(tensors):
                return converted(partial(convert, tensors, path.name), path)
        raise DetlabError(
            f"{path} is not a detlab checkpoint, nor a detector that it can convert; "
            "`detlab list weights` shows those that are."
        )
    return Checkpoint.of(content, path)


def _folder(find: Callable[[str], Path | None], source: object) -> Checkpoint:
    config = find(CONFIG)
    file = config and next(filter(None, map(find, TENSOR_FILES)), None)
    if not (config and file):
        raise DetlabError(f"{source} lacks {CONFIG} or {TENSOR_FILES[0]}; give a whole Hugging Face model.")
    settings: list[dict[str, Any]] = [
        read_json(str(path), dict[str, Any], "a Hugging Face config") if path else {}
        for path in (config, find(PREPROCESSING))
    ]
    return converted(
        partial(convert_transformers, settings[0], settings[1], _state_dict(read_file(file))), source
    )


def _state_dict(content: Any) -> Tensors:
    """In float32, or empty if it holds none. The training scripts of torchvision and effdet nest it."""
    if not isinstance(content, dict):
        return {}
    nested = next(
        (content[key] for key in ("state_dict_ema", "state_dict", "model") if key in content), content
    )
    if not isinstance(nested, dict) or not all(isinstance(value, Tensor) for value in nested.values()):
        return {}
    return {str(name): value.float() for name, value in nested.items()}

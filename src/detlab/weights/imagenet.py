"""Finding a backbone's ImageNet weights."""

from pathlib import Path
from typing import Any

import timm

from detlab.errors import DetlabError
from detlab.weights.downloads import from_hub, from_url

REMEDY = "set backbone.pretrained=false to start from random weights"


def fetch_imagenet_weights(source: str) -> Path:
    """`source` is the name of a timm network, or the URL of one of torchvision's files."""
    if "://" in source:
        return from_url(source, REMEDY)
    facts: Any = timm.models.get_pretrained_cfg(source)
    if path := from_hub(facts.hf_hub_id, facts.hf_hub_filename or "model.safetensors", REMEDY):
        return path
    raise DetlabError(f"{facts.hf_hub_id} has no file of ImageNet weights that detlab reads; {REMEDY}.")

"""Finding a backbone's ImageNet weights: in the local cache, or else where they are published."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import huggingface_hub
import timm
import torch

from detlab.errors import DetlabError

log = logging.getLogger(__name__)

WEIGHTS_FILE = "model.safetensors"


def fetch_imagenet_weights(source: str) -> Path:
    """`source` is the name of a timm network, or the URL of one of torchvision's files."""
    return _from_torchvision(source) if "://" in source else _from_hub(source)


def _from_hub(network: str) -> Path:
    facts: Any = timm.models.get_pretrained_cfg(network)
    repository, file = facts.hf_hub_id, facts.hf_hub_filename or WEIGHTS_FILE
    # Asking the hub about a file that we have would stall every run on a machine with no network.
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file), str):
        return Path(cached)
    with _downloading(repository, "huggingface.co"):
        return Path(huggingface_hub.hf_hub_download(repository, file))


def _from_torchvision(url: str) -> Path:
    """Shares torchvision's cache. A file's name ends in the start of its SHA-256."""
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        with _downloading(path.name, urlsplit(url).netloc):
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), path.stem.rpartition("-")[2], progress=False)
    return path


@contextmanager
def _downloading(name: str, host: str) -> Iterator[None]:
    log.info("Downloading the ImageNet weights %s from %s.", name, host)
    try:
        yield
    except Exception as error:  # the clients raise errors of several HTTP libraries
        raise DetlabError(
            f"The ImageNet weights {name} could not be downloaded from {host} ({type(error).__name__}); "
            "check the network, or set backbone.pretrained=false to start from random weights."
        ) from error

"""Finding a backbone's ImageNet weights: in the local cache, or else on the Hugging Face hub."""

import logging
from pathlib import Path

import huggingface_hub
import timm

from detlab.errors import DetlabError

log = logging.getLogger(__name__)

WEIGHTS_FILE = "model.safetensors"


def fetch_imagenet_weights(network: str) -> Path:
    repository = getattr(timm.models.get_pretrained_cfg(network), "hf_hub_id", None)
    if not repository:
        raise DetlabError(f"No ImageNet weights are published for {network}; set backbone.pretrained=false.")
    # Asking the hub about a file that we have would stall every run on a machine with no network.
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, WEIGHTS_FILE), str):
        return Path(cached)
    log.info("Downloading the ImageNet weights %s from huggingface.co.", repository)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:  # the hub's client raises errors of several HTTP libraries
        raise DetlabError(
            f"The ImageNet weights {repository} could not be downloaded from huggingface.co "
            f"({type(error).__name__}); check the network, or set backbone.pretrained=false to start from "
            "random weights."
        ) from error

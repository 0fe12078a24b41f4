"""Finding a file of weights: in the local cache, or else where it is published."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import huggingface_hub
import torch
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from detlab.errors import DetlabError

log = logging.getLogger(__name__)


def from_hub(repository: str, file: str, remedy: str) -> Path | None:
    """None if the repository has no such file. `remedy` is what to do without a network."""
    # Asking the hub about a file that we have, or know to be absent, would stall every run with no network.
    if cached := huggingface_hub.try_to_load_from_cache(repository, file):
        return Path(cached) if isinstance(cached, str) else None
    with _downloading(f"{repository}/{file}", "huggingface.co", remedy):
        try:
            return Path(huggingface_hub.hf_hub_download(repository, file))
        except EntryNotFoundError as error:
            if isinstance(error, LocalEntryNotFoundError):  # the hub could not be asked
                raise
            return None


def from_url(url: str, remedy: str) -> Path:
    """Shares torch's cache. A file's name ends in the start of its SHA-256."""
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        with _downloading(path.name, urlsplit(url).netloc, remedy):
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), path.stem.rpartition("-")[2], progress=False)
    return path


@contextmanager
def _downloading(name: str, host: str, remedy: str) -> Iterator[None]:
    log.info("Downloading %s from %s.", name, host)
    try:
        yield
    except Exception as error:  # the clients raise errors of several HTTP libraries
        raise DetlabError(
            f"{name} could not be downloaded from {host} ({type(error).__name__}); check the network, or {remedy}."
        ) from error

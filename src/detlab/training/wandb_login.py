"""Whether W&B can be reached, found out in seconds and without a prompt."""

import os
import urllib.error
import urllib.request
from http.client import HTTPException
from types import ModuleType

SERVER_TIMEOUT = 5  # seconds


def import_wandb() -> ModuleType:
    """With its error reports off, which even an offline run would send."""
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb

    return wandb


def why_not_online() -> str | None:
    """A clause to follow "as", or None if the user is logged in and the server answers."""
    wandb = import_wandb()
    settings = wandb.setup(wandb.Settings(silent=True)).settings
    if settings.mode in ("offline", "dryrun", "disabled"):
        return f"the mode is set to {settings.mode}"
    try:
        if not wandb.login(prompt=False, verify=False):
            return "nobody is logged in"
    except wandb.errors.Error as error:
        return f"the stored login is not usable ({error})"
    # W&B's client would retry a dead server for minutes.
    try:
        urllib.request.urlopen(settings.base_url, timeout=SERVER_TIMEOUT).close()
    except urllib.error.HTTPError as error:
        return f"{settings.base_url} is failing" if error.code >= 500 else None
    except OSError, HTTPException:
        return f"{settings.base_url} does not answer"
    return None

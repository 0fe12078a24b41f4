"""usage: detlab fetch [KEY=VALUE ...]

Download the pretrained weights that a training command or a sweep needs, for machines with no network.

  detlab fetch backbone=resnet18,mobilenet
  detlab fetch sweep=backbones
  detlab fetch weights=facebook/detr-resnet-50

They go to the Hugging Face cache, which HF_HOME moves, or to torch's, which TORCH_HOME does.
The jobs must see the same folders.
"""

from collections.abc import Sequence

from detlab.cli.compose import run_with_hydra
from detlab.sweeps.fetching import fetch_weights
from detlab.sweeps.sweep import Sweep


def main(arguments: Sequence[str]) -> None:
    # A single run is a sweep of one job, and composing a sweep makes no folder.
    run_with_hydra("train", ["-m", *arguments], task=lambda *_: None, on_sweep=_fetch)


def _fetch(sweep: Sweep) -> None:
    paths = fetch_weights(sweep.space, sweep.compose)
    for network, path in paths.items():
        print(f"{network}: {path}")
    print(
        "Training with these settings needs no download now." if paths else "These settings need no weights."
    )

"""From the words of a command line to a detector with random weights."""

import hydra
from omegaconf import OmegaConf

from detlab.cli.overrides import prepare
from detlab.models.detector import Detector
from detlab.models.parts import BUILT_IN, build_detector
from detlab.options import CONF


def detector_of(classes: int, *words: str) -> Detector:
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        config = hydra.compose("train", prepare(words))
    parts = {kind: OmegaConf.to_container(config[kind], resolve=True) for kind in BUILT_IN}
    parts["model"].pop("hints", None)
    return build_detector(parts, classes)

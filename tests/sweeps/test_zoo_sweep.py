import pytest

from detlab.cli.compose import run_with_hydra
from detlab.options import year_of
from detlab.sweeps.folders import SweepFolder
from detlab.sweeps.grid import Grid
from detlab.training.config import TrainConfig
from tests.models.zoo import CLASSICAL, MODELS


@pytest.mark.parametrize(("words", "backbone"), [((), "resnet18"), (("backbone=mobilenet",), "mobilenet")])
def test_every_detector_gets_the_same_time_and_the_deep_ones_one_backbone(words, backbone, tmp_path):
    sweeps = []
    run_with_hydra("train", ["sweep=zoo", *words, f"hydra.sweep.dir={tmp_path}"], print, sweeps.append)
    configs = [job.config for job in Grid(sweeps[0].space, sweeps[0].compose, SweepFolder(tmp_path)).jobs]
    backbones = {config["choices"]["model"]: config["choices"]["backbone"] for config in configs}
    deep = {*MODELS, "faster_rcnn_vgg16"} - {"rpn"}
    assert backbones == dict.fromkeys(CLASSICAL, "none") | dict.fromkeys(deep, backbone)
    assert {TrainConfig.parse(config).time for config in configs} == {300}


def test_a_model_has_the_year_of_its_paper():
    names = "viola_jones", "faster_rcnn_vgg16", "faster_rcnn", "ssd512", "efficientdet_d3", "compact", "other"
    assert list(map(year_of, names)) == [2001, 2015, 2017, 2016, 2020, None, None]
    assert [name for name in MODELS + CLASSICAL if not year_of(name)] == ["compact", "template"]

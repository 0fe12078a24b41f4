from pathlib import Path

import timm
from safetensors.torch import save_file

from detlab.sweeps import fetching
from tests.in_process import command


def test_fetch_gets_each_network_of_a_search_once_and_makes_no_folder(tmp_path, monkeypatch):
    asked = []

    def hub(network):
        asked.append(network)
        save_file(timm.create_model(network).state_dict(), tmp_path / f"{network}.safetensors")
        return tmp_path / f"{network}.safetensors"

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fetching, "fetch_imagenet_weights", hub)
    networks = "backbone.network=test_resnet,test_efficientnet"
    output = command(
        "fetch", "sweep=optuna", networks, "backbone.pretrained=true,false", "seed=0,1", "model.width=16"
    )
    assert asked == ["test_resnet", "test_efficientnet"]
    assert f"test_resnet: {tmp_path / 'test_resnet.safetensors'}" in output
    assert "need no weights" in command("fetch", "backbone=resnet18", "backbone.pretrained=false")
    assert not Path("outputs").exists()

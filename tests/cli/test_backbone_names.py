import yaml

from tests.in_process import command


def test_any_timm_network_is_an_option_of_the_backbone_group():
    config = yaml.safe_load(
        command("train", "backbone=regnetx_002.pycls_in1k", "backbone.sac=true", "--cfg", "job")
    )
    assert config["backbone"] == {"name": "timm", "network": "regnetx_002.pycls_in1k", "sac": True}


def test_a_misspelt_backbone_gets_a_suggestion():
    assert "did you mean 'swin_t'" in command("train", "backbone=swint", status=1)

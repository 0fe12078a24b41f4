import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from detlab.errors import DetlabError
from detlab.weights import imagenet
from detlab.weights.checkpoint import Checkpoint
from tests.in_process import train


class Harmless:
    pass


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"))


def test_both_files_load_in_safe_mode_and_carry_the_format_version(run):
    assert [torch.load(path, weights_only=True)["format_version"] for path in (run.best, run.last)] == [1, 1]
    assert Checkpoint.load(run.path).training is None


def test_the_scored_weights_are_the_average_and_the_fitted_anchors_come_back(run):
    last = Checkpoint.load(run.last)
    name = "head.classes.output.weight"
    assert last.averaged
    assert not torch.equal(last.weights[name], last.training["raw_weights"][name])
    assert last.detector().priors.shapes[3].tolist() == pytest.approx([12, 12])


def test_rebuilding_downloads_nothing(run, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    checkpoint = Checkpoint.load(run.best)
    checkpoint.architecture["backbone"] |= {"pretrained": True, "norm": "batch", "frozen_stages": 0}
    torch.testing.assert_close(checkpoint.detector().state_dict(), checkpoint.weights)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": Harmless()}, "more than tensors and plain values"),
        ({"format_version": 2}, "later detlab"),
        ({"format_version": None}, "not a detlab checkpoint"),
        ({"weights": {}}, "do not fit the architecture"),
    ],
)
def test_foreign_files_are_refused(run, tmp_path, change, message):
    torch.save(torch.load(run.best) | change, tmp_path / "edited.ckpt")
    with pytest.raises(DetlabError, match=message):
        Checkpoint.load(tmp_path / "edited.ckpt").detector()


@pytest.mark.parametrize("neck", [{"name": "os:getcwd"}, {"name": "fpn", "_target_": "os.getcwd"}])
def test_a_checkpoint_cannot_name_code(run, neck):
    checkpoint = Checkpoint.load(run.best)
    with pytest.raises(DetlabError, match=r"no neck named|not a setting"):
        replace(checkpoint, architecture=checkpoint.architecture | {"neck": neck}).detector()


def test_a_file_cut_short_is_named(run, tmp_path):
    (tmp_path / "half.ckpt").write_bytes(run.best.read_bytes()[:5000])
    with pytest.raises(DetlabError, match=r"half\.ckpt is damaged"):
        Checkpoint.load(tmp_path / "half.ckpt")


def test_a_failed_write_raises_and_leaves_the_old_file(run, tmp_path, monkeypatch):
    def deny(_):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "last.ckpt").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", deny)
    with pytest.raises(DetlabError, match="Permission denied"):
        Checkpoint.load(run.best).save(tmp_path / "last.ckpt")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"last.ckpt": b"old"}


def test_cached_imagenet_weights_need_no_network(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    monkeypatch.setattr(
        "huggingface_hub.try_to_load_from_cache", lambda repository, name: f"{repository}/{name}"
    )
    assert imagenet.fetch_imagenet_weights("resnet18.a1_in1k") == Path(
        "timm/resnet18.a1_in1k/model.safetensors"
    )

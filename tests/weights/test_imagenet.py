import hashlib

import pytest

from detlab.errors import DetlabError
from detlab.weights.imagenet import fetch_imagenet_weights


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))


def test_a_file_is_fetched_once(tmp_path):
    source = tmp_path / f"net-{hashlib.sha256(b'weights').hexdigest()[:8]}.pth"
    source.write_bytes(b"weights")
    fetch_imagenet_weights(source.as_uri())
    source.unlink()
    assert fetch_imagenet_weights(source.as_uri()).read_bytes() == b"weights"


def test_a_file_with_the_wrong_hash_is_not_kept(tmp_path):
    source = tmp_path / "net-00000000.pth"
    source.write_bytes(b"weights")
    with pytest.raises(DetlabError, match="could not be downloaded"):
        fetch_imagenet_weights(source.as_uri())
    assert not list((tmp_path / "cache").rglob("net-*"))

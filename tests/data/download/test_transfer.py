import random
from dataclasses import replace

import pytest

from detlab.data.download.catalogue import Remote
from detlab.data.download.transfer import CHUNK, Client
from detlab.errors import DetlabError

CONTENT = random.Random(0).randbytes(16 * CHUNK)
HALF = len(CONTENT) // 2
PATH = "files/data.zip"


@pytest.fixture
def remote(publisher):
    return publisher.offer(Remote("", PATH, 0, "to come"), CONTENT)


def ranges(publisher):
    return [wanted for _, wanted in publisher.requests]


def test_a_finished_file_is_not_fetched_again(publisher, remote, tmp_path):
    seen = []
    for _ in range(2):
        assert Client().fetch(remote, tmp_path / "a", lambda *step: seen.append(step)).read_bytes() == CONTENT
    assert publisher.requests == [(PATH, None)]
    assert seen[0] == ("Downloading data.zip", CHUNK, len(CONTENT))
    assert seen[-1] == ("Verifying data.zip", len(CONTENT), len(CONTENT))
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_broken_connection_goes_on_where_it_broke(publisher, remote, tmp_path, honours_ranges):
    publisher.ranges, publisher.mishaps[PATH] = honours_ranges, ["cut", "busy"]
    assert Client().fetch(remote, tmp_path / "a").read_bytes() == CONTENT
    assert ranges(publisher) == [None, f"bytes={HALF}-", f"bytes={HALF}-"]


def test_attempts_never_run_out_while_the_file_grows(publisher, remote, tmp_path):
    publisher.mishaps[PATH] = ["cut", "busy", "busy"] * 3
    assert Client().fetch(remote, tmp_path / "a").read_bytes() == CONTENT


def test_a_later_command_resumes_and_a_login_page_costs_nothing(publisher, remote, tmp_path):
    publisher.mishaps[PATH] = ["cut", "busy", "busy", "busy"]
    with pytest.raises(DetlabError, match=r"data.zip from 127.0.0.1 did not arrive \(HTTP 503\)"):
        Client().fetch(remote, tmp_path / "a")
    assert not (tmp_path / "a").exists()

    publisher.files[PATH], publisher.ranges = b"<html>Please log in</html>", False
    with pytest.raises(DetlabError, match="has 26 bytes and not the published 1,048,576"):
        Client().fetch(remote, tmp_path / "a")

    publisher.files[PATH], publisher.ranges = CONTENT, True
    assert Client().fetch(remote, tmp_path / "a").read_bytes() == CONTENT
    assert ranges(publisher)[-1] == f"bytes={HALF}-"


def test_a_file_without_a_checksum_starts_over(publisher, remote, tmp_path):
    publisher.mishaps[PATH] = ["cut"]
    assert Client().fetch(replace(remote, md5=None), tmp_path / "a").read_bytes() == CONTENT
    assert ranges(publisher) == [None, None]


def test_a_wrong_checksum_leaves_nothing_behind(publisher, remote, tmp_path):
    publisher.files[PATH] = CONTENT[::-1]
    with pytest.raises(DetlabError, match="does not have the published checksum"):
        Client().fetch(remote, tmp_path / "a")
    assert not list(tmp_path.iterdir())


def test_a_mirror_replaces_the_host_and_its_password_is_never_shown(publisher, remote, tmp_path):
    mirror = publisher.url.replace("//", "//me:secret@") + "/copies/"
    with pytest.raises(DetlabError, match="HTTP 404") as raised:
        Client(mirror).fetch(remote, tmp_path / "a")
    assert "secret" not in str(raised.value)
    assert publisher.requests == [(f"copies/{PATH}", None)]


@pytest.mark.parametrize("mirror", ["127.0.0.1:8000", "file:///data", "http://", "http://[::1"])
def test_a_mirror_is_a_web_address(mirror):
    with pytest.raises(DetlabError, match="not a web address"):
        Client(mirror)


def test_the_environments_proxy_is_used(publisher, remote, tmp_path, monkeypatch):
    monkeypatch.delenv("no_proxy")
    monkeypatch.delenv("NO_PROXY", raising=False)
    assert Client().fetch(remote, tmp_path / "a").read_bytes() == CONTENT
    assert publisher.requests == [(f"{publisher.url}/{PATH}", None)]  # only a proxy is told the whole address

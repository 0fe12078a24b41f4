import pytest

from tests.data.download.publisher import serving


@pytest.fixture
def publisher(monkeypatch):
    with serving(monkeypatch) as server:
        yield server

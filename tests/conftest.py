import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

# Set before any test imports these libraries, and inherited by every process that a test starts.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", RAY_USAGE_STATS_ENABLED="0")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# A shell has its background jobs ignore Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("detlab", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("detlab")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["DETLAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def eager_winograd(monkeypatch):
    """Winograd's convolution at the small sizes of a test, whatever this processor would choose."""
    monkeypatch.setattr("detlab.ops.convolution.WINOGRAD_MIN_WIDTH", 60)
    monkeypatch.setattr("detlab.ops.convolution.WINOGRAD_MIN_PIXELS", 320)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets that DETLAB_TEST_DATA names."""
    folder = os.environ.get("DETLAB_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set DETLAB_TEST_DATA to the folder of real datasets")
    return Path(folder).resolve()

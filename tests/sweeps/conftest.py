from types import SimpleNamespace

import pytest

from detlab.runs import RunFolder
from tests.commands import detlab
from tests.sweeps.processes import FOUR_EPOCHS, ONE_THREAD, release


@pytest.fixture(autouse=True)
def _no_job_stays_paused(tmp_path):
    """After a failed test, its job would wait for ever."""
    yield
    release(tmp_path)


@pytest.fixture(scope="session")
def straight(tmp_path_factory):
    """Four undisturbed epochs on one rank and on two, as a sweep. `runs` has each by its number of ranks."""
    folder = tmp_path_factory.mktemp("straight")
    output = detlab(folder, "train", *FOUR_EPOCHS, "trainer.devices=1,2", "-m", **ONE_THREAD)
    (sweep,) = (folder / "outputs").iterdir()
    runs = {devices: RunFolder(sweep / f"trainer.devices-{devices}") for devices in (1, 2)}
    return SimpleNamespace(folder=folder, sweep=sweep, output=output, runs=runs)

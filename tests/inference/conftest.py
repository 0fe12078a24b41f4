import pytest

from tests.data import writers
from tests.in_process import train


@pytest.fixture(scope="session")
def by_heart(tmp_path_factory):
    """A run that has learned four images, and their paths."""
    folder = tmp_path_factory.mktemp("by_heart")
    writers.write_coco(folder / "data", {"train": writers.random_splits(train=4)["train"]})
    data = f"data.root={folder / 'data'}", "data.train=train", "data.val=train", "data.batch_size=4"
    length = "trainer.max_steps=150", "trainer.check_val_every_n_epoch=999", "trainer.precision=32"
    run = train(folder / "run", *data, *length, "model.width=64", "schedule.lr=2e-3")
    return run, sorted(path for path in (folder / "data").rglob("*") if path.suffix in (".png", ".jpg"))

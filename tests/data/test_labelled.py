import shutil
from itertools import islice

import numpy as np
import pytest
from PIL import Image

from detlab.data.pipeline.augment import Augment
from detlab.data.splits import load_val
from detlab.datamodules.base import DetectionDataModule
from detlab.errors import DetlabError
from tests.data.writers import WRITERS, random_splits

SHADES = {"car": 200, "terrier": 220, "zebra": 240}


@pytest.fixture
def folder(tmp_path):
    for name, shade in SHADES.items():
        (tmp_path / "labelled" / name).mkdir(parents=True)
        for number in range(3):
            Image.new("L", (60, 40 + 20 * number), shade).save(tmp_path / "labelled" / name / f"{number}.png")
    return tmp_path / "labelled"


def joint(folder, format="coco", augment=None, **settings):
    root = folder.parent / format
    if not root.exists():
        WRITERS[format](root, random_splits())
    data = DetectionDataModule(augment, format=format, root=root, labelled_images=folder, size=48, **settings)
    data.setup("fit")
    return data


@pytest.mark.parametrize("format", WRITERS)
def test_classes_join_by_name_and_validation_is_the_same_without_the_folder(folder, format):
    data = joint(folder, format)
    classes = data.train.classes
    assert classes.names[-2:] == ("terrier", "zebra")
    assert classes.names == data.val.classes.names
    assert len(set(classes.ids)) == len(set(data.val.classes.ids)) == len(classes)
    assert len(set(map(type, classes.ids))) == 1
    assert [classes.names[label] for label in data.image_labels[6::3]] == list(SHADES)
    assert (data.image_labels[:6] == -1).all()

    shutil.rmtree(folder)
    again = load_val(data.settings, classes)
    assert (again.fingerprint(), again.classes) == (data.val.fingerprint(), data.val.classes)


def test_a_folder_may_be_named_by_a_classs_id(folder):
    known = joint(folder, "imagenet_det").train.classes
    (folder / "zebra").rename(folder / known.ids[0])
    data = joint(folder, "imagenet_det")
    assert data.train.classes.names == known.names[:-1]
    assert data.image_labels[data.train.image_ids.index(f"{known.ids[0]}/0.png")] == 0


@pytest.mark.parametrize("ratio", [0.5, 4])
def test_images_are_mixed_at_the_ratio(folder, ratio):
    data = joint(folder, labelled_ratio=ratio, batch_size=5)
    rows = np.concatenate([data.order.rows(step) for step in range(600)])
    assert (rows >= 6).sum() / (rows < 6).sum() == pytest.approx(ratio, rel=0.05)
    assert set(rows) == set(range(15))


def test_a_labelled_image_is_never_mixed_or_mostly_cropped_away(folder):
    augment = Augment(mosaic=1, mixup=1, iou_crop=True, zoom=(0.8, 1.25), shift=1)
    data = joint(folder, augment=augment, resize="stretch", labelled_ratio=1)
    shade_of = {data.train.classes.names.index(name): shade for name, shade in SHADES.items()}
    for batch in islice(data.train_dataloader(), 6):
        targets = batch.targets
        assert targets.image_labels.tolist() == data.image_labels[list(batch.rows)].tolist()
        assert not (targets.valid | targets.ignore)[targets.image_labels >= 0].any()
        for image, label in zip(batch.images, targets.image_labels.tolist(), strict=True):
            if label >= 0:
                assert set(image.unique().tolist()) <= {114, shade_of[label]}
                assert (image == shade_of[label]).float().mean() >= 0.3  # half, zoomed out to 0.8
            else:
                assert not (image.amin(0) > 150).any()


def test_without_the_folder_there_are_no_image_labels():
    data = DetectionDataModule(format="shapes", size=32, train_images=2, val_images=1)
    data.setup("fit")
    assert next(iter(data.train_dataloader())).targets.image_labels is None


def test_the_fingerprint_that_resuming_checks_follows_the_labels_and_not_the_folders_place(folder):
    before = joint(folder).train.fingerprint()
    folder = folder.rename(folder.with_name("moved"))
    assert joint(folder).train.fingerprint() == before
    (folder / "car" / "2.png").rename(folder / "terrier" / "-1.png")
    assert joint(folder).train.fingerprint() != before


def test_bad_folders_are_explained(folder):
    (folder / "car" / "broken.jpg").write_bytes(b"no image")
    with pytest.raises(DetlabError, match=r"broken\.jpg can't be read"):
        joint(folder)
    assert len(joint(folder, skip_unreadable=True).train) == 15
    (folder / "car" / "broken.jpg").unlink()
    (folder / "car" / "0.png").rename(folder / "0.png")
    with pytest.raises(DetlabError, match=r"0\.png has no class"):
        joint(folder)
    shutil.rmtree(folder)
    with pytest.raises(DetlabError, match="is not a folder"):
        joint(folder)
    folder.mkdir()
    with pytest.raises(DetlabError, match="holds no images"):
        joint(folder)
    with pytest.raises(DetlabError, match=r"does nothing without data\.labelled_images"):
        DetectionDataModule(labelled_ratio=4)

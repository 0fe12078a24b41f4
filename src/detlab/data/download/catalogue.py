"""Where each dataset is published, and on what terms."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Remote:
    """A published file. A mirror takes the place of `host`."""

    host: str
    path: str
    size: int  # in bytes: exact where there is a checksum, and otherwise a guess
    md5: str | None = None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True)
class Archive:
    remote: Remote
    wanted: tuple[str, ...]  # the files and folders to unpack, below `top`
    top: str = ""  # a folder around everything, which is dropped


@dataclass(frozen=True)
class LabelSheets:
    """Open Images' labels for a whole split, from which its images are chosen."""

    boxes: Remote
    verified: Remote


@dataclass(frozen=True)
class Publication:
    format: str
    splits: dict[str, tuple[Archive, ...] | LabelSheets]
    usual: tuple[str, ...]
    terms: str


def _voc(year: int, name: str, size: int, md5: str) -> tuple[Archive, ...]:
    remote = Remote("https://thor.robots.ox.ac.uk", f"pascal/VOC/voc{year}/{name}", size, md5)
    return (Archive(remote, (f"VOCdevkit/VOC{year}",)),)


def _coco(path: str, size: int, md5: str) -> Remote:
    # The bucket behind images.cocodataset.org, which has no certificate under that name.
    return Remote("https://s3.amazonaws.com/images.cocodataset.org", path, size, md5)


def _coco_split(name: str, size: int, md5: str, labels: Remote, stem: str = "") -> tuple[Archive, ...]:
    """Only the split's own labels are unpacked: those of another would announce images that are not there."""
    images = Archive(_coco(f"zips/{name}.zip", size, md5), (name,))
    return images, Archive(labels, (f"annotations/{stem or f'instances_{name}'}.json",))


def _open_images(path: str, size: int, md5: str | None = None) -> Remote:
    return Remote("https://storage.googleapis.com", f"openimages/{path}", size, md5)


def _verified(split: str, size: int, md5: str) -> Remote:
    return _open_images(f"v5/{split}-annotations-human-imagelabels-boxable.csv", size, md5)


def open_images_photograph(split: str, image_id: str) -> Remote:
    return Remote("https://open-images-dataset.s3.amazonaws.com", f"{split}/{image_id}.jpg", 320_000)


OPEN_IMAGES_VOCABULARY = (
    _open_images("v7/oidv7-class-descriptions-boxable.csv", 12_000),
    _open_images("2018_04/bbox_labels_600_hierarchy.json", 90_000),
)

_COCO_2014 = _coco(
    "annotations/annotations_trainval2014.zip", 252_872_794, "0a379cfc70b0e71301e0f377548639bd"
)
_COCO_2017 = _coco(
    "annotations/annotations_trainval2017.zip", 252_907_541, "f4bbac642086de4f52a3fdda2de5fa2c"
)
_COCO_TEST = _coco("annotations/image_info_test2017.zip", 1_144_034, "85da7065e5e600ebfee8af1edb634eb5")

# GitHub builds this archive on request and does not promise the same bytes, so the commit is what is pinned.
_BCCD_COMMIT = "d272fb14cdff6e473fafeeeba32aba5f560e9e43"
_BCCD = Remote("https://github.com", f"Shenggan/BCCD_Dataset/archive/{_BCCD_COMMIT}.zip", 8_000_000)

PUBLICATIONS = {
    "voc": Publication(
        "voc",
        {
            "2007_trainval": _voc(
                2007, "VOCtrainval_06-Nov-2007.tar", 460_032_000, "c52e279531787c972589f7e41ab4ae64"
            ),
            "2007_test": _voc(
                2007, "VOCtest_06-Nov-2007.tar", 451_020_800, "b6e924de25625d8de591ea690078ad9f"
            ),
            "2012_trainval": _voc(
                2012, "VOCtrainval_11-May-2012.tar", 1_999_639_040, "6cd6e144f989b92b3379bac3b3de84fd"
            ),
        },
        ("2007_trainval", "2007_test", "2012_trainval"),
        "PASCAL VOC is by Everingham, Van Gool, Williams, Winn and Zisserman. Its images come from Flickr, "
        "whose terms of use apply.",
    ),
    "coco": Publication(
        "coco",
        {
            "train2017": _coco_split(
                "train2017", 19_336_861_798, "cced6f7f71b7629ddf16f17bbcfab6b2", _COCO_2017
            ),
            "val2017": _coco_split("val2017", 815_585_330, "442b8da7639aecaf257c1dceb8ba8c80", _COCO_2017),
            "test-dev2017": _coco_split(
                "test2017",
                6_646_970_404,
                "77ad2c53ac5d0aea611d422c0938fb35",
                _COCO_TEST,
                "image_info_test-dev2017",
            ),
            "train2014": _coco_split(
                "train2014", 13_510_573_713, "0da8c0bd3d6becc4dcb32757491aca88", _COCO_2014
            ),
            "val2014": _coco_split("val2014", 6_645_013_297, "a3d79f5ed8d289b7a7554ce06a5782b3", _COCO_2014),
        },
        ("train2017", "val2017"),
        "COCO's labels are by the COCO Consortium, under CC BY 4.0. Its images come from Flickr, each under the "
        "licence that the annotation file names: https://cocodataset.org/#termsofuse",
    ),
    "open_images": Publication(
        "open_images",
        {
            "train": LabelSheets(
                _open_images(
                    "v6/oidv6-train-annotations-bbox.csv", 2_258_447_590, "3c3e70cfaba5757ea5c2604b19cac3b2"
                ),
                _verified("train", 376_764_810, "f2709ae3f91391549c56d45a4a5ffec6"),
            ),
            "validation": LabelSheets(
                _open_images(
                    "v5/validation-annotations-bbox.csv", 25_105_048, "c5e8200df129ea6867e913e8b21fcab9"
                ),
                _verified("validation", 10_649_275, "2e129f40a209e65dfe4342ed0e7bd5f2"),
            ),
            "test": LabelSheets(
                _open_images("v5/test-annotations-bbox.csv", 77_484_237, "1cc058a7003b4e73d47642276e9b123b"),
                _verified("test", 32_055_857, "207ed0ce2755ad5a689c8eb6eeb039bf"),
            ),
        },
        ("train", "validation"),
        "Open Images' labels are by Google, under CC BY 4.0. Its images are listed as CC BY 2.0, which Google "
        "does not warrant: https://storage.googleapis.com/openimages/web/index.html",
    ),
    "bccd": Publication(
        "voc",
        {"all": (Archive(_BCCD, ("BCCD", "LICENSE"), top=f"BCCD_Dataset-{_BCCD_COMMIT}"),)},
        ("all",),
        "BCCD was labelled by cosmicad and akshaylamba, and is under the MIT licence: "
        "https://github.com/Shenggan/BCCD_Dataset",
    ),
}

REGISTRATIONS = {
    "cityscapes": "register at https://www.cityscapes-dataset.com, and unpack leftImg8bit_trainvaltest.zip and "
    "gtFine_trainvaltest.zip into one folder",
    "imagenet_det": "register at https://image-net.org, and unpack the ILSVRC object detection (DET) archive",
}

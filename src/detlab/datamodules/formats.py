"""A LightningDataModule for each format, as in `CocoDataModule(root="datasets/coco", size=640)`."""

from detlab.datamodules.base import DetectionDataModule


class CocoDataModule(DetectionDataModule):
    format = "coco"


class VocDataModule(DetectionDataModule):
    format = "voc"


class OpenImagesDataModule(DetectionDataModule):
    format = "open_images"


class YoloDataModule(DetectionDataModule):
    format = "yolo"


class ImageNetDetDataModule(DetectionDataModule):
    format = "imagenet_det"


class CityscapesDataModule(DetectionDataModule):
    format = "cityscapes"


class LabelStudioDataModule(DetectionDataModule):
    format = "label_studio"


class ShapesDataModule(DetectionDataModule):
    format = "shapes"

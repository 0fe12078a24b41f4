"""MMDetection's RetinaNet and Faster R-CNN, as its own configs have them but for frozen norms."""

from pathlib import Path

import mmdet
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import Config, init_default_scope
from mmengine.structures import InstanceData

from contenders.turns import Turns

CONFIGS = {"retinanet": "retinanet_r50_fpn.py", "faster_rcnn": "faster-rcnn_r50_fpn.py"}


def prepare(examples):
    size = tuple(turns.work.size)
    facts = {"img_shape": size, "ori_shape": size, "scale_factor": (1, 1)}
    samples = [
        DetDataSample(metainfo=facts, gt_instances=InstanceData(bboxes=each.boxes, labels=each.labels))
        for each in examples
    ]
    return {"inputs": [each.image for each in examples], "data_samples": samples}


def loss(batch):
    return model.parse_losses(model(**model.data_preprocessor(batch, True), mode="loss"))[0]


turns = Turns()
init_default_scope("mmdet")
config = Config.fromfile(
    Path(mmdet.__file__).parent / ".mim/configs/_base_/models" / CONFIGS[turns.work.model]
)
config.model.backbone.init_cfg, config.model.backbone.norm_cfg.requires_grad = None, False
model = MODELS.build(config.model).to(turns.work.device)
turns.train(model.train(), prepare, loss)

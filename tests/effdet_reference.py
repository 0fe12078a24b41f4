"""The effdet package, whose modules call TorchScript's compiler as they load. PyTorch no longer has one."""

from unittest.mock import patch

import torch

with patch.object(torch.jit, "script", lambda function: function, create=True):
    import effdet
    from effdet.anchors import AnchorLabeler, Anchors
    from effdet.data.transforms import transforms_coco_eval
    from effdet.loss import DetectionLoss

__all__ = ["AnchorLabeler", "Anchors", "DetectionLoss", "effdet", "transforms_coco_eval"]

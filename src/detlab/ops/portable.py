"""Operations that exist only while a model is exported. `inference/export/operators.py` spells them out in ONNX."""

import torch
from torch import Tensor

exporting = torch.compiler.is_exporting

torch.library.define("detlab::nms", "(Tensor boxes, Tensor scores, float iou, int limit) -> Tensor")
torch.library.define("detlab::soft_nms", "(Tensor decays, Tensor scores, int limit) -> (Tensor, Tensor)")


@torch.library.register_fake("detlab::nms")
def _kept(boxes: Tensor, scores: Tensor, iou: float, limit: int) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(max=limit), dtype=torch.int64)


@torch.library.register_fake("detlab::soft_nms")
def _chosen_and_decayed(decays: Tensor, scores: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    return scores.new_empty(limit, dtype=torch.int64), scores.new_empty(limit)

import pytest
import torch
from torchvision.ops import batched_nms

from detlab.ops.nms import nms


@pytest.mark.parametrize(
    ("count", "spread", "limit"), [(0, 9, 5), (600, 300, 10), (600, 12, 10), (600, 1, 10)]
)
def test_stopping_early_keeps_what_a_full_search_keeps(count, spread, limit):
    torch.manual_seed(0)
    starts = torch.rand(count, 2) * spread
    boxes, scores, labels = torch.cat([starts, starts + 20], 1), torch.rand(count), torch.randint(3, (count,))
    assert (
        nms(boxes, scores, labels, 0.5, limit).tolist()
        == batched_nms(boxes, scores, labels, 0.5)[:limit].tolist()
    )

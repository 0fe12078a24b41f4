import pytest
import torch
from torch import nn

from detlab.ops.convolution import Conv2d
from tests.helpers import assert_close


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (6, 9), (11, 8)])
@pytest.mark.parametrize(("size", "stride"), [(5, 1), (5, 2), (7, 1)])
def test_outputs_and_gradients_are_torchs(size, stride, shape, half):
    torch.manual_seed(0)
    conv = nn.Conv2d(6, 6, size, stride, size // 2, groups=6)
    x = torch.randn(3, 6, *shape, requires_grad=True)
    expected = conv(x)
    with torch.autocast("cpu", torch.bfloat16, enabled=half):
        actual = Conv2d.like(conv, None)(x)
    assert "Depthwise" in actual.grad_fn.name()
    grad, inputs = torch.randn_like(expected), [x, conv.weight, conv.bias]
    ours, torchs = ([y.float(), *torch.autograd.grad(y, inputs, grad)] for y in (actual, expected))
    for pair in zip(ours, torchs, strict=True):
        assert_close(*pair, tolerance=2e-2 if half else 1e-5)

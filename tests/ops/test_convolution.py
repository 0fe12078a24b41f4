import pytest
import torch
import torch.nn.functional as F
from torch import nn

from detlab.ops import winograd
from detlab.ops.convolution import Conv2d, FrozenNorm
from detlab.ops.fast_path import fast_path
from tests.helpers import assert_close


@pytest.fixture(params=[False, True], ids=["bmm", "grouped convolution"], autouse=True)
def products(request, monkeypatch):
    monkeypatch.setattr(winograd, "PRODUCTS_AS_CONVOLUTION", request.param)
    torch.manual_seed(0)


def compare_with_direct(shapes, upstream_of=torch.randn_like, frozen=()):
    maps = [torch.randn(b, 6, h, w, requires_grad="maps" not in frozen) for b, h, w in shapes]
    weight, bias = (
        torch.randn(5, 6, 3, 3, requires_grad="weight" not in frozen),
        torch.randn(5, requires_grad=True),
    )
    leaves = [leaf for leaf in (*maps, weight, bias) if leaf.requires_grad]
    expected = [F.conv2d(x, weight, bias, padding=1) for x in maps]
    actual = winograd.winograd_conv2d(maps, weight, bias)
    upstream = [upstream_of(y) for y in expected]
    gradients = [torch.autograd.grad(outputs, leaves, upstream) for outputs in (actual, expected)]
    for ours, direct in zip([*actual, *gradients[0]], [*expected, *gradients[1]], strict=True):
        assert_close(ours, direct, tolerance=2e-5)


@pytest.mark.parametrize(
    "shapes", [[(1, 1, 1)], [(2, 7, 10)], [(2, 16, 12), (2, 8, 6), (2, 3, 2), (2, 1, 1)], [(3, 90, 81)]]
)
def test_winograd_equals_direct_convolution(shapes):
    compare_with_direct(shapes)


@pytest.mark.parametrize("share", [0, 0.003])
def test_gradients_that_are_mostly_zero(share):
    compare_with_direct(
        [(2, 40, 33), (2, 9, 9)], lambda y: torch.randn_like(y) * (torch.rand_like(y) < share)
    )


@pytest.mark.parametrize("frozen", ["maps", "weight"])
def test_frozen_inputs_or_weights(frozen):
    compare_with_direct([(2, 9, 9)], frozen=[frozen])


def test_a_nan_gradient_is_not_skipped_as_zero():
    x, weight = torch.randn(1, 4, 12, 12), torch.randn(4, 4, 3, 3, requires_grad=True)
    (y,) = winograd.winograd_conv2d([x], weight, None)
    upstream = torch.zeros_like(y)
    upstream[0, 1, 5, 5] = torch.nan
    y.backward(upstream)
    assert weight.grad.isnan().any()


def test_tables_made_during_inference_serve_training():
    with torch.inference_mode():
        winograd.winograd_conv2d([torch.randn(1, 6, 13, 14)], torch.randn(5, 6, 3, 3), None)
    compare_with_direct([(1, 13, 14)])


@pytest.mark.usefixtures("eager_winograd")
@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(("side", "stride"), [(32, 1), (32, 2), (4, 1)])
def test_a_layer_equals_convolution_then_frozen_norm(fast, side, stride):
    conv, norm = nn.Conv2d(64, 64, 3, stride, padding=1), nn.BatchNorm2d(64).eval()
    for value in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        value.data.uniform_(0.5, 1.5)
    x = torch.randn(2, 64, side, side)
    with fast_path(fast):
        actual = Conv2d.like(conv, FrozenNorm(norm))(x)
    expected = norm(conv(x))
    assert_close(actual, expected, tolerance=2e-5)
    assert_close(*(torch.autograd.grad(y.square().sum(), conv.weight)[0] for y in (actual, expected)))
    assert ("_Convolution" in actual.grad_fn.name()) == (fast and (side, stride) == (32, 1))


def test_in_bf16_the_taps_that_meet_only_padding_get_no_gradient():
    conv = Conv2d(32, 32, 3, stride=2, padding=1).to(memory_format=torch.channels_last)
    for _ in range(4):
        torch.full_like(conv.weight, 1e4)  # leaves its memory to the gradient
        with torch.autocast("cpu", torch.bfloat16):
            output = conv(torch.randn(8, 32, 2, 1).to(memory_format=torch.channels_last))
        (gradient,) = torch.autograd.grad(output.float().square().sum(), conv.weight)
        assert gradient[..., 1].any()
        assert not gradient[..., ::2].any()

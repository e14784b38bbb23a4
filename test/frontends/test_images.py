"""Channels-first networks keep their images channels-last, and their weights packed."""

import pytest
import torch
from exported import Compiled, compile_torch, draw, expect_close
from torch import nn
from torch.nn import functional


class Joined(nn.Module):
    def __init__(self, join, *branches):
        super().__init__()
        self.join, self.branches = join, nn.ModuleList(branches)

    def forward(self, x):
        return self.join([branch(x) for branch in self.branches])


def convolve(channels, features, taps, stride=1, groups=1):
    norm = nn.BatchNorm2d(features)
    for each in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        each.data.uniform_(0.5, 1.5)
    layer = nn.Conv2d(channels, features, taps, stride, taps // 2, groups=groups, bias=False)
    return nn.Sequential(layer, norm, nn.ReLU6())


def check(layers, device, shape=(2, 16, 11, 14), batch=None):
    """Returns the kinds of the launches."""
    model = nn.Sequential(*layers).eval().bfloat16().requires_grad_(False)
    (x,) = draw(shape)
    sizes = batch and ({0: torch.export.Dim("batch")},)
    compiled = compile_torch(model, [x], device, sizes, strict_shapes=True)
    (x,) = draw((batch or shape[0], *shape[1:]))
    expect_close(compiled(x), [model.double()(x.double())], 0.03)
    lines = compiled.module.report.partition("launches of")[2].splitlines()[1:-1]
    return [line.split(": ")[1].split(";")[0].split(",")[0] for line in lines]


MIDDLES = {
    "depthwise": lambda: convolve(32, 32, 3, groups=32),
    "strided depthwise": lambda: convolve(32, 32, 5, 2, groups=32),
    "depthwise with a bias": lambda: nn.Conv2d(32, 32, (1, 3), dilation=2, groups=32),
    "maximum": lambda: nn.MaxPool2d(3, 2, 1),
    "maximum, rounded up": lambda: nn.MaxPool2d(2, ceil_mode=True),
    "average": lambda: nn.AvgPool2d(3, 1, 1),
}


@pytest.mark.parametrize("name", MIDDLES)
def test_a_window_op_between_convolutions_is_one_kernel(device, name):
    torch.manual_seed(0)
    kinds = check([convolve(16, 32, 3), MIDDLES[name](), convolve(32, 24, 3)], device)
    # Only the input is copied.
    assert kinds == ["repacks an operand", "a contraction", "memory-bound", "a contraction"]


@pytest.mark.parametrize("name", ["strided depthwise", "maximum"])
def test_a_dynamic_batch(device, name):
    torch.manual_seed(0)
    kinds = check([convolve(16, 32, 3), MIDDLES[name](), convolve(32, 24, 3)], device, batch=3)
    assert kinds.count("memory-bound") == 1


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_a_concatenation_stays_channels_last(device, dimension):
    torch.manual_seed(0)
    branches = Joined(lambda x: torch.cat(x, dimension), convolve(32, 16, 1), convolve(32, 16, 3))
    kinds = check(
        [convolve(16, 32, 3), branches, convolve(32 if dimension == 1 else 16, 8, 3)], device
    )
    assert kinds.count("repacks an operand") == 1


def test_an_image_that_the_model_permutes(device):
    def mix(x):
        return functional.layer_norm(x[0].permute(0, 2, 3, 1), [32]).permute(0, 3, 1, 2) + x[1]

    torch.manual_seed(0)
    block = Joined(mix, nn.Conv2d(32, 32, 7, padding=3, groups=32), nn.Identity())
    kinds = check([convolve(16, 32, 3), block, block, convolve(32, 8, 1)], device)
    assert kinds.count("repacks an operand") == 1


def test_a_pad_that_holds_its_own_constant(device):
    source = """!padded = tensor<2x16x9x9xf32>
    !result = tensor<2x16x4x4xf32>
    func.func @f(%x: tensor<2x8x8x16xf32>, %lowest: !result) -> !result {
      %empty = tensor.empty() : tensor<2x16x8x8xf32>
      %image = linalg.transpose ins(%x : tensor<2x8x8x16xf32>)
          outs(%empty : tensor<2x16x8x8xf32>) permutation = [0, 3, 1, 2]
      %padded = tensor.pad %image low[0, 0, 1, 1] high[0, 0, 0, 0] {
      ^bb0(%n: index, %c: index, %h: index, %w: index):
        %filler = arith.constant 0.5 : f32
        tensor.yield %filler : f32
      } : tensor<2x16x8x8xf32> to !padded
      %window = tensor.empty() : tensor<3x3xf32>
      %y = linalg.pooling_nchw_max {strides = dense<2> : tensor<2xi64>}
          ins(%padded, %window : !padded, tensor<3x3xf32>) outs(%lowest : !result) -> !result
      return %y : !result
    }"""
    x, lowest = draw((2, 8, 8, 16), (2, 16, 4, 4), dtype=torch.float32)
    padded = functional.pad(x.permute(0, 3, 1, 2), (1, 0, 1, 0), value=0.5)
    expected = functional.max_pool2d(padded, 3, 2).maximum(lowest)
    assert torch.equal(Compiled(source, "f", device)(x, lowest)[0], expected)


def test_a_sequence_with_a_depthwise_convolution(device):
    torch.manual_seed(0)
    layers = [nn.Conv1d(16, 32, 3), nn.Conv1d(32, 32, 4, padding=3, groups=32), nn.Conv1d(32, 8, 3)]
    assert check(layers, device, (2, 16, 50)).count("repacks an operand") == 1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("first", [0, 3])
def test_a_misaligned_constant_weight_is_packed_when_compiled(device, dtype, first):
    x, weight = draw((300, 2048), (2048, 1001), dtype=dtype)
    compiled = compile_torch(lambda x: x @ weight[:, first:], [x], device)
    assert "repacks an operand" not in compiled.module.report
    expect_close(compiled(x), [x.double() @ weight[:, first:].double()], 0.03)

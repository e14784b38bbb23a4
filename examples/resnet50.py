#!/usr/bin/env python3
"""Runs ResNet-50 inference with random weights, on PyTorch's convolutions and on ours."""

import argparse
import copy
import functools
import statistics
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import gemm_opt

# For each device: the bottleneck blocks per stage, the stem's output channels and the image size.
SIZES = {"gpu": ((3, 4, 6, 3), 64, 224), "sim": ((1, 1), 8, 16)}


def conv2d_of_pytorch(
    x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int, activation: str | None
) -> Tensor:
    y = F.conv2d(x, weight, bias, stride, padding)
    return y.relu_() if activation else y


class Convolution(nn.Module):
    """A convolution with a batch norm folded into its weight and bias."""

    def __init__(self, channels: int, features: int, taps: int, stride: int, relu: bool) -> None:
        super().__init__()
        weight = torch.randn(features, channels, taps, taps) / (channels * taps * taps) ** 0.5
        gamma, variance = 0.75 + 0.5 * torch.rand(2, features)
        beta, mean = 0.1 * torch.randn(2, features)
        scale = gamma / (variance + 1e-5).sqrt()
        self.weight = nn.Parameter(weight * scale.view(-1, 1, 1, 1))
        self.bias = nn.Parameter(beta - mean * scale)
        self.stride, self.padding, self.activation = stride, taps // 2, "relu" if relu else None
        self.conv2d: Callable[..., Tensor] = conv2d_of_pytorch

    def forward(self, x: Tensor) -> Tensor:
        return self.conv2d(
            x, self.weight, self.bias, self.stride, self.padding, activation=self.activation
        )


class Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            Convolution(channels, width, 1, 1, relu=True),
            Convolution(width, width, 3, stride, relu=True),
            Convolution(width, 4 * width, 1, 1, relu=False),
        )
        self.shortcut = nn.Identity()
        if channels != 4 * width:
            self.shortcut = Convolution(channels, 4 * width, 1, stride, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x).add_(self.shortcut(x)).relu_()


def make_resnet(stages: tuple[int, ...], stem: int) -> nn.Module:
    layers, channels = [Convolution(3, stem, 7, 2, relu=True), nn.MaxPool2d(3, 2, 1)], stem
    for stage, blocks in enumerate(stages):
        width = stem << stage
        for block in range(blocks):
            layers.append(Bottleneck(channels, width, stride=2 if stage and not block else 1))
            channels = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


def capture(model: nn.Module, images: Tensor) -> torch.cuda.CUDAGraph:
    """Captures a CUDA graph. Run the model once first, to compile or choose its kernels."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        model(images)
    return graph


def time_graph(graph: torch.cuda.CUDAGraph) -> float:
    """Returns the time of one replay, in milliseconds."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=SIZES, default="gpu")
    parser.add_argument("--batch", type=int, help="by default 64, or 2 on the simulator")
    arguments = parser.parse_args()
    device = arguments.device
    stages, stem, side = SIZES[device]
    batch = arguments.batch or (64 if device == "gpu" else 2)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    form = {"dtype": torch.bfloat16, "memory_format": torch.channels_last}
    with torch.device("cuda" if device == "gpu" else "cpu"):
        theirs = make_resnet(stages, stem).to(**form)
        images = torch.randn(batch, 3, side, side).to(**form)

    ours = copy.deepcopy(theirs)
    for layer in ours.modules():
        if isinstance(layer, Convolution):
            layer.conv2d = functools.partial(gemm_opt.conv2d, device=device)

    exact = copy.deepcopy(theirs).float()(images.float())
    torch.backends.cudnn.benchmark = True
    models = {"PyTorch": theirs, "gemm_opt": ours}
    errors = {name: float((f(images) - exact).norm() / exact.norm()) for name, f in models.items()}
    for name, error in errors.items():
        print(f"{name}: the error of the logits, against f32, is {error:.2%}")
    if not errors["gemm_opt"] <= 1.5 * errors["PyTorch"]:
        raise SystemExit("our error is beyond that of bf16")

    if device == "gpu":
        graphs = [capture(model, images) for model in models.values()]
        rounds = [[time_graph(graph) for graph in graphs] for _ in range(15)]
        for name, times in zip(models, zip(*rounds, strict=True), strict=True):
            print(f"{name}: {statistics.median(times):.2f} ms for {batch} images")


if __name__ == "__main__":
    main()

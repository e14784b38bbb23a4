"""Whole programs in PyTorch. Each has a file of its name in programs/, exported by torch-mlir.

As a script, this exports the programs that its arguments name, which needs iree-base-compiler.
"""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

FOLDER = Path(__file__).with_name("programs")
ROWS, COLUMNS = 32768, 4096


class Input(NamedTuple):
    """Normal bf16 data, unless `make` builds the tensor."""

    shape: tuple[int, ...]
    deviation: float = 1
    mean: float = 0
    make: Callable[[str], Tensor] | None = None

    def draw(self, device: str) -> Tensor:
        if self.make:
            return self.make(device)
        data = torch.empty(self.shape, dtype=torch.bfloat16, device=device)
        return data.normal_(self.mean, self.deviation)


def weight(outputs: int, inputs: int) -> Input:
    return Input((outputs, inputs), inputs**-0.5)


def gain(size: int) -> Input:
    return Input((size,), 0.1, 1)


def bias(size: int) -> Input:
    return Input((size,), 0.1)


def rms_norm(x: Tensor, scale: Tensor) -> Tensor:
    wide = x.float()
    return scale * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return x * cos + torch.cat((-high, low), -1) * sin


def split_heads(x: Tensor, size: int) -> Tensor:
    return x.unflatten(2, (-1, size)).transpose(1, 2)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    """The peer gets PyTorch's fused kernel, and is told that the only mask is causal."""
    if torch.compiler.is_dynamo_compiling():
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=mask is not None)
        return mixed.transpose(1, 2).flatten(2)
    scores = q @ k.transpose(2, 3) * q.shape[-1] ** -0.5
    scores = scores if mask is None else scores + mask
    weights = functional.softmax(scores, -1, dtype=torch.float32).to(q.dtype)
    return (weights @ v).transpose(1, 2).flatten(2)


def llama_layer(x: Tensor, cos: Tensor, sin: Tensor, mask: Tensor, *weights: Tensor) -> Tensor:
    norm1, wq, wk, wv, wo, norm2, gate, up, down = weights
    h = rms_norm(x, norm1)
    q, k, v = (split_heads(functional.linear(h, each), cos.shape[-1]) for each in (wq, wk, wv))
    q, k = rotate(q, cos, sin), rotate(k, cos, sin)
    sharing = q.shape[1] // k.shape[1]
    k, v = (each[:, :, None].expand(-1, -1, sharing, -1, -1).flatten(1, 2) for each in (k, v))
    x = x + functional.linear(attend(q, k, v, mask), wo)
    h = rms_norm(x, norm2)
    inner = functional.silu(functional.linear(h, gate)) * functional.linear(h, up)
    return x + functional.linear(inner, down)


def bert_layer(x: Tensor, *weights: Tensor) -> Tensor:
    *projections, out, norm1, up, down, norm2 = zip(weights[::2], weights[1::2], strict=True)
    q, k, v = (split_heads(functional.linear(x, *each), 64) for each in projections)
    x = x + functional.linear(attend(q, k, v, None), *out)
    x = functional.layer_norm(x, x.shape[-1:], *norm1)
    x = x + functional.linear(functional.gelu(functional.linear(x, *up)), *down)
    return functional.layer_norm(x, x.shape[-1:], *norm2)


def linear_loss(x: Tensor, weights: Tensor, labels: Tensor) -> Tensor:
    logits = functional.linear(x, weights).float()
    return functional.cross_entropy(logits, labels, reduction="none").mean()


def make_angles(device: str) -> Tensor:
    frequencies = 1e4 ** (-torch.arange(0, 128, 2, device=device) / 128)
    return torch.outer(torch.arange(1024, device=device), frequencies).repeat(1, 2)


def make_mask(device: str) -> Tensor:
    return torch.full((1024, 1024), -1e9, dtype=torch.bfloat16, device=device).triu(1)


def wide(*shape: int) -> Input:
    return Input(shape, make=lambda device: torch.randn(shape, device=device))


def indices(count: int, bound: int) -> Input:
    return Input((count,), make=lambda device: torch.randint(bound, (count,), device=device))


MATRIX = Input((ROWS, COLUMNS))
TWINS: dict[str, tuple[Callable[..., Tensor], list[Input]]] = {
    "softmax": (lambda x: functional.softmax(x, -1, dtype=torch.float32).to(x.dtype), [MATRIX]),
    "rms_norm": (rms_norm, [MATRIX, gain(COLUMNS)]),
    "layer_norm": (
        lambda x, scale, shift: functional.layer_norm(x, (COLUMNS,), scale, shift),
        [MATRIX, gain(COLUMNS), bias(COLUMNS)],
    ),
    "row_sum": (lambda x: x.sum(1), [MATRIX]),
    "column_sum": (lambda x: x.sum(0), [MATRIX]),
    "transpose": (lambda x: x.T.contiguous(), [MATRIX]),
    "elementwise": (lambda x, y, b: functional.silu(x + b) * y, [MATRIX, MATRIX, bias(COLUMNS)]),
    "head_norm": (
        lambda x, scale: rms_norm(x.unflatten(1, (-1, 128)), scale),
        [Input((8192, 4096)), gain(128)],
    ),
    "odd_softmax": (
        lambda x: functional.softmax(x, -1, dtype=torch.float32).to(x.dtype),
        [Input((128, 12, 197, 197))],
    ),
    "group_norm": (
        lambda x, scale, shift: functional.silu(functional.group_norm(x, 32, scale, shift)),
        [Input((16, 512, 64, 64)), gain(512), bias(512)],
    ),
    "global_pool": (lambda x: x.mean((2, 3)), [Input((256, 2048, 7, 7))]),
    "max_pool": (lambda x: functional.max_pool2d(x, 3, 2, 1), [Input((32, 64, 112, 112))]),
    "channels_last": (lambda x: x.permute(0, 2, 3, 1).contiguous(), [Input((256, 2048, 7, 7))]),
    "row_scan": (lambda x: x.cumsum(1), [wide(4096, 4096)]),
    "long_scan": (lambda x: x.cumsum(0), [wide(1 << 24)]),
    "router_top_k": (lambda x: x.topk(8)[0], [wide(4096, 128)]),
    "sampling_top_k": (lambda x: x.topk(50)[0], [wide(32, 128256)]),
    "row_sort": (lambda x: x.sort()[0], [wide(4096, 1024)]),
    "long_sort": (lambda x: x.sort()[0], [wide(1 << 20)]),
    "index_add": (
        lambda table, rows, updates: table.index_add(0, rows, updates),
        [wide(32000, 1024), indices(16384, 32000), wide(16384, 1024)],
    ),
    "cross_entropy": (
        linear_loss,
        [Input((4096, 4096)), weight(128256, 4096), indices(4096, 128256)],
    ),
    "llama_layer": (
        llama_layer,
        [
            Input((4, 1024, 2048)),
            Input((1024, 128), make=lambda device: make_angles(device).cos().bfloat16()),
            Input((1024, 128), make=lambda device: make_angles(device).sin().bfloat16()),
            Input((1024, 1024), make=make_mask),
            gain(2048),
            *(weight(size, 2048) for size in (2048, 512, 512, 2048)),
            gain(2048),
            *(weight(*shape) for shape in [(5632, 2048), (5632, 2048), (2048, 5632)]),
        ],
    ),
    "bert_layer": (
        bert_layer,
        [
            Input((8, 512, 1024)),
            *[weight(1024, 1024), bias(1024)] * 4,
            *(gain(1024), bias(1024), weight(4096, 1024), bias(4096)),
            *(weight(1024, 4096), bias(1024), gain(1024), bias(1024)),
        ],
    ),
}


class Wrapper(torch.nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


if __name__ == "__main__":
    export = runpy.run_path(f"{FOLDER.parents[1]}/examples/frontends/from_torch.py")["export"]
    for name in sys.argv[1:]:
        function, inputs = TWINS[name]
        module = export(Wrapper(function), tuple(each.draw("cpu") for each in inputs))
        (FOLDER / f"{name}.mlir").write_text(str(module))

"""A BERT layer in bf16, op for op as torch-mlir exports it, against PyTorch in f32.

torch-mlir takes the sums of LayerNorm in bf16, where 1024 terms would lose most of their value.
"""

from typing import NamedTuple

import pytest
import torch
from products import place
from torch.nn import functional

import gemm_opt

BATCH, TOKENS, HIDDEN, HEAD, INNER = 2, 8, 1024, 64, 256
HEADS = HIDDEN // HEAD
GELU = """%root = arith.constant 1.41421354 : f32
    %one = arith.constant 1.0 : f32
    %half = arith.constant 0.5 : f32
    %wide = arith.extf %a : bf16 to f32
    %scaled = arith.divf %wide, %root : f32
    %erf = math.erf %scaled : f32
    %sum = arith.addf %erf, %one : f32
    %weight = arith.mulf %sum, %half : f32
    %product = arith.mulf %wide, %weight : f32
    %y = arith.truncf %product : f32 to bf16"""


class Value(NamedTuple):
    name: str
    shape: tuple
    element: str = "bf16"

    @property
    def type(self):
        return f"tensor<{'x'.join(map(str, self.shape))}x{self.element}>"


def write_map(shape, loops):
    """Broadcasts as NumPy does."""
    first = len(loops) - len(shape)
    indices = [f"d{i}" if size == loops[i] else "0" for i, size in enumerate(shape, first)]
    return (
        f"affine_map<({', '.join(f'd{i}' for i in range(len(loops)))}) -> ({', '.join(indices)})>"
    )


class Exporter:
    def __init__(self):
        self.lines = []

    def emit(self, op, shape, element):
        """TYPE in `op` stands for the type of its result."""
        result = Value(f"%{len(self.lines)}", tuple(shape), element)
        self.lines.append(f"{result.name} = {op.replace('TYPE', result.type)}")
        return result

    def empty(self, shape, element):
        return self.emit("tensor.empty() : TYPE", shape, element)

    def fill(self, number, shape, element):
        scalar = self.emit(f"arith.constant {number} : {element}", (), element)
        out = self.empty(shape, element)
        op = f"linalg.fill ins({scalar.name} : {element}) outs({out.name} : TYPE) -> TYPE"
        return self.emit(op, shape, element)

    def generic(self, body, inputs, out):
        """`body` computes %y from %a, %b and %old. Dimensions that `out` lacks are reduced."""
        loops = torch.broadcast_shapes(out.shape, *(x.shape for x in inputs))
        maps = ", ".join(write_map(x.shape, loops) for x in [*inputs, out])
        last = "parallel" if out.shape[-1] == loops[-1] else "reduction"
        kinds = ", ".join(['"parallel"'] * (len(loops) - 1) + [f'"{last}"'])
        arguments = "".join(f"%{'ab'[i]}: {x.element}, " for i, x in enumerate(inputs))
        op = f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
            ins({", ".join(x.name for x in inputs)} : {", ".join(x.type for x in inputs)})
            outs({out.name} : TYPE) {{
          ^bb0({arguments}%old: {out.element}):
            {body}
            linalg.yield {"%y" if body else "%a"} : {out.element}
          }} -> TYPE"""
        return self.emit(op, out.shape, out.element)

    def map(self, body, *inputs, element=None):
        return self.generic(body, inputs, self.empty(inputs[0].shape, element or inputs[0].element))

    def apply(self, op, x, y):
        if isinstance(y, Value):
            return self.map(f"%y = arith.{op} %a, %b : {x.element}", x, y)
        return self.map(f"%b = arith.constant {y:e} : bf16\n%y = arith.{op} %a, %b : bf16", x)

    def cast(self, op, x, element):
        return self.map(f"%y = arith.{op} %a : {x.element} to {element}", x, element=element)

    def broadcast(self, x, shape):
        return self.generic("", [x], self.empty(shape, x.element))

    def reduce(self, op, x, start=0.0):
        out = self.fill(start, (*x.shape[:-1], 1), x.element)
        return self.generic(f"%y = arith.{op} %a, %old : {x.element}", [x], out)

    def transpose(self, x, order):
        out = self.empty([x.shape[i] for i in order], x.element)
        op = f"linalg.transpose ins({x.name} : {x.type}) outs({out.name} : TYPE)"
        return self.emit(f"{op} permutation = {order}", out.shape, x.element)

    def reshape(self, x, groups, shape):
        op = f"tensor.collapse_shape {x.name} {groups}"
        if len(shape) > len(x.shape):
            op = f"tensor.expand_shape {x.name} {groups} output_shape {list(shape)}"
        return self.emit(f"{op} : {x.type} into TYPE", shape, x.element)

    def multiply(self, a, b):
        out = self.fill(0.0, (*a.shape[:2], b.shape[2]), "f32")
        op = f"linalg.batch_matmul ins({a.name}, {b.name} : {a.type}, {b.type})"
        sums = self.emit(f"{op} outs({out.name} : TYPE) -> TYPE", out.shape, "f32")
        return self.cast("truncf", sums, "bf16")

    def linear(self, x, weight, bias):
        weight = self.transpose(weight, [1, 0])
        product = self.multiply(x, self.broadcast(weight, (BATCH, *weight.shape)))
        return self.apply("addf", product, bias)

    def split_heads(self, x, order):
        x = self.transpose(self.reshape(x, [[0], [1], [2, 3]], (BATCH, TOKENS, HEADS, HEAD)), order)
        return self.reshape(x, [[0, 1], [2], [3]], (BATCH * HEADS, *x.shape[2:]))

    def softmax(self, x):
        x = self.cast("extf", x, "f32")
        x = self.apply("subf", x, self.reduce("maximumf", x, "0xFF800000"))
        x = self.map("%y = math.exp %a : f32", x)
        return self.cast("truncf", self.apply("divf", x, self.reduce("addf", x)), "bf16")

    def attend(self, q, k, v):
        q, v = (self.split_heads(x, [0, 2, 1, 3]) for x in (q, v))
        scores = self.multiply(q, self.split_heads(k, [0, 2, 3, 1]))
        x = self.multiply(self.softmax(self.apply("mulf", scores, HEAD**-0.5)), v)
        x = self.reshape(x, [[0, 1], [2], [3]], (BATCH, HEADS, TOKENS, HEAD))
        x = self.transpose(x, [0, 2, 1, 3])
        return self.reshape(x, [[0], [1], [2, 3]], (BATCH, TOKENS, HIDDEN))

    def layer_norm(self, x, gain, bias):
        mean = self.apply("divf", self.reduce("addf", x), HIDDEN)
        x = self.apply("subf", x, self.broadcast(mean, x.shape))
        variance = self.apply("divf", self.reduce("addf", self.apply("mulf", x, x)), HIDDEN)
        scale = self.map("%y = math.rsqrt %a : bf16", self.apply("addf", variance, 1e-5))
        x = self.apply("mulf", x, self.broadcast(scale, x.shape))
        return self.apply("addf", self.apply("mulf", x, gain), bias)

    def export(self, tensors):
        arguments = [Value(f"%arg{i}", tuple(x.shape)) for i, x in enumerate(tensors)]
        x, q, k, v, out, norm1, up, down, norm2 = group(arguments)
        attended = self.attend(*(self.linear(x, *each) for each in (q, k, v)))
        x = self.layer_norm(self.apply("addf", x, self.linear(attended, *out)), *norm1)
        inner = self.map(GELU, self.linear(x, *up))
        x = self.layer_norm(self.apply("addf", x, self.linear(inner, *down)), *norm2)
        signature = ", ".join(f"{each.name}: {each.type}" for each in arguments)
        lines = [f"func.func @forward({signature}) -> {x.type} {{", *self.lines]
        return "\n".join([*lines, f"return {x.name} : {x.type}", "}"])


def group(arguments):
    """The input, and then a weight and a bias for each part of the layer."""
    return arguments[0], *zip(arguments[1::2], arguments[2::2], strict=True)


def compute_twin(tensors):
    x, q, k, v, out, norm1, up, down, norm2 = group([each.float() for each in tensors])
    heads = (
        functional.linear(x, *each).unflatten(2, (HEADS, HEAD)).transpose(1, 2)
        for each in (q, k, v)
    )
    attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
    x = functional.layer_norm(x + functional.linear(attended, *out), (HIDDEN,), *norm1)
    inner = functional.gelu(functional.linear(x, *up))
    return functional.layer_norm(x + functional.linear(inner, *down), (HIDDEN,), *norm2)


def make_arguments():
    def linear(outputs, inputs):
        return torch.randn(outputs, inputs) * inputs**-0.5, 0.1 * torch.randn(outputs)

    def norm():
        return 1 + 0.1 * torch.randn(HIDDEN), 0.1 * torch.randn(HIDDEN)

    torch.manual_seed(0)
    parts = [linear(HIDDEN, HIDDEN) for _ in range(4)]
    parts += [norm(), linear(INNER, HIDDEN), linear(HIDDEN, INNER), norm()]
    tensors = [torch.randn(BATCH, TOKENS, HIDDEN), *(each for part in parts for each in part)]
    return [each.bfloat16() for each in tensors]


@pytest.mark.filterwarnings("ignore:(?s).*(plain|memory-bound) kernel")
def test_within_two_percent_of_f32(device):
    tensors = make_arguments()
    forward = gemm_opt.compile(Exporter().export(tensors), device=device).forward
    actual = forward(*(each.to(place(device)) for each in tensors)).float().cpu()
    expected = compute_twin(tensors)
    assert (actual - expected).norm() / expected.norm() < 0.02

"""Random functions of several products and elementwise ops, against PyTorch.

Results are reused, overwritten, transposed or left unused, which fusion must respect.
"""

import random
from dataclasses import dataclass, replace

import pytest
import torch
from harness import Schedule
from test_random import draw_schedule

import gemm_opt

pytestmark = pytest.mark.filterwarnings("ignore:.*(is not fused|does nothing with one stage)")

KINDS = {"add": torch.add, "sub": torch.sub, "max_signed": torch.maximum}
# Up to here f16 holds every integer, so it does not matter where a kernel rounds.
LARGEST = 2048


@dataclass
class Matrix:
    name: str
    expected: torch.Tensor


def spell_maps(domain, *ranges):
    maps = (f"affine_map<({', '.join(domain)}) -> ({', '.join(loops)})>" for loops in ranges)
    return f"indexing_maps = [{', '.join(maps)}]"


class Graph:
    """Square matrices. On memrefs, each op overwrites its destination."""

    def __init__(self, draw, side, on_tensors, is_dynamic):
        self.draw, self.on_tensors, self.lines = draw, on_tensors, []
        sides = "?x?" if is_dynamic else f"{side}x{side}"
        self.type = f"{'tensor' if on_tensors else 'memref'}<{sides}xf16>"
        self.inputs = [
            torch.randint(-2, 3, (side, side)) * (torch.rand(side, side) < 4 / side)
            for _ in range(4)
        ]
        self.matrices = [Matrix(f"%x{i}", x.double()) for i, x in enumerate(self.inputs)]
        self.recent = self.matrices[:1]

    def pick(self):
        return self.draw.choice(self.draw.choice([self.recent[-1:], self.recent, self.matrices]))

    def add(self, op, x, y, out, expected):
        if expected.abs().max() > LARGEST:
            return
        t = self.type
        line = f"linalg.{op} ins({x.name}, {y.name} : {t}, {t}) outs({out.name} : {t})"
        if self.on_tensors:
            out = Matrix(f"%y{len(self.lines)}", expected)
            self.matrices.append(out)
            line = f"{out.name} = {line} -> {t}"
        out.expected = expected
        self.lines.append(line)
        self.recent.append(out)

    def add_product(self):
        a, b = self.pick(), self.pick()
        free = [x for x in self.matrices if self.on_tensors or (x is not a and x is not b)]
        c = self.draw.choice(free)
        left, right = self.draw.choice(["mk", "mk", "km"]), self.draw.choice(["kn", "nk"])
        product = torch.einsum(f"{left},{right}->mn", a.expected, b.expected)
        self.add(f"matmul {spell_maps('mnk', left, right, 'mn')}", a, b, c, c.expected + product)

    def add_elementwise(self):
        x, y, out = self.pick(), self.pick(), self.pick()
        is_transposed = self.draw.random() < 0.25 and (self.on_tensors or y is not out)
        kind = self.draw.choice(list(KINDS))
        maps = spell_maps("mn", "mn", "nm" if is_transposed else "mn", "mn")
        expected = KINDS[kind](x.expected, y.expected.T if is_transposed else y.expected)
        self.add(f"elementwise kind=#linalg.elementwise_kind<{kind}> {maps}", x, y, out, expected)

    def mlir(self, results):
        parameters = ", ".join(f"{x.name}: {self.type}" for x in self.matrices[: len(self.inputs)])
        names, types = ", ".join(x.name for x in results), ", ".join(self.type for _ in results)
        end = f"return {names} : {types}" if results else "return"
        return "\n".join([f"func.func @f({parameters}) -> ({types}) {{", *self.lines, end, "}"])


def expect_graph(device, graph, results, schedule):
    source = graph.mlir(results)
    print(source, schedule)
    arguments = [x.half().to("cuda" if device == "gpu" else "cpu") for x in graph.inputs]
    outs = [torch.full_like(arguments[0], torch.nan) for _ in results]
    module = gemm_opt.compile(source, schedule and schedule.mlir(), device=device)
    module.f(*arguments, out=outs)
    matrices = [*graph.matrices[: len(arguments)], *results]
    for actual, matrix in zip([*arguments, *outs], matrices, strict=True):
        assert torch.equal(actual.cpu().double(), matrix.expected), matrix.name


def test_random_graph(device, case_seed):
    draw = random.Random(case_seed)
    torch.manual_seed(case_seed)
    # Unlike the default, such a schedule makes all kernels before it fuses any epilogue.
    schedule = replace(draw_schedule(draw, False), buffers=0) if draw.random() < 0.6 else None
    # The default's many variants would take most of the time.
    is_dynamic = schedule and draw.random() < 0.3
    graph = Graph(draw, draw.choice([16, 72, 100, 136]), draw.random() < 0.7, is_dynamic)
    graph.add_product()
    for step in draw.choices([graph.add_product, graph.add_elementwise], [2, 3], k=5):
        step()
    results = [graph.recent[-1], *draw.sample(graph.recent, draw.randint(0, 1))]
    expect_graph(device, graph, results if graph.on_tensors else [], schedule)


def compile_together(device, source):
    """With a schedule whose every step takes all kernels at once."""
    types = "!t = tensor<64x64xf16>\n!m = memref<64x64xf16>\n"
    schedule = Schedule(tile=(64, 64, 64), warpgroups=1)
    return gemm_opt.compile(types + source, schedule.mlir(), device=device).f


def draw_squares(device, count):
    return torch.randint(-1, 2, (count, 64, 64), device="cuda" if device == "gpu" else "cpu").half()


def test_a_residual_that_the_next_product_adds(device):
    source = """func.func @f(%x: !t, %w: !t) -> !t {
      %h = linalg.matmul ins(%x, %w : !t, !t) outs(%x : !t) -> !t
      %active = math.absf %h : !t
      %y = linalg.matmul ins(%active, %w : !t, !t) outs(%h : !t) -> !t
      return %y : !t
    }"""
    x, w = draw_squares(device, 2)
    h = x.double() @ w.double() + x
    assert torch.equal(compile_together(device, source)(x, w).double(), h.abs() @ w.double() + h)


def test_a_fused_store_stays_before_its_reader(device):
    source = """func.func @f(%x: !t, %kept: !m, %w: !m, %out: !m) -> !t {
      %h = linalg.matmul ins(%x, %x : !t, !t) outs(%x : !t) -> !t
      %same = linalg.map ins(%h : !t) outs(%x : !t) (%value: f16, %old: f16) {
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        memref.store %value, %kept[%i, %j] : !m
        linalg.yield %value : f16
      }
      linalg.matmul ins(%kept, %w : !m, !m) outs(%out : !m)
      %y = math.absf %same : !t
      return %y : !t
    }"""
    x, kept, w, out = draw_squares(device, 4)
    expected = (x.double() @ x.double() + x) @ w.double() + out
    compile_together(device, source)(x, kept, w, out)
    assert torch.equal(out.double(), expected)

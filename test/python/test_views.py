"""Chains of memref views, against PyTorch's.

`gemm-run --check` cannot judge these: its reference shares MLIR's folds of views.
"""

import itertools
import random

import pytest
import torch

import gemm_opt


class View:
    """A matrix in a function, and the tensor that it should be when that runs."""

    def __init__(self, name, tensor, known):
        self.name, self.tensor = name, tensor
        # Whether the type gives each of `numbers`.
        self.known = known

    @property
    def numbers(self):
        return [*self.tensor.shape, *self.tensor.stride(), self.tensor.storage_offset()]

    @property
    def type(self):
        rows, columns, *strides, offset = (
            str(number) if known else "?"
            for number, known in zip(self.numbers, self.known, strict=True)
        )
        element = "f16" if self.tensor.dtype == torch.float16 else "f32"
        layout = f"strided<[{', '.join(strides)}], offset: {offset}>"
        return f"memref<{rows}x{columns}x{element}, {layout}>"


class Program:
    """A function of views. Its dynamic numbers are arguments or constants."""

    def __init__(self, draw, place):
        self.draw, self.place = draw, place
        self.names = (f"%v{i}" for i in itertools.count())
        self.lines, self.parameters, self.arguments = [], [], []

    def draw_known(self):
        sizes, strides, offset = (self.draw.random() < odds for odds in (0.75, 0.4, 0.6))
        return [sizes, sizes, strides, strides or self.draw.random() < 0.3, offset]

    def spell(self, numbers, known):
        spelled = []
        for number, is_known in zip(numbers, known, strict=True):
            spelled.append(str(number) if is_known else next(self.names))
            if not is_known and self.draw.random() < 0.3:
                self.lines.append(f"{spelled[-1]} = arith.constant {number} : index")
            elif not is_known:
                self.parameters.append(f"{spelled[-1]}: index")
                self.arguments.append(number)
        return f"[{', '.join(spelled)}]"

    def add(self, op, source, details, tensor, known):
        view = View(next(self.names), tensor, known)
        self.lines.append(
            f"{view.name} = memref.{op} {source.name} {details} : {source.type} to {view.type}"
        )
        return view

    def argument(self, side, dtype, known):
        tensor = torch.randint(-3, 4, (side, side), device=self.place).to(dtype)
        view = View(next(self.names), tensor, known)
        self.parameters.append(f"{view.name}: {view.type}")
        self.arguments.append(tensor)
        return view

    def transpose(self, view):
        known = [view.known[i] for i in (1, 0, 3, 2, 4)]
        return self.add("transpose", view, "(i, j) -> (j, i)", view.tensor.T, known)

    def cast(self, view):
        return self.add("cast", view, "", view.tensor, self.draw_known())

    def reinterpret(self, view):
        side, room = len(view.tensor), view.tensor.untyped_storage().nbytes()
        room //= view.tensor.element_size()
        pitch = self.draw.choice([side, room // side])
        strides = self.draw.choice([(pitch, 1), (1, pitch)])
        offset = self.draw.choice([0, room - pitch * (side - 1) - side])
        tensor = view.tensor.as_strided((side, side), strides, offset)
        known = self.draw.choice([view.known, self.draw_known()])
        details = (
            f"to offset: {self.spell([offset], known[4:])}, "
            f"sizes: {self.spell(tensor.shape, known[:2])}, "
            f"strides: {self.spell(strides, known[2:4])}"
        )
        return self.add("reinterpret_cast", view, details, tensor, known)

    def subview(self, view, side):
        room = len(view.tensor)
        steps = [self.draw.choice([1, 1, room // side]) for _ in "ij"]
        starts = [self.draw.choice([0, room - step * (side - 1) - 1]) for step in steps]
        cuts = (slice(i, i + side * step, step) for i, step in zip(starts, steps, strict=True))
        has_starts, has_sizes = (self.draw.random() < 0.7 for _ in range(2))
        is_offset_known = view.known[4] and has_starts
        for start, is_stride_known in zip(starts, view.known[2:4], strict=True):
            is_offset_known &= start == 0 or is_stride_known
        details = (
            self.spell(starts, [has_starts] * 2)
            + self.spell([side] * 2, [has_sizes] * 2)
            + str(steps)
        )
        known = [has_sizes, has_sizes, *view.known[2:4], is_offset_known]
        return self.add("subview", view, details, view.tensor[tuple(cuts)], known)

    def draw_operand(self, side, dtype):
        view = self.argument(self.draw.choice([side, 2 * side]), dtype, self.draw_known())
        steps = self.draw.choices([self.transpose, self.cast, self.reinterpret], k=3)
        steps = [*steps[: self.draw.randint(0, 3)], lambda view: self.subview(view, side)]
        for step in self.draw.sample(steps, len(steps)):
            view = step(view)
        return view

    def expect_product(self, device, a, b, c):
        """Checks the whole of C's storage, after `c += a @ b`."""
        source = f"""
            func.func @f({", ".join(self.parameters)}) {{
              {chr(10).join(self.lines)}
              linalg.matmul ins({a.name}, {b.name} : {a.type}, {b.type}) outs({c.name} : {c.type})
              return
            }}"""
        print(source)
        storage = c.tensor.new_empty(0).set_(c.tensor.untyped_storage())
        expected = storage.clone()
        window = expected.as_strided(c.numbers[:2], c.numbers[2:4], c.numbers[4])
        window += a.tensor.float() @ b.tensor.float()
        gemm_opt.compile(source, device=device).f(*self.arguments)
        assert torch.equal(storage, expected)


@pytest.fixture
def place(device):
    return "cuda" if device == "gpu" else "cpu"


def test_random_view_chains(device, place, case_seed):
    program = Program(random.Random(case_seed), place)
    side = program.draw.choice([8, 16, 20])
    types = torch.float16, torch.float16, torch.float32
    program.expect_product(device, *(program.draw_operand(side, dtype) for dtype in types))


def test_a_reinterpretation_that_keeps_the_type(device, place):
    """Here it swaps dynamic strides, and there it takes back a dynamic offset."""
    program = Program(random.Random(0), place)
    strided, shifted = [True, True, False, False, True], [True] * 4 + [False]
    a = program.argument(16, torch.float16, strided)
    layout = f"to offset: [0], sizes: [16, 16], strides: {program.spell([1, 16], [False] * 2)}"
    a = program.add("reinterpret_cast", a, layout, a.tensor.T, strided)

    whole = program.argument(32, torch.float16, [True] * 5)
    cut = program.spell([8, 8], [False] * 2) + "[16, 16] [1, 1]"
    b = program.add("subview", whole, cut, whole.tensor[8:24, 8:24], shifted)
    layout = "to offset: [0], sizes: [16, 16], strides: [32, 1]"
    b = program.add("reinterpret_cast", b, layout, whole.tensor[:16, :16], shifted)
    program.expect_product(device, a, b, program.argument(16, torch.float32, [True] * 5))


def test_views_of_one_arena(device, place):
    source = """
        !m = memref<16x16xf32>
        func.func @f(%arena: memref<4096xi8>, %shift: index) {
          %c0 = arith.constant 0 : index
          %a = memref.view %arena[%c0][] : memref<4096xi8> to !m
          %c = memref.view %arena[%shift][] : memref<4096xi8> to !m
          linalg.matmul ins(%a, %a : !m, !m) outs(%c : !m)
          return
        }"""
    function = gemm_opt.compile(source, device=device).f
    arena = torch.randint(-3, 4, (4, 16, 16), device=place).float()
    expected = arena.clone()
    expected[2] += arena[0] @ arena[0]
    function(arena.view(torch.int8).flatten(), 2048)
    assert torch.equal(arena, expected)
    with pytest.raises(ValueError, match="must start at a multiple of 16 bytes"):
        function(arena.view(torch.int8).flatten(), 2052)


@pytest.mark.filterwarnings("ignore:.*is not fused")
def test_a_tensor_keeps_its_value_when_its_buffer_is_written(device, place):
    source = """
        !t = tensor<16x16xf32>
        !m = memref<16x16xf32>
        func.func @f(%x: !t, %w: !m) -> (!t, !m) {
          %y = linalg.matmul ins(%x, %x : !t, !t) outs(%x : !t) -> !t
          %c = bufferization.to_buffer %y : !t to !m
          linalg.matmul ins(%w, %w : !m, !m) outs(%c : !m)
          return %y, %c : !t, !m
        }"""
    x, w = torch.randint(-3, 4, (2, 16, 16), device=place).float()
    y, c = gemm_opt.compile(source, device=device).f(x, w)
    assert torch.equal(y, x @ x + x)
    assert torch.equal(c, w @ w + y)

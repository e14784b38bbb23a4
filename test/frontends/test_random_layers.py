"""Random stacks of the blocks that transformers are made of, against PyTorch in f64."""

import random

import torch
from exported import compile_torch, compute_in_torch, expect_close
from test_operands import layer_norm, rms_norm
from test_projections import rotate, split_heads
from torch.nn import functional


class Stack:
    """Draws blocks, each a function from activations and weights to activations."""

    def __init__(self, seed):
        self.draw = random.Random(seed)
        torch.manual_seed(seed)
        self.dtype = self.draw.choice([torch.bfloat16] * 3 + [torch.float16] * 2 + [torch.float32])
        self.batch = self.draw.choice([1, 1, 2, 3])
        self.length = self.draw.choice([1, 1, 4, 9, 37, 128])
        self.width = self.draw.choice([32, 64, 72, 100, 128, 264])
        self.inputs = [torch.randn(self.batch, self.length, self.width).to(self.dtype)]
        kinds = [self.linear, self.norm, self.gate, self.projections, self.rope, self.concat]
        kinds += [self.residual, self.activation, self.computed_weights, self.statistic]
        self.blocks = [self.draw.choice(kinds)() for _ in range(self.draw.randint(2, 4))]
        self.kept = self.draw.randrange(2 * len(self.blocks))

    def __call__(self, *inputs):
        steps = [inputs[0]]
        for block in self.blocks:
            steps.append(block(steps[-1], inputs))
        return steps[-1], *steps[1:-1][self.kept : self.kept + 1]

    def add_input(self, *shape, deviation=1):
        self.inputs.append((torch.randn(shape) * deviation).to(self.dtype))
        return len(self.inputs) - 1

    def project(self, width):
        w = self.add_input(width, self.width, deviation=self.width**-0.5)
        bias = self.draw.random() < 0.3 and self.add_input(width)
        return lambda x, inputs: functional.linear(x, inputs[w], inputs[bias] if bias else None)

    def project_to_parts(self, widths):
        if self.draw.random() < 0.5:
            joint = self.project(sum(widths))
            return lambda x, inputs: joint(x, inputs).split(widths, -1)
        parts = [self.project(width) for width in widths]
        return lambda x, inputs: [part(x, inputs) for part in parts]

    def draw_width(self):
        return self.draw.choice([16, 40, 64, 96, 130, 320])

    def linear(self):
        width = self.draw_width()
        block, self.width = self.project(width), width
        return block

    def residual(self):
        first, norm, second = self.project(self.width), self.norm(), self.project(self.width)

        def block(x, inputs):
            h = x + first(x, inputs)
            return h + second(norm(h, inputs), inputs)

        return block

    def norm(self):
        gain, norm = self.add_input(self.width), self.draw.choice([rms_norm, rms_norm, layer_norm])
        return lambda x, inputs: norm(x, inputs[gain])

    def activation(self):
        function = self.draw.choice([functional.gelu, torch.sigmoid, torch.relu])
        return lambda x, inputs: function(x)

    def computed_weights(self):
        width = self.draw_width()
        w = self.add_input(width, self.width, deviation=self.width**-0.5)
        scale, self.width = self.add_input(*self.draw.choice([(width, 1), (self.width,)])), width
        return lambda x, inputs: functional.linear(x, inputs[w] * inputs[scale])

    def statistic(self):
        reduce = self.draw.choice([torch.mean, torch.amax, torch.logsumexp])
        over = self.draw.choice([(2,), (2,), (1,), (0, 1), (0, 1, 2)])
        project = self.project(self.draw_width() if 2 in over else self.width)
        return lambda x, inputs: x + reduce(project(x, inputs), over, keepdim=True) / 4

    def gate(self):
        width = self.draw_width()
        parts, self.width = self.project_to_parts([width] * 2), width

        def block(x, inputs):
            gate, up = parts(x, inputs)
            return gate.sigmoid() * up

        return block

    def projections(self):
        widths = [self.draw_width() for _ in range(3)]
        parts, self.width = self.project_to_parts(widths), widths[0]

        def block(x, inputs):
            q, k, v = parts(x, inputs)
            return q + k.mean(-1, keepdim=True) + v.amax(-1, keepdim=True)

        return block

    def concat(self):
        widths = [self.draw_width()] * 2 if self.draw.random() < 0.7 else [16, self.draw_width()]
        parts, self.width = self.project_to_parts(widths), sum(widths)

        def block(x, inputs):
            first, second = parts(x, inputs)
            return torch.cat((second.relu(), first), -1)

        return block

    def rope(self):
        size, heads = self.draw.choice([32, 64, 128]), self.draw.choice([1, 2, 3])
        cos, sin = (self.add_input(self.length, size) for _ in range(2))
        parts, self.width = self.project_to_parts([heads * size, size]), heads * size

        def block(x, inputs):
            q, k = (
                rotate(split_heads(y, size), inputs[cos], inputs[sin]) for y in parts(x, inputs)
            )
            scores = (q @ k.mT / size).tanh() / self.length**0.5
            return (scores @ k + q).transpose(1, 2).flatten(2)

        return block


def test_random_layers(device, case_seed):
    stack = Stack(case_seed)
    chip = stack.draw.choice(["sm_90a", "sm_90a", "sm_80"])
    # Dynamic sizes take seconds to compile for each contraction.
    is_dynamic = stack.batch > 1 and stack.draw.random() < 0.05
    shapes = (({0: torch.export.Dim("batch")}, *[None] * (len(stack.inputs) - 1)),)
    compiled = compile_torch(stack, stack.inputs, device, shapes if is_dynamic else None, chip=chip)
    limit = {torch.bfloat16: 0.15, torch.float16: 0.02, torch.float32: 1e-4}[stack.dtype]
    expect_close(compiled(*stack.inputs), compute_in_torch(stack, stack.inputs), limit)

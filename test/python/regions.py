"""Runs functions through the back end of torch.compile, and compares them with PyTorch in f64."""

import copy
import functools
from dataclasses import dataclass, field

import torch
from functorch.compile import make_boxed_func
from torch._inductor import config
from torch._inductor.compile_fx import compile_fx
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch.utils._pytree import tree_leaves, tree_map_only

from gemm_opt._inductor.backend import TakeRegions, compile_graph
from gemm_opt._inductor.lowerings import RULES, Kind
from gemm_opt._inductor.region_op import REGION


@dataclass
class Backend:
    """On the simulator, PyTorch interprets the rest of the graph unless `whole` is set, because
    Inductor's C++ takes many seconds to compile."""

    device: str
    whole: bool = False
    graphs: list = field(default_factory=list)

    @property
    def place(self):
        return "cpu" if self.device == "sim" else "cuda"

    def _interpret(self, module, inputs, **_):
        view_to_reshape(module)
        TakeRegions(True, False, None)(module.graph)
        module.recompile()
        self.graphs.append(module.graph)
        return make_boxed_func(module)

    def __call__(self, module, inputs, mode=None):
        if self.device == "sim" and not self.whole:
            with config.patch(shape_padding=False, force_disable_caches=True):
                return compile_fx(module, inputs, inner_compile=self._interpret)
        options = {"post_grad_custom_post_pass": functools.partial(list.append, self.graphs)}
        options |= {"gemm_opt.device": "sim"} if self.device == "sim" else {}
        return compile_graph(module, inputs, mode, options)

    def compile(self, function, **options):
        torch.compiler.reset()
        return torch.compile(function, backend=self.__call__, fullgraph=True, **options)

    def count_regions(self):
        return [sum(node.target is REGION for node in graph.nodes) for graph in self.graphs]

    def list_left(self, kinds=(Kind.POINTWISE, Kind.OTHER, Kind.PRODUCT), dtype=None):
        """The ops, of any or of one dtype, that stayed with Inductor although they have a rule."""
        nodes = [node for graph in self.graphs for node in graph.nodes if node.target in RULES]
        nodes = [node for node in nodes if RULES[node.target].kind in kinds]
        return [
            node.target.__name__ for node in nodes if not dtype or node.meta["val"].dtype == dtype
        ]

    def draw(self, *shape, dtype=torch.bfloat16):
        return torch.randn(shape, device=self.place).to(dtype)

    def check(self, function, *inputs, compiled=None, **options):
        """Ours may be three times as far from the f64 result as eager PyTorch is."""
        compiled = compiled or self.compile(function, **options)
        wide = copy.deepcopy(function).double() if hasattr(function, "double") else function
        exact = run(wide, function is wide, tree_map_only(torch.Tensor, widen, inputs))
        eager = run(function, function is wide, inputs)
        actual = run(compiled, function is wide, inputs)
        for ours, theirs, truth in zip(actual, eager, exact, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            if not ours.is_floating_point():
                assert torch.equal(ours, theirs)
                continue
            error, allowed = ((x.double() - truth).abs().max() for x in (ours, theirs))
            assert error <= 3 * allowed + torch.finfo(ours.dtype).eps * truth.abs().max()
        return compiled


def widen(x):
    return x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x


def run(function, is_plain, inputs):
    """The results, followed by the gradients of a weighted sum of the first."""
    results = tree_leaves(function(*inputs))
    if not results[0].requires_grad:
        return results
    leaves = [*tree_leaves(inputs), *([] if is_plain else function.parameters())]
    leaves = [x for x in leaves if getattr(x, "requires_grad", False)]
    weights = torch.arange(results[0].numel(), device=results[0].device) % 5 - 2
    weights = weights.view(results[0].shape).to(results[0].dtype)
    gradients = torch.autograd.grad(results[0], leaves, weights, allow_unused=True)
    return [x.detach() for x in (*results, *gradients) if x is not None]

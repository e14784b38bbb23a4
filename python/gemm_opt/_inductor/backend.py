"""The entry point that `torch.compile(model, backend="gemm_opt")` loads."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files

from gemm_opt._inductor.log import Log
from gemm_opt._inductor.rewrite import rewrite
from gemm_opt._runtime import settings
from gemm_opt._runtime.arrays import is_simulated
from gemm_opt._runtime.cache import identify_build
from gemm_opt._runtime.toolkit import find_toolkit


class TakeRegions(CustomGraphPass):
    """Runs on the forward and the backward graph, after any pass that the user has set."""

    def __init__(self, simulated: bool, logs: bool, earlier: Any) -> None:
        self.simulated, self.logs, self.earlier = simulated, logs, earlier

    def __call__(self, graph: fx.Graph) -> None:
        if self.earlier:
            self.earlier(graph)
        rewrite(graph, "cpu" if self.simulated else "cuda", Log(self.logs))

    def uuid(self) -> object:
        """Part of the key of Inductor's cache, which None turns off."""
        earlier = getattr(self.earlier, "uuid", lambda: None)() if self.earlier else ""
        if self.logs or earlier is None:
            return None
        files = tuple(sorted(map(str, Path(__file__).parents[1].rglob("*.py"))))
        # A graph whose regions failed for want of ptxas must not outlast the installation of ptxas.
        tools = (identify_build(), sorted(find_toolkit()))
        state = (tools, self.simulated, earlier, sorted(settings.options.items()))
        return get_hash_for_files(files, repr(state))


class _Backend:
    __name__ = "gemm_opt"

    def __init__(self) -> None:
        self._inductors: dict[str | None, Any] = {}

    def __call__(
        self,
        module: fx.GraphModule,
        inputs: Sequence[Any],
        mode: str | None = None,
        options: dict[str, Any] | None = None,
    ) -> Any:
        """`mode`, and the `options` whose names do not start with "gemm_opt.", are Inductor's."""
        others = dict(options or {})
        simulated = is_simulated(others.pop("gemm_opt.device", None))
        logs = others.pop("gemm_opt.log", os.environ.get("GEMM_OPT_LOG", "0") not in ("", "0"))
        inductor = torch._TorchCompileInductorWrapper(mode, others, None)
        earlier = inductor.config.get("post_grad_custom_pre_pass", config.post_grad_custom_pre_pass)
        inductor.config |= {
            "post_grad_custom_pre_pass": TakeRegions(simulated, bool(logs), earlier),
            # The compiler handles sizes that are not aligned, with no padding in the graph.
            "shape_padding": False,
        }
        self._inductors[mode] = inductor
        return inductor(module, inputs)

    def reset(self) -> None:
        """`torch.compiler.reset` calls this, to free Inductor's CUDA graphs."""
        while self._inductors:
            self._inductors.popitem()[1].reset()


compile_graph = _Backend()

"""`warm_up`, which compiles ahead of serving."""

import sys
from collections.abc import Callable
from typing import Any

from gemm_opt._ops.matmul.kinds import THIN_SIDE
from gemm_opt._runtime.programs import finish_programs

_MANY_ROWS = 1 << 24


def warm_up(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Calls a model or a function once, and waits until its kernels for all sizes are compiled.

    A model with switched layers needs no arguments. It is then not called, and only the forward
    pass of its dense layers is compiled.
    """
    layers = []
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        from gemm_opt._torch.ahead import start_layers
        from gemm_opt._torch.linear import Conv1D, Linear

        layers = [x for x in model.modules() if isinstance(x, Linear | Conv1D) and not x.restored]
        # A product has up to three programs, for few rows, for more and for many.
        start_layers(layers, [1, THIN_SIDE + 1, _MANY_ROWS])
    if args or kwargs or not layers:
        model(*args, **kwargs)
    finish_programs()

"""Makes the back end known by its name when the package runs from its source tree."""

import sys
from importlib.metadata import EntryPoint


def register_backend() -> None:
    """An installed wheel has the same entry point. Dynamo loads either only on first use."""
    point = EntryPoint(
        "gemm_opt", "gemm_opt._inductor.backend:compile_graph", "torch_dynamo_backends"
    )
    sys.modules["torch._dynamo.backends.registry"]._BACKENDS.setdefault(point.name, point)

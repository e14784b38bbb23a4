"""Computes the `matmul` op with PyTorch, for tests of the rules around the op.

Under `vmap` both operands may have batches, and each such layout takes 15 s or more to compile.
"""

from products import ACTIVATIONS

from gemm_opt._ops.matmul import torch_op


def record_products(device, monkeypatch):
    """Returns a list that gets the shapes of each product. A GPU still runs our kernels."""
    calls, launch = [], torch_op.launch

    def compute(a, b, bias, activation, out, out_dtype, *options):
        calls.append((a.shape, b.shape))
        if device == "gpu":
            return launch(a, b, bias, activation, out, out_dtype, *options)
        y = a.float() @ b.float() + (0 if bias is None else bias)
        return ACTIVATIONS[activation](y).to(out_dtype or a.dtype)

    monkeypatch.setattr(torch_op, "launch", compute)
    return calls

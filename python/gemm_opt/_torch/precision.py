"""PyTorch's setting for the precision of float32 products."""

import torch


def allows_tf32() -> bool:
    """Whether PyTorch's own float32 products on a GPU would now use tf32."""
    # From release 2.9, `allow_tf32` raises once a program has set the newer `fp32_precision`.
    if hasattr(torch._C, "_get_fp32_precision_getter"):
        return bool(torch._C._get_fp32_precision_getter("cuda", "matmul") == "tf32")
    return bool(torch.backends.cuda.matmul.allow_tf32)

"""`matmul`, for arrays of any framework."""

import sys
from typing import Any

from gemm_opt._jax.tracing import is_traced
from gemm_opt._ops.matmul.plan import check_out, make_plan
from gemm_opt._ops.matmul.rules import check_tf32
from gemm_opt._runtime.arrays import is_simulated, parse_dtype
from gemm_opt._runtime.frameworks import find_framework


def matmul(
    a: Any,
    b: Any,
    *,
    bias: Any = None,
    activation: str | None = None,
    out: Any = None,
    out_dtype: Any = None,
    tf32: bool | None = None,
    device: str | None = None,
) -> Any:
    """Computes `activation(a @ b + bias)` in one kernel, by the rules of `torch.matmul`.

    `a` and `b` are both float16, bfloat16, float32, float8 or int8, with any strides. The product
    is accumulated in 32 bits and rounded once, to `out_dtype`: by default the operands' dtype, or
    bfloat16 for float8, or int32 for int8.
    `bias` is broadcast to the result. `activation` is "relu", "gelu", "gelu_tanh" or "silu".
    `tf32` multiplies float32 operands as tf32, which keeps 11 bits of each. By default PyTorch
    tensors follow `torch.set_float32_matmul_precision`, and other arrays keep all their bits.
    With `device="sim"`, CPU arrays run on the simulator.
    """
    check_tf32(tf32)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(a, torch.Tensor):
        import gemm_opt._ops.matmul.torch_op as torch_op

        return torch_op.matmul(a, b, bias, activation, out, out_dtype, device, tf32)

    simulated = is_simulated(device)
    if is_traced((a, b, bias)):
        import gemm_opt._jax.matmul as jax_op

        return jax_op.matmul(a, b, bias, activation, out, out_dtype, simulated, bool(tf32))

    framework = find_framework("a", a)
    inputs = [framework.read("a", a), framework.read("b", b)]
    bias_array = None if bias is None else framework.read("bias", bias)
    inputs += [bias_array] if bias_array else []
    out_array = None if out is None else framework.read_written("out", out)
    dtype = None if out_dtype is None else parse_dtype(out_dtype)
    plan = make_plan(
        inputs[0], inputs[1], bias_array, out_array, dtype, activation, simulated, bool(tf32)
    )
    if out_array is None:
        out = framework.allocate(plan.shape, plan.dtype)
        out_array = framework.read("out", out)
    check_out(out_array, inputs)
    addresses = [array.address for array in (*inputs[:2], out_array, *inputs[2:])]
    framework.call(plan.function, plan.pack(addresses), simulated)
    return out

"""The functions that take arrays of any framework."""

import sys
from typing import Any, TypeVar

from gemm_opt._runtime.arrays import is_simulated, parse_dtype
from gemm_opt._runtime.frameworks import find_framework
from gemm_opt._ops.matmul.plan import check_out, make_plan

_Model = TypeVar("_Model")


def matmul(
    a: Any,
    b: Any,
    *,
    bias: Any = None,
    activation: str | None = None,
    out: Any = None,
    out_dtype: Any = None,
    device: str | None = None,
) -> Any:
    """Computes `activation(a @ b + bias)` in one kernel, by the rules of `torch.matmul`.

    `a` and `b` are both float16, bfloat16, float32, float8 or int8, with any strides. Sums are
    taken in 32 bits and rounded once, to `out_dtype`: by default the operands' dtype, or
    bfloat16 for float8, or int32 for int8.
    `bias` is broadcast to the result. `activation` is "relu", "gelu", "gelu_tanh" or "silu".
    With `device="sim"`, CPU arrays run on the simulator.
    """
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(a, torch.Tensor):
        import gemm_opt._ops.matmul.torch_op as front

        return front.matmul(a, b, bias, activation, out, out_dtype, device)

    simulated = is_simulated(device)
    framework = find_framework("a", a)
    inputs = [framework.read("a", a), framework.read("b", b)]
    side = None if bias is None else framework.read("bias", bias)
    inputs += [side] if side else []
    target = None if out is None else framework.read_written("out", out)
    wanted = None if out_dtype is None else parse_dtype(out_dtype)
    plan = make_plan(inputs[0], inputs[1], side, target, wanted, activation, simulated)
    if target is None:
        out = framework.allocate(plan.shape, plan.dtype)
        target = framework.read("out", out)
    check_out(target, inputs)
    addresses = [array.address for array in (*inputs[:2], target, *inputs[2:])]
    framework.call(plan.function, plan.pack(addresses), simulated)
    return out


def switch_linears(model: _Model, *, device: str | None = None) -> _Model:
    """Makes each `torch.nn.Linear` of `model` use `matmul`, and returns the model.

    The layers keep their parameters and their hooks. Subclasses are left alone.
    """
    from gemm_opt._torch import linear as _linear

    is_simulated(device)
    _linear.switch_linears(model, device)
    return model

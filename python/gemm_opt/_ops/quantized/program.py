"""What `int4_matmul` takes, and the MLIR that stands for a call of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from gemm_opt._runtime.arrays import Array, name_dtype
from gemm_opt._runtime.launch import Program, describe
from gemm_opt._ops.matmul.program import Buffer, write_body, write_iterators, write_maps
from gemm_opt._ops.matmul.rules import check_dtype, infer_dtype

HALVES = ("f16", "bf16")
GROUP_SIZES = (32, 64, 128)


class Operand(Protocol):
    """Its sizes may be symbolic."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> str: ...


def check_group_size(group_size: object) -> None:
    if not isinstance(group_size, int) or group_size not in GROUP_SIZES:
        raise ValueError(f"group_size must be 32, 64 or 128, not {group_size!r}")


def check_weight(codes: Operand, scales: Operand, zeros: Operand) -> None:
    check_dtype("codes", codes.dtype, ("ui8",))
    check_dtype("scales", scales.dtype, HALVES)
    check_dtype("zeros", zeros.dtype, (scales.dtype,))
    if len(codes.shape) != 2 or codes.shape[1] == 0:
        raise ValueError(f"codes must have shape (n, k / 2) with k > 0, not {codes.shape}")
    n, k = codes.shape[0], 2 * codes.shape[1]
    if (
        len(scales.shape) != 2
        or scales.shape[1] != n
        or not any(scales.shape[0] * size == k for size in GROUP_SIZES)
    ):
        raise ValueError(
            f"scales must have shape ({k} / group_size, {n}), for groups of 32, 64 or 128, "
            f"not {scales.shape}"
        )
    if zeros.shape != scales.shape:
        raise ValueError(f"zeros must have shape {scales.shape} as scales do, not {zeros.shape}")


def infer_shape(arrays: Mapping[str, Operand], activation: str | None) -> Sequence[int]:
    """Checks a call. The result has the dtype of `a`."""
    a, codes, scales, bias = arrays["a"], arrays["codes"], arrays["scales"], arrays.get("bias")
    check_weight(codes, scales, arrays["zeros"])
    check_dtype("a", a.dtype, HALVES)
    if a.dtype != scales.dtype:
        raise TypeError(
            f"a is {name_dtype(a.dtype)}, but the weight is {name_dtype(scales.dtype)}; "
            "convert either with .to(dtype)"
        )
    infer_dtype(a.dtype, a.dtype, bias.dtype if bias else None, None, activation)
    n, k = codes.shape[0], 2 * codes.shape[1]
    if not a.shape or a.shape[-1] != k:
        raise ValueError(f"a must have rows of {k}, as the weight is {n} x {k}, not {a.shape[-1:]}")
    if bias and bias.shape != (n,):
        raise ValueError(f"bias must have shape ({n},), not {bias.shape}")
    return (*a.shape[:-1], n)


def _write_weight(codes: Buffer, sides: Buffer, weight: Buffer) -> str:
    """Dequantises %codes into %weight, in the form that the compiler decodes fastest."""
    nibbles, real = replace(weight, dtype="i4"), weight.dtype
    return f"""%nibbles = gemm.unpack %codes interleaved : {codes.tensor} to {nibbles.tensor}
  %blank = tensor.empty() : {weight.tensor}
  %weight = linalg.generic {{{write_maps(weight.loops, nibbles, sides, sides, weight)},
                            {write_iterators(weight.loops)}}}
      ins(%nibbles, %scales, %zeros : {nibbles.tensor}, {sides.tensor}, {sides.tensor})
      outs(%blank : {weight.tensor}) {{
  ^bb0(%code: i4, %scale: {real}, %point: {real}, %old: {real}):
    %real = arith.uitofp %code : i4 to {real}
    %centred = arith.subf %real, %point fastmath<reassoc> : {real}
    %scaled = arith.mulf %centred, %scale : {real}
    linalg.yield %scaled : {real}
  }} -> {weight.tensor}"""


def write_int4(arrays: dict[str, Array], activation: str | None) -> Program:
    """`a` is a matrix. Neither the wide weight nor the sums ever exist."""
    m, n = infer_shape(arrays, activation)
    k, dtype = arrays["a"].shape[1], arrays["a"].dtype
    group = [f"k floordiv {k // arrays['scales'].shape[0]}", "n"]
    loops = {"a": ["m", "k"], "codes": ["n", "k"], "scales": group, "zeros": group, "bias": ["n"]}
    buffers = {name: describe(array, loops[name], dynamic=["m"]) for name, array in arrays.items()}
    buffers["codes"] = replace(buffers["codes"], dtype="i8")

    a, bias = buffers["a"], buffers.get("bias")
    weight, out = Buffer(dtype, ("n", "k"), (n, k)), Buffer(dtype, ("m", "n"), (None, n))
    sums = replace(out, dtype="f32")
    inputs = [sums, bias] if bias else [sums]
    parameters = ", ".join(f"%{name}_buffer: {buffer}" for name, buffer in buffers.items())
    tensors = "".join(
        f"\n  %{name} = bufferization.to_tensor %{name}_buffer restrict : {each} to {each.tensor}"
        for name, each in buffers.items()
    )
    source = f"""func.func @int4_matmul({parameters}) -> {out.tensor} {{{tensors}
  {_write_weight(buffers["codes"], buffers["scales"], weight)}
  %first = arith.constant 0 : index
  %m = tensor.dim %a, %first : {a.tensor}
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty(%m) : {sums.tensor}
  %start = linalg.fill ins(%zero : f32) outs(%empty : {sums.tensor}) -> {sums.tensor}
  %sums = linalg.contract {write_maps(("m", "n", "k"), a, weight, sums)}
      ins(%a, %weight : {a.tensor}, {weight.tensor}) outs(%start : {sums.tensor}) -> {sums.tensor}
  %room = tensor.empty(%m) : {out.tensor}
  %out = linalg.generic {{{write_maps(out.loops, *inputs, out)},
                         {write_iterators(out.loops)}}}
      ins(%sums{", %bias" if bias else ""} : {", ".join(each.tensor for each in inputs)})
      outs(%room : {out.tensor}) {{
  ^bb0(%sum: f32{f", %term: {bias.dtype}" if bias else ""}, %old: {dtype}):
    {write_body(sums, out, bias, activation)}
  }} -> {out.tensor}
  return %out : {out.tensor}
}}
"""
    return Program(source, list(arrays.values()), (m, n), dtype)

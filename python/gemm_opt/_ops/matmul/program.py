"""The MLIR that stands for a call of `matmul`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

# Each computes %y from %x, in f32.
ACTIVATIONS = {
    "relu": """
    %y = arith.maximumf %x, %zero : f32""",
    "gelu": """
    %half = arith.constant 0.5 : f32
    %root = arith.constant 0.70710678 : f32
    %scaled = arith.mulf %x, %root : f32
    %step = math.erf %scaled : f32
    %halved = arith.mulf %x, %half : f32
    %y = math.fma %halved, %step, %halved : f32""",
    "gelu_tanh": """
    %half = arith.constant 0.5 : f32
    %linear = arith.constant 0.79788456 : f32
    %cubic = arith.constant 0.035677408 : f32
    %square = arith.mulf %x, %x : f32
    %factor = math.fma %square, %cubic, %linear : f32
    %scaled = arith.mulf %x, %factor : f32
    %step = math.tanh %scaled : f32
    %halved = arith.mulf %x, %half : f32
    %y = math.fma %halved, %step, %halved : f32""",
    "silu": """
    %one = arith.constant 1.0 : f32
    %negated = arith.negf %x : f32
    %decay = math.exp %negated : f32
    %divisor = arith.addf %decay, %one : f32
    %y = arith.divf %x, %divisor : f32""",
}


def _spell(number: int | None) -> str:
    return "?" if number is None else str(number)


@dataclass(frozen=True)
class Buffer:
    """A memref, and the loop along each of its dimensions. None is a dynamic number."""

    dtype: str
    loops: tuple[str, ...]
    sizes: tuple[int | None, ...]
    strides: tuple[int | None, ...] | None = None
    offset: int | None = 0

    def __str__(self) -> str:
        shape = "".join(f"{_spell(size)}x" for size in self.sizes)
        if self.strides is None:
            return f"memref<{shape}{self.dtype}>"
        strides = ", ".join(map(_spell, self.strides))
        return f"memref<{shape}{self.dtype}, strided<[{strides}], offset: {_spell(self.offset)}>>"

    @property
    def tensor(self) -> str:
        """The type of its value."""
        return str(replace(self, strides=None)).replace("memref", "tensor")


def write_iterators(parallel: Iterable[str], reduced: Iterable[str] = ()) -> str:
    kinds = [*('"parallel"' for _ in parallel), *('"reduction"' for _ in reduced)]
    return f"iterator_types = [{', '.join(kinds)}]"


def write_maps(loops: tuple[str, ...], *buffers: Buffer) -> str:
    maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(x.loops)})>" for x in buffers)
    return f"indexing_maps = [{', '.join(maps)}]"


def write_body(sums: Buffer, out: Buffer, bias: Buffer | None, activation: str | None) -> str:
    lines, last = [], "%sum"
    if bias:
        term = "%term"
        if bias.dtype != sums.dtype:
            lines.append(f"%wide = arith.extf %term : {bias.dtype} to {sums.dtype}")
            term = "%wide"
        lines.append(f"%biased = arith.add{sums.dtype[0]} %sum, {term} : {sums.dtype}")
        last = "%biased"
    if activation:
        lines.append(ACTIVATIONS[activation].replace("%x", last).strip())
        last = "%y"
    if out.dtype != sums.dtype:
        lines.append(f"%narrow = arith.truncf {last} : f32 to {out.dtype}")
        last = "%narrow"
    return "\n    ".join([*lines, f"linalg.yield {last} : {out.dtype}"])


def write_program(
    a: Buffer, b: Buffer, out: Buffer, bias: Buffer | None, activation: str | None
) -> str:
    """The compiler fuses all of it, so the buffer of sums never exists."""
    sums = Buffer("i32" if a.dtype == "i8" else "f32", out.loops, out.sizes)
    dynamic = [i for i, size in enumerate(out.sizes) if size is None]
    sizes = "".join(
        f"\n  %c{i} = arith.constant {i} : index\n  %n{i} = memref.dim %out, %c{i} : {out}"
        for i in dynamic
    )
    inputs = [sums, bias] if bias else [sums]
    parameters = f"%a: {a}, %b: {b}, %out: {out}" + (f", %bias: {bias}" if bias else "")
    return f"""func.func @matmul({parameters}) {{{sizes}
  %zero = arith.constant {0 if a.dtype == "i8" else 0.0} : {sums.dtype}
  %sums = memref.alloc({", ".join(f"%n{i}" for i in dynamic)}) : {sums}
  linalg.fill ins(%zero : {sums.dtype}) outs(%sums : {sums})
  linalg.contract {write_maps((*out.loops, "k"), a, b, sums)}
      ins(%a, %b : {a}, {b}) outs(%sums : {sums})
  linalg.generic {{{write_maps(out.loops, *inputs, out)},
                  {write_iterators(out.loops)}}}
      ins(%sums{", %bias" if bias else ""} : {", ".join(map(str, inputs))}) outs(%out : {out}) {{
  ^bb0(%sum: {sums.dtype}{f", %term: {bias.dtype}" if bias else ""}, %old: {out.dtype}):
    {write_body(sums, out, bias, activation)}
  }}
  return
}}
"""

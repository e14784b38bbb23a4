#!/usr/bin/env python3
"""Exports a JAX function to linalg, with the StableHLO conversion in `iree-base-compiler`.

As a script, this writes a small MLP to the file that its argument names.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from iree.compiler import ir, passmanager

PIPELINE = """builtin.module(
  inline,
  iree-stablehlo-input-transformation-pipeline)"""


def drop_algorithm(op: ir.Operation) -> ir.WalkResult:
    """JAX's attention asks for 16-bit products by name, which the conversion cannot express."""
    if op.name == "stablehlo.dot_general" and "algorithm" in op.attributes:
        del op.attributes["algorithm"]
    return ir.WalkResult.ADVANCE


def export(function: Callable[..., Any], *arguments: Any) -> ir.Module:
    """Returns a module whose function @main takes the arrays of `arguments`, flattened."""
    text = jax.jit(function, keep_unused=True).lower(*arguments).as_text()
    module = ir.Module.parse(text, ir.Context())
    module.operation.walk(drop_algorithm)
    passmanager.PassManager.parse(PIPELINE, module.context).run(module.operation)
    return module


def mlp(x: jax.Array, up: jax.Array, down: jax.Array) -> jax.Array:
    return jax.nn.gelu(jax.nn.standardize(x) @ up) @ down


if __name__ == "__main__":
    shapes = [jax.ShapeDtypeStruct(shape, "bfloat16") for shape in [(8, 64), (64, 256), (256, 64)]]
    Path(sys.argv[1]).write_text(str(export(mlp, *shapes)))

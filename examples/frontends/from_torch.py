#!/usr/bin/env python3
"""Exports a PyTorch model to linalg, with the torch-mlir in `iree-base-compiler`.

As a script, this writes a small MLP to the file that its argument names.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from iree.compiler import ir, passmanager
from iree.compiler.extras.fx_importer import FxImporter
from torch.nn.attention import SDPBackend, sdpa_kernel

PIPELINE = """builtin.module(
  torchdynamo-export-to-torch-backend-pipeline,
  torch-backend-to-linalg-on-tensors-backend-pipeline)"""


def squeeze(x: torch.Tensor, dimensions: list[int]) -> torch.Tensor:
    """Squeezes one dimension at a time, which is the form that torch-mlir knows."""
    for dimension in sorted((each % x.dim() for each in dimensions), reverse=True):
        x = x.select(dimension, 0) if x.shape[dimension] == 1 else x
    return x


def export(
    model: torch.nn.Module,
    inputs: tuple[torch.Tensor, ...],
    dynamic_shapes: Any = None,
    strict_shapes: bool = True,
) -> ir.Module:
    """Returns a module whose function @forward has the model's weights as constants."""
    # The importer finds only the buffers that are in the state dict.
    for layer in model.modules():
        for name, buffer in list(layer.named_buffers(recurse=False)):
            layer.register_buffer(name, buffer, persistent=True)
    # torch-mlir has no linalg form of fused attention or of batch norm, so both are decomposed.
    aten = torch.ops.aten
    batch_norm = [aten._native_batch_norm_legit_no_training, aten._native_batch_norm_legit]
    decompositions = torch.export.default_decompositions()
    decompositions.update(torch._decomp.get_decompositions(batch_norm))
    decompositions[aten.squeeze.dims] = squeeze
    # Otherwise the decomposed attention would multiply in f32.
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    with sdpa_kernel(SDPBackend.MATH):
        program = torch.export.export(model.eval(), inputs, dynamic_shapes=dynamic_shapes)
        program = program.run_decompositions(decompositions)
    importer = FxImporter(context=ir.Context())
    importer.import_frozen_program(program, func_name="forward")
    module = importer.module
    # torch.export never broadcasts a dynamic size. Unless torch-mlir knows that, it copies
    # each operand whose size might be 1.
    if strict_shapes:
        function = module.body.operations[0]
        function.attributes["torch.assume_strict_symbolic_shapes"] = ir.UnitAttr.get(module.context)
    passmanager.PassManager.parse(PIPELINE, module.context).run(module.operation)
    return module


if __name__ == "__main__":
    torch.manual_seed(0)
    mlp = torch.nn.Sequential(
        torch.nn.LayerNorm(64), torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.Linear(256, 64)
    ).bfloat16()
    rows = ({0: torch.export.Dim("rows")},)
    Path(sys.argv[1]).write_text(str(export(mlp, (torch.ones(8, 64).bfloat16(),), rows)))

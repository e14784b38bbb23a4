//===- Dialect.td - The gemm dialect -----------------------*- tablegen -*-===//

#ifndef GEMM_IR_DIALECT_TD
#define GEMM_IR_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Gemm_Dialect : Dialect {
  let name = "gemm";
  let cppNamespace = "::mlir::gemm";
  let summary = "The levels of a GEMM kernel between linalg and NVVM";
  let description = [{
    Six ops describe operands that linalg cannot express, such as gathered rows.
    The other ops belong to three levels of abstraction:

    - **Tile:** a kernel, and windows onto global memory that `linalg` ops
      read and write.
    - **Ring:** asynchronous loads, MMAs and stores, ring buffers and warp
      roles.
    - **NVGPU:** one op for each instruction that the `nvgpu` dialect lacks.

    An op of the Tile or Ring level is collective: all the threads of a *team*
    run it together. The team is the threads of the enclosing `gemm.role`, or
    the whole block if there is no role. An op of the NVGPU level says what one
    thread does.

    A *work item* is the part of the result that one cluster computes at a time:
    one tile for each of its blocks. A *wave* is a set of work items that run at
    the same time.

    The loader, atom and scheduler attributes appear in schedules and are
    public, as are `by_group`, `split_groups`, `gather`, `scale` and `unpack` on
    tensors. The other ops and the types are internal and may change in any
    release.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::gpu::GPUDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::nvgpu::NVGPUDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect",
    "::mlir::vector::VectorDialect"
  ];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

class Gemm_Op<string mnemonic, list<Trait> traits = []>
    : Op<Gemm_Dialect, mnemonic, traits>;

#endif // GEMM_IR_DIALECT_TD

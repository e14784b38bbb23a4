//===- Gemm.h - The gemm dialect --------------------------------*- C++ -*-===//

#ifndef GEMM_IR_GEMM_H
#define GEMM_IR_GEMM_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::gemm {

class AsyncLoadOp;
class KernelBuilder;
class MmaOp;

using EmitError = function_ref<InFlightDiagnostic()>;

constexpr int64_t kWarpThreads = 32;
constexpr int64_t kWarpgroupThreads = 128;
/// The rows of an accumulator that a warp holds in each slab.
constexpr int64_t kWarpRows = 16;
/// The numeric memory space of shared memory at the NVGPU level.
constexpr unsigned kSharedSpace = 3;

/// Whether `type` is a memref whose memory space is a `Space`.
template <typename Space>
bool isIn(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return memref && isa_and_present<Space>(memref.getMemorySpace());
}

/// Whether `type` is a 2-D `#gemm.shared` memref made of whole panels.
bool isSharedTile(Type type);

inline int64_t getElementBytes(ShapedType type) {
  return llvm::divideCeil(type.getElementTypeBitWidth(), 8);
}

} // namespace mlir::gemm

#include "gemm/IR/Dialect.h.inc"
#include "gemm/IR/Interfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "gemm/IR/Attrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "gemm/IR/Types.h.inc"

#define GET_OP_CLASSES
#include "gemm/IR/Ops.h.inc"

namespace mlir::gemm {

/// The ops of type `OpT` in `root`, itself included, in program order.
template <typename OpT>
SmallVector<OpT> collect(Operation *root) {
  SmallVector<OpT> ops;
  root->walk<WalkOrder::PreOrder>([&](OpT op) { ops.push_back(op); });
  return ops;
}

} // namespace mlir::gemm

#endif // GEMM_IR_GEMM_H

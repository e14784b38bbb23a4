//===- InstructionDescriptor.h - What a tcgen05.mma computes ----*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_INSTRUCTIONDESCRIPTOR_H
#define GEMM_LIB_SIMULATOR_INSTRUCTIONDESCRIPTOR_H

#include "Element.h"
#include "Fault.h"

namespace mlir::gemm::sim {

/// The `.kind` of a tcgen05.mma. The last three are block-scaled.
enum class MmaKind : uint8_t { F16, TF32, F8, I8, MxF8, MxF4, NvF4 };

/// See "Instruction descriptor" in the PTX manual.
struct InstructionDescriptor {
  /// Faults if `bits` is not valid for an MMA of `kind` by `blocks` blocks,
  /// with `scales` scales along its depth.
  static InstructionDescriptor decode(Origin origin, uint32_t bits,
                                      MmaKind kind, uint32_t blocks,
                                      uint32_t scales);

  struct Operand {
    Element type;
    bool kMajor;
    /// The byte of a cell of tensor memory at which a row's scales start.
    uint32_t firstScale;
  };

  Operand a, b;
  /// Both count the whole pair.
  uint32_t m, n;
  bool scalesArePowersOfTwo;
};

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_INSTRUCTIONDESCRIPTOR_H

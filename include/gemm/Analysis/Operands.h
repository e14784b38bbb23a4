//===- Operands.h - What an operand really reads ----------------*- C++ -*-===//

#ifndef GEMM_ANALYSIS_OPERANDS_H
#define GEMM_ANALYSIS_OPERANDS_H

#include "gemm/Analysis/Contraction.h"

namespace mlir::gemm {

Value skipWidening(Value value);

/// Whether `type` is a plain tensor, or a strided memref in global memory.
bool isDense(Type type);

/// Looks through the ops that rearrange or group `operand`, and those that
/// widen or scale it if `throughCasts`. A loop over experts is added to
/// `sizes`.
Source findSource(const Indexed &operand, ArrayRef<int> reductions,
                  bool throughCasts, SmallVectorImpl<int64_t> &sizes);

/// Whether the scales of `c`, if it has any, can wait for its partial sums.
bool canApplyScales(const Contraction &c);

/// Sets the `virtualSource` of each operand of `c` that a kernel can load
/// without computing it first.
void followVirtualOperands(Contraction &c);

/// Whether a `gemm.decode` can run the body of `op`, with the input `position`
/// as its quantised codes.
bool hasDecodableBody(linalg::GenericOp op, unsigned position);

/// How B is dequantised, if the K loop can do that.
std::optional<Decoding> matchDecoding(const Contraction &c);

/// Sets the groups of `c`, or reports why they are not supported.
LogicalResult matchGroups(Contraction &c);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_OPERANDS_H

//===- Operands.h - What an operand really reads ----------------*- C++ -*-===//

#ifndef GEMM_ANALYSIS_OPERANDS_H
#define GEMM_ANALYSIS_OPERANDS_H

#include "gemm/Analysis/Contraction.h"

namespace mlir::gemm {

Value skipWidening(Value value);
/// Whether `argument`, a byte in the body of a linalg op, is zero-extended.
bool isZeroExtended(Value argument);

/// Whether `op` only transposes, broadcasts or copies its one input, or, with
/// `throughCasts`, also widens it. A contraction can read through such an op.
bool onlyMovesElements(Operation *op, bool throughCasts);

/// Whether `type` is a plain tensor, or a strided memref in global memory.
bool isDense(Type type);

/// Finds the value behind `operand`, looking through ops that rearrange or
/// group it. With `throughCasts`, also looks through ops that widen or scale
/// it. If a new loop over experts is needed, its size is appended to `sizes`.
Source findSource(Source source, ArrayRef<int> reductions, bool throughCasts,
                  SmallVectorImpl<int64_t> &sizes);

/// Whether the scales of `c`, if it has any, can be applied to partial sums
/// instead of to the operands.
bool canApplyScales(const Contraction &c);

/// Whether the operands of `c` have 8-bit scales in a format that an MMA of the
/// chip takes. If so, replaces fp4 operands by their packed bytes.
bool matchMmaScales(Contraction &c);

/// Sets the `virtualSource` of each operand of `c` that a kernel can load
/// without computing it first.
void followVirtualOperands(Contraction &c);

/// Whether a `gemm.decode` can run the body of `op`, with the input `position`
/// as its quantised codes.
bool hasDecodableBody(linalg::GenericOp op, unsigned position);

/// Describes the dequantisation of B, if the kernel's K loop can perform it.
std::optional<Decoding> matchDecoding(const Contraction &c);

/// Sets the groups of `c`, or reports why they are not supported.
LogicalResult matchGroups(Contraction &c);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_OPERANDS_H

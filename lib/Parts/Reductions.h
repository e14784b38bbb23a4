//===- Reductions.h - Combining f32 terms -----------------------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_REDUCTIONS_H
#define GEMM_LIB_PARTS_REDUCTIONS_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// The term that changes no result of `kind`.
float getNeutralTerm(Reduction kind);
/// Combines two scalars, or two vectors element by element.
Value combineTerms(KernelBuilder &b, Reduction kind, Value x, Value y);
/// Combines `terms` as a tree, whose ops can be in flight together.
Value combineAll(KernelBuilder &b, Reduction kind, ArrayRef<Value> terms);
/// The `value` of the lane whose number differs from this one's in `mask`.
Value shuffleXor(KernelBuilder &b, Value value, int64_t mask);

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_REDUCTIONS_H

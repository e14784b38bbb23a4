//===- Utils.h - Small helpers for any IR -----------------------*- C++ -*-===//

#ifndef GEMM_IR_UTILS_H
#define GEMM_IR_UTILS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::gemm {

/// The ops of `block`, without its terminator.
SmallVector<Operation *> getBodyOps(Block *block);

/// Erases the ops in `root` that have no effect and no use.
void eraseDeadOps(RewriterBase &rewriter, Operation *root);

/// Whether `source` is among the values that `value` is computed from.
bool dependsOn(Value value, Value source);

/// Whether `op` writes to its operand `buffer`. Upstream says that a prefetch
/// does, only to keep it from being erased.
bool writesTo(Operation *op, Value buffer);

/// Moves the ops that compute `values` before `place`, if they follow it in its
/// block. Returns false if one of them has a region or a memory effect.
bool tryHoisting(ValueRange values, Operation *place);

/// Builds a constant of `type`, which is any number.
Value buildNumber(ImplicitLocOpBuilder &b, Type type, Attribute value);
/// Builds the zero of `type`, which is any number.
Value buildZero(ImplicitLocOpBuilder &b, Type type);

/// Whether the scalar `value` is computed, by pure scalar ops, from an element
/// of a tensor. The host would have to wait for the GPU to learn such a value.
bool comesFromDevice(Value value);

} // namespace mlir::gemm

#endif // GEMM_IR_UTILS_H

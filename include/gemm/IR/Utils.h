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

} // namespace mlir::gemm

#endif // GEMM_IR_UTILS_H

//===- Constants.h - Constant weights in another layout ---------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_CONSTANTS_H
#define GEMM_LIB_TRANSFORMS_CONSTANTS_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// The bytes of every element of the tensor `constant`, in order. Empty for a
/// splat, and for elements that are not whole bytes.
ArrayRef<char> getConstantBytes(Attribute constant);

/// If the buffer `view` is a static view of a constant tensor, copies it now,
/// so that no call has to. The copy is dense, and its rows are padded with
/// zeros to `columns` elements. Returns null for any other buffer.
Value copyIfConstant(KernelBuilder &host, Value view, int64_t columns);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_CONSTANTS_H

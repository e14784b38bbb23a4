//===- Generate.h - Tensors that are built element by element ---*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_GENERATE_H
#define GEMM_LIB_TRANSFORMS_GENERATE_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// Builds the value of one element from its indices.
using ElementFn = function_ref<Value(KernelBuilder &, SmallVector<Value>)>;

/// Builds a linalg.generic that produces a tensor of `type` and `sizes`.
Value generate(KernelBuilder &b, RankedTensorType type, ArrayRef<Value> sizes,
               ElementFn element);

/// The same for a tensor of `elementType`, whose constant sizes are static.
Value generateAs(KernelBuilder &b, Type elementType, ArrayRef<Value> sizes,
                 ElementFn element);

/// Reads `tensor` at `at`, but with `index` along `dimension`.
Value extractAlong(KernelBuilder &b, Value tensor, SmallVector<Value> at,
                   int64_t dimension, Value index);

/// Converts a float, or a tensor of floats, to `elementType`.
Value convertFloats(KernelBuilder &b, Value value, Type elementType);

/// Builds a binary search for the first index in [from, to) that passes `test`,
/// which all later indices must pass too. The result is `to` if there is none.
Int findFirst(KernelBuilder &b, Value from, Value to,
              function_ref<Value(Int)> test);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_GENERATE_H

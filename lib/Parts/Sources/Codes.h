//===- Codes.h - Converts pairs of quantised weights ------------*- C++ -*-===//
//
// With few rows, a kernel's speed is that of these instructions. So they work
// on both halves of a register at once, and avoid the slow integer conversions.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_PARTS_SOURCES_CODES_H
#define GEMM_LIB_PARTS_SOURCES_CODES_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

inline VectorType pairOf(Type element) { return VectorType::get(2, element); }

/// The codes of two weights that are adjacent along k.
struct Codes {
  /// A vector of two 8-bit codes, or an i32 with a 4-bit code at the low end of
  /// each half.
  Value pair;
  /// The type of one code.
  Type type;
  /// If it takes fewer instructions: `pair` with each code four bits higher.
  Value raised = {};
};

/// Each of these returns a vector of two `type`s.
Value convertIntegers(KernelBuilder &b, Codes codes, bool isSigned, Type type);
Value widenFloats(KernelBuilder &b, Codes codes, Type type);

/// Widens an f8E8M0FNU to a pair of bf16.
Value widenPower(KernelBuilder &b, Value scale);

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_SOURCES_CODES_H

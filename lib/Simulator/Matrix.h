//===- Matrix.h - MMA operands in shared memory -----------------*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_MATRIX_H
#define GEMM_LIB_SIMULATOR_MATRIX_H

#include "Element.h"
#include "Machine.h"

namespace mlir::gemm::sim {

/// Every asynchronous MMA is this many bytes deep.
constexpr size_t kDepthBytes = 32;

inline size_t getDepth(Element type) { return 8 * kDepthBytes / getBits(type); }

/// A matrix in shared memory, as a descriptor gives it: see "Matrix Descriptor
/// Format" and "Shared memory descriptor" in the PTX manual.
class SharedMatrix {
public:
  static SharedMatrix forWgmma(Origin origin, uint64_t descriptor);
  static SharedMatrix forTcgen05(Origin origin, uint64_t descriptor);

  /// The address of the 16 bytes that start at `byte` of a row. The rows of a
  /// K-major matrix run along k, and the others along m or n.
  uint32_t locate(uint32_t row, uint32_t byte, bool kMajor) const;

  /// Decodes `size` elements along m or n by the whole depth of one MMA.
  /// Element (mn, k) goes to `to[mn * mnStep + k * kStep]`.
  void read(Block &block, const Access &access, const Clock &clock,
            Element type, size_t size, bool kMajor, float *to, size_t mnStep,
            size_t kStep) const;

private:
  SharedMatrix(uint64_t descriptor, uint32_t span);

  uint32_t start, leading, stride;
  /// The swizzle's span, or 16 for none.
  uint32_t span;
};

/// `sums += a * b` on row-major matrices. If `type` is an integer type, then
/// `sums` holds the bits of i32 values.
void addProduct(Element type, const float *a, const float *b, float *sums,
                size_t m, size_t n);

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_MATRIX_H

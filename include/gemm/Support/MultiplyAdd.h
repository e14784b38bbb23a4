//===- MultiplyAdd.h - A small matrix product on the CPU --------*- C++ -*-===//

#ifndef GEMM_SUPPORT_MULTIPLYADD_H
#define GEMM_SUPPORT_MULTIPLYADD_H

#include <cstddef>

namespace mlir::gemm {

/// `c += a * b` on dense row-major matrices of m x k, k x n and m x n, where
/// `m` and `n` are multiples of 8.
void multiplyAdd(const float *a, const float *b, float *c, size_t m, size_t n,
                 size_t k);

} // namespace mlir::gemm

#endif // GEMM_SUPPORT_MULTIPLYADD_H

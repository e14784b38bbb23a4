//===- MultiplyAdd.cpp - A small matrix product on the CPU ----------------===//

#include "gemm/Support/MultiplyAdd.h"
#include <array>
#include <cstring>

constexpr size_t kBlock = 8;
using Row = float __attribute__((vector_size(kBlock * sizeof(float))));

/// Computes an 8x8 block of `c`, with its accumulators in registers.
#ifdef __x86_64__
__attribute__((target_clones("fma", "default")))
#endif
static void multiplyBlock(const float *a, const float *b, float *c, size_t n,
                          size_t k) {
  std::array<Row, kBlock> sums;
#pragma GCC unroll 8
  for (size_t i = 0; i < kBlock; ++i)
    std::memcpy(&sums[i], c + i * n, sizeof(Row));
  for (size_t step = 0; step < k; ++step) {
    Row right;
    std::memcpy(&right, b + step * n, sizeof(Row));
#pragma GCC unroll 8
    for (size_t i = 0; i < kBlock; ++i)
      sums[i] += a[i * k + step] * right;
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < kBlock; ++i)
    std::memcpy(c + i * n, &sums[i], sizeof(Row));
}

void mlir::gemm::multiplyAdd(const float *a, const float *b, float *c, size_t m,
                             size_t n, size_t k) {
  for (size_t row = 0; row < m; row += kBlock)
    for (size_t column = 0; column < n; column += kBlock)
      multiplyBlock(a + row * k, b + column, c + row * n + column, n, k);
}

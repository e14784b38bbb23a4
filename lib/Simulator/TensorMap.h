//===- TensorMap.h - The simulator's form of a tensor map -------*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_TENSORMAP_H
#define GEMM_LIB_SIMULATOR_TENSORMAP_H

#include <array>
#include <cstdint>

namespace mlir::gemm::sim {

/// What the stand-in driver writes to a CUtensorMap. Dimension 0 is innermost.
struct TensorMap {
  static constexpr uint32_t kMagic = 0x746d6170;
  static constexpr unsigned kMaxRank = 5;

  uint32_t magic;
  uint8_t rank, elementBytes;
  /// The swizzle's span, or 16 for none.
  uint8_t span;
  uint64_t base;
  std::array<int64_t, kMaxRank> sizes, strideBytes;
  std::array<uint16_t, kMaxRank> box;
};
static_assert(sizeof(TensorMap) <= 128);

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_TENSORMAP_H

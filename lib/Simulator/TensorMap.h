//===- TensorMap.h - The simulator's form of a tensor map -------*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_TENSORMAP_H
#define GEMM_LIB_SIMULATOR_TENSORMAP_H

#include <array>
#include <cstdint>
#include <cuda.h>

namespace mlir::gemm::sim {

/// What the stand-in driver writes to a CUtensorMap. Dimension 0 is innermost.
struct TensorMap {
  static constexpr uint32_t kMagic = 0x746d6170;
  static constexpr unsigned kMaxRank = 5;

  /// Bit 85 of a map says that the tensor spans at least `kLargeBytes`. The
  /// stand-in always sets it, as drivers can, so a runtime must clear it.
  static constexpr uint8_t kLargeBit = 1 << 5;
  static constexpr int64_t kLargeBytes = 128 << 10;

  uint64_t base;
  uint8_t rank, elementBits, flags;
  /// The swizzle's span, or 16 for none.
  uint8_t span;
  uint32_t magic;
  std::array<int64_t, kMaxRank> sizes, strideBytes;
  /// The box's sizes. In im2col mode these are the channels and the pixels.
  std::array<uint16_t, kMaxRank> box;
  bool isIm2col, roundsToTf32;
  /// In im2col mode: the stride and both corners of each spatial dimension.
  std::array<uint8_t, 3> steps;
  std::array<int16_t, 3> lower, upper;
};
static_assert(sizeof(TensorMap) <= 128);

/// Stand-ins for cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col. Each
/// returns an error message, or null on success.
const char *encodeTiled(CUtensorMap *out, CUtensorMapDataType type,
                        cuuint32_t rank, void *base, const cuuint64_t *sizes,
                        const cuuint64_t *strides, const cuuint32_t *box,
                        const cuuint32_t *steps,
                        CUtensorMapInterleave interleave,
                        CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                        CUtensorMapFloatOOBfill fill);
const char *encodeIm2col(CUtensorMap *out, CUtensorMapDataType type,
                         cuuint32_t rank, void *base, const cuuint64_t *sizes,
                         const cuuint64_t *strides, const int *lower,
                         const int *upper, cuuint32_t channels,
                         cuuint32_t pixels, const cuuint32_t *steps,
                         CUtensorMapInterleave interleave,
                         CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                         CUtensorMapFloatOOBfill fill);

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_TENSORMAP_H

//===- TensorMap.cpp - The driver's rules for tensor maps -----------------===//

#include "TensorMap.h"
#include <algorithm>
#include <cstring>

using namespace mlir::gemm;
using sim::TensorMap;

/// CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B, which headers before CUDA 12.8 lack.
constexpr int kPackedNibbles = 13;

static uint8_t getElementBits(int type) {
  switch (type) {
  case kPackedNibbles:
    return 4;
  case CU_TENSOR_MAP_DATA_TYPE_UINT8:
    return 8;
  case CU_TENSOR_MAP_DATA_TYPE_UINT16:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
  case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
    return 16;
  case CU_TENSOR_MAP_DATA_TYPE_UINT32:
  case CU_TENSOR_MAP_DATA_TYPE_INT32:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
  case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32:
    return 32;
  case CU_TENSOR_MAP_DATA_TYPE_UINT64:
    return 64;
  default:
    return 0;
  }
}

/// Validates and fills the fields that tiled and im2col maps share. `width` is
/// the number of elements in a row of the box. Returns an error message or
/// null.
static const char *describe(TensorMap &map, const CUtensorMap *out,
                            CUtensorMapDataType type, cuuint32_t rank,
                            void *base, const cuuint64_t *sizes,
                            const cuuint64_t *strides, cuuint32_t width,
                            bool isPlain, CUtensorMapSwizzle swizzle) {
  map.magic = TensorMap::kMagic;
  map.flags = TensorMap::kLargeBit;
  map.elementBits = getElementBits(type);
  map.roundsToTf32 = type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  map.base = reinterpret_cast<uint64_t>(base);
  if (rank < 1 || rank > TensorMap::kMaxRank)
    return "the rank must be 1 to 5";
  if (reinterpret_cast<uint64_t>(out) % 64 != 0 || map.base % 16 != 0)
    return "the map must be aligned to 64 bytes, and the tensor to 16";
  if (map.elementBits == 0 || !isPlain || swizzle > CU_TENSOR_MAP_SWIZZLE_128B)
    return "the simulator does not model this kind of tensor map";
  map.rank = rank;
  map.span = 16 << swizzle;
  for (unsigned i = 0; i < rank; ++i) {
    if (sizes[i] < 1 || sizes[i] > uint64_t(1) << 32)
      return "a size must be 1 to 2^32";
    if (i > 0 && (strides[i - 1] % 16 != 0 || strides[i - 1] >> 40))
      return "a stride must be a multiple of 16 under 2^40";
    map.sizes[i] = static_cast<int64_t>(sizes[i]);
    map.strideBytes[i] = i > 0 ? static_cast<int64_t>(strides[i - 1]) : 0;
  }
  unsigned rowBytes = width * map.elementBits / 8;
  if (rowBytes % 16 != 0 || (map.span > 16 && rowBytes > map.span))
    return "a row of the box must be a multiple of 16 bytes, within the "
           "swizzle";
  return nullptr;
}

static bool isPlain(CUtensorMapInterleave interleave,
                    CUtensorMapFloatOOBfill fill) {
  return interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&
         fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
}

const char *sim::encodeTiled(CUtensorMap *out, CUtensorMapDataType type,
                             cuuint32_t rank, void *base,
                             const cuuint64_t *sizes, const cuuint64_t *strides,
                             const cuuint32_t *box, const cuuint32_t *steps,
                             CUtensorMapInterleave interleave,
                             CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                             CUtensorMapFloatOOBfill fill) {
  TensorMap map{};
  bool isDense = std::all_of(steps, steps + rank,
                             [](cuuint32_t step) { return step == 1; });
  if (const char *problem =
          describe(map, out, type, rank, base, sizes, strides, box[0],
                   isDense && isPlain(interleave, fill), swizzle))
    return problem;
  for (unsigned i = 0; i < rank; ++i) {
    if (box[i] < 1 || box[i] > 256)
      return "a side of the box must be 1 to 256";
    map.box[i] = box[i];
  }
  std::memcpy(out, &map, sizeof(map));
  return nullptr;
}

const char *
sim::encodeIm2col(CUtensorMap *out, CUtensorMapDataType type, cuuint32_t rank,
                  void *base, const cuuint64_t *sizes,
                  const cuuint64_t *strides, const int *lower, const int *upper,
                  cuuint32_t channels, cuuint32_t pixels,
                  const cuuint32_t *steps, CUtensorMapInterleave interleave,
                  CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                  CUtensorMapFloatOOBfill fill) {
  if (rank < 3 || channels < 1 || channels > 256 || pixels < 1 || pixels > 1024)
    return "im2col takes a rank of 3 to 5, 256 channels and 1024 pixels";
  TensorMap map{};
  bool isDense = steps[0] == 1 && steps[rank - 1] == 1;
  if (const char *problem =
          describe(map, out, type, rank, base, sizes, strides, channels,
                   isDense && isPlain(interleave, fill), swizzle))
    return problem;
  int limit = std::array{32768, 128, 16}[rank - 3];
  for (unsigned i = 0; i + 2 < rank; ++i) {
    if (std::min(lower[i], upper[i]) < -limit ||
        std::max(lower[i], upper[i]) >= limit ||
        map.sizes[i + 1] + upper[i] <= lower[i])
      return "the corners must fit their bits, and leave some pixels";
    if (steps[i + 1] < 1 || steps[i + 1] > 8)
      return "a step must be 1 to 8";
    map.lower[i] = static_cast<int16_t>(lower[i]);
    map.upper[i] = static_cast<int16_t>(upper[i]);
    map.steps[i] = steps[i + 1];
  }
  map.isIm2col = true;
  map.box = {static_cast<uint16_t>(channels), static_cast<uint16_t>(pixels), 1,
             1, 1};
  std::memcpy(out, &map, sizeof(map));
  return nullptr;
}

//===- TensorMaps.c - Encodes tensor maps ---------------------------------===//

#include "Call.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANK = 5, TMA_ALIGNMENT = 16 };

/// TMA only moves bits, except when it rounds to tf32, so the element's width
/// is enough to choose the type.
static CUtensorMapDataType getDataType(int32_t elementBytes) {
  switch (elementBytes) {
  case GEMMRT_TF32:
    return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  case 1:
    return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  case 2:
    return CU_TENSOR_MAP_DATA_TYPE_UINT16;
  case 4:
    return CU_TENSOR_MAP_DATA_TYPE_UINT32;
  default:
    return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  }
}

struct Extent {
  cuuint64_t sizes[MAX_RANK], strides[MAX_RANK];
  cuuint32_t steps[MAX_RANK];
};

/// Validates `layout` and fills `extent`. Returns 0 if there is nothing to
/// encode: on failure, in a dry run, or for an empty tensor, which the driver
/// would refuse and whose map no kernel reads.
static int readExtent(struct Extent *extent, void *map, void *base,
                      int32_t elementBytes, int32_t rank,
                      const int64_t *layout) {
  if (gemmrtIsDryRun() || !gemmrtGetDriver())
    return 0;
  memset(map, 0, sizeof(CUtensorMap));
  for (int i = 0; i < rank; ++i)
    if (layout[i] == 0)
      return 0;

  gemmrtRequire(layout[0] == 1 || layout[rank] == 1,
                "the rows of a buffer are not contiguous");
  for (int i = 0; i < rank; ++i) {
    // The stride of a dimension of size 1 is never used, and may be anything.
    int64_t stride =
        layout[i] == 1 ? TMA_ALIGNMENT : layout[rank + i] * abs(elementBytes);
    if (i > 0 && (stride <= 0 || stride % TMA_ALIGNMENT != 0))
      gemmrtFail(GEMMRT_INVALID_ARGUMENT,
                 "the rows of a buffer are %" PRId64
                 " bytes apart, but TMA needs a positive multiple of 16",
                 stride);
    extent->sizes[i] = layout[i];
    extent->strides[i] = stride;
    extent->steps[i] = 1;
  }
  gemmrtRequire((uintptr_t)base % TMA_ALIGNMENT == 0,
                "a buffer does not start at a multiple of 16 bytes");
  return !gemmrtHasFailed();
}

/// Bit 85 of a map says that its tensor spans at least 128 KiB. NVIDIA's
/// release notes warn that drivers can set it for a smaller tensor that is not
/// dense, which makes Blackwell fault now and then. Hopper ignores the bit.
static void markIfSmall(void *map, const struct Extent *extent,
                        int32_t elementBytes, int32_t rank) {
  uint64_t bytes = extent->sizes[0] * abs(elementBytes);
  for (int i = 1; i < rank; ++i)
    bytes += (extent->sizes[i] - 1) * extent->strides[i];
  if (bytes < 128 << 10)
    ((uint64_t *)map)[1] &= ~(UINT64_C(1) << 21);
}

void gemmrtEncodeTensorMap(void *map, void *base, int32_t elementBytes,
                           int32_t rank, const int64_t *layout, int32_t swizzle,
                           int32_t promotion) {
  struct Extent extent;
  if (!readExtent(&extent, map, base, elementBytes, rank, layout))
    return;
  cuuint32_t box[MAX_RANK];
  for (int i = 0; i < rank; ++i)
    box[i] = layout[2 * rank + i];
  gemmrtCheck(gemmrtGetLoadedDriver()->cuTensorMapEncodeTiled(
                  map, getDataType(elementBytes), rank, base, extent.sizes,
                  extent.strides + 1, box, extent.steps,
                  CU_TENSOR_MAP_INTERLEAVE_NONE, (CUtensorMapSwizzle)swizzle,
                  (CUtensorMapL2promotion)promotion,
                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
              "encoding a tensor map");
  markIfSmall(map, &extent, elementBytes, rank);
}

void gemmrtEncodeIm2colMap(void *map, void *base, int32_t elementBytes,
                           int32_t rank, const int64_t *layout, int32_t swizzle,
                           int32_t promotion) {
  struct Extent extent;
  if (!readExtent(&extent, map, base, elementBytes, rank, layout))
    return;
  int spatial = rank - 2, lower[MAX_RANK], upper[MAX_RANK];
  const int64_t *box = layout + rank + rank, *outputs = box + 2,
                *steps = outputs + spatial, *pads = steps + spatial;
  for (int i = 0; i < spatial; ++i) {
    if (outputs[i] == 0)
      return;
    // The lower corner is where the first filter window starts, relative to the
    // image's first pixel. The upper corner is where the last window starts,
    // relative to the last pixel.
    int64_t last = (outputs[i] - 1) * steps[i] - pads[i] - (layout[i + 1] - 1);
    gemmrtRequire(last >= -(1 << (16 / spatial - 1)),
                  "the result leaves more of the image unread than TMA allows");
    lower[i] = (int)-pads[i];
    upper[i] = (int)last;
    extent.steps[i + 1] = steps[i];
  }
  if (!gemmrtHasFailed())
    gemmrtCheck(gemmrtGetLoadedDriver()->cuTensorMapEncodeIm2col(
                    map, getDataType(elementBytes), rank, base, extent.sizes,
                    extent.strides + 1, lower, upper, box[0], box[1],
                    extent.steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                    (CUtensorMapSwizzle)swizzle,
                    (CUtensorMapL2promotion)promotion,
                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                "encoding an im2col tensor map");
  markIfSmall(map, &extent, elementBytes, rank);
}

//===- Memory.c - Temporaries and tensor maps -----------------------------===//

#include "Call.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_RANK = 5, TMA_ALIGNMENT = 16 };

void *gemmrtAllocate(int64_t bytes) {
  const struct GemmrtDriver *driver = gemmrtGetDriver();
  CUdeviceptr address = 0;
  if (driver && bytes > 0)
    gemmrtCheck(driver->cuMemAllocAsync(&address, bytes, gemmrtGetStream()),
                "allocating a temporary");
  return (void *)address;
}

void gemmrtFree(void *pointer) {
  // This must happen even if the call has failed since the allocation.
  if (pointer)
    gemmrtCheck(gemmrtGetLoadedDriver()->cuMemFreeAsync((CUdeviceptr)pointer,
                                                        gemmrtGetStream()),
                "freeing a temporary");
}

/// TMA only moves bits, so the width of an element is all that matters.
static CUtensorMapDataType getDataType(int32_t elementBytes) {
  switch (elementBytes) {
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

void gemmrtEncodeTensorMap(void *map, void *base, int32_t elementBytes,
                           int32_t rank, const int64_t *layout, int32_t swizzle,
                           int32_t promotion) {
  const struct GemmrtDriver *driver = gemmrtGetDriver();
  if (!driver)
    return;
  // The driver refuses an empty tensor, but no kernel will read its map.
  memset(map, 0, sizeof(CUtensorMap));
  for (int i = 0; i < rank; ++i)
    if (layout[i] == 0)
      return;

  cuuint64_t sizes[MAX_RANK], strides[MAX_RANK];
  cuuint32_t box[MAX_RANK], steps[MAX_RANK];
  for (int i = 0; i < rank; ++i) {
    sizes[i] = layout[i];
    box[i] = layout[2 * rank + i];
    steps[i] = 1;
    // The stride of a dimension of size 1 is never used, and may be anything.
    int64_t stride =
        sizes[i] == 1 ? TMA_ALIGNMENT : layout[rank + i] * elementBytes;
    if (i > 0 && (stride <= 0 || stride % TMA_ALIGNMENT != 0))
      gemmrtFail(GEMMRT_INVALID_ARGUMENT,
                 "the rows of a buffer are %" PRId64 " bytes apart, but TMA "
                 "needs a positive multiple of 16",
                 stride);
    strides[i] = stride;
  }
  gemmrtRequire((uintptr_t)base % TMA_ALIGNMENT == 0,
                "a buffer does not start at a multiple of 16 bytes");
  if (!gemmrtHasFailed())
    gemmrtCheck(driver->cuTensorMapEncodeTiled(
                    map, getDataType(elementBytes), rank, base, sizes,
                    strides + 1, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                    (CUtensorMapSwizzle)swizzle,
                    (CUtensorMapL2promotion)promotion,
                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                "encoding a tensor map");
}

//===- Memory.c - Temporaries, constants and tensor maps ------------------===//

#include "Records.h"
#include "gemm-c/Gemm.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_RANK = 5, TMA_ALIGNMENT = 16 };

/// The default pool gives its memory back at every synchronisation, and mapping
/// it again takes longer than most GEMMs. This one keeps what it has had.
static int createPool(const struct GemmrtDriver *driver, const void *how,
                      union Resource *resource) {
  CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                               .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
  cuuint64_t keep = UINT64_MAX;
  return gemmrtCheck(driver->cuCtxGetDevice(&properties.location.id),
                     "finding the GPU") &&
         gemmrtCheck(driver->cuMemPoolCreate(&resource->pool, &properties),
                     "creating a memory pool") &&
         gemmrtCheck(
             driver->cuMemPoolSetAttribute(
                 resource->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep),
             "setting up the memory pool");
}

static _Thread_local const GemmAllocator *allocator;

void gemmrtSetAllocator(const GemmAllocator *replacement) {
  allocator = replacement;
}

static void *allocateFromCaller(int64_t bytes) {
  if (bytes <= 0 || gemmrtHasFailed())
    return NULL;
  void *pointer = allocator->allocate(allocator->context, bytes);
  if (!pointer)
    gemmrtFail(GEMMRT_DRIVER_ERROR,
               "the allocator has no room for a temporary of %" PRId64 " bytes",
               bytes);
  return pointer;
}

void *gemmrtAllocate(int64_t bytes) {
  if (allocator)
    return allocateFromCaller(bytes);
  static void *pools;
  const union Resource *own =
      bytes > 0 ? gemmrtGetResource(&pools, NULL, createPool, NULL) : NULL;
  CUdeviceptr address = 0;
  if (own)
    gemmrtCheck(gemmrtGetLoadedDriver()->cuMemAllocFromPoolAsync(
                    &address, bytes, own->pool, gemmrtGetStream()),
                "allocating a temporary");
  return (void *)address;
}

struct Constant {
  const void *data;
  int64_t bytes;
};

/// Waits for a stream of its own, so that every stream may use the copy.
static int upload(const struct GemmrtDriver *driver, const void *how,
                  union Resource *resource) {
  const struct Constant *constant = how;
  const char *action = "uploading a constant";
  CUstream stream = NULL;
  if (!gemmrtCheck(driver->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING),
                   action))
    return 0;
  int done =
      gemmrtCheck(driver->cuMemAlloc(&resource->constant, constant->bytes),
                  action) &&
      gemmrtCheck(driver->cuMemcpyHtoDAsync(resource->constant, constant->data,
                                            constant->bytes, stream),
                  action) &&
      gemmrtCheck(driver->cuStreamSynchronize(stream), action);
  driver->cuStreamDestroy(stream);
  return done;
}

void *gemmrtGetConstant(struct GemmrtModule *module, const void *data,
                        int64_t bytes) {
  struct Constant constant = {data, bytes};
  const union Resource *copy =
      bytes > 0 ? gemmrtGetResource(&module->loaded, data, upload, &constant)
                : NULL;
  return copy ? (void *)copy->constant : NULL;
}

void gemmrtFree(void *pointer) {
  // This must happen even if the call has failed since the allocation.
  if (pointer && allocator)
    allocator->free(allocator->context, pointer);
  else if (pointer)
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
  gemmrtRequire(layout[0] == 1 || layout[rank] == 1,
                "the rows of a buffer are not contiguous");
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

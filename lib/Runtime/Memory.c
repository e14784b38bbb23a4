//===- Memory.c - Temporaries and constants -------------------------------===//

#include "Records.h"
#include "gemm-c/Gemm.h"

#include <inttypes.h>
#include <string.h>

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

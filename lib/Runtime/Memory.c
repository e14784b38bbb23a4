//===- Memory.c - Temporaries and constants -------------------------------===//

#include "Records.h"
#include "gemm-c/Gemm.h"

#include <inttypes.h>
#include <string.h>

/// CUDA's default pool releases all its memory at every synchronisation, and
/// mapping it again takes longer than most GEMMs. Our pool keeps this many
/// bytes.
enum { KEPT_BYTES = 512 << 20 };

static int createPool(const struct GemmrtDriver *driver, const void *how,
                      union Resource *resource) {
  CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                               .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
  cuuint64_t keep = KEPT_BYTES;
  return gemmrtCheck(driver->cuCtxGetDevice(&properties.location.id),
                     "finding the GPU") &&
         gemmrtCheck(driver->cuMemPoolCreate(&resource->pool, &properties),
                     "creating a memory pool") &&
         gemmrtCheck(
             driver->cuMemPoolSetAttribute(
                 resource->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep),
             "setting up the memory pool");
}

static void destroyPool(const struct GemmrtDriver *driver,
                        union Resource resource) {
  driver->cuMemPoolDestroy(resource.pool);
}

static const struct ResourceKind poolKind = {createPool, destroyPool};
/// A dummy module that owns each context's memory pool, which all real modules
/// share.
static struct GemmrtModule pools;

void gemmrtTrimPool(const struct GemmrtDriver *driver) {
  union Resource own;
  if (gemmrtFindResource(driver, &pools, NULL, &own))
    driver->cuMemPoolTrimTo(own.pool, 0);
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
  union Resource own;
  CUdeviceptr address = 0;
  if (bytes > 0 && gemmrtGetResource(&pools, NULL, &poolKind, NULL, &own))
    gemmrtCheck(gemmrtGetLoadedDriver()->cuMemAllocFromPoolAsync(
                    &address, bytes, own.pool, gemmrtGetStream()),
                "allocating a temporary");
  return (void *)address;
}

struct Constant {
  const void *data;
  int64_t bytes;
};

/// Copies a constant to the device on a private stream and waits for the copy,
/// so that any stream may then read it.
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
  if (!done && resource->constant)
    driver->cuMemFree(resource->constant);
  return done;
}

static void freeConstant(const struct GemmrtDriver *driver,
                         union Resource resource) {
  driver->cuMemFree(resource.constant);
}

void *gemmrtGetConstant(struct GemmrtModule *module, const void *data,
                        int64_t bytes) {
  static const struct ResourceKind kind = {upload, freeConstant};
  struct Constant constant = {data, bytes};
  union Resource copy;
  return bytes > 0 && gemmrtGetResource(module, data, &kind, &constant, &copy)
             ? (void *)copy.constant
             : NULL;
}

void gemmrtFree(void *pointer) {
  // Free the buffer even if the call has failed since it was allocated.
  if (pointer && allocator)
    allocator->free(allocator->context, pointer);
  else if (pointer)
    gemmrtCheck(gemmrtGetLoadedDriver()->cuMemFreeAsync((CUdeviceptr)pointer,
                                                        gemmrtGetStream()),
                "freeing a temporary");
}

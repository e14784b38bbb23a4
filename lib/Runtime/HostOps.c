//===- HostOps.c - The GPU dialect's host ops -----------------------------===//

#include "Call.h"

#include <string.h>

/// Returns the driver, but fails in a dry run. The CPU may use the results of
/// the ops in this file, so a dry run cannot skip them as it skips launches.
static const struct GemmrtDriver *getDriver(void) {
  gemmrtRequire(!gemmrtIsDryRun(),
                "a function that manages memory itself has no workspace");
  return gemmrtGetDriver();
}

void gemmrtSynchronize(void) {
  const struct GemmrtDriver *driver = gemmrtGetDriver();
  if (driver && !gemmrtIsDryRun())
    gemmrtCheck(driver->cuStreamSynchronize(gemmrtGetStream()),
                "running the kernels");
}

void *gemmrtAllocateNow(int64_t bytes, int32_t shared) {
  const struct GemmrtDriver *driver = getDriver();
  CUdeviceptr address = 0;
  if (driver && bytes > 0)
    gemmrtCheck(shared ? driver->cuMemAllocManaged(&address, bytes,
                                                   CU_MEM_ATTACH_GLOBAL)
                       : driver->cuMemAlloc(&address, bytes),
                "allocating a buffer");
  return (void *)address;
}

void gemmrtFreeNow(void *pointer) {
  gemmrtSynchronize();
  if (pointer && gemmrtGetLoadedDriver())
    gemmrtCheck(gemmrtGetLoadedDriver()->cuMemFree((CUdeviceptr)pointer),
                "freeing a buffer");
}

void gemmrtCopy(void *to, const void *from, int64_t bytes) {
  const struct GemmrtDriver *driver = getDriver();
  if (driver && bytes > 0)
    gemmrtCheck(driver->cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes,
                                      gemmrtGetStream()),
                "copying a buffer");
}

void gemmrtRead(void *to, const void *from, int64_t bytes) {
  memset(to, 1, bytes);
  gemmrtCopy(to, from, bytes);
  gemmrtSynchronize();
}

void gemmrtFill(void *to, int64_t bits, int32_t elementBytes, int64_t count) {
  const struct GemmrtDriver *driver = getDriver();
  if (!driver || count == 0)
    return;
  CUdeviceptr address = (CUdeviceptr)to;
  CUstream stream = gemmrtGetStream();
  gemmrtCheck(elementBytes == 1
                  ? driver->cuMemsetD8Async(address, bits, count, stream)
              : elementBytes == 2
                  ? driver->cuMemsetD16Async(address, bits, count, stream)
                  : driver->cuMemsetD32Async(address, bits, count, stream),
              "filling a buffer");
}

void gemmrtPin(int64_t rank, const int64_t *descriptor, int64_t elementBytes,
               int32_t opens) {
  // A memref descriptor holds two pointers, the offset, the sizes and the
  // strides.
  const int64_t *sizes = descriptor + 3, *strides = sizes + rank;
  char *first = (char *)descriptor[1] + descriptor[2] * elementBytes;
  int64_t span = 1;
  for (int64_t i = 0; i < rank; ++i) {
    if (sizes[i] == 0)
      return;
    span += (sizes[i] - 1) * strides[i];
  }
  const struct GemmrtDriver *driver = getDriver();
  if (driver)
    gemmrtCheck(opens ? driver->cuMemHostRegister(first, span * elementBytes, 0)
                      : driver->cuMemHostUnregister(first),
                "registering host memory");
}

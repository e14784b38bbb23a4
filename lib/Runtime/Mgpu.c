//===- Mgpu.c - A stand-in for MLIR's CUDA runtime ------------------------===//
//
// These are the functions that upstream's lowering of the GPU dialect calls,
// apart from those for cuSPARSE.
//
//===----------------------------------------------------------------------===//

#include "Mgpu.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

void mgpuReport(const char *function) {
  if (gemmrtEnd() != GEMMRT_SUCCESS)
    fprintf(stderr, "error: %s: %s\n", function, gemmrtLastError());
}

/// Runs `statement` as one call of the runtime on `stream`.
#define ON_STREAM(stream, statement)                                           \
  do {                                                                         \
    gemmrtBegin(stream);                                                       \
    statement;                                                                 \
    mgpuReport(__func__);                                                      \
  } while (0)

/// Calls a function of the driver, if there is a driver.
#define CALL(name, ...)                                                        \
  ON_STREAM(NULL, const struct GemmrtDriver *driver = gemmrtGetDriver();       \
            if (driver) gemmrtCheck(driver->name(__VA_ARGS__), #name))

// Modules and launches

static atomic_int loadedModules;

EXPORT CUmodule mgpuModuleLoad(const void *image, size_t size) {
  CUmodule module = NULL;
  CALL(cuModuleLoadData, &module, image);
  loadedModules += module != NULL;
  return module;
}

/// The driver recognises PTX by itself. `level` is ignored, so the driver uses
/// its highest optimisation level.
EXPORT CUmodule mgpuModuleLoadJIT(const void *ptx, int32_t level) {
  return mgpuModuleLoad(ptx, 0);
}

/// Runs at process exit, when the driver may have shut down, so errors are
/// ignored.
EXPORT void mgpuModuleUnload(CUmodule module) {
  if (!module || !gemmrtGetLoadedDriver())
    return;
  gemmrtGetLoadedDriver()->cuModuleUnload(module);
  if (--loadedModules == 0)
    mgpuFreeTensorMaps(NULL);
}

EXPORT CUfunction mgpuModuleGetFunction(CUmodule module, const char *name) {
  CUfunction function = NULL;
  CALL(cuModuleGetFunction, &function, module, name);
  return function;
}

EXPORT void mgpuLaunchClusterKernel(CUfunction function, int64_t clusterX,
                                    int64_t clusterY, int64_t clusterZ,
                                    int64_t gridX, int64_t gridY, int64_t gridZ,
                                    int64_t blockX, int64_t blockY,
                                    int64_t blockZ, int32_t sharedBytes,
                                    CUstream stream, void **arguments,
                                    void **extra) {
  int64_t shape[] = {gridX,  gridY,    gridZ,    blockX,   blockY,
                     blockZ, clusterX, clusterY, clusterZ, sharedBytes};
  ON_STREAM(stream, gemmrtLaunchFunction(function, shape, arguments));
}

EXPORT void mgpuLaunchKernel(CUfunction function, int64_t gridX, int64_t gridY,
                             int64_t gridZ, int64_t blockX, int64_t blockY,
                             int64_t blockZ, int32_t sharedBytes,
                             CUstream stream, void **arguments, void **extra,
                             size_t argumentCount) {
  mgpuLaunchClusterKernel(function, 1, 1, 1, gridX, gridY, gridZ, blockX,
                          blockY, blockZ, sharedBytes, stream, arguments,
                          extra);
}

EXPORT void mgpuSetDefaultDevice(int32_t ordinal) {
  CUdevice device = 0;
  CUcontext context = NULL;
  CALL(cuDeviceGet, &device, ordinal);
  CALL(cuDevicePrimaryCtxRetain, &context, device);
  CALL(cuCtxSetCurrent, context);
}

// Streams and events

EXPORT CUstream mgpuStreamCreate(void) {
  CUstream stream = NULL;
  CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

EXPORT void mgpuStreamDestroy(CUstream stream) {
  CALL(cuStreamDestroy, stream);
}

EXPORT void mgpuStreamSynchronize(CUstream stream) {
  CALL(cuStreamSynchronize, stream);
}

EXPORT void mgpuStreamWaitEvent(CUstream stream, CUevent event) {
  CALL(cuStreamWaitEvent, stream, event, 0);
}

EXPORT CUevent mgpuEventCreate(void) {
  CUevent event = NULL;
  CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  return event;
}

EXPORT void mgpuEventDestroy(CUevent event) { CALL(cuEventDestroy, event); }

EXPORT void mgpuEventSynchronize(CUevent event) {
  CALL(cuEventSynchronize, event);
}

EXPORT void mgpuEventRecord(CUevent event, CUstream stream) {
  CALL(cuEventRecord, event, stream);
}

// Memory

EXPORT void *mgpuMemAlloc(int64_t bytes, CUstream stream, bool isShared) {
  void *pointer = NULL;
  ON_STREAM(stream, pointer = gemmrtAllocateNow(bytes, isShared));
  return pointer;
}

EXPORT void mgpuMemFree(void *pointer, CUstream stream) {
  ON_STREAM(stream, gemmrtFreeNow(pointer));
  if (pointer)
    mgpuFreeTensorMaps(pointer);
}

EXPORT void mgpuMemcpy(void *to, const void *from, int64_t bytes,
                       CUstream stream) {
  ON_STREAM(stream, gemmrtCopy(to, from, bytes));
}

EXPORT void mgpuMemset16(void *to, uint16_t bits, int64_t count,
                         CUstream stream) {
  ON_STREAM(stream, gemmrtFill(to, bits, 2, count));
}

EXPORT void mgpuMemset32(void *to, uint32_t bits, int64_t count,
                         CUstream stream) {
  ON_STREAM(stream, gemmrtFill(to, bits, 4, count));
}

EXPORT void mgpuMemHostRegister(void *pointer, size_t bytes) {
  CALL(cuMemHostRegister, pointer, bytes, 0);
}

EXPORT void mgpuMemHostUnregister(void *pointer) {
  CALL(cuMemHostUnregister, pointer);
  if (pointer)
    mgpuFreeTensorMaps(pointer);
}

EXPORT void mgpuMemHostRegisterMemRef(int64_t rank, const int64_t *descriptor,
                                      int64_t elementBytes) {
  ON_STREAM(NULL, gemmrtPin(rank, descriptor, elementBytes, 1));
}

EXPORT void mgpuMemHostUnregisterMemRef(int64_t rank, const int64_t *descriptor,
                                        int64_t elementBytes) {
  ON_STREAM(NULL, gemmrtPin(rank, descriptor, elementBytes, 0));
  if (descriptor[0])
    mgpuFreeTensorMaps((void *)descriptor[0]);
}

//===- Mgpu.c - A stand-in for MLIR's CUDA runtime ------------------------===//
//
// These are the functions that upstream's lowering of the GPU dialect calls,
// apart from those for cuSPARSE.
//
//===----------------------------------------------------------------------===//

#include "Call.h"

#include <stdbool.h>
#include <stdio.h>

#define EXPORT __attribute__((visibility("default")))

enum { MAX_RANK = 5 };

/// Ends the call. The callers expect no status, so an error can only be shown.
static void report(const char *function) {
  if (gemmrtEnd() != GEMMRT_SUCCESS)
    fprintf(stderr, "error: %s: %s\n", function, gemmrtLastError());
}

/// Runs `statement` as one call of the runtime on `stream`.
#define ON_STREAM(stream, statement)                                           \
  do {                                                                         \
    gemmrtBegin(stream);                                                       \
    statement;                                                                 \
    report(__func__);                                                          \
  } while (0)

/// Calls a function of the driver, if there is a driver.
#define CALL(name, ...)                                                        \
  ON_STREAM(NULL, const struct GemmrtDriver *driver = gemmrtGetDriver();       \
            if (driver) gemmrtCheck(driver->name(__VA_ARGS__), #name))

// Modules and launches

EXPORT CUmodule mgpuModuleLoad(const void *image, size_t size) {
  CUmodule module = NULL;
  CALL(cuModuleLoadData, &module, image);
  return module;
}

/// The driver recognises PTX, and compiles it at its highest level.
EXPORT CUmodule mgpuModuleLoadJIT(const void *ptx, int32_t level) {
  return mgpuModuleLoad(ptx, 0);
}

/// This runs as the process exits, when the driver may be gone already.
EXPORT void mgpuModuleUnload(CUmodule module) {
  if (module && gemmrtGetLoadedDriver())
    gemmrtGetLoadedDriver()->cuModuleUnload(module);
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
}

EXPORT void mgpuMemHostRegisterMemRef(int64_t rank, const int64_t *descriptor,
                                      int64_t elementBytes) {
  ON_STREAM(NULL, gemmrtPin(rank, descriptor, elementBytes, 1));
}

EXPORT void mgpuMemHostUnregisterMemRef(int64_t rank, const int64_t *descriptor,
                                        int64_t elementBytes) {
  ON_STREAM(NULL, gemmrtPin(rank, descriptor, elementBytes, 0));
}

// Tensor maps

static int32_t getElementBytes(CUtensorMapDataType type) {
  switch (type) {
  case CU_TENSOR_MAP_DATA_TYPE_UINT8:
    return 1;
  case CU_TENSOR_MAP_DATA_TYPE_UINT16:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
  case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
    return 2;
  case CU_TENSOR_MAP_DATA_TYPE_UINT64:
  case CU_TENSOR_MAP_DATA_TYPE_INT64:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT64:
    return 8;
  default:
    return 4;
  }
}

/// Returns a map in device memory, which is never freed.
EXPORT void *mgpuTensorMapEncodeTiledMemref(int64_t rank,
                                            const int64_t *descriptor,
                                            int64_t type, int64_t interleave,
                                            int64_t swizzle, int64_t promotion,
                                            int64_t fill, const int64_t *box) {
  gemmrtBegin(NULL);
  gemmrtRequire(
      rank >= 1 && rank <= MAX_RANK && !interleave && !fill,
      "a tensor map must have rank 1 to 5, no interleave and zero fill");
  int64_t layout[3 * MAX_RANK] = {0};
  for (int64_t i = 0; i < rank && !gemmrtHasFailed(); ++i) {
    layout[rank - 1 - i] = descriptor[3 + i];
    layout[2 * rank - 1 - i] = descriptor[3 + rank + i];
    layout[3 * rank - 1 - i] = box[i];
  }
  CUtensorMap map;
  int32_t bytes = getElementBytes((CUtensorMapDataType)type);
  gemmrtEncodeTensorMap(&map, (char *)descriptor[1] + descriptor[2] * bytes,
                        bytes, (int32_t)rank, layout, (int32_t)swizzle,
                        (int32_t)promotion);
  void *onDevice = gemmrtAllocateNow(sizeof map, 0);
  gemmrtCopy(onDevice, &map, sizeof map);
  gemmrtSynchronize();
  report(__func__);
  return onDevice;
}

//===- Driver.h - The CUDA driver, behind a table (internal) ------*- C -*-===//

#ifndef GEMM_RUNTIME_DRIVER_H
#define GEMM_RUNTIME_DRIVER_H

#include <cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

// The runtime serves drivers from release 535 (CUDA 12.2) on. CUDA 13's header
// maps these two names to versions that those drivers lack.
#undef cuEventElapsedTime
// NOLINTBEGIN(readability-redundant-declaration): only CUDA 12 declares them.
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);
CUresult cuStreamGetCaptureInfo_v2(CUstream stream,
                                   CUstreamCaptureStatus *status,
                                   cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **dependencies,
                                   size_t *dependencyCount);
// NOLINTEND(readability-redundant-declaration)

/// The driver functions that compiled code needs.
#define GEMMRT_LAUNCH_FUNCTIONS(X)                                             \
  X(cuInit)                                                                    \
  X(cuGetErrorString)                                                          \
  X(cuDeviceGet)                                                               \
  X(cuDeviceGetAttribute)                                                      \
  X(cuDeviceGetName)                                                           \
  X(cuDevicePrimaryCtxRetain)                                                  \
  X(cuCtxGetCurrent)                                                           \
  X(cuCtxSetCurrent)                                                           \
  X(cuCtxGetDevice)                                                            \
  X(cuCtxGetId)                                                                \
  X(cuStreamGetCtx)                                                            \
  X(cuModuleLoadData)                                                          \
  X(cuModuleGetFunction)                                                       \
  X(cuFuncSetAttribute)                                                        \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor)                               \
  X(cuOccupancyMaxActiveClusters)                                              \
  X(cuTensorMapEncodeTiled)                                                    \
  X(cuTensorMapEncodeIm2col)                                                   \
  X(cuLaunchKernelEx)                                                          \
  X(cuStreamCreate)                                                            \
  X(cuStreamSynchronize)                                                       \
  X(cuStreamDestroy)                                                           \
  X(cuThreadExchangeStreamCaptureMode)                                         \
  X(cuMemAlloc)                                                                \
  X(cuMemcpyHtoDAsync)                                                         \
  X(cuMemPoolCreate)                                                           \
  X(cuMemPoolSetAttribute)                                                     \
  X(cuMemAllocFromPoolAsync)                                                   \
  X(cuMemFreeAsync)                                                            \
  X(cuMemFree)                                                                 \
  X(cuMemPoolDestroy)                                                          \
  X(cuMemPoolTrimTo)                                                           \
  X(cuModuleUnload)                                                            \
  X(cuFuncGetAttribute)                                                        \
  X(cuCtxPushCurrent)                                                          \
  X(cuCtxPopCurrent)                                                           \
  X(cuStreamGetCaptureInfo_v2)                                                 \
  X(cuUserObjectCreate)                                                        \
  X(cuUserObjectRelease)                                                       \
  X(cuGraphRetainUserObject)

/// The further driver functions that GPU dialect programs and gemm-run need.
#define GEMMRT_TOOL_FUNCTIONS(X)                                               \
  X(cuMemAllocManaged)                                                         \
  X(cuMemHostRegister)                                                         \
  X(cuMemHostUnregister)                                                       \
  X(cuMemcpyAsync)                                                             \
  X(cuMemcpyHtoD)                                                              \
  X(cuMemcpyDtoH)                                                              \
  X(cuMemsetD8Async)                                                           \
  X(cuMemsetD16Async)                                                          \
  X(cuMemsetD32Async)                                                          \
  X(cuStreamWaitEvent)                                                         \
  X(cuStreamBeginCapture)                                                      \
  X(cuStreamEndCapture)                                                        \
  X(cuGraphInstantiateWithFlags)                                               \
  X(cuGraphDestroy)                                                            \
  X(cuGraphExecDestroy)                                                        \
  X(cuGraphLaunch)                                                             \
  X(cuEventCreate)                                                             \
  X(cuEventDestroy)                                                            \
  X(cuEventRecord)                                                             \
  X(cuEventSynchronize)                                                        \
  X(cuEventElapsedTime)

struct GemmrtDriver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator.
#define GEMMRT_FIELD(name) __typeof__(name) *name;
  GEMMRT_LAUNCH_FUNCTIONS(GEMMRT_FIELD)
  GEMMRT_TOOL_FUNCTIONS(GEMMRT_FIELD)
#undef GEMMRT_FIELD
};

/// Makes this thread use `driver` instead of libcuda. Null restores libcuda.
void gemmrtSetDriver(const struct GemmrtDriver *driver);

/// Returns the driver, with a context current on this thread. Returns null if
/// that fails, or if the current call has already failed.
const struct GemmrtDriver *gemmrtGetDriver(void);

/// The latest CUDA release that the installed driver supports, as 1000 * major
/// + 10 * minor, or 0 if there is no driver. It does not initialise the driver.
int gemmrtGetDriverVersion(void);

/// Returns the compute capability of the current context's GPU, if that GPU can
/// run code for `architecture`. Otherwise returns 0 and fails the current call.
int gemmrtCheckDevice(int architecture);

/// Whether `result` is a success. If not, the current call fails with a
/// message that names `action`.
int gemmrtCheck(CUresult result, const char *action);

#ifdef __cplusplus
}
#endif

#endif // GEMM_RUNTIME_DRIVER_H

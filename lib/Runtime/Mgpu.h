//===- Mgpu.h - What the files of the mgpu runtime share ----------*- C -*-===//

#ifndef GEMM_LIB_RUNTIME_MGPU_H
#define GEMM_LIB_RUNTIME_MGPU_H

#include "Call.h"

#define EXPORT __attribute__((visibility("default")))

/// Ends the runtime call and prints its error, if any, since the mgpu functions
/// cannot return a status.
void mgpuReport(const char *function);

/// Frees the tensor maps of the buffer that was allocated at `allocation`, or
/// of all buffers if that is null.
void mgpuFreeTensorMaps(const void *allocation);

#endif // GEMM_LIB_RUNTIME_MGPU_H

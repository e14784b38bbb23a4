//===- Call.h - The state of this thread's call -------------------*- C -*-===//

#ifndef GEMM_LIB_RUNTIME_CALL_H
#define GEMM_LIB_RUNTIME_CALL_H

#include "gemm/Runtime/Driver.h"
#include "gemm/Runtime/Runtime.h"

CUstream gemmrtGetStream(void);

/// The driver that an earlier gemmrtGetDriver returned.
const struct GemmrtDriver *gemmrtGetLoadedDriver(void);

int gemmrtIsDryRun(void);

/// Like gemmrtLaunchGrid, but takes a function that is already loaded.
void gemmrtLaunchFunction(CUfunction function, const int64_t *shape,
                          void **arguments);

/// Records an error, unless the call already has one.
__attribute__((format(printf, 2, 3))) void gemmrtFail(enum GemmrtStatus status,
                                                      const char *format, ...);

#endif // GEMM_LIB_RUNTIME_CALL_H

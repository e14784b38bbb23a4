//===- Records.h - What has been set up in each context -----------*- C -*-===//

#ifndef GEMM_LIB_RUNTIME_RECORDS_H
#define GEMM_LIB_RUNTIME_RECORDS_H

#include "Call.h"

union Resource {
  CUmodule module;
  struct {
    CUfunction function;
    int residentClusters;
  } kernel;
  CUdeviceptr constant;
  CUmemoryPool pool;
};

/// Makes a resource and returns whether that worked.
typedef int Create(const struct GemmrtDriver *driver, const void *how,
                   union Resource *resource);

/// The resource that `list` holds under `key` for the current context. The
/// first call makes it, by `create(driver, how, ...)`. Null if the call has
/// failed.
const union Resource *gemmrtGetResource(void **list, const void *key,
                                        Create *create, const void *how);

#endif // GEMM_LIB_RUNTIME_RECORDS_H

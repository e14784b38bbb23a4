//===- Records.h - Per-context cache of driver resources ----------*- C -*-===//

#ifndef GEMM_LIB_RUNTIME_RECORDS_H
#define GEMM_LIB_RUNTIME_RECORDS_H

#include "Call.h"

union Resource {
  struct {
    CUmodule handle;
    /// The PTX if the driver compiled the module from PTX, and otherwise null.
    const char *ptx;
  } module;
  struct {
    CUfunction function;
    int residentClusters;
  } kernel;
  CUdeviceptr constant;
  CUmemoryPool pool;
};

struct ResourceKind {
  /// Makes a resource from `how`, and returns whether that worked.
  int (*create)(const struct GemmrtDriver *driver, const void *how,
                union Resource *resource);
  /// Frees a resource, whose context is current. Null if nothing needs freeing.
  void (*release)(const struct GemmrtDriver *driver, union Resource resource);
};

/// Copies to `resource` what `module` has cached under `key` for the current
/// context. On first use, `kind->create` makes the resource from `how`. Returns
/// 0 on failure.
int gemmrtGetResource(struct GemmrtModule *module, const void *key,
                      const struct ResourceKind *kind, const void *how,
                      union Resource *resource);

/// Like gemmrtGetResource, but returns 0 if the resource does not exist yet.
int gemmrtFindResource(const struct GemmrtDriver *driver,
                       struct GemmrtModule *module, const void *key,
                       union Resource *resource);

/// If a graph is capturing the call's stream, keeps `module` loaded for as long
/// as that graph or a copy of it lives.
void gemmrtRetainForCapture(struct GemmrtModule *module);

/// Frees the resources of every module that no graph needs.
void gemmrtUnloadAll(void);

/// Gives the unused memory of the current context's pool back to the driver.
void gemmrtTrimPool(const struct GemmrtDriver *driver);

#endif // GEMM_LIB_RUNTIME_RECORDS_H

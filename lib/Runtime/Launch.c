//===- Launch.c - Loading and launching kernels ---------------------------===//

#include "Call.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

/// A kernel in one context. Records are never removed, and the driver frees
/// the modules with their context.
struct Kernel {
  struct Kernel *next;
  /// Unlike its address, the number of a context is never used again.
  unsigned long long context;
  const char *name;
  CUmodule module;
  CUfunction function;
  int residentClusters;
};

static pthread_mutex_t loadLock = PTHREAD_MUTEX_INITIALIZER;

static int prepareKernel(const struct GemmrtDriver *driver,
                         const struct GemmrtModule *module,
                         const CUlaunchConfig *config, struct Kernel *kernel) {
  if (!kernel->module &&
      !(gemmrtCheckDevice(module->architecture) &&
        gemmrtCheck(driver->cuModuleLoadData(&kernel->module, module->image),
                    "loading the kernels")))
    return 0;
  if (!gemmrtCheck(driver->cuModuleGetFunction(&kernel->function,
                                               kernel->module, kernel->name),
                   "finding the kernel") ||
      !gemmrtCheck(driver->cuFuncSetAttribute(
                       kernel->function,
                       CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                       (int)config->sharedMemBytes),
                   "reserving shared memory") ||
      !gemmrtCheck(driver->cuOccupancyMaxActiveClusters(
                       &kernel->residentClusters, kernel->function, config),
                   "counting resident clusters"))
    return 0;
  if (kernel->residentClusters < 1)
    gemmrtFail(GEMMRT_NO_DEVICE, "the GPU has no room for one cluster of %s",
               kernel->name);
  return !gemmrtHasFailed();
}

/// Finds or loads a kernel. The caller holds the lock.
static const struct Kernel *getKernel(const struct GemmrtDriver *driver,
                                      struct GemmrtModule *module,
                                      const char *name,
                                      const CUlaunchConfig *config) {
  struct Kernel kernel = {.next = module->loaded, .name = name};
  if (!gemmrtCheck(driver->cuCtxGetId(NULL, &kernel.context),
                   "identifying the context"))
    return NULL;
  for (const struct Kernel *old = module->loaded; old; old = old->next) {
    if (old->context != kernel.context)
      continue;
    if (old->name == name)
      return old;
    kernel.module = old->module;
  }
  if (!prepareKernel(driver, module, config, &kernel))
    return NULL;
  struct Kernel *record = malloc(sizeof *record);
  if (!record) {
    gemmrtFail(GEMMRT_DRIVER_ERROR, "the host is out of memory");
    return NULL;
  }
  *record = kernel;
  module->loaded = record;
  return record;
}

/// The fewest clusters that need no more waves than `resident` would. The
/// multiprocessors that stay idle leave their power to the others.
static int64_t trimGrid(int64_t items, int64_t resident) {
  int64_t waves = (items + resident - 1) / resident;
  return (items + waves - 1) / waves;
}

void gemmrtLaunch(struct GemmrtModule *module, const char *name,
                  int64_t clusters, int32_t persistent, int32_t clusterSize,
                  int32_t threads, int32_t sharedBytes, void **arguments) {
  if (module->version > GEMMRT_VERSION)
    gemmrtFail(GEMMRT_INVALID_ARGUMENT,
               "the object has format version %d, but this runtime reads "
               "versions up to %d",
               module->version, GEMMRT_VERSION);
  if (clusters < 0 || clusters > INT32_MAX / clusterSize)
    gemmrtFail(GEMMRT_INVALID_ARGUMENT,
               "%" PRId64 " work items are over the limit of %d", clusters,
               INT32_MAX / clusterSize);
  const struct GemmrtDriver *driver = gemmrtGetDriver();
  if (!driver || clusters == 0)
    return;

  CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                               .value.clusterDim = {clusterSize, 1, 1}};
  CUlaunchConfig config = {.gridDimX = clusterSize,
                           .gridDimY = 1,
                           .gridDimZ = 1,
                           .blockDimX = threads,
                           .blockDimY = 1,
                           .blockDimZ = 1,
                           .sharedMemBytes = sharedBytes,
                           .hStream = gemmrtGetStream(),
                           .attrs = &cluster,
                           .numAttrs = 1};
  pthread_mutex_lock(&loadLock);
  const struct Kernel *kernel = getKernel(driver, module, name, &config);
  pthread_mutex_unlock(&loadLock);
  if (!kernel)
    return;

  if (persistent)
    clusters = trimGrid(clusters, kernel->residentClusters);
  config.gridDimX = clusters * clusterSize;
  config.numAttrs = clusterSize > 1;
  gemmrtCheck(
      driver->cuLaunchKernelEx(&config, kernel->function, arguments, NULL),
      "launching the kernel");
}

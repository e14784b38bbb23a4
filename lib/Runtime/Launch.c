//===- Launch.c - Loading and launching kernels ---------------------------===//

#include "Records.h"

#include <inttypes.h>

static int loadModule(const struct GemmrtDriver *driver, const void *how,
                      union Resource *resource) {
  const struct GemmrtModule *module = how;
  return gemmrtCheckDevice(module->architecture) &&
         gemmrtCheck(driver->cuModuleLoadData(&resource->module, module->image),
                     "loading the kernels");
}

struct KernelRequest {
  CUmodule module;
  const char *name;
  const CUlaunchConfig *config;
};

static int prepareKernel(const struct GemmrtDriver *driver, const void *how,
                         union Resource *resource) {
  const struct KernelRequest *request = how;
  CUfunction function = NULL;
  int resident = 0;
  if (!gemmrtCheck(driver->cuModuleGetFunction(&function, request->module,
                                               request->name),
                   "finding the kernel") ||
      !gemmrtCheck(driver->cuFuncSetAttribute(
                       function,
                       CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                       (int)request->config->sharedMemBytes),
                   "reserving shared memory") ||
      !gemmrtCheck(driver->cuOccupancyMaxActiveClusters(&resident, function,
                                                        request->config),
                   "counting resident clusters"))
    return 0;
  if (resident < 1)
    gemmrtFail(GEMMRT_NO_DEVICE, "the GPU has no room for one cluster of %s",
               request->name);
  resource->kernel.function = function;
  resource->kernel.residentClusters = resident;
  return !gemmrtHasFailed();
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
  const union Resource *loaded =
      gemmrtGetResource(&module->loaded, module, loadModule, module);
  if (!loaded)
    return;
  struct KernelRequest request = {loaded->module, name, &config};
  const union Resource *kernel =
      gemmrtGetResource(&module->loaded, name, prepareKernel, &request);
  if (!kernel)
    return;

  if (persistent)
    clusters = trimGrid(clusters, kernel->kernel.residentClusters);
  config.gridDimX = clusters * clusterSize;
  config.numAttrs = clusterSize > 1;
  gemmrtCheck(driver->cuLaunchKernelEx(&config, kernel->kernel.function,
                                       arguments, NULL),
              "launching the kernel");
}

//===- Launch.c - Loading and launching kernels ---------------------------===//

#include "Records.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/// Jetson Orin (sm_87) cannot load cubins built for other sm_8x chips.
enum { ORIN = 87 };

static int loadModule(const struct GemmrtDriver *driver, const void *how,
                      union Resource *resource) {
  const struct GemmrtModule *module = how;
  int found = gemmrtCheckDevice(module->architecture);
  if (!found)
    return 0;
  CUmodule *handle = &resource->module.handle;
  const char *image = module->image;
  if (strncmp(image, "\177ELF", 4) != 0) {
    const char *cubin = image + (strlen(image) / GEMMRT_IMAGE_ALIGNMENT + 1) *
                                    GEMMRT_IMAGE_ALIGNMENT;
    // Try the cubin first, and fall back to the PTX. The driver refuses a cubin
    // from a later major release of CUDA than its own.
    if (found / 10 == module->architecture / 10 && found != ORIN &&
        driver->cuModuleLoadData(handle, cubin) == CUDA_SUCCESS)
      return 1;
    resource->module.ptx = image;
  }
  return gemmrtCheck(driver->cuModuleLoadData(handle, image),
                     "loading the kernels");
}

static void unloadModule(const struct GemmrtDriver *driver,
                         union Resource resource) {
  driver->cuModuleUnload(resource.module.handle);
  gemmrtTrimPool(driver);
}

struct KernelRequest {
  union Resource loaded;
  const char *name;
  const CUlaunchConfig *config;
};

/// The `.maxnreg` of the kernel called `name`, or 0 if it has none.
static long findRegisters(const char *ptx, const char *name) {
  static const char entry[] = ".entry ", limit[] = ".maxnreg ";
  size_t length = strlen(name);
  while ((ptx = strstr(ptx, entry))) {
    ptx += strlen(entry);
    if (strncmp(ptx, name, length) != 0 || ptx[length] != '(')
      continue;
    const char *directive = strstr(ptx, limit);
    return directive && directive < strchr(ptx, '{')
               ? strtol(directive + strlen(limit), NULL, 10)
               : 0;
  }
  return 0;
}

static int findKernel(const struct GemmrtDriver *driver, const void *how,
                      union Resource *resource) {
  const struct KernelRequest *request = how;
  const char *action = "finding the kernel", *ptx = request->loaded.module.ptx;
  CUfunction *function = &resource->kernel.function;
  if (!gemmrtCheck(driver->cuModuleGetFunction(
                       function, request->loaded.module.handle, request->name),
                   action))
    return 0;
  // With fewer registers than its PTX asks for, a kernel would block for ever
  // in setmaxnreg. The compiler checked its own cubin, but code that the driver
  // compiled from PTX must be checked here.
  long needed =
      ptx && strstr(ptx, "setmaxnreg") ? findRegisters(ptx, request->name) : 0;
  int given = 0;
  if (needed &&
      gemmrtCheck(driver->cuFuncGetAttribute(&given, CU_FUNC_ATTRIBUTE_NUM_REGS,
                                             *function),
                  action) &&
      given < needed)
    gemmrtFail(GEMMRT_DRIVER_ERROR,
               "the driver gave %s %d registers, but it needs %ld; compile it "
               "with a ptxas from CUDA 12",
               request->name, given, needed);
  return !gemmrtHasFailed();
}

/// Sets `clusters` to the number of clusters that the GPU can run at once. For
/// clusters of one block it uses the per-SM query, since GPUs before Hopper do
/// not support the cluster query.
static int countResident(const struct GemmrtDriver *driver, CUfunction function,
                         const CUlaunchConfig *config, int *clusters) {
  const char *action = "counting resident blocks";
  if (config->gridDimX > 1)
    return gemmrtCheck(
        driver->cuOccupancyMaxActiveClusters(clusters, function, config),
        action);
  int done = gemmrtCheck(
      driver->cuOccupancyMaxActiveBlocksPerMultiprocessor(
          clusters, function, (int)config->blockDimX, config->sharedMemBytes),
      action);
  *clusters *= (int)gemmrtCountMultiprocessors();
  return done;
}

static int prepareKernel(const struct GemmrtDriver *driver, const void *how,
                         union Resource *resource) {
  const struct KernelRequest *request = how;
  if (!findKernel(driver, how, resource))
    return 0;
  CUfunction function = resource->kernel.function;
  int resident = 0;
  if (!gemmrtCheck(driver->cuFuncSetAttribute(
                       function,
                       CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                       (int)request->config->sharedMemBytes),
                   "reserving shared memory") ||
      !countResident(driver, function, request->config, &resident))
    return 0;
  if (resident < 1)
    gemmrtFail(GEMMRT_NO_DEVICE, "the GPU has no room for one cluster of %s",
               request->name);

  resource->kernel.residentClusters = resident;
  return !gemmrtHasFailed();
}

/// The fewest clusters that finish `items` in as few waves as `resident`
/// clusters would. The SMs left idle leave more of the power budget to the busy
/// ones.
static int64_t trimGrid(int64_t items, int64_t resident) {
  int64_t waves = (items + resident - 1) / resident;
  return (items + waves - 1) / waves;
}

/// Whether a persistent, dependent launch uses at most half of the GPU, so that
/// the next kernel can run entirely beside it. A series of such launches
/// alternates between two sets of SMs. Blocks launched without clusters can
/// then end up packed onto both SMs of a few TPCs, which takes up to 45%
/// longer. A cluster launch avoids that, even with clusters of one block, but
/// costs about 0.1 us more.
static int leavesHalf(int64_t clusters, int32_t flags, int64_t resident) {
  return (flags & GEMMRT_PERSISTENT) && (flags & GEMMRT_DEPENDENT) &&
         2 * clusters <= resident;
}

/// Gets the kernel called `name`, which `kind` sets up on first use. Returns
/// whether it can be launched.
static int getKernel(struct GemmrtModule *module, const char *name,
                     const struct ResourceKind *kind,
                     const CUlaunchConfig *config, union Resource *kernel) {
  static const struct ResourceKind moduleKind = {loadModule, unloadModule};
  if (module->version > GEMMRT_VERSION)
    gemmrtFail(GEMMRT_INVALID_ARGUMENT,
               "the object has format version %d, but this runtime reads "
               "versions up to %d",
               module->version, GEMMRT_VERSION);
  struct KernelRequest request = {.name = name, .config = config};
  if (gemmrtIsDryRun() ||
      !gemmrtGetResource(module, module, &moduleKind, module,
                         &request.loaded) ||
      !gemmrtGetResource(module, name, kind, &request, kernel))
    return 0;
  gemmrtRetainForCapture(module);
  return !gemmrtHasFailed();
}

void gemmrtLaunch(struct GemmrtModule *module, const char *name,
                  int64_t clusters, int32_t flags, int32_t clusterSize,
                  int32_t threads, int32_t sharedBytes, void **arguments) {
  if (clusters < 0 || clusters > INT32_MAX / clusterSize)
    gemmrtFail(GEMMRT_INVALID_ARGUMENT,
               "%" PRId64 " work items are over the limit of %d", clusters,
               INT32_MAX / clusterSize);
  const struct GemmrtDriver *driver = gemmrtGetDriver();
  if (!driver || clusters == 0)
    return;

  CUlaunchAttribute attributes[2] = {
      {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
       .value.clusterDim = {clusterSize, 1, 1}}};
  CUlaunchConfig config = {.gridDimX = clusterSize,
                           .gridDimY = 1,
                           .gridDimZ = 1,
                           .blockDimX = threads,
                           .blockDimY = 1,
                           .blockDimZ = 1,
                           .sharedMemBytes = sharedBytes,
                           .hStream = gemmrtGetStream(),
                           .attrs = attributes,
                           .numAttrs = 1};
  static const struct ResourceKind kind = {prepareKernel, NULL};
  union Resource kernel;
  if (!getKernel(module, name, &kind, &config, &kernel))
    return;

  int64_t resident = kernel.kernel.residentClusters;
  if (flags & GEMMRT_PERSISTENT)
    clusters = trimGrid(clusters, resident);
  config.gridDimX = clusters * clusterSize;
  config.numAttrs = clusterSize > 1 || leavesHalf(clusters, flags, resident);
  if (flags & GEMMRT_DEPENDENT)
    attributes[config.numAttrs++] = (CUlaunchAttribute){
        .id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
        .value.programmaticStreamSerializationAllowed = 1};
  gemmrtCheck(driver->cuLaunchKernelEx(&config, kernel.kernel.function,
                                       arguments, NULL),
              "launching the kernel");
}

void gemmrtLaunchFunction(CUfunction function, const int64_t *shape,
                          void **arguments) {
  enum { DEFAULT_SHARED_BYTES = 48 << 10, PORTABLE_CLUSTER = 8 };
  for (int i = 0; i < 10; ++i)
    gemmrtRequire(shape[i] >= 0 && shape[i] <= INT32_MAX,
                  "a size of the launch is negative or over 2^31");
  const struct GemmrtDriver *driver = gemmrtGetDriver();
  if (!driver || shape[0] == 0 || shape[1] == 0 || shape[2] == 0)
    return;

  CUlaunchAttribute cluster = {
      .id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
      .value.clusterDim = {shape[6], shape[7], shape[8]}};
  CUlaunchConfig config = {.gridDimX = shape[0],
                           .gridDimY = shape[1],
                           .gridDimZ = shape[2],
                           .blockDimX = shape[3],
                           .blockDimY = shape[4],
                           .blockDimZ = shape[5],
                           .sharedMemBytes = shape[9],
                           .hStream = gemmrtGetStream(),
                           .attrs = &cluster,
                           .numAttrs =
                               shape[6] != 1 || shape[7] != 1 || shape[8] != 1};
  if (config.sharedMemBytes > DEFAULT_SHARED_BYTES)
    gemmrtCheck(driver->cuFuncSetAttribute(
                    function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                    (int)shape[9]),
                "reserving shared memory");
  if ((uint64_t)shape[6] * shape[7] * shape[8] > PORTABLE_CLUSTER)
    gemmrtCheck(
        driver->cuFuncSetAttribute(
            function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
        "allowing a large cluster");
  if (!gemmrtHasFailed())
    gemmrtCheck(driver->cuLaunchKernelEx(&config, function, arguments, NULL),
                "launching the kernel");
}

void gemmrtLaunchGrid(struct GemmrtModule *module, const char *name,
                      const int64_t *shape, void **arguments) {
  static const struct ResourceKind kind = {findKernel, NULL};
  union Resource kernel;
  if (getKernel(module, name, &kind, NULL, &kernel))
    gemmrtLaunchFunction(kernel.kernel.function, shape, arguments);
}

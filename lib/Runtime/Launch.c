//===- Launch.c - Loading and launching kernels ---------------------------===//

#include "Records.h"

#include <inttypes.h>
#include <string.h>

static int loadModule(const struct GemmrtDriver *driver, const void *how,
                      union Resource *resource) {
  const struct GemmrtModule *module = how;
  int found = gemmrtCheckDevice(module->architecture);
  const char *image = module->image;
  if (module->architecture < GEMMRT_HOPPER &&
      found / 10 == module->architecture / 10)
    image +=
        (strlen(image) / GEMMRT_IMAGE_ALIGNMENT + 1) * GEMMRT_IMAGE_ALIGNMENT;
  return found &&
         gemmrtCheck(driver->cuModuleLoadData(&resource->module, image),
                     "loading the kernels");
}

struct KernelRequest {
  CUmodule module;
  const char *name;
  const CUlaunchConfig *config;
};

static int findKernel(const struct GemmrtDriver *driver, const void *how,
                      union Resource *resource) {
  const struct KernelRequest *request = how;
  return gemmrtCheck(driver->cuModuleGetFunction(&resource->kernel.function,
                                                 request->module,
                                                 request->name),
                     "finding the kernel");
}

/// GPUs with no clusters cannot be asked about them.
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

/// The fewest clusters that need no more waves than `resident` would. The
/// multiprocessors that stay idle leave their power to the others.
static int64_t trimGrid(int64_t items, int64_t resident) {
  int64_t waves = (items + resident - 1) / resident;
  return (items + waves - 1) / waves;
}

/// Whether the next kernel can run whole beside this one. A series of such
/// launches takes turns on two sets of multiprocessors. Lone blocks can then
/// get stuck on both halves of few TPCs, which takes up to 45% longer. Clusters
/// do not, even those of one block, but cost about 0.1 us more.
static int leavesHalf(int64_t clusters, int32_t flags, int64_t resident) {
  return (flags & GEMMRT_PERSISTENT) && (flags & GEMMRT_DEPENDENT) &&
         2 * clusters <= resident;
}

/// The kernel called `name`, which `prepare` sets up on first use.
static const union Resource *getKernel(struct GemmrtModule *module,
                                       const char *name, Create *prepare,
                                       const CUlaunchConfig *config) {
  if (module->version > GEMMRT_VERSION)
    gemmrtFail(GEMMRT_INVALID_ARGUMENT,
               "the object has format version %d, but this runtime reads "
               "versions up to %d",
               module->version, GEMMRT_VERSION);
  const union Resource *loaded =
      gemmrtGetResource(&module->loaded, module, loadModule, module);
  if (!loaded)
    return NULL;
  struct KernelRequest request = {loaded->module, name, config};
  return gemmrtGetResource(&module->loaded, name, prepare, &request);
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
  const union Resource *kernel =
      getKernel(module, name, prepareKernel, &config);
  if (!kernel)
    return;

  int64_t resident = kernel->kernel.residentClusters;
  if (flags & GEMMRT_PERSISTENT)
    clusters = trimGrid(clusters, resident);
  config.gridDimX = clusters * clusterSize;
  config.numAttrs = clusterSize > 1 || leavesHalf(clusters, flags, resident);
  if (flags & GEMMRT_DEPENDENT)
    attributes[config.numAttrs++] = (CUlaunchAttribute){
        .id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
        .value.programmaticStreamSerializationAllowed = 1};
  gemmrtCheck(driver->cuLaunchKernelEx(&config, kernel->kernel.function,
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
  const union Resource *kernel = getKernel(module, name, findKernel, NULL);
  if (kernel)
    gemmrtLaunchFunction(kernel->kernel.function, shape, arguments);
}

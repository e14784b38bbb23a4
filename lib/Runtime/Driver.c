//===- Driver.c - Loading the driver and finding a context ----------------===//

#include "Call.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static const struct GemmrtDriver *libcuda;
/// The driver table that this thread uses: libcuda's or the simulator's.
static _Thread_local const struct GemmrtDriver *driver;
static char loadError[256];
static pthread_once_t loadOnce = PTHREAD_ONCE_INIT;

void gemmrtSetDriver(const struct GemmrtDriver *replacement) {
  driver = replacement;
}

const struct GemmrtDriver *gemmrtGetLoadedDriver(void) { return driver; }

static const char *describe(const struct GemmrtDriver *table, CUresult result) {
  const char *text = NULL;
  table->cuGetErrorString(result, &text);
  return text ? text : "unknown error";
}

// A function that the driver lacks fails only the calls that need it.
// cuda.h maps some names to versioned ones, so expand before quoting.
#define QUOTE(name) #name
#define DEFINE_MISSING(name)                                                   \
  static CUresult missing_##name(void) { return reportMissing(QUOTE(name)); }
static CUresult reportMissing(const char *name) {
  gemmrtFail(GEMMRT_NO_DEVICE,
             "the NVIDIA driver lacks %s; release 535 or later is needed",
             name);
  return CUDA_ERROR_NOT_SUPPORTED;
}
GEMMRT_LAUNCH_FUNCTIONS(DEFINE_MISSING)
GEMMRT_TOOL_FUNCTIONS(DEFINE_MISSING)

static void *findFunction(void *library, const char *name,
                          CUresult (*missing)(void)) {
  void *function = dlsym(library, name);
  return function ? function : (void *)missing;
}

static void *openDriver(void) { return dlopen("libcuda.so.1", RTLD_NOW); }

int gemmrtGetDriverVersion(void) {
  void *library = openDriver();
  CUresult (*getVersion)(int *) =
      library ? dlsym(library, "cuDriverGetVersion") : NULL;
  int version = 0;
  return getVersion && getVersion(&version) == CUDA_SUCCESS ? version : 0;
}

static void loadDriver(void) {
  static struct GemmrtDriver table;
  void *library = openDriver();
  if (!library) {
    snprintf(loadError, sizeof loadError, "no NVIDIA driver was found: %s",
             dlerror());
    return;
  }
#define LOAD(name)                                                             \
  *(void **)&table.name = findFunction(library, QUOTE(name), missing_##name);
  GEMMRT_LAUNCH_FUNCTIONS(LOAD)
  GEMMRT_TOOL_FUNCTIONS(LOAD)
  CUresult result = table.cuInit(0);
  if (result == CUDA_SUCCESS)
    libcuda = &table;
  else
    snprintf(loadError, sizeof loadError,
             "the NVIDIA driver found no usable GPU: %s",
             describe(&table, result));
}

int gemmrtCheck(CUresult result, const char *action) {
  if (result != CUDA_SUCCESS)
    gemmrtFail(GEMMRT_DRIVER_ERROR, "%s failed: %s", action,
               describe(driver, result));
  return result == CUDA_SUCCESS;
}

/// Makes a context current if this thread has none: the context of the call's
/// stream, or for a default stream the primary context of device 0, as the CUDA
/// runtime would.
static int ensureContext(void) {
  CUcontext context = NULL;
  if (!gemmrtCheck(driver->cuCtxGetCurrent(&context), "finding the context"))
    return 0;
  if (context)
    return 1;
  CUdevice device = 0;
  CUstream stream = gemmrtGetStream();
  if (stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD)
    gemmrtCheck(driver->cuStreamGetCtx(stream, &context),
                "finding the stream's context");
  else if (gemmrtCheck(driver->cuDeviceGet(&device, 0), "finding a GPU"))
    gemmrtCheck(driver->cuDevicePrimaryCtxRetain(&context, device),
                "creating a context");
  if (!context)
    return 0;
  return gemmrtCheck(driver->cuCtxSetCurrent(context), "setting the context");
}

const struct GemmrtDriver *gemmrtGetDriver(void) {
  if (gemmrtHasFailed())
    return NULL;
  if (!driver) {
    pthread_once(&loadOnce, loadDriver);
    driver = libcuda;
  }
  if (!driver) {
    gemmrtFail(GEMMRT_NO_DEVICE, "%s", loadError);
    return NULL;
  }
  return ensureContext() ? driver : NULL;
}

int gemmrtCheckDevice(int architecture) {
  CUdevice device = 0;
  if (!gemmrtGetDriver() ||
      !gemmrtCheck(driver->cuCtxGetDevice(&device), "finding the GPU"))
    return 0;
  int major = 0, minor = 0;
  driver->cuDeviceGetAttribute(
      &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  driver->cuDeviceGetAttribute(
      &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  int found = 10 * major + minor;
  if (found == architecture ||
      (architecture < GEMMRT_HOPPER && found > architecture))
    return found;
  char name[128] = "";
  driver->cuDeviceGetName(name, sizeof name, device);
  gemmrtFail(GEMMRT_NO_DEVICE,
             "the kernels need an sm_%d%s GPU, but this one is sm_%d%d (%s)",
             architecture, architecture < GEMMRT_HOPPER ? " or later" : "",
             major, minor, name);
  return 0;
}

int64_t gemmrtCountMultiprocessors(void) {
  CUdevice device = 0;
  int count = 1;
  if (gemmrtGetDriver() &&
      gemmrtCheck(driver->cuCtxGetDevice(&device), "finding the GPU"))
    gemmrtCheck(driver->cuDeviceGetAttribute(
                    &count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device),
                "counting the multiprocessors");
  return count;
}

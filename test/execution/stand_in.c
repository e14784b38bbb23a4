//===- stand_in.c - A libcuda.so.1 that runs nothing ----------------------===//
//
// It exports only functions that release 535 (CUDA 12.2) has. Tests set and
// read its global variables through ctypes. Device memory is host memory, and
// every function returns a CUresult.
//
//===----------------------------------------------------------------------===//

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, INVALID_IMAGE = 200, MOST = 256 };

#ifndef VERSION
#define VERSION 12020
#endif

// These are the settings.
int64_t capability = 90, refusesCubins, registers = 255;
/// The graph that is capturing, or 0.
int64_t capturingGraph;

// These count what has happened so far.
int64_t cubinLoads, ptxLoads, launches, poolAllocations, trims, tensorMaps;
/// Launches of unloaded code, and calls that would invalidate a capture.
int64_t misuses;

// These count what is alive.
int64_t modules, allocations, pools, temporaries;

/// The first byte and the end of the memory that each tensor map describes.
int64_t mapped[MOST][2];

static void *const theContext = (void *)0x1000;
static _Thread_local void *currentContext, *pushed[MOST];
static _Thread_local int depth, captureMode;

static void requireNoCapture(void) {
  enum { RELAXED = 2 };
  misuses += capturingGraph && captureMode != RELAXED;
}

#define SUCCEED(name)                                                          \
  int name(void) { return SUCCESS; }
#define ANSWER(name, type, value)                                              \
  int name(type *result) {                                                     \
    *result = (value);                                                         \
    return SUCCESS;                                                            \
  }
#define COUNT(name, change)                                                    \
  int name(void) {                                                             \
    change;                                                                    \
    return SUCCESS;                                                            \
  }

// Devices, contexts and streams

SUCCEED(cuInit)
ANSWER(cuDriverGetVersion, int, VERSION)
ANSWER(cuDeviceGet, int, 0)
ANSWER(cuDeviceGetName, char, 0)
ANSWER(cuDevicePrimaryCtxRetain, void *, theContext)
ANSWER(cuCtxGetCurrent, void *, currentContext)
ANSWER(cuCtxGetDevice, int, 0)
ANSWER(cuStreamCreate, void *, (void *)0x2000)
SUCCEED(cuStreamSynchronize)
SUCCEED(cuStreamDestroy_v2)

int cuGetErrorString(int error, const char **text) {
  *text = error == INVALID_IMAGE ? "invalid image" : "some error";
  return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  enum { MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76, SHARED_BYTES = 97 };
  *value = attribute == MULTIPROCESSORS ? 132
           : attribute == MAJOR         ? capability / 10
           : attribute == MINOR         ? capability % 10
           : attribute == SHARED_BYTES  ? 227 << 10
                                        : 0;
  return SUCCESS;
}

int cuCtxGetId(void *context, uint64_t *id) {
  *id = 1;
  return context || currentContext ? SUCCESS : INVALID_VALUE;
}

int cuCtxSetCurrent(void *context) {
  currentContext = context;
  return SUCCESS;
}

int cuCtxPushCurrent_v2(void *context) {
  pushed[depth++] = currentContext;
  return cuCtxSetCurrent(context);
}

int cuCtxPopCurrent_v2(void) { return cuCtxSetCurrent(pushed[--depth]); }

// Kernels

/// A module is its flag here, and so is each of its functions.
static char isLoaded[MOST];

int cuModuleLoadData(char **module, const char *image) {
  requireNoCapture();
  int isCubin = strncmp(image, "\177ELF", 4) == 0;
  if (isCubin ? refusesCubins : !strstr(image, ".entry"))
    return INVALID_IMAGE;
  *module = &isLoaded[cubinLoads + ptxLoads];
  **module = 1;
  ++*(isCubin ? &cubinLoads : &ptxLoads);
  ++modules;
  return SUCCESS;
}

int cuModuleUnload(char *module) {
  requireNoCapture();
  misuses += !*module;
  *module = 0;
  --modules;
  return SUCCESS;
}

int cuModuleGetFunction(char **function, char *module) {
  *function = module;
  return SUCCESS;
}

SUCCEED(cuFuncSetAttribute)
ANSWER(cuFuncGetAttribute, int, registers)
ANSWER(cuOccupancyMaxActiveBlocksPerMultiprocessor, int, 1)
ANSWER(cuOccupancyMaxActiveClusters, int, 66)

int cuLaunchKernelEx(const void *config, const char *function) {
  misuses += !*function;
  ++launches;
  return SUCCESS;
}

int cuTensorMapEncodeTiled(int64_t *map, int type, uint32_t rank, int64_t base,
                           const int64_t *sizes, const int64_t *strides,
                           const int32_t *box) {
  static const int elementBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  int64_t end = base + sizes[0] * elementBytes[type];
  for (uint32_t i = 1; i < rank; ++i)
    end += (sizes[i] - 1) * strides[i - 1];
  int64_t words[16] = {base, end, box[0]};
  memcpy(map, words, sizeof words);
  memcpy(mapped[tensorMaps++ % MOST], words, sizeof *mapped);
  return SUCCESS;
}

// Memory

int cuMemAlloc_v2(void **pointer, size_t bytes) {
  requireNoCapture();
  ++allocations;
  return posix_memalign(pointer, 256, bytes);
}

int cuMemFree_v2(void *pointer) {
  requireNoCapture();
  --allocations;
  free(pointer);
  return SUCCESS;
}

int cuMemcpyAsync(void *to, const void *from, size_t bytes) {
  memcpy(to, from, bytes);
  return SUCCESS;
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes) {
  return cuMemcpyAsync(to, from, bytes);
}

ANSWER(cuMemPoolCreate, void *, (++pools, (void *)0x3000))
SUCCEED(cuMemPoolSetAttribute)
COUNT(cuMemPoolTrimTo, ++trims)
COUNT(cuMemPoolDestroy, --pools)

int cuMemAllocFromPoolAsync(void **pointer, size_t bytes) {
  ++poolAllocations;
  ++temporaries;
  return posix_memalign(pointer, 256, bytes);
}

int cuMemFreeAsync(void *pointer) {
  --temporaries;
  free(pointer);
  return SUCCESS;
}

// Graphs

static struct UserObject {
  void *pointer;
  void (*destroy)(void *);
  int64_t references, graph;
} objects[MOST];
static int objectCount;

int cuThreadExchangeStreamCaptureMode(int *mode) {
  int previous = captureMode;
  captureMode = *mode;
  *mode = previous;
  return SUCCESS;
}

int cuStreamGetCaptureInfo_v2(void *stream, int *isActive, int64_t *id,
                              int64_t *graph) {
  *isActive = capturingGraph != 0;
  *id = *graph = capturingGraph;
  return SUCCESS;
}

int cuUserObjectCreate(struct UserObject **object, void *pointer,
                       void (*destroy)(void *), unsigned references) {
  *object = &objects[objectCount++];
  **object = (struct UserObject){pointer, destroy, references, 0};
  return SUCCESS;
}

int cuUserObjectRelease(struct UserObject *object, unsigned count) {
  if ((object->references -= count) == 0)
    object->destroy(object->pointer);
  return SUCCESS;
}

int cuGraphRetainUserObject(int64_t graph, struct UserObject *object,
                            unsigned count, unsigned moves) {
  object->graph = graph;
  object->references += moves ? 0 : count;
  return SUCCESS;
}

int cuGraphDestroy(int64_t graph) {
  for (int i = 0; i < objectCount; ++i)
    if (objects[i].graph == graph)
      cuUserObjectRelease(&objects[i], 1);
  return SUCCESS;
}

//===- MgpuTensorMaps.c - Tensor maps for upstream's lowering -------------===//
//
// Upstream's kernels take a tensor map by its address in device memory, and
// upstream's host code never frees the map. So equal maps share one device
// copy, which is freed with the buffer that it describes, or else when the last
// module is unloaded.
//
//===----------------------------------------------------------------------===//

#include "Mgpu.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANK = 5 };

struct Map {
  struct Map *next;
  unsigned long long contextId;
  const void *allocation;
  char bytes[sizeof(CUtensorMap)];
  void *onDevice;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct Map *maps;

void mgpuFreeTensorMaps(const void *allocation) {
  const struct GemmrtDriver *driver = gemmrtGetLoadedDriver();
  pthread_mutex_lock(&lock);
  for (struct Map **link = &maps; driver && *link;) {
    struct Map *map = *link;
    if (allocation && map->allocation != allocation) {
      link = &map->next;
      continue;
    }
    *link = map->next;
    driver->cuMemFree((CUdeviceptr)map->onDevice);
    free(map);
  }
  pthread_mutex_unlock(&lock);
}

static struct Map *addMap(struct Map wanted) {
  struct Map *map = malloc(sizeof *map);
  gemmrtRequire(map != NULL, "the host is out of memory");
  wanted.onDevice = gemmrtAllocateNow(sizeof wanted.bytes, 0);
  gemmrtCopy(wanted.onDevice, wanted.bytes, sizeof wanted.bytes);
  gemmrtSynchronize();
  if (!map || gemmrtHasFailed()) {
    gemmrtFreeNow(wanted.onDevice);
    free(map);
    return NULL;
  }
  wanted.next = maps;
  *map = wanted;
  return maps = map;
}

/// The copy of `encoded` in device memory, made on first use.
static void *getOnDevice(const CUtensorMap *encoded, const void *allocation) {
  const struct GemmrtDriver *driver = gemmrtGetDriver();
  struct Map wanted = {.allocation = allocation};
  if (!driver || !gemmrtCheck(driver->cuCtxGetId(NULL, &wanted.contextId),
                              "identifying the context"))
    return NULL;
  memcpy(wanted.bytes, encoded, sizeof wanted.bytes);
  pthread_mutex_lock(&lock);
  struct Map *map = maps;
  while (map &&
         (map->contextId != wanted.contextId || map->allocation != allocation ||
          memcmp(map->bytes, wanted.bytes, sizeof wanted.bytes) != 0))
    map = map->next;
  if (!map)
    map = addMap(wanted);
  void *onDevice = map ? map->onDevice : NULL;
  pthread_mutex_unlock(&lock);
  return onDevice;
}

static int32_t getElementBytes(CUtensorMapDataType type) {
  switch (type) {
  case CU_TENSOR_MAP_DATA_TYPE_UINT8:
    return 1;
  case CU_TENSOR_MAP_DATA_TYPE_UINT16:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
  case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
    return 2;
  case CU_TENSOR_MAP_DATA_TYPE_UINT64:
  case CU_TENSOR_MAP_DATA_TYPE_INT64:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT64:
    return 8;
  default:
    return 4;
  }
}

EXPORT void *mgpuTensorMapEncodeTiledMemref(int64_t rank,
                                            const int64_t *descriptor,
                                            int64_t type, int64_t interleave,
                                            int64_t swizzle, int64_t promotion,
                                            int64_t fill, const int64_t *box) {
  gemmrtBegin(NULL);
  gemmrtRequire(
      rank >= 1 && rank <= MAX_RANK && !interleave && !fill,
      "a tensor map must have rank 1 to 5, no interleave and zero fill");
  int64_t layout[3 * MAX_RANK] = {0};
  for (int64_t i = 0; i < rank && !gemmrtHasFailed(); ++i) {
    layout[rank - 1 - i] = descriptor[3 + i];
    layout[2 * rank - 1 - i] = descriptor[3 + rank + i];
    layout[3 * rank - 1 - i] = box[i];
  }
  CUtensorMap map;
  int32_t bytes = getElementBytes((CUtensorMapDataType)type);
  gemmrtEncodeTensorMap(&map, (char *)descriptor[1] + descriptor[2] * bytes,
                        bytes, (int32_t)rank, layout, (int32_t)swizzle,
                        (int32_t)promotion);
  void *onDevice = getOnDevice(&map, (const void *)descriptor[0]);
  mgpuReport(__func__);
  return onDevice;
}

//===- Records.c - What has been set up in each context -------------------===//

#include "Records.h"

#include <pthread.h>
#include <stdlib.h>

/// Records are never removed. The driver frees resources with their context.
struct Record {
  struct Record *next;
  /// Unlike its address, the number of a context is never used again.
  unsigned long long context;
  const void *key;
  union Resource resource;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct Record *addRecord(const struct GemmrtDriver *driver, void **list,
                                struct Record record, Create *create,
                                const void *how) {
  // Setting up is no part of a graph that this thread may be capturing.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver->cuThreadExchangeStreamCaptureMode(&mode);
  int created = create(driver, how, &record.resource);
  driver->cuThreadExchangeStreamCaptureMode(&mode);
  if (!created)
    return NULL;
  struct Record *copy = malloc(sizeof *copy);
  if (!copy) {
    gemmrtFail(GEMMRT_DRIVER_ERROR, "the host is out of memory");
    return NULL;
  }
  record.next = *list;
  *copy = record;
  *list = copy;
  return copy;
}

const union Resource *gemmrtGetResource(void **list, const void *key,
                                        Create *create, const void *how) {
  const struct GemmrtDriver *driver = gemmrtGetDriver();
  struct Record wanted = {.key = key};
  if (!driver || !gemmrtCheck(driver->cuCtxGetId(NULL, &wanted.context),
                              "identifying the context"))
    return NULL;
  pthread_mutex_lock(&lock);
  struct Record *record = *list;
  while (record && (record->context != wanted.context || record->key != key))
    record = record->next;
  if (!record)
    record = addRecord(driver, list, wanted, create, how);
  pthread_mutex_unlock(&lock);
  return record ? &record->resource : NULL;
}

//===- Records.c - Per-context cache of modules, kernels and memory -------===//

#include "Records.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

struct Record {
  struct Record *next;
  const struct GemmrtDriver *driver;
  CUcontext context;
  /// A new context may reuse the address of a destroyed one, but never its ID.
  unsigned long long contextId;
  const void *key;
  const struct ResourceKind *kind;
  union Resource resource;
};

/// The runtime's state for one module, which `GemmrtModule::loaded` points to.
/// The state outlives the module while a CUDA graph still uses its kernels.
struct Loaded {
  struct Loaded *next;
  const void *image;
  struct Record *records;
  int isDropped;
  /// How many graphs have captured the module, and the ID of the latest
  /// capture.
  int graphs;
  cuuint64_t captureId;
  /// Counts the capturing graphs that have been destroyed. A semaphore lets the
  /// driver call libc's sem_post directly, which matters because this library
  /// may have been unloaded by then.
  sem_t destroyedGraphs;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct Loaded *allLoaded;

static void *allocateZeroed(size_t bytes) {
  void *memory = calloc(1, bytes);
  if (!memory)
    gemmrtFail(GEMMRT_DRIVER_ERROR, "the host is out of memory");
  return memory;
}

//===----------------------------------------------------------------------===//
// Freeing
//===----------------------------------------------------------------------===//

static int isInGraph(struct Loaded *loaded) {
  int destroyed = 0;
  sem_getvalue(&loaded->destroyedGraphs, &destroyed);
  return destroyed < loaded->graphs;
}

/// Frees a list of records and their resources. No sync is needed, since the
/// driver waits for the context's queued work before it unloads a module or
/// frees memory. Relaxed capture mode keeps those calls from invalidating a
/// stream capture that is under way.
static void releaseRecords(struct Record *record) {
  while (record) {
    const struct GemmrtDriver *driver = record->driver;
    unsigned long long id = 0;
    // A context that was destroyed has taken its resources with it.
    if (record->kind->release &&
        driver->cuCtxGetId(record->context, &id) == CUDA_SUCCESS &&
        id == record->contextId &&
        driver->cuCtxPushCurrent(record->context) == CUDA_SUCCESS) {
      CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
      driver->cuThreadExchangeStreamCaptureMode(&mode);
      record->kind->release(driver, record->resource);
      driver->cuThreadExchangeStreamCaptureMode(&mode);
      driver->cuCtxPopCurrent(NULL);
    }
    struct Record *next = record->next;
    free(record);
    record = next;
  }
}

/// Moves the records of `loaded` to the front of `list`.
static void takeRecords(struct Loaded *loaded, struct Record **list) {
  struct Record **end = &loaded->records;
  while (*end)
    end = &(*end)->next;
  *end = *list;
  *list = loaded->records;
  loaded->records = NULL;
}

void gemmrtUnload(const void *image) {
  struct Record *unused = NULL;
  pthread_mutex_lock(&lock);
  for (struct Loaded **link = &allLoaded; *link;) {
    struct Loaded *loaded = *link;
    loaded->isDropped |= image && loaded->image == image;
    if (!loaded->isDropped || isInGraph(loaded)) {
      link = &loaded->next;
      continue;
    }
    takeRecords(loaded, &unused);
    *link = loaded->next;
    sem_destroy(&loaded->destroyedGraphs);
    free(loaded);
  }
  pthread_mutex_unlock(&lock);
  releaseRecords(unused);
}

void gemmrtUnloadAll(void) {
  // In the child of a fork, the lock may belong to a thread that is gone.
  if (pthread_mutex_trylock(&lock) != 0)
    return;
  struct Record *unused = NULL;
  for (struct Loaded *loaded = allLoaded; loaded; loaded = loaded->next)
    if (!isInGraph(loaded))
      takeRecords(loaded, &unused);
  pthread_mutex_unlock(&lock);
  releaseRecords(unused);
}

void gemmrtRetainForCapture(struct GemmrtModule *module) {
  const struct GemmrtDriver *driver = gemmrtGetLoadedDriver();
  const char *action = "tying the kernels to a graph";
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUgraph graph = NULL;
  if (!gemmrtCheck(driver->cuStreamGetCaptureInfo_v2(gemmrtGetStream(), &status,
                                                     &id, &graph, NULL, NULL),
                   action) ||
      status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
    return;

  struct Loaded *loaded = module->loaded;
  CUuserObject tie = NULL;
  // NOLINTNEXTLINE(bugprone-casting-through-void): the result is unused.
  CUhostFn post = (CUhostFn)(void *)sem_post;
  pthread_mutex_lock(&lock);
  if ((loaded->graphs == 0 || loaded->captureId != id) &&
      gemmrtCheck(driver->cuUserObjectCreate(&tie, &loaded->destroyedGraphs,
                                             post, 1,
                                             CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
                  action)) {
    ++loaded->graphs;
    if (gemmrtCheck(driver->cuGraphRetainUserObject(graph, tie, 1, 0), action))
      loaded->captureId = id;
    driver->cuUserObjectRelease(tie, 1);
  }
  pthread_mutex_unlock(&lock);
}

//===----------------------------------------------------------------------===//
// Finding and creating
//===----------------------------------------------------------------------===//

static struct Record *findRecord(struct GemmrtModule *module, const void *key,
                                 unsigned long long contextId) {
  struct Loaded *loaded = module->loaded;
  struct Record *record = loaded ? loaded->records : NULL;
  while (record && (record->contextId != contextId || record->key != key))
    record = record->next;
  return record;
}

static struct Loaded *getLoaded(struct GemmrtModule *module) {
  if (module->loaded)
    return module->loaded;
  struct Loaded *loaded = allocateZeroed(sizeof *loaded);
  if (!loaded)
    return NULL;
  sem_init(&loaded->destroyedGraphs, 0, 0);
  loaded->image = module->image;
  loaded->next = allLoaded;
  return module->loaded = allLoaded = loaded;
}

static struct Record *addRecord(struct GemmrtModule *module,
                                struct Record record, const void *how) {
  struct Loaded *loaded = getLoaded(module);
  struct Record *copy = loaded ? allocateZeroed(sizeof *copy) : NULL;
  const struct GemmrtDriver *driver = record.driver;
  // Use relaxed capture mode, so that the resource can be created while this
  // thread is capturing a graph.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver->cuThreadExchangeStreamCaptureMode(&mode);
  driver->cuCtxGetCurrent(&record.context);
  int created = copy && record.kind->create(driver, how, &record.resource);
  driver->cuThreadExchangeStreamCaptureMode(&mode);
  if (!created) {
    free(copy);
    return NULL;
  }
  record.next = loaded->records;
  *copy = record;
  return loaded->records = copy;
}

int gemmrtFindResource(const struct GemmrtDriver *driver,
                       struct GemmrtModule *module, const void *key,
                       union Resource *resource) {
  unsigned long long contextId = 0;
  if (driver->cuCtxGetId(NULL, &contextId) != CUDA_SUCCESS)
    return 0;
  pthread_mutex_lock(&lock);
  struct Record *record = findRecord(module, key, contextId);
  if (record)
    *resource = record->resource;
  pthread_mutex_unlock(&lock);
  return record != NULL;
}

int gemmrtGetResource(struct GemmrtModule *module, const void *key,
                      const struct ResourceKind *kind, const void *how,
                      union Resource *resource) {
  const struct GemmrtDriver *driver = gemmrtGetDriver();
  if (!driver)
    return 0;
  if (gemmrtFindResource(driver, module, key, resource))
    return 1;

  // Before creating a resource, free the modules whose unloading was deferred
  // for graphs that have since been destroyed.
  gemmrtUnload(NULL);
  struct Record wanted = {.driver = driver, .key = key, .kind = kind};
  if (!gemmrtCheck(driver->cuCtxGetId(NULL, &wanted.contextId),
                   "identifying the context"))
    return 0;
  pthread_mutex_lock(&lock);
  struct Record *record = findRecord(module, key, wanted.contextId);
  if (!record)
    record = addRecord(module, wanted, how);
  if (record)
    *resource = record->resource;
  pthread_mutex_unlock(&lock);
  return record != NULL;
}

//===- Runtime.h - What compiled code calls -----------------------*- C -*-===//
//
// Users need only gemmrtLastError, which every generated header declares. The
// rest is for generated code. Stored objects depend on it, so a function here
// never changes its signature or meaning.
//
// The first error of a call sticks to the calling thread: every later function
// does nothing, until gemmrtEnd reports it. Nothing here exits, and only the
// functions for the GPU dialect wait for the caller's stream.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_RUNTIME_RUNTIME_H
#define GEMM_RUNTIME_RUNTIME_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The format of compiled objects.
enum { GEMMRT_VERSION = 2 };

enum GemmrtStatus {
  GEMMRT_SUCCESS = 0,
  /// An argument breaks a precondition. The kernel was not launched.
  GEMMRT_INVALID_ARGUMENT = 1,
  /// There is no driver, no GPU, or a GPU of another kind.
  GEMMRT_NO_DEVICE = 2,
  GEMMRT_DRIVER_ERROR = 3,
};

/// An image is either a cubin alone, or PTX, a null byte, and from the next
/// multiple of 16 bytes the cubin. The driver compiles the PTX if it cannot
/// load the cubin. In format 1, an image for Hopper never has PTX.
enum { GEMMRT_HOPPER = 90, GEMMRT_IMAGE_ALIGNMENT = 16 };

/// The kernels of one compiled file.
struct GemmrtModule {
  int32_t version;
  /// The compute capability that the image needs, as 10 * major + minor.
  int32_t architecture;
  const void *image;
  /// The runtime's record of what it has loaded. Starts as null.
  void *loaded;
};

/// The message of this thread's latest error.
const char *gemmrtLastError(void);

/// Starts a call whose work goes to `stream`.
void gemmrtBegin(void *stream);

/// Ends the call and returns its GemmrtStatus.
int32_t gemmrtEnd(void);

/// Fails the call with `message` if `condition` is 0.
void gemmrtRequire(int32_t condition, const char *message);

/// A view describes a strided buffer in words: these three, then its sizes,
/// then its strides in elements.
enum {
  GEMMRT_VIEW_ADDRESS,
  GEMMRT_VIEW_ELEMENT_BYTES,
  GEMMRT_VIEW_RANK,
  GEMMRT_VIEW_SIZES
};

/// Whether two views have a byte in common. If `mayCoincide` is set, views of
/// the very same elements in the same order do not count. Views that interleave
/// too irregularly to decide in a million steps count as overlapping.
int32_t gemmrtOverlaps(const int64_t *x, const int64_t *y, int32_t mayCoincide);

/// Whether two different indices of `view` name the same element.
int32_t gemmrtOverlapsItself(const int64_t *view);

struct GemmrtArgument {
  const char *name;
  const int64_t *view;
  int64_t isWritten;
};

/// Fails the call if a written argument overlaps itself or another. The message
/// starts with `place`.
void gemmrtRequireDisjoint(const char *place, int64_t count,
                           const struct GemmrtArgument *arguments);

/// While this is set, this thread's calls check their arguments and allocate
/// their temporaries, but launch nothing.
void gemmrtSetDryRun(int32_t isDry);

/// Frees the kernels and constants of the module with this image, none of whose
/// calls may be under way or come later. It waits for work that is queued. A
/// module that a CUDA graph has captured is freed after the graph, by a later
/// load or unload.
void gemmrtUnload(const void *image);

struct GemmAllocator;
/// Lets `allocator` serve the two functions below, in this thread. Null undoes
/// that.
void gemmrtSetAllocator(const struct GemmAllocator *allocator);

/// Device memory whose life is ordered by the call's stream.
void *gemmrtAllocate(int64_t bytes);
void gemmrtFree(void *pointer);

/// The device's copy of a constant of `module`, made on first use in a context.
void *gemmrtGetConstant(struct GemmrtModule *module, const void *data,
                        int64_t bytes);

/// As the `elementBytes` of a tensor map: f32, which loads round to tf32.
enum { GEMMRT_TF32 = -4 };

/// Writes a tensor map to `map`: 128 bytes, aligned to 64. `layout` holds
/// `rank` sizes, strides and box sides, in elements and innermost first.
/// `swizzle` and `promotion` take the driver's values.
void gemmrtEncodeTensorMap(void *map, void *base, int32_t elementBytes,
                           int32_t rank, const int64_t *layout, int32_t swizzle,
                           int32_t promotion);

/// Writes a tensor map for the patches of an image. The sizes and strides are
/// followed by the channels and the pixels of a box, and then for the spatial
/// dimensions by the output's sizes, the strides between its pixels and the low
/// padding.
void gemmrtEncodeIm2colMap(void *map, void *base, int32_t elementBytes,
                           int32_t rank, const int64_t *layout, int32_t swizzle,
                           int32_t promotion);

/// The number of SMs of the current GPU, or 1 if the call has failed.
int64_t gemmrtCountMultiprocessors(void);

enum GemmrtLaunchFlags {
  /// Fewer clusters will do.
  GEMMRT_PERSISTENT = 1,
  /// The kernel itself waits for the one before it.
  GEMMRT_DEPENDENT = 2,
};

/// Launches `clusters` clusters of a kernel.
void gemmrtLaunch(struct GemmrtModule *module, const char *name,
                  int64_t clusters, int32_t flags, int32_t clusterSize,
                  int32_t threads, int32_t sharedBytes, void **arguments);

// For the host ops of the GPU dialect.

/// `shape` holds the grid's three sizes, the block's, the cluster's, and the
/// bytes of shared memory.
void gemmrtLaunchGrid(struct GemmrtModule *module, const char *name,
                      const int64_t *shape, void **arguments);
void gemmrtSynchronize(void);
/// Memory that the CPU can reach too, if it is `shared`.
void *gemmrtAllocateNow(int64_t bytes, int32_t shared);
void gemmrtFreeNow(void *pointer);
void gemmrtCopy(void *to, const void *from, int64_t bytes);
/// Sets `count` elements of 1, 2 or 4 bytes.
void gemmrtFill(void *to, int64_t bits, int32_t elementBytes, int64_t count);
/// Opens the host memory of a memref to kernels, or closes it again.
void gemmrtPin(int64_t rank, const int64_t *descriptor, int64_t elementBytes,
               int32_t opens);

#ifdef __cplusplus
}
#endif

#endif // GEMM_RUNTIME_RUNTIME_H

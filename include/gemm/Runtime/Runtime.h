//===- Runtime.h - What compiled code calls -----------------------*- C -*-===//
//
// Users need only gemmrtLastError, which every generated header declares. The
// other functions are for generated code. Object files from earlier releases
// call them, so no function here may change its signature or meaning.
//
// A *call* is everything between gemmrtBegin and gemmrtEnd on one thread. After
// a call's first error, every later function does nothing until gemmrtEnd
// returns that error. No function here exits the process, and only the
// functions for the GPU dialect wait for the caller's stream.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_RUNTIME_RUNTIME_H
#define GEMM_RUNTIME_RUNTIME_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The version of the format of compiled objects.
enum { GEMMRT_VERSION = 2 };

enum GemmrtStatus {
  GEMMRT_SUCCESS = 0,
  /// An argument breaks a precondition. The kernel was not launched.
  GEMMRT_INVALID_ARGUMENT = 1,
  /// There is no driver, no GPU, or a GPU of another kind.
  GEMMRT_NO_DEVICE = 2,
  GEMMRT_DRIVER_ERROR = 3,
};

/// An image is either a cubin alone, or PTX followed by a null byte and, at the
/// next multiple of 16 bytes, the cubin. The driver compiles the PTX if it
/// cannot load the cubin. In format version 1, an image for Hopper never has
/// PTX.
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

/// A view is an array of 64-bit words that describes a strided buffer: its
/// address, its bytes per element, its rank, its sizes, and then its strides in
/// elements.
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

/// While `isDry` is set, this thread's calls check their arguments and allocate
/// their temporaries, but launch nothing.
void gemmrtSetDryRun(int32_t isDry);

/// Frees the kernels and constants of the module with this image, after waiting
/// for queued work. No call into the module may be in progress or come later.
/// If a CUDA graph has captured the module, the first load or unload after the
/// graph's destruction frees the module instead.
void gemmrtUnload(const void *image);

struct GemmAllocator;
/// Makes gemmrtAllocate and gemmrtFree use `allocator` on this thread. Null
/// restores the runtime's own pool.
void gemmrtSetAllocator(const struct GemmAllocator *allocator);

/// Allocate and free device memory in the order of the call's stream.
void *gemmrtAllocate(int64_t bytes);
void gemmrtFree(void *pointer);

/// The device's copy of a constant of `module`, made on first use in a context.
void *gemmrtGetConstant(struct GemmrtModule *module, const void *data,
                        int64_t bytes);

/// A special `elementBytes` for a tensor map: f32 elements that TMA rounds to
/// tf32 as it loads them.
enum { GEMMRT_TF32 = -4 };

/// Writes a tensor map to `map`: 128 bytes, aligned to 64. `layout` holds
/// `rank` sizes, `rank` strides and `rank` box sizes, in elements and innermost
/// first. `swizzle` and `promotion` take the values of the driver's enums.
void gemmrtEncodeTensorMap(void *map, void *base, int32_t elementBytes,
                           int32_t rank, const int64_t *layout, int32_t swizzle,
                           int32_t promotion);

/// Writes an im2col tensor map for the patches of an image. `layout` holds the
/// image's sizes and strides, then the channels and the pixels of a box, and
/// then three lists over the spatial dimensions: the output's sizes, the
/// convolution's strides and the low padding.
void gemmrtEncodeIm2colMap(void *map, void *base, int32_t elementBytes,
                           int32_t rank, const int64_t *layout, int32_t swizzle,
                           int32_t promotion);

/// Waits for the stream, and copies one element from the GPU to the host. If
/// the call has failed, every byte of the element is 1, which is safe to divide
/// by.
void gemmrtRead(void *to, const void *from, int64_t bytes);
int gemmrtHasFailed(void);

/// The number of SMs of the current GPU, or 1 if the call has failed.
int64_t gemmrtCountMultiprocessors(void);

enum GemmrtLaunchFlags {
  /// The runtime may launch fewer clusters than requested.
  GEMMRT_PERSISTENT = 1,
  /// Programmatic dependent launch: the kernel itself waits for the previous
  /// kernel.
  GEMMRT_DEPENDENT = 2,
};

/// Launches `clusters` clusters of a kernel.
void gemmrtLaunch(struct GemmrtModule *module, const char *name,
                  int64_t clusters, int32_t flags, int32_t clusterSize,
                  int32_t threads, int32_t sharedBytes, void **arguments);

// For the host ops of the GPU dialect.

/// Launches a user's kernel. `shape` holds three grid sizes, three block sizes,
/// three cluster sizes, and the bytes of shared memory.
void gemmrtLaunchGrid(struct GemmrtModule *module, const char *name,
                      const int64_t *shape, void **arguments);
void gemmrtSynchronize(void);
/// Allocates device memory at once, not in stream order. If `shared` is set,
/// the memory is managed, so the CPU can access it too.
void *gemmrtAllocateNow(int64_t bytes, int32_t shared);
void gemmrtFreeNow(void *pointer);
void gemmrtCopy(void *to, const void *from, int64_t bytes);
/// Sets `count` elements of 1, 2 or 4 bytes.
void gemmrtFill(void *to, int64_t bits, int32_t elementBytes, int64_t count);
/// Registers a memref's host memory so that kernels can access it if `opens` is
/// set, and otherwise unregisters the memory.
void gemmrtPin(int64_t rank, const int64_t *descriptor, int64_t elementBytes,
               int32_t opens);

#ifdef __cplusplus
}
#endif

#endif // GEMM_RUNTIME_RUNTIME_H

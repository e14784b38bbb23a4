//===- Gemm.h - Compiling and launching from C ------------------*- C++ -*-===//
//
// A function that returns a pointer returns null if it fails. All functions may
// be called from many threads at once.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_C_GEMM_H
#define GEMM_C_GEMM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct GemmModule GemmModule;
typedef struct GemmFunction GemmFunction;

const char *gemmVersion(void);

/// The error message of this thread's latest failed call.
const char *gemmLastError(void);

/// Compiles MLIR text or bytecode. `options` is null, or a list of strings that
/// ends with null:
///
///   chip=sm_90a     the GPU to compile for
///   card=NAME       the GPU's product name, for the choice of kernels
///   schedule=TEXT   a transform script, in place of the default
///   tf32=1          multiply f32 operands as tf32
///   max_sms=N       leave all but N multiprocessors to other work
///   batch_invariant=1   give a row the same bits whatever the number of rows
///   shapes=8x64,64x32   compile only the kernels that a call would run whose
///                   arguments have these shapes, or for integers these values;
///                   that call gives the same bits as it would without
///   ptxas=PATH      the assembler
///   libdevice=PATH  CUDA's library of math functions
///   name=NAME       what diagnostics call the source
///   device=sim      prepare only gemmSimulate, which needs no ptxas
GemmModule *gemmCompile(const char *source, size_t size,
                        const char *const *options);

/// Frees the module, and its code and constants on the GPU. No call of the
/// module's functions may be in progress. This waits for the kernels that
/// earlier calls have queued, and keeps whatever a CUDA graph still needs.
void gemmModuleDestroy(GemmModule *module);

/// Returns a string that lives as long as the module. `kind` is one of:
///
///   input, ring, nvgpu, nvvm   the IR at that level
///   ptx, schedule, report
///   diagnostics                the warnings and remarks of the compile
///   functions                  JSON that describes each function's arguments
///   saved                      the whole module, for gemmModuleLoad
const char *gemmModuleGetText(GemmModule *module, const char *kind);

/// Restores a module from its saved text, without compiling. That text holds
/// machine code, so it must come from a source that you trust.
GemmModule *gemmModuleLoad(const char *saved);

/// A public function, which lives as long as the module.
GemmFunction *gemmModuleGetFunction(GemmModule *module, const char *name);

/// A source of device memory for temporaries, aligned to 256 bytes. Memory is
/// freed while work that uses it is still queued on the call's stream, so it
/// may be reused only in that stream's order. `allocate` may return null.
typedef struct GemmAllocator {
  void *(*allocate)(void *context, int64_t bytes);
  void (*free)(void *context, void *pointer);
  void *context;
} GemmAllocator;

/// Queues a call on `stream`, a CUstream or cudaStream_t. Returns 0, or the
/// error status of the generated function. `arguments` has one 64-bit word for
/// each parameter that the generated function takes after its stream: a
/// buffer's address, dynamic sizes and dynamic strides, or a scalar in the
/// word's first bytes. If `allocator` is null, temporaries come from the
/// runtime's pool.
int32_t gemmLaunch(GemmFunction *function, void *stream,
                   const int64_t *arguments, const GemmAllocator *allocator);

/// Sets `bytes` to the device memory that the temporaries of this call need on
/// the current GPU, and returns a status. It launches nothing. The size depends
/// on the buffers' addresses only modulo 16.
int32_t gemmMeasureWorkspace(GemmFunction *function, const int64_t *arguments,
                             int64_t *bytes);

/// Like gemmLaunch, with the temporaries in `workspace`, which must be aligned
/// to 256 bytes. Later work on `stream` may reuse the workspace at once.
int32_t gemmLaunchInWorkspace(GemmFunction *function, void *stream,
                              const int64_t *arguments, void *workspace,
                              int64_t bytes);

/// Whether two strided buffers have a byte in common. `x` and `y` each list a
/// buffer's address, its bytes per element, its rank, its sizes, and its
/// strides in elements.
int32_t gemmOverlaps(const int64_t *x, const int64_t *y);

/// Runs a call to its end on the simulator, with buffers in the host's memory.
int32_t gemmSimulate(GemmFunction *function, const int64_t *arguments);

typedef struct GemmTuner GemmTuner;

/// Starts a search for the fastest schedule of a function, by running and
/// timing the default schedule on the current GPU. With `device=sim` the
/// candidates are checked but not timed. `options` accepts the options of
/// gemmCompile, except for `schedule`, and also these:
///
///   entry=NAME      the function, if there are several and no @main
///   input=SHAPE     once for each argument, such as 300x136xbf16, to fix
///                   dynamic sizes
///   seconds=N       start no further candidate after N seconds; default 60
///
/// Only one thread may use a tuner at a time.
GemmTuner *gemmTunerCreate(const char *source, size_t size,
                           const char *const *options);

/// Tries one more candidate. Returns 1 if the search should go on, 0 if it is
/// over, and -1 on an error.
int32_t gemmTunerStep(GemmTuner *tuner);

/// Returns a string that lives until the tuner's next call. `kind` is one of:
///
///   schedule   the fastest schedule so far
///   progress   one line with a progress bar
///   summary    one line that compares the fastest schedule with the default
const char *gemmTunerGetText(GemmTuner *tuner, const char *kind);

void gemmTunerDestroy(GemmTuner *tuner);

#ifdef __cplusplus
}
#endif

#endif // GEMM_C_GEMM_H

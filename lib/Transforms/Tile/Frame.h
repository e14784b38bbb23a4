//===- Frame.h - Where a kernel's tile lies in each buffer ------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_TILE_FRAME_H
#define GEMM_LIB_TRANSFORMS_TILE_FRAME_H

#include "gemm/Analysis/Contraction.h"
#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// The size and the current tile of each loop of one kernel. `Indexed::loops`
/// holds indices into `loops`.
struct Frame {
  struct Loop {
    /// The loop's full size, as a value in host code.
    Value size;
    /// The start of the current tile along this loop, and the tile's size.
    Value offset;
    int64_t extent = 1;
    /// The end of the current group if groups divide this loop, and otherwise
    /// null.
    Value end = {};
  };

  /// Reconstructs a frame from `window`, with one loop for each of the window's
  /// offsets. Returns the frame, and the window's buffer indexed by those
  /// loops.
  static std::pair<Frame, Indexed> around(WindowOp window);

  /// Sets the size of `loop`. If the loop already has a size, builds a run-time
  /// check that the two agree.
  void setSize(KernelBuilder &host, int loop, Value size);

  /// Bufferizes `operand`, and sets or checks the sizes of its loops.
  Indexed bind(KernelBuilder &host, Indexed operand);

  /// Bufferizes block scales and checks their shape.
  void bind(KernelBuilder &host, BlockScales &blocked);

  /// Allocates a buffer with the shape of a tensor.
  Indexed allocate(KernelBuilder &host, Indexed tensor) const;

  /// Builds a window on the current tile of `buffer`, whose dimensions are the
  /// loops `tile` in that order. If `masked`, the window's rows stop at the end
  /// of the current group.
  WindowOp buildWindow(KernelBuilder &b, const Indexed &buffer,
                       ArrayRef<int> tile, bool masked = false) const;

  /// Returns a view of `buffer` whose innermost dimensions are the loops
  /// `last`, with the loops of all its dimensions in their new order.
  static Indexed arrange(KernelBuilder &host, const Indexed &buffer,
                         ArrayRef<int> last);

  SmallVector<Loop> loops;
};

/// Bufferizes `value` for reading if it is a tensor, and returns a buffer as it
/// is.
Value getBuffer(KernelBuilder &b, Value value);

/// Like `getBuffer`, for the result of a `VirtualSource`: clones that op onto
/// buffers, so that the virtual operand is never materialised.
Value getVirtualBuffer(KernelBuilder &b, Value value);

/// Lets the launch of `kernel`, which has no prologue, overlap the kernels
/// before and after it, if the chip can.
void overlapWithNeighbours(KernelOp kernel);

/// Allocates a dense buffer with the shape and the element type of `shaped`.
Value allocateLike(KernelBuilder &b, Value shaped);

/// Allocates a dense buffer in the shared memory of the kernel around `b`.
Value allocateShared(KernelBuilder &b, ArrayRef<int64_t> shape, Type element);

/// Wraps `buffer`, which a kernel has written, in a tensor for later ops.
Value wrapInTensor(KernelBuilder &b, Value buffer);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_TILE_FRAME_H

//===- Frame.h - Where a kernel's tile lies in each buffer ------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_TILE_FRAME_H
#define GEMM_LIB_TRANSFORMS_TILE_FRAME_H

#include "gemm/Analysis/Contraction.h"
#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// The loops of one kernel, by the numbers that an `Indexed` uses.
struct Frame {
  struct Loop {
    /// Known to the host.
    Value size;
    /// Where the current tile starts, and how far it reaches.
    Value offset;
    int64_t extent = 1;
    /// Where the current group ends, if groups cut the loop up.
    Value end = {};
  };

  /// Recovers the loops along which `window` moves, as loops 0, 1 and so on of
  /// its buffer. Returns the frame and the buffer.
  static std::pair<Frame, Indexed> around(WindowOp window);

  /// Gives `loop` its size, or checks when the code runs that it has that one.
  void setSize(KernelBuilder &host, int loop, Value size);

  /// Turns a tensor into a buffer, and sets its loops' sizes.
  Indexed bind(KernelBuilder &host, Indexed operand);

  /// Likewise for one with an element for each block.
  void bind(KernelBuilder &host, BlockScales &blocked);

  /// Allocates a buffer with the shape of a tensor.
  Indexed allocate(KernelBuilder &host, Indexed tensor) const;

  /// The tile of `buffer` that spans the loops `tile`, in that order. Its rows
  /// stop at the end of their group if it is `masked`.
  WindowOp buildWindow(KernelBuilder &b, const Indexed &buffer,
                       ArrayRef<int> tile, bool masked = false) const;

  /// Views `buffer` with the loops `last` after its others, and gives all their
  /// loops in that order.
  static Indexed arrange(KernelBuilder &host, const Indexed &buffer,
                         ArrayRef<int> last);

  SmallVector<Loop> loops;
};

/// The buffer of a tensor, and any buffer itself.
Value getBuffer(KernelBuilder &b, Value value);

/// The virtual buffer for `value`, which a `VirtualSource` gives as a tensor or
/// already as a buffer.
Value getVirtualBuffer(KernelBuilder &b, Value value);

/// The tensor that a kernel has written to `buffer`.
Value wrapInTensor(KernelBuilder &b, Value buffer);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_TILE_FRAME_H

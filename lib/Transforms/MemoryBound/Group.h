//===- Group.h - The ops of one memory-bound kernel -------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_MEMORYBOUND_GROUP_H
#define GEMM_LIB_TRANSFORMS_MEMORYBOUND_GROUP_H

#include "FusibleOps.h"

namespace mlir::gemm {

/// A tensor or a buffer, and the element of it that some loops reach.
struct Access {
  Value value;
  Indices at;
};

/// An op whose result a kernel holds as a whole, so that it can store it or
/// reduce it. All other ops are *inlined*: each element of theirs is computed
/// wherever it is read.
struct Node {
  Operation *op;
  /// The element of its first output, and the values of the loops that it
  /// reduces, as expressions of the kernel's loops.
  Indices at, reduced;
  /// How many reductions of the kernel must finish, one after another, before
  /// this node can be computed.
  unsigned phase = 0;
};

/// A loop of a kernel, whose size is that of a dimension of some value.
struct KernelLoop {
  int64_t getStaticSize() const {
    return cast<ShapedType>(value.getType()).getDimSize(dimension);
  }

  Value value;
  int64_t dimension;
  /// Whether the kernel's reductions run along it.
  bool isColumn = false;
};

/// The contents of a kernel. Its loops are the affine dimensions d0, d1 and so
/// on, and none has a static size of 1. Whatever the layout in memory, the
/// loops that are reduced are called *columns* and the others *rows*. Every
/// reduction reduces all the column loops. Every other node spans all loops, or
/// just the row loops. The exception is a short reduction of each *run* of
/// neighbouring columns, and the nodes that have an element for each run.
struct Group {
  bool reduces() const {
    return llvm::any_of(loops, [](KernelLoop loop) { return loop.isColumn; });
  }

  SmallVector<KernelLoop> loops;
  SmallVector<Node> nodes;
  /// What it loads from memory, and the outputs of its nodes.
  SmallVector<Access> loads, outputs;
  /// The combiners of each node that is a reduction.
  DenseMap<Operation *, SmallVector<Combiner>> combiners;
  /// The nodes that reduce runs instead, each with the length of its runs.
  DenseMap<Operation *, int64_t> runs;
  /// The nodes and the ops that are inlined into them.
  SetVector<Operation *> ops;

  /// If its one reduction is split over the GPU: the number of parts of a row,
  /// and the buffer of partial results for each combiner.
  int64_t parts = 1;
  SmallVector<Value> partialResults;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_MEMORYBOUND_GROUP_H

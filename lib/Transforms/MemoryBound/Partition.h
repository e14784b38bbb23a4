//===- Partition.h - Which ops share a memory-bound kernel ------*- C++ -*-===//
//
// Ops are visited in program order. A reduction becomes a node, and so does an
// op whose result is needed in memory or is too costly to compute twice. Any
// other op is inlined into the nodes that read it.
//
// A node joins an earlier group if it has that group's loops, and reads that
// group's nodes only in its own row or at its own element. A group's kernel
// runs where its last node stands, so a group closes as soon as anything
// outside it needs one of its results.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_TRANSFORMS_MEMORYBOUND_PARTITION_H
#define GEMM_LIB_TRANSFORMS_MEMORYBOUND_PARTITION_H

#include "Group.h"

#include <deque>

namespace mlir::gemm {

/// The memory-bound kernels of some ops of one block.
class Partition {
public:
  /// Sorts the fusible ops on tensors in `block` into groups. If a reduction is
  /// split, this adds the op that combines its partial results.
  static Partition ofTensorOps(Block &block);
  /// Does the same for one fusible op on buffers.
  static Partition ofBufferOp(Operation *op);

  /// Whether `use` needs its tensor in memory, because an op outside all groups
  /// reads it, directly or through views.
  bool leadsOutside(OpOperand &use) const;

  /// In an order in which they can run.
  std::deque<Group> groups;

private:
  /// What it takes to compute one element of an inlined op, from memory.
  struct Cost {
    int64_t work = 0, loads = 0;
  };
  /// What the partition must remember of a group while it may still grow.
  struct OpenGroup {
    Group *group;
    /// Where the group reads each tensor, be it loaded, inlined or a node's.
    DenseMap<Value, Indices> seen;
    int64_t work;
  };

  explicit Partition(MLIRContext *context) : symbols(context) {}
  void visitAll(Operation *first, Operation *end);
  void visit(Operation *op);
  bool isUsedOutside(Value tensor) const;
  Cost measure(Operation *op) const;
  bool shouldBeNode(Operation *op, Cost cost) const;
  void trace(OpenGroup &open, Value tensor, const Indices &at,
             DenseSet<std::pair<Value, AffineMap>> &done);
  OpenGroup describeNode(Operation *op, Group &group, Cost cost);
  bool tryJoining(OpenGroup &open, const OpenGroup &own);
  void split(Group &group, int64_t parts);
  void close(Value tensor);

  Symbols symbols;
  DenseSet<Operation *> fusible;
  DenseMap<Operation *, Cost> inlined;
  DenseMap<Operation *, Group *> groupOfNode;
  SmallVector<OpenGroup> openGroups;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_MEMORYBOUND_PARTITION_H

//===- Epilogue.h - One thread's share of an epilogue -----------*- C++ -*-===//
//
// This is the only code that lowers the body of an epilogue. It serves both the
// threads that hold a complete accumulator and the threads that add up the
// partial sums of a split K.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_PARTS_EPILOGUE_H
#define GEMM_PARTS_EPILOGUE_H

#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::gemm {

/// A block of a tile that is lowered as a unit: one warp's rows, and `width`
/// columns. `lane` selects one thread's elements of the block.
struct EpilogueBlock {
  FragmentLayout layout;
  Int lane;
  /// The block's first row and column in the tile.
  Int row, column;
  /// The block's columns: a multiple of `layout.getBlockColumns()`, and at most
  /// `kMaxWidth`.
  int64_t width;

  /// One stmatrix stores this many columns.
  static constexpr int64_t kMaxWidth = 16;
};

/// Lowers the reductions in a kernel's epilogues. It sees the blocks of each
/// slab from left to right, and holds a row's terms until they fill a part.
class PartReducer {
public:
  /// Takes this lane's terms of `block`. `getElement` gives element `i` of a
  /// scalar of the epilogue's body.
  using ElementReader = function_ref<Value(Value scalar, int64_t i)>;
  void add(KernelBuilder &b, ReducePartOp op, const EpilogueBlock &block,
           ElementReader getElement);
  /// Builds the rest of a block, given the total for each of its elements.
  using Rest = std::function<void(ArrayRef<Value> totals)>;
  /// Takes this lane's vector of `terms`. Once the run is full, this calls the
  /// `rest` of each of its blocks.
  void add(KernelBuilder &b, ReduceRunOp op, const EpilogueBlock &block,
           Value terms, Rest rest);
  /// Reports any op whose parts do not fit the accumulator.
  LogicalResult finish() const;

  /// The slab of the blocks that `add` is given.
  int64_t slab = 0;

private:
  struct OpenPart {
    /// The lane's terms in each of its rows.
    SmallVector<SmallVector<Value>> rows;
    int64_t columns = 0;
  };
  /// For each buffer of parts, and each slab.
  DenseMap<std::pair<Value, int64_t>, OpenPart> open;
  OpenPart run;
  SmallVector<Rest> waiting;
  std::optional<Location> misfit;
};

/// Partners that the same warp holds in the same block. The partner of a lane's
/// element has these bits of both numbers flipped.
struct NearPartners {
  static std::optional<NearPartners> find(PartnerOp op, FragmentLayout layout);
  /// Puts the `sums` of the partner lane in the order of this lane's elements.
  Value reorder(KernelBuilder &b, Value sums) const;

  int64_t laneMask, elementMask;
};

/// Reports a `gemm.partner` that does not fit the tile of `epilogue`. With
/// `isExchanged`, all sums are read from memory.
LogicalResult checkPartners(EpilogueOp epilogue, bool isExchanged);

/// The partners of this lane's elements in a block of `view`, taken from the
/// registers of its warp.
Value readPartners(KernelBuilder &b, PartnerOp op, AccumulatorViewOp view,
                   VectorType type, int64_t slab, int64_t column);

/// Returns this lane's accumulator elements in the block, for one input of the
/// epilogue. Given a `gemm.partner`, it returns their partners instead.
using AccumulatorReader =
    function_ref<Value(AccumulatorViewOp, VectorType, PartnerOp)>;

/// The memory accesses in the blocks of one epilogue, in program order.
struct EpilogueAccesses {
  /// The loads of aligned pairs from matrices, and all loads from vectors such
  /// as a bias. Both are in global memory.
  SmallVector<Operation *> matrixLoads, vectorLoads;
  SmallVector<Operation *> tileStores;
  /// The vectors' loads by their operand, the row or column of their block, and
  /// their offset in that block. Other elements and blocks reuse them.
  DenseMap<std::tuple<OpOperand *, Value, int64_t>, Value> loaded;
};

/// Builds the loads, the arithmetic and the stores of `epilogue` for one lane's
/// elements of `block`. For code that is built in another kernel, `outside`
/// maps the epilogue's windows and scalars to that kernel's. An epilogue that
/// reduces needs a `reducer`.
void buildEpilogue(KernelBuilder &b, EpilogueOp epilogue,
                   const EpilogueBlock &block, AccumulatorReader readSums,
                   EpilogueAccesses &accesses, const IRMapping &outside = {},
                   PartReducer *reducer = nullptr);

/// Makes the team bring the vectors that `epilogue` reads into L2, before the
/// K loop `loop` in the same block. A layer's bias is in DRAM, and waiting for
/// it would add about half a microsecond to a kernel.
void prefetchVectors(EpilogueOp epilogue, Operation *loop);

} // namespace mlir::gemm

#endif // GEMM_PARTS_EPILOGUE_H

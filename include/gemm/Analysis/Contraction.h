//===- Contraction.h - Recognising a matrix product -------------*- C++ -*-===//

#ifndef GEMM_ANALYSIS_CONTRACTION_H
#define GEMM_ANALYSIS_CONTRACTION_H

#include "gemm/IR/Gemm.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::gemm {

/// The largest size of any dimension. TMA's coordinates are signed 32-bit
/// numbers, and tiles may hang over the edge.
constexpr int64_t kMaxDimension = int64_t(1) << 30;

/// Stands for the loop of a dimension that is only ever read at 0.
constexpr int kNoLoop = -1;

/// A tensor or a buffer, with the loop that runs along each of its dimensions.
struct Indexed {
  ShapedType getType() const { return cast<ShapedType>(value.getType()); }
  bool uses(int loop) const { return llvm::is_contained(loops, loop); }

  Value value;
  SmallVector<int> loops;
};

/// `operand` as its op indexes it, where `loops` renames the op's loops. Empty
/// unless each index is a different loop, or 0.
std::optional<Indexed> getIndexed(OpOperand &operand, ArrayRef<int> loops);

/// The names for the loops of `operand`'s op under which it is indexed by
/// `loops`. Empty unless that covers every loop that runs more than once.
std::optional<SmallVector<int>> matchLoops(OpOperand &operand,
                                           ArrayRef<int> loops);

/// A tensor with one element for each block of its loops, such as scales.
struct BlockScales : Indexed {
  int64_t getBlock(int loop) const {
    return uses(loop) ? block[llvm::find(loops, loop) - loops.begin()] : 1;
  }

  SmallVector<int64_t> block;
};

/// The groups of a `gemm.by_group` or a `gemm.split_groups`.
struct Groups {
  bool operator==(const Groups &other) const {
    return offsets == other.offsets && experts == other.experts &&
           rows == other.rows && groupLoop == other.groupLoop;
  }

  Value offsets, experts;
  /// The loop that they cut up.
  int rows;
  /// The loop that indexes groups or experts. It is one of the op's own loops
  /// if `alongK`, and a new one otherwise.
  int groupLoop;
  bool alongK;
};

/// A `linalg.generic` that dequantises B, with each of its inputs.
struct Decoding {
  linalg::GenericOp op;
  /// The bytes, whose last dimension has blocks of 2 if they are packed. It is
  /// the input `position`.
  BlockScales codes;
  unsigned position;
  SmallVector<BlockScales, 2> sides;
  bool isInterleaved = false;
};

/// What a contraction really reads, behind the ops that a kernel can take in.
struct Source : Indexed {
  std::optional<BlockScales> scales = {};
  std::optional<Groups> groups = {};
  /// The op that gives `value`, if it is virtual and the kernel's loads can
  /// follow it. Any other virtual operand is computed before the kernel.
  VirtualSource virtualSource = {};

  bool hasTaps() const {
    return virtualSource && VirtualSource(virtualSource).hasTaps();
  }
};

/// The type of the buffer that holds `value`, as far as it is known.
MemRefType getBufferType(Value value);

/// A linalg op seen as `out[batch, m, n] += a[batch, m, k] * b[batch, k, n]`.
///
/// The roles come from the indexing maps alone, with `n` along the result's
/// rows. So a transposed result simply swaps `a` and `b`. A vector product gets
/// an `m` of size 1 that no operand has.
struct Contraction {
  /// Recognises `op`, or reports why it is not supported.
  static FailureOr<Contraction> match(Operation *op);

  bool hasVirtualOperand() const { return a.virtualSource || b.virtualSource; }
  /// Whether it is a convolution, as `gemm.patches` describes one.
  bool hasTaps() const { return a.hasTaps() || b.hasTaps(); }

  linalg::LinalgOp op;
  Source a, b;
  Indexed out;
  /// The size of each loop, or `ShapedType::kDynamic`.
  SmallVector<int64_t> sizes;
  int m = kNoLoop, n = kNoLoop, k = kNoLoop;
  /// The other loops of the result, and the other reductions.
  SmallVector<int> batch, outerK;
  /// Whether `a` is stored k x m, and whether `b` is stored n x k.
  bool transposeA = false, transposeB = false;
  /// Those of either operand.
  std::optional<Groups> groups = {};
  std::optional<Decoding> decoding = {};
  /// A value of the body that scales each product, if there is one. It depends
  /// only on the loops in `outerK`.
  Value factor = {};
};

/// Whether the body is `out + a * b`, with nothing else but widening casts.
bool isSumOfProducts(linalg::LinalgOp op);

/// Whether `op` is a convolution that `convolutionToContraction` takes.
bool isConvolution(Operation *op);

/// The ops in the body of `op` that cost a thread time.
int64_t countArithmetic(linalg::LinalgOp op);

/// Whether `op` is meant as a contraction, supported or not.
bool isContraction(Operation *op);

/// The contractions in `root` that need a kernel.
SmallVector<Operation *> findContractions(Operation *root);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_CONTRACTION_H

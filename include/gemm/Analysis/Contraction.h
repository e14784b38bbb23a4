//===- Contraction.h - Recognising a matrix product -------------*- C++ -*-===//

#ifndef GEMM_ANALYSIS_CONTRACTION_H
#define GEMM_ANALYSIS_CONTRACTION_H

#include "gemm/IR/Gemm.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::gemm {

/// The largest size of any dimension. TMA's coordinates are signed 32-bit
/// numbers, and tiles may hang over the edge.
constexpr int64_t kMaxDimension = int64_t(1) << 30;

/// Takes the place of a loop number for a dimension that is always indexed by
/// 0.
constexpr int kNoLoop = -1;

/// A tensor or a buffer, with the loop that runs along each of its dimensions.
struct Indexed {
  ShapedType getType() const { return cast<ShapedType>(value.getType()); }
  bool uses(int loop) const { return llvm::is_contained(loops, loop); }

  Value value;
  SmallVector<int> loops;
};

/// Returns `operand` with the loop that indexes each of its dimensions, where
/// loop `i` of the op is renumbered to `loops[i]`. Empty unless each index is a
/// different loop or the constant 0.
std::optional<Indexed> getIndexed(OpOperand &operand, ArrayRef<int> loops);

/// The inverse of `getIndexed`: returns the renumbering of the op's loops under
/// which `operand` is indexed by `loops`. Empty unless `operand` uses every
/// loop of the op that runs more than once.
std::optional<SmallVector<int>> matchLoops(OpOperand &operand,
                                           ArrayRef<int> loops);

/// A tensor, such as scales, with one element for each block of loop
/// iterations. `block` holds the block size along each dimension.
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
  /// The loop whose range is divided into groups.
  int rows;
  /// The loop that indexes groups or experts. It is one of the op's own loops
  /// if `alongK`, and a new one otherwise.
  int groupLoop;
  bool alongK;
};

/// A `linalg.generic` that dequantises B, with each of its inputs.
struct Decoding {
  linalg::GenericOp op;
  /// The bytes of the quantised weights. The block size of the last dimension
  /// is 2 if each byte packs two 4-bit weights.
  BlockScales codes;
  /// Which input of `op` holds the codes.
  unsigned position;
  /// The other inputs of `op`, such as scales and zero points.
  SmallVector<BlockScales, 2> sides;
  bool isInterleaved = false;
};

/// The value that a kernel reads for an operand of a contraction, after looking
/// through the producer ops that the kernel can fuse.
struct Source : Indexed {
  std::optional<BlockScales> scales = {};
  std::optional<Groups> groups = {};
  /// The op that defines `value`, if `value` is virtual and the kernel's loads
  /// can compute its addresses. Any other virtual operand is materialised
  /// before the kernel.
  VirtualSource virtualSource = {};
  /// Whether `value` holds unsigned bytes.
  bool isUnsigned = false;

  bool hasTaps() const {
    return virtualSource && VirtualSource(virtualSource).hasTaps();
  }
};

/// The type of the buffer that holds `value`, as far as it is known.
MemRefType getBufferType(Value value);

/// A linalg op seen as `out[batch, m, n] += a[batch, m, k] * b[batch, k, n]`.
///
/// The loops' roles come from the indexing maps alone, and `n` is the result's
/// contiguous dimension. So a transposed result simply swaps `a` and `b`. A
/// matrix-vector product gets an `m` of size 1 that no operand uses.
struct Contraction {
  /// Recognises `op`, or reports why it is not supported.
  static FailureOr<Contraction> match(Operation *op);

  /// Whether the MMA applies the scales of both operands. If the operands are
  /// fp4, their values are then the packed bytes, and k counts bytes.
  bool hasMmaScales() const {
    return a.scales && getElementBytes(a.scales->getType()) == 1;
  }
  bool hasVirtualOperand() const { return a.virtualSource || b.virtualSource; }
  /// Whether an operand is a `gemm.patches`, which makes this a convolution.
  bool hasTaps() const { return a.hasTaps() || b.hasTaps(); }

  linalg::LinalgOp op;
  Source a, b;
  Indexed out;
  /// The size of each loop, or `ShapedType::kDynamic`.
  SmallVector<int64_t> sizes;
  int m = kNoLoop, n = kNoLoop, k = kNoLoop;
  /// The result's loops other than `m` and `n`, and the reduction loops other
  /// than `k`.
  SmallVector<int> batch, outerK;
  /// Whether `a` is stored k x m, and whether `b` is stored n x k.
  bool transposeA = false, transposeB = false;
  /// The groups of whichever operand is grouped.
  std::optional<Groups> groups = {};
  std::optional<Decoding> decoding = {};
  /// A value in the op's body that scales each product, or null. The value
  /// depends only on the loops in `outerK`.
  Value factor = {};
};

/// Whether the body is `out + a * b`, with nothing else but widening casts.
bool isSumOfProducts(linalg::LinalgOp op);

/// Whether `op` is a convolution that `convolutionToContraction` takes.
bool isConvolution(Operation *op);

/// The number of ops in the body of `op`, not counting constants and
/// `arith.truncf`, which the cost model treats as free.
int64_t countArithmetic(linalg::LinalgOp op);

/// Whether `op` has the loop structure of a contraction, even if the compiler
/// does not support its types or its body.
bool isContraction(Operation *op);

/// On an op, a function or a module: contractions run as memory-bound kernels,
/// which is faster for a long sum with few rows and few columns.
constexpr StringLiteral kNoTensorCoresAttrName = "gemm.no_tensor_cores";

/// Whether the tensor cores can run the contraction `op`. They cannot if it has
/// other types, such as f64, or is not a plain sum of products. Such an op is
/// treated as any other reduction.
bool suitsTensorCores(Operation *op);

/// The contractions in `root` that need a kernel and suit the tensor cores.
SmallVector<Operation *> findContractions(Operation *root);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_CONTRACTION_H

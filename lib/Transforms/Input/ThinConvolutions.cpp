//===- ThinConvolutions.cpp - Convolutions with few channels --------------===//
//
// A step of K holds the channels of one tap, so few channels leave the tensor
// cores idle. A stem therefore gets its taps folded into its channels. A
// depthwise convolution runs as a memory-bound stencil, whose operands should
// be contiguous along the same loop as its result.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Constants.h"
#include "Transforms/Fusion/LoopSplitter.h"
#include "Transforms/MemoryBound/FusibleOps.h"
#include "Transforms/Tile/Frame.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/ConvolutionLoops.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/Utils.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::gemm;

/// An image has few channels if a pixel is shorter than this, which is also the
/// alignment that TMA needs.
constexpr int64_t kPixelBytes = 16;
/// All taps are folded if that gives at most this many channels. Otherwise the
/// folded image would be much larger than the result.
constexpr int64_t kMostFoldedChannels = 32;

/// Builds a copy of `source` with the shape `sizes`, whose element at each
/// point is the one that `map` gives.
static Value buildGather(KernelBuilder &b, Value source, AffineMap map,
                         ArrayRef<OpFoldResult> sizes) {
  Value empty = tensor::EmptyOp::create(b, sizes, getElementTypeOrSelf(source));
  return linalg::GenericOp::create(
             b, empty.getType(), source, empty,
             ArrayRef{map, b.getMultiDimIdentityMap(sizes.size())},
             SmallVector<utils::IteratorType>(sizes.size(),
                                              utils::IteratorType::parallel),
             [](OpBuilder &inner, Location loc, ValueRange elements) {
               linalg::YieldOp::create(inner, loc, elements[0]);
             })
      .getResult(0);
}

/// Merges the dimensions of `source` from `first` on, and pads the result with
/// zeros to a multiple of `kPixelBytes`.
static Value mergeChannels(KernelBuilder &b, Value source, size_t first) {
  SmallVector<ReassociationIndices> groups(first + 1);
  for (int64_t i : llvm::seq(cast<ShapedType>(source.getType()).getRank()))
    groups[std::min<size_t>(i, first)].push_back(i);
  Value merged = tensor::CollapseShapeOp::create(b, source, groups);
  auto type = cast<RankedTensorType>(merged.getType());
  SmallVector<OpFoldResult> low(groups.size(), b.getIndexAttr(0)), high = low;
  high.back() = b.getIndexAttr(
      llvm::alignTo<int64_t>(type.getShape().back(),
                             kPixelBytes / getElementBytes(type)) -
      type.getShape().back());
  Value padded = b.createOrFold<tensor::PadOp>(
      Type(), merged, low, high, buildZero(b, type.getElementType()));
  markAsHelper((padded == merged ? source : padded).getDefiningOp(),
               "folds the taps of a stem into its channels");
  return padded;
}

/// Replaces `op` by a convolution with one tap along each spatial dimension
/// from `first` on.
static void foldTaps(RewriterBase &rewriter, linalg::LinalgOp op,
                     const ConvolutionLoops &loops, size_t first) {
  KernelBuilder b(op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  SmallVector<int> folded(ArrayRef(loops.taps).drop_front(first));
  folded.push_back(loops.channel);
  auto getLoop = [&](int loop) { return b.getAffineDimExpr(loop); };
  auto getSize = [&](unsigned operand, int loop) {
    return tensor::getMixedSize(
        b, b.getLoc(), op->getOperand(operand),
        *maps[operand].getResultPosition(getLoop(loop)));
  };

  // Each gather has the operand's remaining dimensions, and then the folded
  // loops. `renamed` has the gather's loop for each loop of `op`.
  SmallVector<AffineExpr> renamed, indices;
  SmallVector<OpFoldResult> sizes;
  auto start = [&] {
    renamed.assign(op.getNumLoops(), b.getAffineConstantExpr(0));
    indices.clear();
    sizes.clear();
  };
  auto add = [&](int loop, OpFoldResult size, AffineExpr index) {
    renamed[loop] = b.getAffineDimExpr(sizes.size());
    sizes.push_back(size);
    indices.push_back(index);
  };
  auto finish = [&](unsigned operand, AffineMap map) {
    size_t kept = sizes.size();
    for (int loop : folded)
      add(loop, b.getIndexAttr(ranges[loop]), getLoop(loops.channel));
    indices.truncate(kept + 1);
    maps[operand] =
        AffineMap::get(op.getNumLoops(), 0, indices, b.getContext());
    map = map.replaceDimsAndSymbols(renamed, {}, sizes.size(), 0);
    return mergeChannels(b, buildGather(b, op->getOperand(operand), map, sizes),
                         kept);
  };

  start();
  SmallVector<AffineExpr> pixels(maps[0].getResults());
  add(loops.batch, getSize(0, loops.batch), getLoop(loops.batch));
  for (auto [i, output, tap] : llvm::enumerate(loops.outputs, loops.taps)) {
    int64_t dimension = loops.order[i + 1];
    if (i >= first) {
      add(output, getSize(2, output), getLoop(output) + getLoop(tap));
      continue;
    }
    add(output,
        tensor::getMixedSize(b, b.getLoc(), op->getOperand(0), dimension),
        std::exchange(pixels[dimension], getLoop(output)));
  }
  Value image =
      finish(0, AffineMap::get(op.getNumLoops(), 0, pixels, b.getContext()));

  start();
  add(loops.feature, getSize(1, loops.feature), getLoop(loops.feature));
  for (auto [i, tap] : llvm::enumerate(loops.taps))
    add(tap, b.getIndexAttr(i < first ? ranges[tap] : 1), getLoop(tap));
  Value filter = finish(1, maps[1]);
  rewriter.replaceOp(op,
                     cloneAsGeneric(b, op, {image, filter}, op->getOperand(2),
                                    maps, op.getIteratorTypesArray()));
}

static void foldStem(RewriterBase &rewriter, linalg::LinalgOp op) {
  ConvolutionLoops loops = *ConvolutionLoops::match(op);
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  int64_t channels = ranges[loops.channel];
  auto image = cast<ShapedType>(op->getOperand(0).getType());
  if (!op.hasPureTensorSemantics() || !loops.groups.empty() || channels <= 0 ||
      channels * getElementBytes(image) >= kPixelBytes ||
      ranges[loops.taps.back()] == 1)
    return;
  size_t first = loops.taps.size() - 1;
  channels *= ranges[loops.taps.back()];
  // Taps that do not overlap, as in a patch embedding, add no elements.
  for (; first > 0; --first) {
    int64_t taps = ranges[loops.taps[first - 1]];
    channels *= taps;
    if (channels > kMostFoldedChannels && taps > loops.strides[first - 1])
      break;
  }
  foldTaps(rewriter, op, loops, first);
}

/// The last dimension of `operand` whose size is not 1, or -1.
static int64_t findInnermost(OpOperand &operand) {
  ArrayRef<int64_t> shape =
      cast<ShapedType>(operand.get().getType()).getShape();
  return llvm::find_if(llvm::reverse(shape),
                       [](int64_t size) { return size != 1; })
             .base() -
         shape.begin() - 1;
}

static bool isStencil(linalg::LinalgOp op) {
  return op.getNumDpsInputs() == 2 && op.getNumDpsInits() == 1 &&
         slidesWindow(op) && needsKernel(op) &&
         llvm::all_of(op->getOperandTypes(), llvm::IsaPred<ShapedType>) &&
         isSumOfProducts(op);
}

/// A dense copy of the buffer `source` with its dimensions in `order`. A copy
/// on tensors would be fused back into the stencil.
static Value copyInOrder(KernelBuilder &b, Value source,
                         ArrayRef<int64_t> order) {
  int64_t columns = cast<MemRefType>(source.getType()).getDimSize(order.back());
  if (Value copy = copyIfConstant(b, b.arrange(source, order), columns))
    return copy;
  Value copy = memref::AllocOp::create(
      b, applyPermutation(getAsOpFoldResult(b.dims(source)), order),
      getElementTypeOrSelf(source));
  markAsHelper(linalg::TransposeOp::create(b, source, copy, order),
               "rearranges an operand of a stencil");
  return copy;
}

/// Copies each input of the stencil `op` that is not contiguous along the same
/// loop as the result. Every element is read many times, so the copy pays.
static void arrangeStencil(RewriterBase &rewriter, linalg::LinalgOp op) {
  OpOperand &out = *op.getDpsInitOperand(0);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<Value> inputs = op.getDpsInputs();
  int64_t last = findInnermost(out);
  KernelBuilder b(op);
  for (auto [i, input] : llvm::enumerate(inputs)) {
    std::optional<unsigned> own =
        last < 0 ? std::nullopt
                 : maps[i].getResultPosition(maps[2].getResult(last));
    if (!own || *own == findInnermost(op->getOpOperand(i)) ||
        !getBufferType(input).getLayout().isIdentity())
      continue;
    auto order = llvm::to_vector(llvm::seq<int64_t>(maps[i].getNumResults()));
    std::rotate(order.begin() + *own, order.begin() + *own + 1, order.end());
    Value copy = copyInOrder(b, getBuffer(b, input), order);
    input = isa<TensorType>(input.getType()) ? wrapInTensor(b, copy) : copy;
    maps[i] =
        AffineMap::getPermutationMap(order, b.getContext()).compose(maps[i]);
  }
  if (inputs != op.getDpsInputs())
    rewriter.replaceOp(op, cloneAsGeneric(b, op, inputs, out.get(), maps,
                                          op.getIteratorTypesArray()));
}

void gemm::foldStems(RewriterBase &rewriter, Operation *root) {
  for (linalg::LinalgOp op : collect<linalg::LinalgOp>(root))
    if (isConvolution(op))
      foldStem(rewriter, op);
}

void gemm::arrangeStencils(RewriterBase &rewriter, Operation *root) {
  for (linalg::LinalgOp op : collect<linalg::LinalgOp>(root))
    if (isStencil(op))
      arrangeStencil(rewriter, op);
}

//===- TileToKernel.cpp - From a contraction to a kernel ------------------===//

#include "Utils.h"
#include "gemm/Transforms/Contraction.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kMaxTileSide = 4096;

/// The fill that gives `c` its initial value, if the kernel can absorb it.
static linalg::FillOp findFill(const Contraction &c) {
  Value out = c.out->get();
  auto fill = out.getDefiningOp<linalg::FillOp>();
  if (isa<MemRefType>(out.getType())) {
    // Nothing that touches memory may lie between the two.
    for (Operation *op = c.op->getPrevNode(); op && !fill;
         op = op->getPrevNode()) {
      auto other = dyn_cast<linalg::FillOp>(op);
      if (other && other.getOutputs()[0] == out)
        fill = other;
      else if (!isMemoryEffectFree(op) && !isa<memref::AllocOp>(op))
        break;
    }
  }
  return fill && fill.getInputs()[0].getType() == getElementTypeOrSelf(out)
             ? fill
             : nullptr;
}

namespace {
class KernelWriter {
public:
  KernelWriter(const Contraction &c, TileSizes tile)
      : c(c), b(this->c.op), steps(this->c.op.getNumLoops(), 1),
        sizes(steps.size()), position(steps.size()) {
    steps[c.m] = tile.m;
    steps[c.n] = tile.n;
    steps[c.k] = tile.k;
  }

  /// Builds the kernel before the contraction. A tensor is never overwritten:
  /// its kernel writes a new buffer, which `getResult` wraps.
  KernelOp build(linalg::FillOp fill);
  Value getResult();

private:
  Value getBuffer(OpOperand *operand);
  void readSizes(OpOperand *operand, Value buffer);
  Value buildWindow(OpOperand *operand, Value buffer);
  void buildTile();
  void buildEpilogue(Value sums);

  Contraction c;
  KernelBuilder b;
  /// For each loop: its step, its size and where the current tile starts.
  SmallVector<int64_t> steps;
  SmallVector<Value> sizes, position;
  Value lhs, rhs, result;
  /// What the sums are added to: a buffer, a scalar, or nothing.
  Value initial;
};
} // namespace

Value KernelWriter::getBuffer(OpOperand *operand) {
  Value buffer = operand->get();
  if (auto tensor = dyn_cast<TensorType>(buffer.getType()))
    buffer = bufferization::ToBufferOp::create(
        b, MemRefType::get(tensor.getShape(), tensor.getElementType()), buffer,
        /*read_only=*/true);
  readSizes(operand, buffer);
  return buffer;
}

/// Takes loop sizes from `buffer`, and checks dynamic ones when the code runs.
void KernelWriter::readSizes(OpOperand *operand, Value buffer) {
  AffineMap map = c.op.getMatchingIndexingMap(operand);
  auto require = [&](Value condition, const Twine &message) {
    if (!matchPattern(condition, m_One()))
      cf::AssertOp::create(b, condition, message.str());
  };
  for (unsigned i = 0; i < map.getNumResults(); ++i) {
    Value &size = sizes[map.getDimPosition(i)];
    Int own = b(linalg::createOrFoldDimOp(b, b.getLoc(), buffer, i));
    if (!size) {
      size = own;
      require(own < kMaxDimension + 1, "a dimension is over the limit of 2^30");
    }
    require(own == size, "dimension " + Twine(i) + " of operand " +
                             Twine(operand->getOperandNumber()) +
                             " disagrees with the contraction's other sizes");
  }
}

Value KernelWriter::buildWindow(OpOperand *operand, Value buffer) {
  AffineMap map = c.op.getMatchingIndexingMap(operand);
  SmallVector<int64_t> shape = applyPermutationMap<int64_t>(map, steps);
  auto type = MemRefType::get(
      ArrayRef(shape).take_back(2), getElementTypeOrSelf(buffer),
      MemRefLayoutAttrInterface(), ClippedAttr::get(b.getContext()));
  return WindowOp::create(b, type, buffer,
                          applyPermutationMap<Value>(map, position));
}

void KernelWriter::buildTile() {
  Value sums = memref::AllocaOp::create(
      b, MemRefType::get({steps[c.m], steps[c.n]}, b.getF32Type(),
                         MemRefLayoutAttrInterface(),
                         RegistersAttr::get(b.getContext())));
  Value zero = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
  linalg::FillOp::create(b, zero, sums);

  auto getMap = [&](unsigned row, unsigned column, bool transposed) {
    if (transposed)
      std::swap(row, column);
    return AffineMap::getMultiDimMapWithTargets(3, {row, column},
                                                b.getContext());
  };
  ArrayAttr maps = b.getAffineMapArrayAttr({getMap(0, 2, c.transposeA),
                                            getMap(2, 1, c.transposeB),
                                            getMap(0, 1, false)});
  Value first = b.index(0);
  b.loop(first, sizes[c.k], b.index(steps[c.k]), [&](Int k) {
    position[c.k] = k;
    SmallVector<Value> windows{buildWindow(c.a, lhs), buildWindow(c.b, rhs)};
    linalg::MatmulOp::create(b, windows, sums).setIndexingMapsAttr(maps);
  });
  buildEpilogue(sums);
}

void KernelWriter::buildEpilogue(Value sums) {
  SmallVector<Value> inputs{sums};
  bool readsInitial = initial && isa<MemRefType>(initial.getType());
  if (readsInitial)
    inputs.push_back(buildWindow(c.out, initial));
  linalg::GenericOp::create(
      b, inputs, buildWindow(c.out, result),
      SmallVector<AffineMap>(inputs.size() + 1, b.getMultiDimIdentityMap(2)),
      SmallVector<utils::IteratorType>(2, utils::IteratorType::parallel),
      [&](OpBuilder &body, Location loc, ValueRange args) {
        Value sum = args.front();
        Type wide = sum.getType(), narrow = args.back().getType();
        if (Value addend = readsInitial ? args[1] : initial) {
          if (narrow != wide)
            addend = arith::ExtFOp::create(body, loc, wide, addend);
          sum = arith::AddFOp::create(body, loc, addend, sum);
        }
        if (narrow != wide)
          sum = arith::TruncFOp::create(body, loc, narrow, sum);
        linalg::YieldOp::create(body, loc, sum);
      });
}

KernelOp KernelWriter::build(linalg::FillOp fill) {
  lhs = getBuffer(c.a);
  rhs = getBuffer(c.b);
  Value out = c.out->get();
  if (!fill && !out.getDefiningOp<tensor::EmptyOp>()) {
    initial = getBuffer(c.out);
  } else {
    readSizes(c.out, fill ? fill.getOutputs()[0] : out);
    if (fill && !matchPattern(fill.getInputs()[0], m_AnyZeroFloat()))
      initial = fill.getInputs()[0];
  }

  SmallVector<unsigned> loops = c.batch;
  loops.append({c.m, c.n});
  SmallVector<OpFoldResult> from(loops.size(), b.getIndexAttr(0)), to, by;
  SmallVector<Value> dynamicSizes;
  for (auto [loop, size] : llvm::zip(loops, c.op.getShape(c.out))) {
    to.push_back(getAsOpFoldResult(sizes[loop]));
    by.push_back(b.getIndexAttr(steps[loop]));
    if (ShapedType::isDynamic(size))
      dynamicSizes.push_back(sizes[loop]);
  }
  result = out;
  if (auto tensor = dyn_cast<TensorType>(out.getType()))
    result = memref::AllocOp::create(
        b, MemRefType::get(tensor.getShape(), tensor.getElementType()),
        dynamicSizes);

  auto kernel = KernelOp::create(b, /*clusters=*/Value(), kWarpgroupThreads);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&kernel.getRegion());
  auto tiles =
      scf::ForallOp::create(b, from, to, by, ValueRange(), std::nullopt);
  for (auto [loop, offset] : llvm::zip(loops, tiles.getInductionVars()))
    position[loop] = offset;
  b.setInsertionPointToStart(tiles.getBody());
  buildTile();
  return kernel;
}

Value KernelWriter::getResult() {
  return bufferization::ToTensorOp::create(b, c.out->get().getType(), result,
                                           /*restrict=*/true,
                                           /*writable=*/true);
}

FailureOr<KernelOp> gemm::tileToKernel(RewriterBase &rewriter, Operation *op,
                                       TileSizes tile) {
  if (op->getParentOfType<KernelOp>())
    return emitError(op->getLoc()) << "the op is already inside a kernel";
  FailureOr<Contraction> c = Contraction::match(op);
  if (failed(c))
    return failure();
  for (int64_t side : {tile.m, tile.n, tile.k})
    if (side < 8 || side > kMaxTileSide || side % 8 != 0)
      return emitError(op->getLoc())
             << "each side of a tile must be a multiple of 8 from 8 to "
             << kMaxTileSide << ", not " << side;

  linalg::FillOp fill = findFill(*c);
  KernelWriter writer(*c, tile);
  KernelOp kernel = writer.build(fill);
  if (op->getNumResults() == 1)
    rewriter.replaceAllUsesWith(op->getResult(0), writer.getResult());
  rewriter.eraseOp(op);
  if (fill && fill->use_empty())
    rewriter.eraseOp(fill);
  return kernel;
}

//===- PartReducer.cpp - Lowers the reductions of an epilogue -------------===//

#include "Parts/Reductions.h"
#include "gemm/IR/Utils.h"
#include "gemm/Parts/Epilogue.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

static Value buildFloat(KernelBuilder &b, float number) {
  return arith::ConstantOp::create(b, b.getF32FloatAttr(number));
}

/// Combines the terms of all the lanes that share a row.
static Value combineRow(KernelBuilder &b, Reduction kind, ArrayRef<Value> terms,
                        FragmentLayout layout) {
  Value total = combineAll(b, kind, terms);
  for (int64_t mask = 1; mask < layout.lanesPerRow; mask *= 2)
    total = combineTerms(b, kind, total, shuffleXor(b, total, mask));
  return total;
}

static Value sumExponentials(KernelBuilder &b, ArrayRef<Value> terms,
                             Value maximum, FragmentLayout layout) {
  Value size = math::AbsFOp::create(b, maximum);
  Int isFinite = b(arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, size,
                                         buildFloat(b, INFINITY)));
  Value shift = isFinite.select(maximum, buildFloat(b, 0)),
        scale = buildFloat(b, llvm::numbers::log2ef);
  // The error of exp2 grows with the distance from the maximum, but the term
  // shrinks far faster, so the sum stays accurate to a few ulp.
  auto powers = llvm::map_to_vector(terms, [&](Value term) -> Value {
    Value exponent =
        arith::MulFOp::create(b, arith::SubFOp::create(b, term, shift), scale);
    return ApproximateOp::create(b, b.getF32Type(), Approximation::Exp2,
                                 exponent);
  });
  return combineRow(b, Reduction::Add, powers, layout);
}

/// Stores `total`, and `exponentials` if `op` has them, at `indices` if that
/// lies inside the buffer.
static void storePart(KernelBuilder &b, ReducePartOp op, Int isWriter,
                      ArrayRef<Value> indices, Value total,
                      Value exponentials) {
  for (auto [index, size] :
       llvm::zip(indices, KernelBuilder(b.getKernel()).dims(op.getParts())))
    isWriter = (b(index) < size) & isWriter;
  b.when(isWriter, [&] {
    memref::StoreOp::create(b, total, op.getParts(), indices);
    if (exponentials)
      memref::StoreOp::create(b, exponentials, op.getExponentials(), indices);
  });
}

/// The place of the part that has element `i`.
static SmallVector<Value> locatePart(KernelBuilder &b, ReducePartOp op,
                                     PartReducer::ElementReader getElement,
                                     int64_t i) {
  auto indices = llvm::map_to_vector(
      op.getIndices(), [&](Value index) { return getElement(index, i); });
  indices.insert(indices.end() - 1, b(getElement(op.getPosition(), i)) /
                                        static_cast<int64_t>(op.getSpan()));
  return indices;
}

/// Reduces each column of `block` over the warp's rows. While a lane has
/// several columns, it sends half of them to its partner and receives the other
/// half, so four columns take four shuffles instead of twelve.
static void reduceColumns(KernelBuilder &b, ReducePartOp op,
                          const EpilogueBlock &block, ArrayRef<Value> terms,
                          PartReducer::ElementReader getElement) {
  FragmentLayout layout = block.layout;
  SmallVector<SmallVector<Value>> own(layout.countLaneColumns(block.width));
  SmallVector<Value> places(own.size());
  for (auto [i, term] : llvm::enumerate(terms)) {
    int64_t column = layout.getColumnNumber(static_cast<int64_t>(i));
    own[column].push_back(term);
    places[column] =
        getElement(op.getIndices().back(), static_cast<int64_t>(i));
  }
  auto totals = llvm::map_to_vector(own, [&](ArrayRef<Value> column) {
    return combineAll(b, op.getKind(), column);
  });
  Int isWriter = b.constant(b.getI1Type(), -1);
  for (int64_t mask = layout.lanesPerRow; mask < kWarpThreads; mask *= 2) {
    Int isLower = (block.lane & mask) == 0;
    size_t half = totals.size() / 2;
    for (size_t i = 0; i < half; ++i) {
      Value sent = isLower.select(totals[half + i], totals[i]),
            kept = isLower.select(totals[i], totals[half + i]);
      totals[i] =
          combineTerms(b, op.getKind(), kept, shuffleXor(b, sent, mask));
      places[i] = isLower.select(places[i], places[half + i]);
    }
    if (half == 0) {
      totals[0] = combineTerms(b, op.getKind(), totals[0],
                               shuffleXor(b, totals[0], mask));
      isWriter = isLower & isWriter;
    }
    totals.resize(std::max<size_t>(half, 1));
  }
  SmallVector<Value> indices = locatePart(b, op, getElement, 0);
  indices.back() = places[0];
  storePart(b, op, isWriter, indices, totals[0], /*exponentials=*/nullptr);
}

void PartReducer::add(KernelBuilder &b, ReducePartOp op,
                      const EpilogueBlock &block, ElementReader getElement) {
  FragmentLayout layout = block.layout;
  auto span = static_cast<int64_t>(op.getSpan());
  // If the parts fill the dimension, each lies wholly inside it or is not
  // stored.
  std::optional<int64_t> size = getConstantIntValue(op.getSize());
  bool needsMask = !size || *size % span != 0;
  SmallVector<Value> terms;
  for (int64_t i = 0; i < layout.countElements(block.width); ++i) {
    terms.push_back(getElement(op.getTerm(), i));
    if (needsMask)
      terms.back() = (b(getElement(op.getPosition(), i)) < op.getSize())
                         .select(terms.back(),
                                 buildFloat(b, getNeutralTerm(op.getKind())));
  }

  bool reducesColumns = llvm::any_of(
      op->getBlock()->getOps<linalg::IndexOp>(), [&](linalg::IndexOp index) {
        return index.getDim() == 0 && dependsOn(op.getPosition(), index);
      });
  if (reducesColumns) {
    if (span != layout.warpRows || op.getExponentials())
      misfit = op.getLoc();
    return reduceColumns(b, op, block, terms, getElement);
  }

  OpenPart &part = open[{op.getParts(), slab}];
  part.rows.resize(layout.countLaneRows());
  for (auto [i, term] : llvm::enumerate(terms))
    part.rows[layout.getRowNumber(static_cast<int64_t>(i))].push_back(term);
  part.columns += block.width;
  if (part.columns != span)
    return;
  for (auto [i, row] : llvm::enumerate(part.rows)) {
    Value total = combineRow(b, op.getKind(), row, layout);
    Value exponentials =
        op.getExponentials() ? sumExponentials(b, row, total, layout) : nullptr;
    storePart(
        b, op, block.lane % layout.lanesPerRow == 0,
        locatePart(b, op, getElement, static_cast<int64_t>(i) * layout.run),
        total, exponentials);
  }
  open.erase({op.getParts(), slab});
}

void PartReducer::add(KernelBuilder &b, ReduceRunOp op,
                      const EpilogueBlock &block, Value terms, Rest rest) {
  FragmentLayout layout = block.layout;
  auto elements = llvm::seq(layout.countElements(block.width));
  run.rows.resize(layout.countLaneRows());
  for (int64_t i : elements)
    run.rows[layout.getRowNumber(i)].push_back(
        vector::ExtractOp::create(b, terms, i));
  waiting.push_back(std::move(rest));
  run.columns += block.width;
  if (run.columns != static_cast<int64_t>(op.getSpan()))
    return;
  auto ofRows = llvm::map_to_vector(
      std::exchange(run, {}).rows, [&](ArrayRef<Value> row) {
        return combineRow(b, op.getKind(), row, layout);
      });
  auto totals = llvm::map_to_vector(
      elements, [&](int64_t i) { return ofRows[layout.getRowNumber(i)]; });
  for (const Rest &each : std::exchange(waiting, {}))
    each(totals);
}

LogicalResult PartReducer::finish() const {
  if (!misfit && open.empty())
    return success();
  return emitError(misfit ? *misfit : open.begin()->first.first.getLoc())
         << "an epilogue that reduces cannot have swapped operands, and needs "
            "a tile whose N is a multiple of its parts' span";
}

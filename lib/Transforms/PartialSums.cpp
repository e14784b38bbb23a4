//===- PartialSums.cpp - Sums that several blocks share -------------------===//

#include "PartialSums.h"
#include "gemm/IR/WindowElement.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::gemm;

std::optional<PartialSums> PartialSums::match(linalg::GenericOp epilogue) {
  auto first = epilogue->getOperand(0).getDefiningOp<AccumulatorViewOp>();
  if (first && llvm::all_of(epilogue->getOpOperands(), [&](OpOperand &operand) {
        auto view = operand.get().getDefiningOp<AccumulatorViewOp>();
        return view ? view.getAcc() == first.getAcc()
                    : operand.get().getDefiningOp<WindowOp>() &&
                          epilogue.getMatchingIndexingMap(&operand)
                              .isProjectedPermutation();
      }))
    return PartialSums(epilogue, first);
  return std::nullopt;
}

void PartialSums::buildStores(KernelBuilder &b,
                              function_ref<void(Value, Int)> store) {
  int64_t first = 0;
  Int thread = b(TeamThreadOp::create(b));
  for (int64_t slab = 0; slab < type.getSlabs(); ++slab) {
    for (int64_t column = 0; column < type.getColumns(); column += 8) {
      Value quad =
          AccumulatorReadOp::create(b, getQuadType(), sums, slab, column);
      store(quad, thread + first);
      first += type.getAtom().getThreads();
    }
  }
}

void PartialSums::buildFinish(KernelBuilder &b, Int quad,
                              function_ref<Value(Int)> load,
                              function_ref<Value(Value)> place) {
  int64_t threads = type.getAtom().getThreads();
  Int thread = quad % threads, slab = quad / threads / (width / 8),
      group = quad / threads % (width / 8);
  Int firstRow = slab * type.getSlabRows() + thread % kWarpThreads / 4;
  firstRow = firstRow + thread / kWarpThreads * kWarpRows;
  Int firstColumn = group * 8;
  firstColumn = firstColumn + thread % 4 * 2;

  IRMapping outside;
  visitUsedValuesDefinedAbove(epilogue.getRegion(), [&](OpOperand *use) {
    outside.map(use->get(), place(use->get()));
  });
  SmallVector<Value> operands;
  for (Value operand : epilogue->getOperands()) {
    auto view = operand.getDefiningOp<AccumulatorViewOp>();
    operands.push_back(view ? load((slab * (type.getColumns() / 8) + group +
                                    view.getColumn() / 8) *
                                       threads +
                                   thread)
                            : place(operand));
  }

  auto getWindow = [&](OpOperand &operand) {
    return operands[operand.getOperandNumber()].getDefiningOp<WindowOp>();
  };
  // The results for an even column, which wait for their neighbours.
  DenseMap<OpOperand *, Value> firsts;
  for (int64_t i = 0; i < 4; ++i) {
    SmallVector<Value> position{firstRow + i / 2 * 8, firstColumn + i % 2};
    auto find = [&](OpOperand &operand) {
      return WindowElement(
          b, getWindow(operand),
          applyPermutationMap<Value>(epilogue.getMatchingIndexingMap(&operand),
                                     position));
    };
    IRMapping scalars = outside;
    for (OpOperand &operand : epilogue->getOpOperands()) {
      if (!epilogue.payloadUsesValueFromOperand(&operand))
        continue;
      Value whole = operands[operand.getOperandNumber()],
            argument = epilogue.getMatchingBlockArgument(&operand);
      if (isa<VectorType>(whole.getType())) {
        scalars.map(argument, Value(vector::ExtractOp::create(b, whole, i)));
        continue;
      }
      WindowElement element = find(operand);
      element.clamp(1);
      scalars.map(argument, Value(memref::LoadOp::create(b, element.buffer,
                                                         element.indices)));
    }
    for (Operation &step : epilogue.getBody()->without_terminator()) {
      if (auto index = dyn_cast<linalg::IndexOp>(step))
        scalars.map(index, position[index.getDim()]);
      else
        b.clone(step, scalars);
    }
    for (auto [value, out] :
         llvm::zip(epilogue.getBody()->getTerminator()->getOperands(),
                   epilogue.getDpsInitsMutable())) {
      Value result = scalars.lookupOrDefault(value);
      if (!isPaired(getWindow(out), epilogue.getMatchingIndexingMap(&out))) {
        find(out).store(result);
      } else if (i % 2 == 0) {
        firsts[&out] = result;
      } else {
        WindowElement element = find(out);
        element.indices.back() = b(element.indices.back()) - 1;
        element.store(vector::FromElementsOp::create(
            b, VectorType::get(2, result.getType()), {firsts[&out], result}));
      }
    }
  }
}

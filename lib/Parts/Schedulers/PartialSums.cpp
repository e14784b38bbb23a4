//===- PartialSums.cpp - Exchanging accumulators for split-K --------------===//

#include "PartialSums.h"
#include "gemm/Parts/Epilogue.h"

using namespace mlir;
using namespace mlir::gemm;

std::optional<PartialSums> PartialSums::match(EpilogueOp epilogue) {
  linalg::GenericOp compute = epilogue.getCompute();
  auto first = compute->getOperand(0).getDefiningOp<AccumulatorViewOp>();
  if (first && llvm::hasSingleElement(*epilogue.getBody()) &&
      llvm::all_of(compute->getOpOperands(), [&](OpOperand &operand) {
        auto view = operand.get().getDefiningOp<AccumulatorViewOp>();
        return view ? view.getAcc() == first.getAcc()
                    : operand.get().getDefiningOp<WindowOp>() &&
                          compute.getMatchingIndexingMap(&operand)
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
    for (int64_t column = 0; column < type.getColumns();
         column += getQuadColumns()) {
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
  // Invert the numbering of buildStores, to find the thread, the slab and the
  // columns that this quad came from.
  FragmentLayout layout = type.getLayout();
  int64_t threads = type.getAtom().getThreads(), step = getQuadColumns();
  Int thread = quad % threads, slab = quad / threads / (width / step),
      group = quad / threads % (width / step);
  Int row = slab * type.getSlabRows();
  row = row + thread / kWarpThreads * layout.warpRows;
  EpilogueBlock block{layout, thread % kWarpThreads, row, group * step, step};

  IRMapping outside;
  for (Value input : getInputs(epilogue))
    if (!input.getDefiningOp<AccumulatorViewOp>())
      outside.map(input, place(input));
  auto readQuad = [&](AccumulatorViewOp view, Int slab, Int group, Int thread) {
    Int number = (slab + view.getSlab()) * (type.getColumns() / step) + group +
                 view.getColumn() / step;
    return load(number * threads + thread);
  };
  auto readSums = [&](AccumulatorViewOp view, VectorType, PartnerOp op) {
    if (!op)
      return readQuad(view, slab, group, thread);
    if (std::optional<NearPartners> near = NearPartners::find(op, layout))
      return near->reorder(
          b, readQuad(view, slab, group, thread ^ near->laneMask));
    Int first =
        op.getPairing().buildPartner(op.pairsRows() ? row : block.column);
    if (!op.pairsRows())
      return readQuad(view, slab, first / step, thread);
    Int warp = first % type.getSlabRows() / layout.warpRows;
    return readQuad(view, first / type.getSlabRows(), group,
                    warp * kWarpThreads + block.lane);
  };
  EpilogueAccesses accesses;
  buildEpilogue(b, epilogue, block, readSums, accesses, outside);
}

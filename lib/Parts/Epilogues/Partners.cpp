//===- Partners.cpp - Lowers the exchange of sums between columns ---------===//

#include "Parts/Reductions.h"
#include "gemm/Parts/Epilogue.h"

using namespace mlir;
using namespace mlir::gemm;

std::optional<NearPartners> NearPartners::find(PartnerOp op,
                                               FragmentLayout layout) {
  Pairing pairing = op.getPairing();
  int64_t distance = pairing.distance;
  if (!op.pairsRows()) {
    if (!pairing.staysWithin(layout.getBlockColumns()))
      return std::nullopt;
    return NearPartners{distance / layout.run, distance % layout.run};
  }
  if (!pairing.staysWithin(layout.warpRows))
    return std::nullopt;
  int64_t step = layout.getRowOffset(1);
  return NearPartners{distance % step * layout.lanesPerRow,
                      distance / step * layout.run};
}

Value NearPartners::reorder(KernelBuilder &b, Value sums) const {
  auto order = llvm::map_to_vector(
      llvm::seq(cast<VectorType>(sums.getType()).getNumElements()),
      [&](int64_t i) { return i ^ elementMask; });
  return b.createOrFold<vector::ShuffleOp>(sums, sums, order);
}

LogicalResult gemm::checkPartners(EpilogueOp epilogue, bool isExchanged) {
  linalg::GenericOp compute = epilogue.getCompute();
  auto view = compute->getOperand(0).getDefiningOp<AccumulatorViewOp>();
  AccumulatorType sums = view.getAcc().getType();
  for (PartnerOp op : compute.getBody()->getOps<PartnerOp>()) {
    int64_t columns = op.pairsRows() ? sums.getRows() : sums.getColumns();
    if (!op.getPairing().fitsTile(columns, op.pairsRows(), isExchanged))
      return emitError(op.getLoc())
             << "an epilogue cannot pair columns that are " << op.getDistance()
             << " apart, in runs of " << op.getPeriod() << ", in a tile of "
             << columns << " columns"
             << (op.pairsRows() ? " with swapped operands" : "");
  }
  return success();
}

Value gemm::readPartners(KernelBuilder &b, PartnerOp op, AccumulatorViewOp view,
                         VectorType type, int64_t slab, int64_t column) {
  FragmentLayout layout = view.getAcc().getType().getLayout();
  std::optional<NearPartners> near = NearPartners::find(op, layout);
  int64_t step = layout.getBlockColumns(), count = layout.countElements(step);
  SmallVector<Value> elements;
  for (column += static_cast<int64_t>(view.getColumn());
       llvm::size(elements) < type.getNumElements(); column += step) {
    Value sums = AccumulatorReadOp::create(
        b, VectorType::get(count, type.getElementType()), view.getAcc(),
        view.getSlab() + slab,
        near ? column : op.getPairing().getPartner(column));
    for (int64_t i = 0; i < count; ++i) {
      Value sum =
          vector::ExtractOp::create(b, sums, near ? i ^ near->elementMask : i);
      elements.push_back(
          near && near->laneMask ? shuffleXor(b, sum, near->laneMask) : sum);
    }
  }
  return vector::FromElementsOp::create(b, type, elements);
}

//===- DefaultSchedule.cpp - The schedule that needs no tuning ------------===//

#include "DefaultSchedule.h"
#include "CostModel.h"
#include "gemm/TransformOps/TransformOps.h"
#include "mlir/Dialect/Transform/IR/TransformOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr StringLiteral kHopperSchedule =
#include "hopper.mlir.inc"
    ;

/// Writes `p` into a copy of the sequence, which then stands for `payload`.
static void specialize(transform::NamedSequenceOp sequence, const Parameters &p,
                       Operation *payload) {
  sequence.walk([&](Operation *step) {
    step->setLoc(payload->getLoc());
    llvm::TypeSwitch<Operation *>(step)
        .Case([&](TileToKernelOp op) {
          op.setTile({p.tile.m, p.tile.n, p.tile.k});
        })
        .Case([&](MatmulToMmaOp op) {
          op.setAtomAttr(WgmmaAttr::get(op.getContext(), p.warpgroups));
        })
        .Case(
            [&](MulticastOp op) { op.setCluster({p.cluster.m, p.cluster.n}); })
        .Case([&](ScheduleOp op) { op.setBand(p.band); });
  });
}

LogicalResult gemm::buildDefaultSchedule(ModuleOp payload, ModuleOp schedule) {
  MLIRContext *context = payload.getContext();
  OwningOpRef<ModuleOp> library = parseSourceString<ModuleOp>(
      kHopperSchedule, ParserConfig(context), "hopper.mlir");
  if (!library)
    return failure();
  auto original = *library->getOps<transform::NamedSequenceOp>().begin();

  auto b =
      ImplicitLocOpBuilder::atBlockEnd(payload.getLoc(), schedule.getBody());
  SmallVector<transform::NamedSequenceOp> sequences;
  for (Operation *op : findContractions(payload)) {
    FailureOr<Contraction> c = Contraction::match(op);
    if (failed(c))
      return failure();
    auto sequence = cast<transform::NamedSequenceOp>(b.clone(*original));
    sequence.setSymName(("contraction_" + Twine(sequences.size())).str());
    specialize(sequence, chooseParameters(*c, getChip(op)), op);
    sequences.push_back(sequence);
  }

  Type handle = transform::AnyOpType::get(context);
  auto main = transform::NamedSequenceOp::create(
      b, transform::TransformDialect::kTransformEntryPointSymbolName, handle,
      TypeRange(), [&](OpBuilder &, Location, BlockArgument root) {
        if (!sequences.empty()) {
          Value all = MatchContractionsOp::create(b, handle, root);
          auto each =
              transform::SplitHandleOp::create(b, all, sequences.size());
          for (auto [sequence, one] : llvm::zip(sequences, each.getResults()))
            transform::IncludeOp::create(
                b, TypeRange(), SymbolRefAttr::get(sequence),
                transform::FailurePropagationMode::Propagate, one, ArrayAttr(),
                ArrayAttr());
        }
        transform::YieldOp::create(b);
      });
  main.setArgAttr(0, transform::TransformDialect::kArgReadOnlyAttrName,
                  b.getUnitAttr());
  return success();
}

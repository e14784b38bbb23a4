//===- DefaultSchedule.cpp - The schedule that needs no tuning ------------===//

#include "DefaultSchedule.h"
#include "CostModel.h"
#include "gemm/Schedules/Schedules.h"
#include "gemm/TransformOps/TransformOps.h"
#include "mlir/Dialect/Transform/IR/TransformOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr StringLiteral kHopperSchedule =
#include "hopper.mlir.inc"
    ;

static bool allowsTf32(Operation *op) {
  return op && (op->hasAttr(kTf32AttrName) || allowsTf32(op->getParentOp()));
}

/// Writes `p` into a copy of the sequence, which then stands for `payload`.
static void specialize(transform::NamedSequenceOp sequence, const Parameters &p,
                       Operation *payload) {
  sequence.walk([&](Operation *step) {
    step->setLoc(payload->getLoc());
    llvm::TypeSwitch<Operation *>(step)
        .Case([&](SplitOperandsOp op) {
          if (p.splits)
            return;
          op.replaceAllUsesWith(op.getTarget());
          op.erase();
        })
        .Case([&](RepackOperandsOp op) {
          if (p.usesCpAsync)
            op.erase();
        })
        .Case([&](CopyToAsyncOp op) {
          if (p.usesCpAsync)
            op.setLoaderAttr(CpAsyncAttr::get(op.getContext()));
        })
        .Case([&](TileToKernelOp op) {
          op.setTile({p.tile.m, p.tile.n, p.tile.k});
        })
        .Case([&](MatmulToMmaOp op) {
          op.setAtomAttr(WgmmaAttr::get(op.getContext(), p.warpgroups,
                                        allowsTf32(payload)));
        })
        .Case(
            [&](MulticastOp op) { op.setCluster({p.cluster.m, p.cluster.n}); })
        .Case([&](ScheduleOp op) { op.setBand(p.band); });
  });
}

/// Applies each sequence to its group of `contractions`.
static void includeEach(ImplicitLocOpBuilder &b, Value root,
                        ArrayRef<Operation *> contractions,
                        ArrayRef<SmallVector<Operation *, 2>> groups,
                        ArrayRef<transform::NamedSequenceOp> sequences) {
  Value all = MatchContractionsOp::create(b, root.getType(), root);
  auto each = transform::SplitHandleOp::create(b, all, contractions.size());
  DenseMap<Operation *, Value> handles;
  for (auto [op, handle] : llvm::zip(contractions, each.getResults()))
    handles[op] = handle;
  for (auto [group, sequence] : llvm::zip(groups, sequences)) {
    Value target = handles[group.front()];
    if (group.size() > 1)
      target = transform::MergeHandlesOp::create(
          b, root.getType(), ValueRange{target, handles[group.back()]},
          /*deduplicate=*/false);
    transform::IncludeOp::create(b, TypeRange(), SymbolRefAttr::get(sequence),
                                 transform::FailurePropagationMode::Propagate,
                                 target, ArrayAttr(), ArrayAttr());
  }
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
  SmallVector<Operation *> contractions = findContractions(payload);
  SmallVector<SmallVector<Operation *, 2>> groups = pairGates(contractions);
  for (ArrayRef<Operation *> group : groups) {
    Operation *op = group.front();
    FailureOr<Contraction> c = Contraction::match(op);
    if (failed(c))
      return failure();
    auto sequence = cast<transform::NamedSequenceOp>(b.clone(*original));
    sequence.setSymName(("contraction_" + Twine(sequences.size())).str());
    specialize(sequence,
               chooseParameters(*c, group.size(), getChip(op), allowsTf32(op)),
               op);
    sequences.push_back(sequence);
  }

  Type handle = transform::AnyOpType::get(context);
  auto main = transform::NamedSequenceOp::create(
      b, transform::TransformDialect::kTransformEntryPointSymbolName, handle,
      TypeRange(), [&](OpBuilder &, Location, BlockArgument root) {
        if (!sequences.empty())
          includeEach(b, root, contractions, groups, sequences);
        transform::YieldOp::create(b);
      });
  main.setArgAttr(0, transform::TransformDialect::kArgReadOnlyAttrName,
                  b.getUnitAttr());
  return success();
}

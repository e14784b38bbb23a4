//===- DefaultSchedule.cpp - The schedule that needs no tuning ------------===//

#include "DefaultSchedule.h"
#include "Parameters.h"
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

/// Sets the numbers of a step that finishes one variant.
static void specializeStep(Operation *step, const Variant &v,
                           const Parameters &p, Operation *payload) {
  MLIRContext *context = step->getContext();
  llvm::TypeSwitch<Operation *>(step)
      .Case([&](CopyToAsyncOp op) {
        if (p.usesCpAsync)
          op.setLoaderAttr(CpAsyncAttr::get(context));
      })
      .Case([&](MatmulToMmaOp op) {
        op.setAtomAttr(
            WgmmaAttr::get(context, v.warpgroups, allowsTf32(payload)));
      })
      .Case([&](MulticastOp op) { op.setCluster({v.cluster.m, v.cluster.n}); })
      .Case([&](ScheduleOp op) { op.setBand(v.band); });
}

static SmallVector<Value> buildVariants(ImplicitLocOpBuilder &b, Value kernel,
                                        ArrayRef<Variant> variants) {
  if (variants.size() == 1)
    return {kernel};
  SmallVector<Attribute> tiles;
  for (const Variant &variant : variants)
    tiles.push_back(
        b.getI64ArrayAttr({variant.tile.m, variant.tile.n, variant.tile.k}));
  return MakeVariantsOp::create(
             b, SmallVector<Type>(tiles.size(), kernel.getType()), kernel,
             b.getArrayAttr(tiles))
      .getVariants();
}

template <typename OpT>
static OpT getStep(transform::NamedSequenceOp sequence) {
  return *sequence.getOps<OpT>().begin();
}

/// Writes `p` into a copy of the sequence, which then stands for `payload`.
static void specialize(transform::NamedSequenceOp sequence, const Parameters &p,
                       Operation *payload) {
  sequence.walk([&](Operation *step) { step->setLoc(payload->getLoc()); });
  if (auto split = getStep<SplitOperandsOp>(sequence); !p.splits) {
    split.replaceAllUsesWith(split.getTarget());
    split.erase();
  }
  if (p.usesCpAsync)
    getStep<RepackOperandsOp>(sequence).erase();
  auto kernel = getStep<TileToKernelOp>(sequence);
  auto [m, n, k] = p.variants.front().tile;
  kernel.setTile({m, n, k});

  Operation *end = sequence.front().getTerminator();
  SmallVector<Operation *> steps;
  for (Operation *step = getStep<PrefetchInputsOp>(sequence); step != end;
       step = step->getNextNode())
    steps.push_back(step);
  ImplicitLocOpBuilder b(payload->getLoc(), end);
  for (auto [handle, variant] :
       llvm::zip(buildVariants(b, kernel, p.variants), p.variants)) {
    IRMapping mapping;
    mapping.map(kernel.getKernel(), handle);
    for (Operation *step : steps)
      specializeStep(b.clone(*step, mapping), variant, p, payload);
  }
  for (Operation *step : steps)
    step->erase();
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

//===- ChainSchedule.cpp - The default schedule of chains -----------------===//

#include "ChainSchedule.h"
#include "ChainPlan.h"
#include "gemm/Analysis/Contraction.h"
#include "gemm/Analysis/KernelStructure.h"
#include "gemm/Parts/Parts.h"
#include "gemm/Schedules/Schedules.h"
#include "gemm/TransformOps/TransformOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr StringLiteral kChainSchedule =
#include "chain.mlir.inc"
    ;

/// A chain with no softmax must be expected to save this much, because its
/// contractions give up the other fusions that they could have.
constexpr double kLeastSavedMicroseconds = 3;

/// The plan for `chain`, if it should be fused. Notes the reason on `op`.
static std::optional<ChainPlan> choosePlan(const Chain &chain, Operation *op) {
  auto refuse = [&](const Twine &reason) {
    addNote(op, "not chained", reason);
    return std::nullopt;
  };
  // Which rows share a tile decides the order of a row's roundings.
  if (hasInheritedAttr(op, kBatchInvariantAttrName))
    return refuse("batch-invariant mode fuses no chain");
  SmallVector<ChainPlan> plans = rankPlans(chain);
  if (plans.empty())
    return refuse("no tile of the chain fits the chip");
  auto toMicroseconds = [&](int64_t cycles) {
    return static_cast<double>(cycles) /
           static_cast<double>(getChip(op).megahertz);
  };
  if (!chain.hasSoftmax) {
    if (llvm::any_of(chain.extras, [&](auto &extra) {
          return extra.second.uses(chain.m) && extra.second.uses(chain.k);
        }))
      return refuse(
          "its operand is elementwise in two matrices, as after a gate");
    double fused = toMicroseconds(plans.front().cycles),
           unfused = toMicroseconds(estimateUnfused(chain));
    std::string times = llvm::formatv(
        "{0:f1} us are expected with the contraction before it in one kernel, "
        "and {1:f1} us in two",
        fused, unfused);
    if (fused + kLeastSavedMicroseconds > unfused)
      return refuse(times + llvm::formatv("; a chain must save {0:f0} us",
                                          kLeastSavedMicroseconds)
                                .str());
    addNote(op, "chained", times);
  } else {
    addNote(op, "chained", "the scores need not be written to memory");
  }
  auto rank = op->getAttrOfType<IntegerAttr>(kCandidateAttrName);
  ChainPlan plan =
      plans[rank ? rank.getValue().getLimitedValue(plans.size() - 1) : 0];
  if (ShapedType::isStaticShape(chain.sizes))
    op->setAttr(kExpectedAttrName,
                Builder(op).getF64FloatAttr(toMicroseconds(plan.cycles)));
  return plan;
}

/// The widest staging of the results of `kernel` that leaves `plan` its shared
/// memory.
static std::optional<Staging> planChainStaging(KernelOp kernel,
                                               const ChainPlan &plan) {
  constexpr int64_t kSpareBytes = 3072;
  int64_t columnBytes = 0,
          room = getChip(kernel).sharedBytes - kSpareBytes - plan.sharedBytes;
  for (Value result :
       KernelStructure(kernel).epilogues.front().getCompute().getOutputs())
    columnBytes += plan.tiling.tile.m *
                   getElementBytes(cast<ShapedType>(result.getType()));
  for (Staging staging : {Staging{2, 64}, Staging{2, 32}, Staging{1, 16}})
    if (staging.buffers * staging.width * columnBytes <= room)
      return staging;
  return std::nullopt;
}

/// Sets the attributes of one step of the chain's schedule, or erases the step.
static void specializeChainStep(Operation *step, const ChainPlan &plan,
                                KernelOp kernel) {
  const Chip &chip = getChip(kernel);
  const ChainTiling &tiling = plan.tiling;
  bool hasRoles = chip.has(Feature::RegisterBudgets),
       overlaps = plan.walksMiddle && tiling.atom.isAsynchronous();
  std::optional<Staging> staging = planChainStaging(kernel, plan);
  bool isNeeded =
      llvm::TypeSwitch<Operation *, bool>(step)
          .Case([&](ChainToKernelOp op) {
            op.setTile({tiling.tile.m, tiling.tile.n, tiling.tile.k});
            op.setDepth(tiling.depth);
            op.setAtomAttr(tiling.atom);
            op.setParts(tiling.parts);
            return true;
          })
          .Case([&](CopyToAsyncOp op) {
            op.setLoaderAttr(getDefaultLoader(kernel));
            return true;
          })
          .Case([&](StageOutputOp op) {
            if (staging) {
              op.setBuffers(staging->buffers);
              op.setWidth(staging->width);
            }
            return staging && chip.has(Feature::Tma);
          })
          .Case([&](PipelineOp) { return !hasRoles; })
          .Case([&](OverlapMiddleOp) { return overlaps; })
          .Case([&](SpecializeWarpsOp) { return hasRoles; })
          .Case([&](TakeTurnsOp) {
            return overlaps && tiling.atom.getThreads() > kWarpgroupThreads;
          })
          .Case([&](OverlapLaunchOp) {
            return chip.has(Feature::DependentLaunch);
          })
          .Default(true);
  if (!isNeeded)
    step->erase();
}

/// Notes why each softmax between two contractions is in no chain.
static void noteObstacles(ModuleOp payload, ArrayRef<Operation *> chains) {
  for (Operation *op : findContractions(payload))
    if (std::string obstacle; !llvm::is_contained(chains, op) &&
                              !Chain::match(op, &obstacle) && !obstacle.empty())
      addNote(op, "not chained",
              "a softmax joins it to another contraction, but " + obstacle);
}

ChainSchedule::ChainSchedule(ImplicitLocOpBuilder &b, ModuleOp payload,
                             ModuleOp rehearsal) {
  MLIRContext *context = payload.getContext();
  // The rehearsal has the payload's contractions, in the same order.
  DenseMap<Operation *, Operation *> sources;
  for (auto [copy, original] :
       llvm::zip_equal(findContractions(rehearsal), findContractions(payload)))
    sources[copy] = original;
  SmallVector<Operation *> copies = findChains(rehearsal),
                           originals = llvm::map_to_vector(
                               copies,
                               [&](Operation *copy) { return sources[copy]; });
  noteObstacles(payload, originals);
  if (originals.empty())
    return;
  OwningOpRef<ModuleOp> library = parseSourceString<ModuleOp>(
      kChainSchedule, ParserConfig(context), "the default schedule");
  IRRewriter rewriter(context);
  // Errors are suppressed here, because the real schedule reports them later.
  ScopedDiagnosticHandler quiet(context, [](Diagnostic &) {});
  for (auto [original, copy] : llvm::zip(originals, copies)) {
    std::optional<ChainPlan> plan;
    if (std::optional<Chain> chain = Chain::match(copy))
      plan = choosePlan(*chain, original);
    KernelOp kernel =
        plan ? chainToKernel(rewriter, copy, plan->tiling).value_or(nullptr)
             : nullptr;
    sequences.emplace_back();
    if (!kernel || failed(fuseEpilogue(rewriter, kernel)) ||
        failed(repackOperands(rewriter, kernel)))
      continue;
    auto sequence =
        cast<transform::NamedSequenceOp>(b.clone(library->getBody()->front()));
    sequence.setSymName(("chain_" + Twine(sequences.size() - 1)).str());
    sequence.walk([&](Operation *step) { step->setLoc(kernel.getLoc()); });
    for (Operation &step : llvm::make_early_inc_range(sequence.front()))
      specializeChainStep(&step, *plan, kernel);
    sequences.back() = sequence;
  }
}

void ChainSchedule::include(ImplicitLocOpBuilder &b, Value root) const {
  if (llvm::count(sequences, nullptr) == llvm::size(sequences))
    return;
  Value all = MatchChainsOp::create(b, root.getType(), root);
  auto each = transform::SplitHandleOp::create(b, all, sequences.size());
  for (auto [sequence, handle] : llvm::zip(sequences, each.getResults()))
    if (sequence)
      transform::IncludeOp::create(b, TypeRange(), SymbolRefAttr::get(sequence),
                                   transform::FailurePropagationMode::Propagate,
                                   handle, ArrayAttr(), ArrayAttr());
}

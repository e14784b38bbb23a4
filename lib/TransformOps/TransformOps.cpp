//===- TransformOps.cpp - The steps of a schedule -------------------------===//

#include "gemm/TransformOps/TransformOps.h"
#include "gemm/Analysis/Contraction.h"
#include "gemm/Parts/Parts.h"
#include "gemm/Target/Chip.h"
#include "gemm/Transforms/Chains.h"
#include "gemm/Transforms/Transforms.h"
#include "gemm/Transforms/UserCopies.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/DialectImplementation.h"

using namespace mlir;
using namespace mlir::gemm;
using transform::ApplyToEachResultList;
using transform::TransformRewriter;
using transform::TransformState;

/// Runs `rewrite`, and makes the error that it reports a silenceable failure.
static DiagnosedSilenceableFailure
runSilenceably(Operation *step, function_ref<LogicalResult()> rewrite) {
  SmallVector<Diagnostic> errors;
  ScopedDiagnosticHandler handler(step->getContext(), [&](Diagnostic &report) {
    if (report.getSeverity() != DiagnosticSeverity::Error)
      return failure();
    report.attachNote(step->getLoc()) << "while applying " << step->getName();
    errors.push_back(std::move(report));
    return success();
  });
  if (succeeded(rewrite()))
    return DiagnosedSilenceableFailure::success();
  return DiagnosedSilenceableFailure::silenceableFailure(std::move(errors));
}

static DiagnosedSilenceableFailure
runOnKernel(Operation *step, Operation *target,
            function_ref<LogicalResult(KernelOp)> rewrite) {
  return runSilenceably(step, [&]() -> LogicalResult {
    if (auto kernel = dyn_cast<KernelOp>(target))
      return rewrite(kernel);
    return emitError(target->getLoc())
           << "expected a kernel from tile_to_kernel, but got '"
           << target->getName() << "'";
  });
}

DiagnosedSilenceableFailure
MatchContractionsOp::apply(TransformRewriter &,
                           transform::TransformResults &results,
                           TransformState &state) {
  SmallVector<Operation *> found;
  for (Operation *target : state.getPayloadOps(getTarget()))
    llvm::append_range(found, findContractions(target));
  results.set(cast<OpResult>(getContractions()), found);
  return DiagnosedSilenceableFailure::success();
}

DiagnosedSilenceableFailure
AbsorbReshapesOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                             ApplyToEachResultList &, TransformState &) {
  absorbReshapes(rewriter, target);
  return DiagnosedSilenceableFailure::success();
}

DiagnosedSilenceableFailure
MergeGroupsOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                          ApplyToEachResultList &, TransformState &) {
  mergeGroups(rewriter, target);
  return DiagnosedSilenceableFailure::success();
}

DiagnosedSilenceableFailure
FlattenRotationsOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                               ApplyToEachResultList &, TransformState &) {
  flattenRotations(rewriter, target);
  return DiagnosedSilenceableFailure::success();
}

DiagnosedSilenceableFailure
SplitResultsOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                           ApplyToEachResultList &, TransformState &) {
  splitResults(rewriter, target);
  return DiagnosedSilenceableFailure::success();
}

DiagnosedSilenceableFailure
MoveScalesOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                         ApplyToEachResultList &, TransformState &) {
  moveScales(rewriter, target);
  return DiagnosedSilenceableFailure::success();
}

DiagnosedSilenceableFailure
TileToKernelOp::apply(TransformRewriter &rewriter,
                      transform::TransformResults &results,
                      TransformState &state) {
  SetVector<Operation *> targets(llvm::from_range,
                                 state.getPayloadOps(getTarget()));
  ArrayRef<int64_t> tile = getTile();
  SmallVector<Operation *> kernels;
  DiagnosedSilenceableFailure outcome = runSilenceably(*this, [&] {
    for (ArrayRef<Operation *> group :
         pairContractions(targets.getArrayRef())) {
      bool areApart = group.size() > 1 && !getQuantizedGates() &&
                      Contraction::match(group.front())->decoding;
      while (!group.empty()) {
        size_t count = areApart ? 1 : group.size();
        FailureOr<KernelOp> kernel = tileToKernel(
            rewriter, group.take_front(count), {tile[0], tile[1], tile[2]});
        if (failed(kernel))
          return failure();
        kernels.push_back(*kernel);
        group = group.drop_front(count);
      }
    }
    return success();
  });
  results.set(cast<OpResult>(getKernel()), kernels);
  return outcome;
}

DiagnosedSilenceableFailure
PromoteOperandsOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                              ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return promoteOperands(rewriter, kernel, getSwizzle());
  });
}

void CopyToAsyncOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  transform::onlyReadsHandle(getTargetMutable(), effects);
  transform::modifiesPayload(effects);
}

DiagnosedSilenceableFailure CopyToAsyncOp::apply(TransformRewriter &rewriter,
                                                 transform::TransformResults &,
                                                 TransformState &state) {
  return runSilenceably(*this, [&]() -> LogicalResult {
    SetVector<KernelOp> kernels;
    SetVector<linalg::CopyOp> copies;
    for (Operation *target : state.getPayloadOps(getTarget())) {
      auto kernel = isa<KernelOp>(target) ? cast<KernelOp>(target)
                                          : target->getParentOfType<KernelOp>();
      if (kernel && getStages() != 1)
        return mlir::emitError(kernel.getLoc())
               << "in this kernel, multibuffer sets the stages";
      if (kernel)
        kernels.insert(kernel);
      else if (auto copy = dyn_cast<linalg::CopyOp>(target))
        copies.insert(copy);
      else if (SmallVector<linalg::CopyOp> inside = findBlockCopies(target);
               !inside.empty())
        copies.insert_range(inside);
      else
        return mlir::emitError(target->getLoc())
               << "expected a kernel from tile_to_kernel, or copies between "
                  "global and shared memory, but got '"
               << target->getName() << "'";
    }
    for (KernelOp kernel : kernels)
      if (failed(copyToAsync(rewriter, kernel,
                             getLoader().value_or(getDefaultLoader(kernel)))))
        return failure();
    return copiesToAsync(rewriter, copies.getArrayRef(), getLoaderAttr(),
                         static_cast<int64_t>(getStages()));
  });
}

DiagnosedSilenceableFailure
MatmulToMmaOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                          ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return matmulToMma(rewriter, kernel, getAtom());
  });
}

DiagnosedSilenceableFailure
StageOutputOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                          ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return stageOutput(
        rewriter, kernel,
        {static_cast<int64_t>(getBuffers()), static_cast<int64_t>(getWidth())});
  });
}

DiagnosedSilenceableFailure
MultibufferOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                          ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return multibuffer(rewriter, kernel, getStages());
  });
}

DiagnosedSilenceableFailure MulticastOp::applyToOne(TransformRewriter &rewriter,
                                                    Operation *target,
                                                    ApplyToEachResultList &,
                                                    TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return multicast(rewriter, kernel, {getCluster()[0], getCluster()[1]},
                     getWhole(), getPairs());
  });
}

DiagnosedSilenceableFailure ScheduleOp::applyToOne(TransformRewriter &rewriter,
                                                   Operation *target,
                                                   ApplyToEachResultList &,
                                                   TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return schedule(rewriter, kernel, getScheduler(),
                    {getOrder(), static_cast<int64_t>(getBand())});
  });
}

DiagnosedSilenceableFailure PipelineOp::applyToOne(TransformRewriter &rewriter,
                                                   Operation *target,
                                                   ApplyToEachResultList &,
                                                   TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return pipeline(rewriter, kernel);
  });
}

DiagnosedSilenceableFailure
RingAccumulatorOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                              ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return ringAccumulator(rewriter, kernel, getStages());
  });
}

DiagnosedSilenceableFailure
SeparateMmaOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                          ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return separateMma(rewriter, kernel);
  });
}

DiagnosedSilenceableFailure
OverlapMmaOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                         ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return overlapMma(rewriter, kernel);
  });
}

DiagnosedSilenceableFailure
SpecializeWarpsOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                              ApplyToEachResultList &, TransformState &) {
  std::optional<RegisterSplit> split;
  if (std::optional<ArrayRef<int64_t>> registers = getRegisters())
    split = RegisterSplit{(*registers)[0], (*registers)[1]};
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return specializeWarps(rewriter, kernel, split);
  });
}

DiagnosedSilenceableFailure
FuseEpilogueOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                           ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return fuseEpilogue(rewriter, kernel);
  });
}

DiagnosedSilenceableFailure
FusePartnersOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                           ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return fusePartners(rewriter, kernel);
  });
}

DiagnosedSilenceableFailure
FuseReductionsOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                             ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return fuseReductions(rewriter, kernel);
  });
}

DiagnosedSilenceableFailure
FuseProducersOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                            ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return fuseProducers(rewriter, kernel, getSide(), getReductions());
  });
}

void ShareLaunchOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  transform::onlyReadsHandle(getTargetMutable(), effects);
  transform::modifiesPayload(effects);
}

DiagnosedSilenceableFailure ShareLaunchOp::apply(TransformRewriter &rewriter,
                                                 transform::TransformResults &,
                                                 TransformState &state) {
  SmallVector<KernelOp> kernels;
  for (Operation *target : state.getPayloadOps(getTarget())) {
    DiagnosedSilenceableFailure outcome =
        runOnKernel(*this, target, [&](KernelOp kernel) {
          kernels.push_back(kernel);
          return success();
        });
    if (!outcome.succeeded())
      return outcome;
  }
  return runSilenceably(*this, [&] { return shareLaunch(rewriter, kernels); });
}

DiagnosedSilenceableFailure
RepackOperandsOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                             ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return repackOperands(rewriter, kernel, getAnyLayout(), getLoaderAttr());
  });
}

DiagnosedSilenceableFailure
SwapOperandsOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                           ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return swapOperands(rewriter, kernel);
  });
}

DiagnosedSilenceableFailure PingPongOp::applyToOne(TransformRewriter &rewriter,
                                                   Operation *target,
                                                   ApplyToEachResultList &,
                                                   TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return pingPong(rewriter, kernel);
  });
}

DiagnosedSilenceableFailure HintCacheOp::applyToOne(TransformRewriter &rewriter,
                                                    Operation *target,
                                                    ApplyToEachResultList &,
                                                    TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return hintCache(rewriter, kernel,
                     {getA(), getB(), getLargeResult(), getWide()});
  });
}

DiagnosedSilenceableFailure
OverlapLaunchOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                            ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return overlapLaunch(rewriter, kernel, getSignal(),
                         {static_cast<int64_t>(getPrefetch()), getBoth()});
  });
}

DiagnosedSilenceableFailure
StageInputsOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                          ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return stageInputs(rewriter, kernel);
  });
}

DiagnosedSilenceableFailure
StageScalesOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                          ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return stageScales(rewriter, kernel);
  });
}

DiagnosedSilenceableFailure TrimEdgesOp::applyToOne(TransformRewriter &rewriter,
                                                    Operation *target,
                                                    ApplyToEachResultList &,
                                                    TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return trimEdges(rewriter, kernel);
  });
}

DiagnosedSilenceableFailure
SplitAccumulationOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                                ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return splitAccumulation(rewriter, kernel, getEvery(), getPrefetch());
  });
}

LogicalResult MakeVariantsOp::verify() {
  if (!getTiles().empty() && getTiles().size() == getNumResults() &&
      llvm::all_of(getTiles().getAsRange<ArrayAttr>(),
                   [](ArrayAttr tile) { return tile.size() == 3; }))
    return success();
  return emitOpError("needs one tile [M, N, K] for each of its results");
}

DiagnosedSilenceableFailure
MakeVariantsOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                           ApplyToEachResultList &results, TransformState &) {
  SmallVector<TileSizes> tiles;
  for (ArrayAttr tile : getTiles().getAsRange<ArrayAttr>()) {
    SmallVector<int64_t> sides = extractFromIntegerArrayAttr<int64_t>(tile);
    tiles.push_back({sides[0], sides[1], sides[2]});
  }
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    FailureOr<SmallVector<KernelOp>> variants =
        makeVariants(rewriter, kernel, tiles);
    for (KernelOp variant : variants.value_or(SmallVector<KernelOp>()))
      results.push_back(variant);
    return LogicalResult(variants);
  });
}

DiagnosedSilenceableFailure
SplitOperandsOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                            ApplyToEachResultList &results, TransformState &) {
  return runSilenceably(*this, [&] {
    FailureOr<Operation *> split = splitOperands(rewriter, target, getScaled());
    if (succeeded(split))
      results.push_back(*split);
    return LogicalResult(split);
  });
}

DiagnosedSilenceableFailure
MatchChainsOp::apply(TransformRewriter &, transform::TransformResults &results,
                     TransformState &state) {
  SmallVector<Operation *> found;
  for (Operation *target : state.getPayloadOps(getTarget()))
    llvm::append_range(found, findChains(target));
  results.set(cast<OpResult>(getChains()), found);
  return DiagnosedSilenceableFailure::success();
}

DiagnosedSilenceableFailure
ChainToKernelOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                            ApplyToEachResultList &results, TransformState &) {
  ArrayRef<int64_t> tile = getTile();
  return runSilenceably(*this, [&] {
    FailureOr<KernelOp> kernel =
        chainToKernel(rewriter, target,
                      {{tile[0], tile[1], tile[2]},
                       static_cast<int64_t>(getDepth()),
                       getAtom(),
                       static_cast<int64_t>(getParts())});
    if (succeeded(kernel))
      results.push_back(*kernel);
    return LogicalResult(kernel);
  });
}

DiagnosedSilenceableFailure
OverlapMiddleOp::applyToOne(TransformRewriter &rewriter, Operation *target,
                            ApplyToEachResultList &, TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return overlapMiddle(rewriter, kernel);
  });
}

DiagnosedSilenceableFailure TakeTurnsOp::applyToOne(TransformRewriter &rewriter,
                                                    Operation *target,
                                                    ApplyToEachResultList &,
                                                    TransformState &) {
  return runOnKernel(*this, target, [&](KernelOp kernel) {
    return takeTurns(rewriter, kernel);
  });
}

/// A custom parser, because in an `oilist` the generated parser would silently
/// ignore a misspelt keyword.
static ParseResult parseEviction(OpAsmParser &parser, EvictionAttr &result) {
  FailureOr<Eviction> eviction = FieldParser<Eviction>::parse(parser);
  if (failed(eviction))
    return failure();
  result = EvictionAttr::get(parser.getContext(), *eviction);
  return success();
}

static void printEviction(OpAsmPrinter &printer, Operation *,
                          EvictionAttr eviction) {
  printer << stringifyEviction(eviction.getValue());
}

#define GET_OP_CLASSES
#include "gemm/TransformOps/TransformOps.cpp.inc"

namespace {
struct GemmExtension : transform::TransformDialectExtension<GemmExtension> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(GemmExtension)

  void init() {
    declareDependentDialect<GemmDialect>();
    declareGeneratedDialect<bufferization::BufferizationDialect>();

    declareGeneratedDialect<linalg::LinalgDialect>();
    declareGeneratedDialect<NVVM::NVVMDialect>();
    registerTransformOps<
#define GET_OP_LIST
#include "gemm/TransformOps/TransformOps.cpp.inc"
        >();
  }
};
} // namespace

void gemm::registerTransformDialectExtension(DialectRegistry &registry) {
  registry.addExtensions<GemmExtension>();
}

//===- DefaultSchedule.cpp - The schedule that needs no tuning ------------===//

#include "DefaultSchedule.h"
#include "Chains/ChainSchedule.h"
#include "Family.h"
#include "gemm/Parts/Parts.h"
#include "gemm/TransformOps/TransformOps.h"
#include "mlir/Dialect/Transform/IR/TransformOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

/// A consumer with more than `kLargeAccumulator` data registers per thread
/// needs all that the producer can spare. A split is {producer, consumer}.
constexpr int64_t kLargeAccumulator = 160, kSmallProducerSplit[] = {24, 240};
/// A producer that splits the last wave along K does more index arithmetic, and
/// needs more registers.
constexpr int64_t kLargeProducerSplit[] = {56, 224};
/// Scales are prefetched `kScaleLead` steps early, if K is at least `kLongK`. A
/// shorter K does not repay the prefetches.
constexpr int64_t kScaleLead = 8, kLongK = 4096;

/// `original` is the scheduler of the chip's schedule. With `sharesLaunch`, the
/// kernel has only some clusters of its launch.
static Attribute getScheduler(Scheduler original, const Variant &v,
                              const Task &task, bool sharesLaunch) {
  MLIRContext *context = original.getContext();
  if (task.c.groups)
    return GroupedAttr::get(context);
  Splitting splitting = v.splitting;
  if (splitting.kind == Splitting::None)
    return sharesLaunch || getMaxSms(task.c.op->getParentOp())
               ? Attribute(PersistentAttr::get(context))
               : original;
  bool inCluster = splitting.kind == Splitting::InCluster;
  return SplitKAttr::get(context, inCluster ? splitting.parts : 0, inCluster);
}

/// The registers that a consumer thread needs for its accumulator, its partial
/// sums if they are promoted, and its decoded weights.
static int64_t countDataRegisters(const Variant &v) {
  if (v.usesTensorMemory)
    return 0;
  int64_t sums = v.tile.m * v.tile.n / (v.warpgroups * kWarpgroupThreads);
  int64_t columns = v.isSwapped ? v.tile.m : v.tile.n;
  return sums + (v.isPromoted ? columns / 2 : 0) +
         (v.codeBits ? v.tile.k / 2 : 0);
}

static MmaAtom getAtom(const Task &task, const Variant &v) {
  if (!v.usesFma)
    return (task.usesWarpAtom() ? getAmpereFamily()
                                : getFamily(getChip(task.c.op)))
        .getAtom(task, v);
  return cast<MmaAtom>(
      FmaAttr::get(task.c.op->getContext(),
                   v.warpgroups * kWarpgroupThreads / kWarpThreads));
}

/// Whether each consumer of a ping-pong kernel takes longer over its activation
/// than the other takes over its K loop. A second staging buffer then gains
/// more than a further stage.
static bool isBoundByActivation(const Task &task, const Variant &v) {
  constexpr int64_t kLeastOps = 6, kLongestK = 1024;
  return v.isPingPong && task.hasSimpleEpilogue && task.products == 1 &&
         v.epilogueOps >= kLeastOps && task.sizes.k.value <= kLongestK;
}

/// Whether the variant `v` uses this step of the default schedule.
static bool isNeeded(Operation *step, const Variant &v, const Task &task) {
  return llvm::TypeSwitch<Operation *, bool>(step)
      .Case([&](SwapOperandsOp) { return v.isSwapped; })
      .Case([&](StageOutputOp) { return !v.skipsStaging(); })
      .Case([&](StageInputsOp) { return !task.hasSimpleEpilogue; })
      .Case([&](StageScalesOp) { return v.stagesScales; })
      .Case([&](PingPongOp) { return v.isPingPong; })
      .Case([&](SplitAccumulationOp) { return v.isPromoted; })
      .Case([&](OverlapMmaOp) {
        return !v.isPromoted && !task.usesWarpAtom() && v.codeBits == 0 &&
               v.countMappedRows() == 0;
      })
      .Default(true);
}

/// Sets the attributes of one schedule step for the variant `v`, or erases the
/// step if `v` does not need it.
static void specializeStep(Operation *step, const Variant &v, const Task &task,
                           bool sharesLaunch) {
  MLIRContext *context = step->getContext();
  if (!isNeeded(step, v, task))
    return step->erase();
  llvm::TypeSwitch<Operation *>(step)
      .Case([&](CopyToAsyncOp op) {
        if (task.usesCpAsync)
          op.setLoaderAttr(getThreadLoader(context));
      })
      .Case([&](MatmulToMmaOp op) { op.setAtomAttr(getAtom(task, v)); })
      .Case([&](HintCacheOp op) {
        // In a grouped GEMM each expert's weights stream from DRAM, so fetch
        // them in wide requests. The expert's rows of A are reused for every
        // tile of its weights, so keep A in L2.
        op.setWide(v.hasUnevenRows);
        if (v.hasUnevenRows && !v.streamsB)
          op.setA(Eviction::Last);
        if (!v.streamsB)
          op.setB(std::nullopt);
        else if (v.splitting.kind == Splitting::LastWave)
          op.setA(Eviction::First);
      })
      .Case([&](StageOutputOp op) {
        Staging staging = v.planStaging(getChip(task.c.op));
        // Each result has staging tiles of its own. They should leave room for
        // four stages.
        constexpr int64_t kLeastWidth = 16, kWantedStages = 4;
        while (!task.hasSimpleEpilogue && staging.width > kLeastWidth &&
               v.countStages(getChip(task.c.op),
                             {staging.buffers * task.outputs, staging.width}) <
                   kWantedStages)
          staging.width /= 2;
        if (isBoundByActivation(task, v) &&
            v.countStages(getChip(task.c.op), {2, staging.width}) >=
                kWantedStages)
          staging.buffers = 2;
        op.setBuffers(staging.buffers);
        op.setWidth(staging.width);
      })
      .Case([&](MultibufferOp op) {
        if (std::optional<int64_t> stages = v.limitStages(getChip(task.c.op)))
          op.setStages(stages);
      })
      .Case([&](MulticastOp op) {
        op.setCluster({v.cluster.m, v.cluster.n});
        op.setPairs(v.isPaired);
      })
      .Case([&](ScheduleOp op) {
        op.setSchedulerAttr(cast<Scheduler>(
            getScheduler(op.getScheduler(), v, task, sharesLaunch)));
        op.setBand(v.getBand());
      })
      .Case([&](SplitAccumulationOp op) {
        // With few rows each scale of B is read once, so no earlier tile has
        // brought the scale into L2.
        const Contraction &c = task.c;
        bool suitsFewRows = (v.streamsB || v.isSmall()) && !v.stagesScales;
        if ((c.a.scales || c.b.scales) && suitsFewRows && !c.groups &&
            task.sizes.k.value >= kLongK)
          op.setPrefetch(kScaleLead);
      })
      .Case([&](OverlapLaunchOp op) {
        if (v.prefetches) {
          op.setPrefetch(v.countPrefetchedSteps());
          op.setBoth(!v.streamsB);
        }
      })
      .Case([&](SpecializeWarpsOp op) {
        if (countDataRegisters(v) > kLargeAccumulator && !task.c.groups)
          op.setRegisters(kSmallProducerSplit);
        else if (v.splitting.kind == Splitting::LastWave && v.warpgroups <= 2)
          op.setRegisters(kLargeProducerSplit);
      });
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

/// Specialises `sequence`, a copy of the chip's default schedule, for `task`.
/// The steps take the contraction's location, so errors point at the user's op.
/// With `returnsKernel`, the sequence returns the kernel of its first variant.
static void specialize(transform::NamedSequenceOp sequence, const Task &task,
                       ArrayRef<Variant> variants, bool returnsKernel) {
  Operation *payload = task.c.op;

  sequence.walk([&](Operation *step) { step->setLoc(payload->getLoc()); });
  if (auto split = getStep<SplitOperandsOp>(sequence); !task.splitsF32) {
    split.replaceAllUsesWith(split.getTarget());
    split.erase();
  }
  if (!task.pairing)
    getStep<FusePartnersOp>(sequence).erase();
  if (!task.reduces)
    getStep<FuseReductionsOp>(sequence).erase();
  for (auto step :
       llvm::make_early_inc_range(sequence.getOps<FuseProducersOp>())) {
    bool isA = step.getSide() == ProductOperand::A;
    step.setReductions(isA && task.reducesA);
    if (!(isA ? task.common.mappedBitsOfA : task.common.mappedBitsOfB))
      step.erase();
  }
  getStep<RepackOperandsOp>(sequence).setAnyLayout(task.common.takesAnyLayout);
  if (task.usesCpAsync)
    getStep<RepackOperandsOp>(sequence).setLoaderAttr(
        getThreadLoader(payload->getContext()));
  auto kernel = getStep<TileToKernelOp>(sequence);
  auto [m, n, k] = variants.front().tile;
  // A variant can lengthen the step of quantised weights, but not shorten it.
  if (task.c.decoding)
    for (const Variant &variant : variants)
      k = std::min(k, variant.tile.k);
  kernel.setTile({m, n, k});
  kernel.setQuantizedGates(task.c.decoding && task.products > 1);

  Operation *end = sequence.front().getTerminator();
  SmallVector<Operation *> steps;
  for (Operation *step = getStep<SwapOperandsOp>(sequence); step != end;
       step = step->getNextNode())
    steps.push_back(step);
  ImplicitLocOpBuilder b(payload->getLoc(), end);
  SmallVector<Value> handles = buildVariants(b, kernel, variants);
  if (returnsKernel) {
    end->setOperands(handles.front());
    sequence.setType(
        b.getFunctionType(sequence.getArgumentTypes(), kernel.getType()));
  }
  for (auto [handle, variant] : llvm::zip(handles, variants)) {
    IRMapping mapping;
    mapping.map(kernel.getKernel(), handle);
    for (Operation *step : steps)
      specializeStep(b.clone(*step, mapping), variant, task, returnsKernel);
  }
  for (Operation *step : steps)
    step->erase();
}

/// Builds a transform.include that applies each of `sequences` to the
/// contractions of the matching task, and then the steps that let kernels share
/// a launch.
static void includeEach(ImplicitLocOpBuilder &b, Value root,
                        ArrayRef<Operation *> contractions,
                        ArrayRef<Task> tasks,
                        ArrayRef<transform::NamedSequenceOp> sequences) {
  Value all = MatchContractionsOp::create(b, root.getType(), root);
  auto each = transform::SplitHandleOp::create(b, all, contractions.size());
  DenseMap<Operation *, Value> handles;
  for (auto [op, handle] : llvm::zip(contractions, each.getResults()))
    handles[op] = handle;
  DenseMap<const Task *, ValueRange> kernels;
  for (auto [task, sequence] : llvm::zip(tasks, sequences)) {
    ArrayRef<Operation *> group = task.ops;
    Value target = handles[group.front()];
    if (group.size() > 1)
      target = transform::MergeHandlesOp::create(
          b, root.getType(), ValueRange{target, handles[group.back()]},
          /*deduplicate=*/false);
    kernels[&task] =
        transform::IncludeOp::create(
            b, transform::NamedSequenceOp(sequence).getResultTypes(),
            SymbolRefAttr::get(sequence),
            transform::FailurePropagationMode::Propagate, target, ArrayAttr(),
            ArrayAttr())
            .getResults();
  }
  for (const Task &task : tasks) {
    if (task.companions.empty())
      continue;
    SmallVector<Value> members = kernels[&task];
    for (const Task *other : task.companions)
      llvm::append_range(members, kernels[other]);
    ShareLaunchOp::create(
        b, transform::MergeHandlesOp::create(b, root.getType(), members,
                                             /*deduplicate=*/false));
  }
}

LogicalResult gemm::buildDefaultSchedule(ModuleOp payload, ModuleOp schedule) {
  MLIRContext *context = payload.getContext();
  OwningOpRef<ModuleOp> library = parseSourceString<ModuleOp>(
      getFamily(getChip(payload)).getSchedule(), ParserConfig(context),
      "the default schedule");
  if (!library)
    return failure();
  auto original = *library->getOps<transform::NamedSequenceOp>().begin();

  auto b =
      ImplicitLocOpBuilder::atBlockEnd(payload.getLoc(), schedule.getBody());
  SmallVector<transform::NamedSequenceOp> sequences;
  // The tasks must see the contractions as the schedule's first steps leave
  // them.
  OwningOpRef<ModuleOp> prepared = payload.clone();
  IRRewriter rewriter(context);
  bool flattens = flattenRotations(rewriter, *prepared);
  ChainSchedule chains(b, payload, *prepared);
  bool moves = moveScales(rewriter, *prepared),
       splits = splitResults(rewriter, *prepared),
       absorbs = absorbReshapes(rewriter, *prepared),
       merges = mergeGroups(rewriter, *prepared);
  SmallVector<Operation *> contractions = findContractions(*prepared);
  FailureOr<std::vector<Task>> tasks = Task::analyseAll(*prepared);
  if (failed(tasks))
    return failure();
  DenseMap<const Task *, SmallVector<Variant, 0>> sharedVariants;
  for (const Task &task : *tasks) {
    bool isCompanion = sharedVariants.contains(&task);
    SmallVector<Variant, 0> variants =
        isCompanion ? sharedVariants[&task] : task.chooseVariants();
    for (const Task *other : task.companions)
      sharedVariants[other] = other->matchVariants(variants);
    auto sequence = cast<transform::NamedSequenceOp>(b.clone(*original));
    sequence.setSymName(("contraction_" + Twine(sequences.size())).str());
    specialize(sequence, task, variants,
               isCompanion || !task.companions.empty());
    sequences.push_back(sequence);
  }

  Type handle = transform::AnyOpType::get(context);
  auto main = transform::NamedSequenceOp::create(
      b, transform::TransformDialect::kTransformEntryPointSymbolName, handle,
      TypeRange(), [&](OpBuilder &, Location, BlockArgument root) {
        if (flattens)
          FlattenRotationsOp::create(b, root);
        chains.include(b, root);
        if (moves)
          MoveScalesOp::create(b, root);
        if (splits)
          SplitResultsOp::create(b, root);
        if (absorbs)
          AbsorbReshapesOp::create(b, root);
        if (merges)
          MergeGroupsOp::create(b, root);
        if (!sequences.empty())
          includeEach(b, root, contractions, *tasks, sequences);
        transform::YieldOp::create(b);
      });
  main.setArgAttr(0, transform::TransformDialect::kArgReadOnlyAttrName,
                  b.getUnitAttr());
  return success();
}

//===- Task.cpp - A contraction, and what its kernel will fuse ------------===//

#include "gemm/Schedules/Task.h"
#include "AnyLayout.h"
#include "gemm/Analysis/KernelStructure.h"
#include "gemm/Parts/Parts.h"
#include "gemm/Schedules/Schedules.h"

using namespace mlir;
using namespace mlir::gemm;

/// cp.async reads a misaligned operand in place if one tile spans the other
/// side, or if a few do and the operand is small. Otherwise the operand is read
/// often enough to repay repacking it for TMA.
constexpr int64_t kOneCopiedTile = 64, kFewCopiedTiles = 256,
                  kSmallCopiedOperand = 2 << 20;
/// The bf16 products that split_operands makes of each f32 product.
constexpr int64_t kSplitProducts = 6;
constexpr int64_t kAssumedSize = 8192, kAssumedGroups = 16;

/// Whether `loader` is known to be able to load `operand` in place, with
/// `inner` as the operand's contiguous loop.
static bool canLoadInPlace(Loader loader, const Contraction &c,
                           const Indexed &operand, int inner) {
  MemRefType buffer = getBufferType(operand.value);
  // If the outer dimensions are not the batch loops in order, the kernel reads
  // a rearranged view. That view has a strided layout, so check the same type.
  if (ArrayRef<int> loops = operand.loops;
      loops.size() > 2 && !llvm::equal(loops.drop_back(2), c.batch)) {
    auto [strides, offset] = buffer.getStridesAndOffset();
    buffer = MemRefType::Builder(buffer).setLayout(
        StridedLayoutAttr::get(loader.getContext(), offset, strides));
  }
  return operand.loops.back() == inner &&
         succeedsSilently(loader.getContext(), [&](EmitError error) {
           return loader.checkLoad(buffer, error);
         });
}

static bool prefersCpAsync(const Contraction &c, Sizes<Count> sizes) {
  MLIRContext *context = c.op->getContext();
  auto canLoadA = [&](Loader loader) {
    return canLoadInPlace(loader, c, c.a, c.transposeA ? c.m : c.k);
  };
  auto canLoadB = [&](Loader loader) {
    return canLoadInPlace(loader, c, c.b, c.transposeB ? c.k : c.n);
  };
  if (c.hasVirtualOperand() || c.groups || c.decoding || c.hasMmaScales() ||
      (getElementBytes(c.a.getType()) != 2 && (c.transposeA || !c.transposeB)))
    return false;
  Loader bulk = getDenseLoaders(context).front(),
         threads = getThreadLoader(context);
  auto isThin = [&](Count side, Count other) {
    return side.value <= ((other * sizes.k).value <= kSmallCopiedOperand
                              ? kFewCopiedTiles
                              : kOneCopiedTile);
  };
  bool hasFewRows =
           isThin(sizes.m, sizes.n) || (ShapedType::isDynamic(c.sizes[c.m]) &&
                                        hasInheritedAttr(c.op, kSmallAttrName)),
       hasFewColumns = isThin(sizes.n, sizes.m);
  if (canLoadA(threads) && canLoadB(threads))
    return (hasFewRows || hasFewColumns) && !(canLoadA(bulk) && canLoadB(bulk));
  // The small operand can be repacked, while the large one is read in place.
  return (hasFewRows && canLoadB(threads) && !canLoadB(bulk)) ||
         (hasFewColumns && canLoadA(threads) && !canLoadA(bulk));
}

static FailureOr<Task> describeTask(ArrayRef<Operation *> group,
                                    bool takesAnyLayout) {
  FailureOr<Contraction> matched = Contraction::match(group.front());
  if (failed(matched))
    return failure();
  Task task{*matched, SmallVector<Operation *, 2>(group)};
  const Contraction &c = task.c;
  task.allowsTf32 = hasInheritedAttr(c.op, kTf32AttrName);
  task.isBatchInvariant = hasInheritedAttr(c.op, kBatchInvariantAttrName);
  // Whether no TMA mode can address `operand`. Splitting into bf16 terms adds
  // one dimension to the operand.
  auto needsThreadLoads = [&](Source operand, bool splits) {
    return operand.virtualSource
               ? !operand.virtualSource.getBulkLoader()
               : operand.loops.size() + splits > kMaxTMATensorDimension;
  };
  const Chip &chip = getChip(c.op);
  Type element = c.a.getType().getElementType();
  task.common.takesAnyLayout = takesAnyLayout;
  task.common.usesFma = takesAnyLayout && !task.allowsTf32;
  task.common.usesTensorMemory =
      !task.usesWarpAtom() &&
      chip.has(element.isInteger() && !c.hasMmaScales() ? Feature::Int8Tcgen05
                                                        : Feature::Tcgen05);
  // tf32 from shared memory needs TMA, which rounds the operands as it loads
  // them. The MMA itself truncates, which would turn some NaNs into infinities.
  bool needsTma = (chip.has(Feature::Wgmma) || task.common.usesTensorMemory) &&
                  element.isF32();
  task.splitsF32 =
      !takesAnyLayout && needsSplitting(c) &&
      (!task.allowsTf32 ||
       (needsTma &&
        (needsThreadLoads(c.a, false) || needsThreadLoads(c.b, false))) ||
       c.a.getType().getElementType() != c.b.getType().getElementType());
  task.common.operandBytes =
      task.splitsF32 ? 2 : getElementBytes(c.a.getType());
  // The tensor cores transpose only 16-bit operands, so repack_operands makes
  // all other operands k-major.
  bool isRepacked = task.common.operandBytes != 2 && !takesAnyLayout;
  task.common.isAKMajor = !c.transposeA || isRepacked;
  task.common.isBKMajor = c.transposeB || isRepacked;

  SmallVector<int64_t> sizes(c.sizes);
  if (auto given =
          c.op->getAttrOfType<DenseI64ArrayAttr>(kCandidateSizesAttrName);
      given && given.size() == task.c.op.getNumLoops())
    for (auto [size, known] : llvm::zip(sizes, given.asArrayRef()))
      size = ShapedType::isDynamic(size) ? known : size;
  auto getSize = [&](ArrayRef<int> loops) {
    Count size = 1;
    for (int loop : loops)
      size = size * (ShapedType::isDynamic(sizes[loop])
                         ? kAssumedSize
                         : std::max<int64_t>(sizes[loop], 1));
    return size.min(kMaxDimension);
  };
  ArrayRef<int> batch = c.batch;
  if (!batch.empty() && !c.groups && !c.a.uses(batch.back()) &&
      c.sizes[batch.back()] > 1 && ShapedType::isStatic(c.sizes[c.n]))
    task.heads = c.sizes[batch.consume_back()];
  task.needsTallTiles = task.heads > 1;
  task.sizes = {getSize(batch), getSize(c.m), getSize(c.n) * task.products,
                getSize(c.k) * getSize(c.outerK) *
                    (task.splitsF32 ? kSplitProducts : 1)};
  if (c.groups) {
    Count &rows = c.groups->alongK ? task.sizes.k : task.sizes.m;
    int64_t groups =
        cast<ShapedType>(c.groups->offsets.getType()).getDimSize(0);
    task.sizes.batch =
        rows.min(ShapedType::isDynamic(groups) ? kAssumedGroups : groups)
            .max(1);
    rows = rows.ceilDiv(task.sizes.batch);
    task.common.hasUnevenRows = !c.groups->alongK;
  }
  task.threadsLoadA = needsThreadLoads(c.a, task.splitsF32);
  task.threadsLoadB = needsThreadLoads(c.b, task.splitsF32);
  // Sums of fp8 in registers have only about 14 bits.
  bool hasShortSums = task.common.operandBytes == 1 && isFloat8(element) &&
                      !task.common.usesTensorMemory &&
                      !hasInheritedAttr(c.op, kFastAccumulationAttrName);
  if (c.hasMmaScales())
    task.common.scaledBytes = c.a.scales->getBlock(c.k);
  else
    task.common.isPromoted =
        task.splitsF32 || c.factor || c.a.scales || c.b.scales || hasShortSums;
  if (c.decoding)
    task.common.codeBits = 8 / c.decoding->codes.getBlock(c.k);
  if (!task.splitsF32 && isFloat8(c.a.getType().getElementType()) &&
      failed(requireFeature(c.op, Feature::Fp8Mma)))
    return failure();
  task.usesCpAsync = !task.splitsF32 && !takesAnyLayout && !needsTma &&
                     prefersCpAsync(c, task.sizes);
  task.common.copiesByThreads = task.usesCpAsync && chip.has(Feature::Tma);
  return task;
}

FailureOr<Task> Task::analyse(ArrayRef<Operation *> group) {
  FailureOr<Task> task = describeTask(group, /*takesAnyLayout=*/false);
  if (failed(task) || !mayTakeAnyLayout(*task))
    return task;
  FailureOr<Task> plain = describeTask(group, /*takesAnyLayout=*/true);
  return succeeded(plain) && prefersAnyLayout(*plain, *task) ? plain : task;
}

/// Whether fusing reductions is worth the variants that it rules out. It saves
/// a pass over the result.
static bool gainsByReducing(const Task &plain) {
  Task fused = plain;
  fused.reduces = true;
  const Chip &chip = getChip(plain.c.op);
  Count bytes = plain.sizes.batch * plain.heads * plain.sizes.m *
                plain.sizes.n * plain.common.resultBytes;
  // This choice depends on m, and changes the order of a sum, so
  // batch-invariant mode never fuses.
  return !plain.isBatchInvariant &&
         static_cast<double>(fused.estimateBest() - plain.estimateBest()) <
             estimateStreaming(chip, bytes.value) *
                 static_cast<double>(chip.megahertz);
}

/// Fuses the producers of each operand of `kernel` that is small or is read
/// once, and records that in `task`. All contractions that read its A have
/// `weights` elements of B.
static void rehearseProducers(RewriterBase &rewriter, Task &task,
                              KernelOp kernel, Count weights) {
  // Up to these sizes, one tile spans all rows or all columns.
  constexpr int64_t kOneTileRows = 64, kOneTileColumns = 256;
  const Contraction &c = task.c;
  auto isStatic = [&](int loop) { return ShapedType::isStatic(c.sizes[loop]); };
  int64_t rows = isStatic(c.m) && llvm::all_of(c.batch, isStatic)
                     ? (task.sizes.batch * task.sizes.m).value
                     : INT64_MAX,
          columns = isStatic(c.n) && llvm::all_of(c.batch,
                                                  [&](int loop) {
                                                    return c.a.uses(loop) ||
                                                           isStatic(loop);
                                                  })
                        ? (task.sizes.n * task.heads).value
                        : INT64_MAX;
  if (task.splitsF32 || task.common.takesAnyLayout || task.usesCpAsync ||
      task.common.isPromoted || c.hasVirtualOperand() || c.hasMmaScales())
    return;
  // Computing A holds up the decoding in every step. Beyond this many weights,
  // that costs more than a kernel of its own.
  constexpr int64_t kMostDecodedWeights = 32 << 20;
  if (c.decoding && weights.value > kMostDecodedWeights)
    return;
  // A norm adds in another order here than in a memory-bound kernel.
  task.reducesA = rows <= kFewRows && !task.isBatchInvariant;
  auto tryFusing = [&](ProductOperand side,
                       std::optional<int64_t> Variant::*bits) {
    // Leave room for the widest inputs that a map may have.
    Task widest = task;
    widest.common.*bits = kMaxMappedBits;
    size_t known = KernelStructure(kernel).computedSources.size();
    if (widest.listVariants().empty() ||
        failed(fuseProducers(rewriter, kernel, side,
                             side == ProductOperand::A && task.reducesA)))
      return;
    KernelStructure structure(kernel);
    if (structure.computedSources.size() > known)
      task.common.*bits = structure.matmuls.front()
                              ->getOperand(side == ProductOperand::B)
                              .getDefiningOp<ComputedSource>()
                              .getStoredBits();
  };
  auto isComputed = [](Value operand) {
    return operand.getDefiningOp() != nullptr;
  };
  if (isComputed(c.a.value) &&
      (rows <= kFewRows || (columns <= kOneTileColumns && !c.decoding)))
    tryFusing(ProductOperand::A, &Variant::mappedBitsOfA);
  if (isComputed(c.b.value) && rows <= kOneTileRows && !c.decoding &&
      task.products == 1)
    tryFusing(ProductOperand::B, &Variant::mappedBitsOfB);
}

static void describeEpilogue(Task &task, KernelOp kernel) {
  KernelStructure structure(kernel);
  if (structure.epilogues.empty())
    return;
  EpilogueSummary epilogue = structure.summarizeEpilogue();
  task.reduces = !collect<ReducePartOp>(kernel).empty();
  task.hasSimpleEpilogue = epilogue.isSimple && !task.reduces;
  task.outputs = structure.epilogues.front().getCompute().getNumDpsInits();
  task.common.resultBytes = epilogue.bytes;
  task.common.epilogueOps = epilogue.arithmeticOps;
}

/// Fuses the op that combines two columns of the result, if there is one and
/// some variant can.
static void rehearsePartners(RewriterBase &rewriter, Task &task,
                             KernelOp kernel) {
  Task paired = task;
  paired.pairing = findPairing(rewriter, kernel);
  paired.hasSimpleEpilogue = false;
  if (!paired.pairing || paired.listVariants().empty() ||
      failed(fusePartners(rewriter, kernel)))
    return;
  task.pairing = paired.pairing;
  describeEpilogue(task, kernel);
}

/// Records in `task` what its kernel will fuse, by tiling and fusing
/// `copies`, which are clones of its ops. Returns that kernel, or null. Errors
/// are suppressed here, because the real schedule reports them later.
static KernelOp rehearse(Task &task, SmallVector<Operation *, 2> copies,
                         Count weights) {
  MLIRContext *context = task.c.op->getContext();
  ScopedDiagnosticHandler quiet(context, [](Diagnostic &) {});
  IRRewriter rewriter(context);
  if (task.splitsF32)
    copies[0] = splitOperands(rewriter, copies[0], /*isScaled=*/true)
                    .value_or(copies[0]);
  // An earlier kernel may have moved between the two contractions of a pair.
  if (pairContractions(copies).size() > 1)
    return nullptr;
  // This tile is wide enough for every fusion.
  FailureOr<KernelOp> kernel = tileToKernel(rewriter, copies, {128, 256, 128});
  if (failed(kernel) || failed(fuseEpilogue(rewriter, *kernel)))
    return nullptr;
  describeEpilogue(task, *kernel);
  rehearsePartners(rewriter, task, *kernel);
  std::optional<int64_t> columns = findReducedColumns(rewriter, *kernel);
  task.reducedColumns = columns.value_or(kReducedColumns);
  if (columns && gainsByReducing(task) &&
      succeeded(fuseReductions(rewriter, *kernel)))
    describeEpilogue(task, *kernel);
  rehearseProducers(rewriter, task, *kernel, weights);
  return *kernel;
}

FailureOr<std::vector<Task>> Task::analyseAll(ModuleOp payload) {
  std::vector<Task> tasks;
  for (ArrayRef<Operation *> group :
       pairContractions(findContractions(payload))) {
    FailureOr<Task> task = analyse(group);
    if (failed(task))
      return failure();
    tasks.push_back(std::move(*task));
  }
  // Rehearse all tasks in one clone of the module and in the schedule's order,
  // because an earlier kernel may fuse an op that a later kernel could also
  // fuse.
  IRMapping mapping;
  OwningOpRef<Operation *> copy = payload->clone(mapping);
  DenseMap<Value, int64_t> weightsByA;
  for (const Task &task : tasks) {
    int64_t &weights = weightsByA[task.c.a.value];
    weights = (task.sizes.n * task.sizes.k * task.heads + weights)
                  .min(Count::kLimit)
                  .value;
  }
  SmallVector<KernelOp> kernels;
  for (Task &task : tasks) {
    auto copies = llvm::map_to_vector<2>(
        task.ops, [&](Operation *op) { return mapping.lookup(op); });
    kernels.push_back(rehearse(task, copies, weightsByA[task.c.a.value]));
  }
  findSharedLaunches(tasks, kernels);
  return tasks;
}

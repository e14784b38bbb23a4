//===- Task.cpp - A contraction, and the kernels that could serve it ------===//

#include "Parameters.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/Schedules/Schedules.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

/// A step of the K loop takes one 128-byte swizzle or two, whatever the type.
constexpr int64_t kStepBytes = 128, kShortestStepBytes = 32;
/// Up to this m or n, a repacked operand would be used too little to pay.
constexpr int64_t kCpAsyncSize = 256;
/// The products that split_operands makes of each.
constexpr int64_t kSplitProducts = 6;
constexpr int64_t kAssumedSize = 8192, kAssumedGroups = 16;

static bool isAsked(Operation *op, StringRef name) {
  return op && (op->hasAttr(name) || isAsked(op->getParentOp(), name));
}

/// Whether `loader` is known to reach `operand`, with `inner` as its last loop.
static bool reaches(Loader loader, const Indexed &operand, int inner) {
  MemRefType buffer = getBufferType(operand.value);
  return operand.loops.back() == inner &&
         passes(loader.getContext(), [&](EmitError error) {
           return loader.checkLoad(buffer, error);
         });
}

static bool prefersCpAsync(const Contraction &c, Sizes<Count> sizes) {
  auto reachesBoth = [&](Loader loader) {
    return reaches(loader, c.a, c.transposeA ? c.m : c.k) &&
           reaches(loader, c.b, c.transposeB ? c.k : c.n);
  };
  MLIRContext *context = c.op->getContext();
  return sizes.m.min(sizes.n).value <= kCpAsyncSize && !c.isAVirtual &&
         !c.groups &&
         (getElementBytes(c.a.getType()) == 2 ||
          (!c.transposeA && c.transposeB)) &&
         !reachesBoth(TmaAttr::get(context)) &&
         reachesBoth(CpAsyncAttr::get(context));
}

/// Follows the elementwise ops that will probably be fused.
static void foreseeEpilogue(Task &task) {
  auto getResult = [](linalg::LinalgOp op) {
    Value result = op->getNumResults() ? op->getResult(0) : op.getDpsInits()[0];
    if (result.hasOneUse() && isa<tensor::ExpandShapeOp>(*result.user_begin()))
      return Value(result.user_begin()->getResult(0));
    return result;
  };
  auto isMatrix = [](Value value) {
    auto type = dyn_cast<ShapedType>(value.getType());
    return type && type.getRank() > 1 &&
           !isa_and_present<linalg::FillOp, linalg::BroadcastOp, ByGroupOp>(
               value.getDefiningOp());
  };
  linalg::LinalgOp last = task.c.op;
  Value initial = last.getDpsInits()[0];
  bool reads = isMatrix(initial) &&
               !isa_and_present<linalg::FillOp>(last->getPrevNode());
  while (true) {
    auto later = llvm::filter_to_vector(
        getResult(last).getUsers(), [&](Operation *user) {
          return user->getBlock() == last->getBlock() &&
                 last->isBeforeInBlock(user) && isa<linalg::LinalgOp>(user) &&
                 !isContraction(user);
        });
    if (later.empty())
      break;
    Value before = getResult(last);
    last = cast<linalg::LinalgOp>(later.back());
    task.isLean &= later.size() == 1 && last.getNumDpsInits() == 1 &&
                   last.getNumReductionLoops() == 0;
    if (last.getNumDpsInits() != 1 || last.getNumReductionLoops() != 0) {
      last = task.c.op;
      break;
    }
    task.common.epilogueOps += countArithmetic(last);
    reads |= task.products == 1 &&
             llvm::any_of(last.getDpsInputs(), [&](Value input) {
               return input != before && isMatrix(input);
             });
  }
  task.isLean &= !reads;
  task.common.epilogueOps /= task.products;
  task.common.resultBytes =
      getElementBytes(cast<ShapedType>(getResult(last).getType())) *
      (1 + reads) / task.products;
}

FailureOr<Task> Task::analyse(ArrayRef<Operation *> group) {
  FailureOr<Contraction> matched = Contraction::match(group.front());
  if (failed(matched))
    return failure();
  Task task{*matched, static_cast<int64_t>(group.size())};
  const Contraction &c = task.c;
  task.allowsTf32 = isAsked(c.op, kTf32AttrName);
  task.splits = needsSplitting(c) &&
                !(task.allowsTf32 && c.a.getType().getElementType() ==
                                         c.b.getType().getElementType());
  task.common.operandBytes = task.splits ? 2 : getElementBytes(c.a.getType());

  SmallVector<int64_t> sizes(c.sizes);
  if (auto given =
          c.op->getAttrOfType<DenseI64ArrayAttr>(kCandidateSizesAttrName))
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
  task.sizes = {getSize(c.batch), getSize(c.m), getSize(c.n) * task.products,
                getSize(c.k) * getSize(c.outerK) *
                    (task.splits ? kSplitProducts : 1)};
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
  auto patches = c.a.value.getDefiningOp<PatchesOp>();
  task.gathers =
      c.isAVirtual && (!patches || !findIm2colObstacle(patches).empty());
  task.common.isPromoted = c.a.scales || c.b.scales ||
                           (task.common.operandBytes == 1 &&
                            isFloat8(c.a.getType().getElementType()) &&
                            !isAsked(c.op, kFastAccumulationAttrName));
  task.usesCpAsync = !task.splits && prefersCpAsync(c, task.sizes);
  foreseeEpilogue(task);
  return task;
}

/// Each tap of a filter takes a step at least, so few channels need short ones.
static int64_t getStepBytes(const Task &task) {
  auto channels = static_cast<uint64_t>(task.c.sizes[task.c.k]);
  if (!task.c.a.value.getDefiningOp<PatchesOp>() || channels >= kStepBytes)
    return kStepBytes;
  return std::clamp<int64_t>(
      static_cast<int64_t>(llvm::PowerOf2Ceil(channels)) *
          task.common.operandBytes,
      kShortestStepBytes, kStepBytes);
}

/// The tiles, each with one step of K.
static SmallVector<Variant, 0> listTiles(const Task &task, bool isInvariant) {
  const Contraction &c = task.c;
  bool isPromoted = task.common.isPromoted;
  SmallVector<Variant, 0> all;
  auto add = [&](int64_t m, int64_t n, int64_t warpgroups) -> Variant & {
    Variant &v = all.emplace_back(task.common);
    v.tile = {m, n, getStepBytes(task) / v.operandBytes};
    v.warpgroups = warpgroups;
    return v;
  };
  // Sums that fill more than half the registers leave room for little else,
  // and a producer that does more than count needs its share too.
  bool isPlain = task.isLean && !isPromoted && !c.groups && !task.gathers;
  int64_t mostSums = task.common.resultBytes > 2        ? 128
                     : c.batch.empty() && !c.isAVirtual ? 192
                                                        : 160;
  bool isBKMajor = c.transposeB || task.common.operandBytes != 2;
  for (int64_t n = isPromoted ? 160 : 256; n >= 32; n -= 32) {
    if (!isBKMajor && n > 64 && n % (64 * task.products) != 0)
      continue;
    add(128, n, 2);
    if (n != 160 && n != 224)
      add(64, n, 1);
    if (n >= 128 && n <= mostSums && isPlain)
      add(128, n, 1).isPingPong = true;
    if (n >= 128 && n <= 192 && isPlain)
      add(192, n, 3);
    // Where n cannot be larger, m can.
    if ((n == 64 || n == 128) && !task.gathers && (isPromoted || c.isAVirtual))
      add(256, n, 2);
  }
  if (!isInvariant && task.products == 1 && !c.transposeA &&
      !c.a.value.getDefiningOp<PatchesOp>())
    for (int64_t m : {16, 32, 64})
      for (int64_t warpgroups : {1, 2})
        add(m, 64 * warpgroups, warpgroups).isSwapped = true;
  return all;
}

SmallVector<Variant, 0> Task::listVariants() const {
  bool isInvariant = isAsked(c.op, kBatchInvariantAttrName);
  std::optional<int64_t> limit = getMaxSms(c.op->getParentOp());
  SmallVector<Variant, 0> tiles = listTiles(*this, isInvariant), all;
  for (size_t i = 0, end = tiles.size(); i < end; ++i) {
    // Small tiles spend less time at barriers if their steps are longer.
    if (tiles[i].tile.m + tiles[i].tile.n <= 192 && c.outerK.empty() &&
        !splits && !usesCpAsync && !c.a.scales && !c.b.scales &&
        !(c.groups && c.groups->alongK)) {
      tiles.push_back(tiles[i]);
      tiles.back().tile.k *= 2;
    }
  }

  for (Variant v : tiles) {
    bool canStream = !usesCpAsync && !c.groups && !c.isAVirtual;
    v.streamsB = v.isSwapped && canStream;
    bool canSplit = !isInvariant && !v.isPingPong && !usesCpAsync &&
                    !c.groups && !gathers && v.tile.m < 256;
    bool canShare =
        !usesCpAsync && !v.isSwapped && v.tile.k * v.operandBytes <= kStepBytes;
    for (ClusterShape cluster : {ClusterShape{1, 1}, {2, 1}, {1, 2}}) {
      int64_t blocks = cluster.m * cluster.n;
      // The blocks that share a tile of B each load 8 columns or more.
      if ((blocks > 1 && !canShare) || (cluster.n > 1 && gathers) ||
          blocks > limit.value_or(blocks) ||
          v.tile.n % (8 * products * cluster.m) != 0)
        continue;
      v.cluster = cluster;
      all.push_back(v);
      if (!v.streamsB && !v.isPingPong && canStream &&
          v.tile.m * cluster.m <= 256)
        all.emplace_back(v).streamsB = true;
      if (canSplit && v.warpgroups <= 2)
        all.emplace_back(v).splitting = {Splitting::LastWave};
    }
    v.cluster = {1, 1};
    for (int64_t parts : {2, 4})
      if (canSplit && !limit && v.tile.n > 32 &&
          v.tile.m * v.tile.n <= int64_t{128} * 128)
        all.emplace_back(v).splitting = {Splitting::InCluster, parts};
  }
  return all;
}

//===- Task.cpp - A contraction, and the kernels that could serve it ------===//

#include "Parameters.h"
#include "gemm/Schedules/Schedules.h"

using namespace mlir;
using namespace mlir::gemm;

/// A step of the K loop takes one 128-byte swizzle or two, whatever the type.
constexpr int64_t kStepBytes = 128;
/// Up to this m or n, a repacked operand would be used too little to pay.
constexpr int64_t kCpAsyncSize = 256;
/// The products that split_operands makes of each.
constexpr int64_t kSplitProducts = 6;
constexpr int64_t kAssumedSize = 8192;

static bool isAsked(Operation *op, StringRef name) {
  return op && (op->hasAttr(name) || isAsked(op->getParentOp(), name));
}

/// Whether `loader` is known to reach `operand`, with `inner` as its last loop.
static bool reaches(Loader loader, const Indexed &operand, int inner) {
  auto buffer = dyn_cast<MemRefType>(operand.getType());
  if (!buffer)
    buffer = MemRefType::get(operand.getType().getShape(),
                             operand.getType().getElementType());
  return operand.loops.back() == inner &&
         passes(loader.getContext(), [&](EmitError error) {
           return loader.checkLoad(buffer, buffer, error);
         });
}

static bool prefersCpAsync(const Contraction &c, Sizes<Count> sizes) {
  auto reachesBoth = [&](Loader loader) {
    return reaches(loader, c.a, c.transposeA ? c.m : c.k) &&
           reaches(loader, c.b, c.transposeB ? c.k : c.n);
  };
  MLIRContext *context = c.op->getContext();
  return sizes.m.min(sizes.n).value <= kCpAsyncSize &&
         (getElementBytes(c.a.getType()) == 2 ||
          (!c.transposeA && c.transposeB)) &&
         !reachesBoth(TmaAttr::get(context)) &&
         reachesBoth(CpAsyncAttr::get(context));
}

/// Follows the elementwise ops that will probably be fused.
static void foreseeEpilogue(Task &task) {
  auto getResult = [](linalg::LinalgOp op) {
    return op->getNumResults() ? op->getResult(0) : op.getDpsInits()[0];
  };
  auto isMatrix = [](Value value) {
    auto type = dyn_cast<ShapedType>(value.getType());
    return type && type.getRank() > 1 &&
           !isa_and_present<linalg::FillOp, linalg::BroadcastOp>(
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
  task.usesCpAsync = !task.splits && prefersCpAsync(c, task.sizes);
  foreseeEpilogue(task);
  return task;
}

/// The tiles, each with one step of K.
static SmallVector<Variant, 0> listTiles(const Task &task, bool isInvariant) {
  SmallVector<Variant, 0> all;
  auto add = [&](int64_t m, int64_t n, int64_t warpgroups) -> Variant & {
    all.push_back({task.common, warpgroups});
    all.back().tile = {m, n, kStepBytes / task.common.operandBytes};
    return all.back();
  };
  // Sums that fill more than half the registers leave room for little else.
  int64_t mostSums = !task.isLean || task.common.resultBytes > 2 ? 128
                     : task.c.batch.empty()                      ? 192
                                                                 : 160;
  bool isBKMajor = task.c.transposeB || task.common.operandBytes != 2;
  for (int64_t n = 256; n >= 32; n -= 32) {
    if (!isBKMajor && n > 64 && n % (64 * task.products) != 0)
      continue;
    add(128, n, 2);
    if (n != 160 && n != 224)
      add(64, n, 1);
    if (n >= 128 && n <= mostSums && task.isLean)
      add(128, n, 1).isPingPong = true;
    if (n >= 128 && n <= 192 && task.isLean)
      add(192, n, 3);
  }
  if (!isInvariant && task.products == 1 && !task.c.transposeA)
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
        !splits && !usesCpAsync) {
      tiles.push_back(tiles[i]);
      tiles.back().tile.k *= 2;
    }
  }

  for (Variant v : tiles) {
    v.streamsB = v.isSwapped && !usesCpAsync;
    bool canSplit = !isInvariant && !v.isPingPong && !usesCpAsync;
    bool canShare =
        !usesCpAsync && !v.isSwapped && v.tile.k * v.operandBytes == kStepBytes;
    for (ClusterShape cluster : {ClusterShape{1, 1}, {2, 1}, {1, 2}}) {
      int64_t blocks = cluster.m * cluster.n;
      // The blocks that share a tile of B each load 8 columns or more.
      if ((blocks > 1 && !canShare) || blocks > limit.value_or(blocks) ||
          v.tile.n % (8 * products * cluster.m) != 0)
        continue;
      v.cluster = cluster;
      all.push_back(v);
      if (!v.streamsB && !v.isPingPong && !usesCpAsync &&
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

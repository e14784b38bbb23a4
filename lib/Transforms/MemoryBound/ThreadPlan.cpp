//===- ThreadPlan.cpp - How threads share a memory-bound kernel -----------===//

#include "ThreadPlan.h"
#include "Accumulation.h"
#include "gemm/Analysis/Contraction.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kAccessBytes = 16, kMaxWidth = 8;
/// What a dynamic size is taken to be.
constexpr int64_t kAssumedSize = 4096;
/// The chunks that a thread has in flight in a loop, and the most that it keeps
/// in registers.
constexpr int64_t kLoopUnroll = 4, kMaxHeldChunks = 8;
/// A reduction this short is left to one thread.
constexpr int64_t kShortReduction = 16;
/// A block that reduces fewer elements than this ends in a few microseconds,
/// which is what the second kernel of a split would cost.
constexpr int64_t kLeastSplitElements = 1 << 16;
/// The threads that an SM holds, and needs in order to draw its share of DRAM's
/// bandwidth.
constexpr int64_t kThreadsPerSm = 2048;
/// Hopper starts about one block in each nanosecond, so a block that moves less
/// than this cannot keep up with DRAM.
constexpr int64_t kLeastBlockBytes = 8 << 10;
constexpr int64_t kMaxBlockThreads = 512;
constexpr int64_t kExchangeBytes = 32 << 10;
/// The most rows, and the most sums, of a thread whose rows share their loads.
constexpr int64_t kMaxSharedRows = 8, kMaxSums = 56;
/// The most taps of a stencil along its `tapLoop`, and in all.
constexpr int64_t kMaxRowTaps = 11, kMaxTaps = 256;

/// The value of `index` where `loop` is `value` and all other loops are 0.
static std::optional<int64_t> evaluateAt(AffineExpr index, unsigned loop,
                                         int64_t value) {
  DenseMap<AffineExpr, AffineExpr> numbers;
  index.walk([&](AffineExpr leaf) {
    if (auto dimension = dyn_cast<AffineDimExpr>(leaf))
      numbers[leaf] = getAffineConstantExpr(
          dimension.getPosition() == loop ? value : 0, leaf.getContext());
    else if (isa<AffineSymbolExpr>(leaf))
      numbers[leaf] = getAffineConstantExpr(kAssumedSize, leaf.getContext());
  });
  auto number = dyn_cast<AffineConstantExpr>(index.replace(numbers));
  return number ? std::optional(number.getValue()) : std::nullopt;
}

/// The loop whose next trip reaches the next element in memory, or the one
/// before it.
static std::optional<unsigned> findContiguousLoop(const Access &access,
                                                  unsigned loops) {
  auto type = cast<ShapedType>(access.value.getType());
  int64_t inner = type.getRank() - 1;
  while (inner >= 0 && type.getDimSize(inner) == 1)
    --inner;
  if (auto buffer = dyn_cast<MemRefType>(type))
    for (auto [i, stride] : llvm::enumerate(buffer.getStridesAndOffset().first))
      if (stride == 1 && type.getDimSize(i) != 1)
        inner = static_cast<int64_t>(i);
  for (unsigned loop = 0; inner >= 0 && loop < loops; ++loop) {
    std::optional<int64_t> first = evaluateAt(access.at[inner], loop, 0),
                           next = evaluateAt(access.at[inner], loop, 1);
    if (first && next && std::abs(*next - *first) == 1)
      return loop;
  }
  return std::nullopt;
}

static int64_t getSize(KernelLoop loop) {
  int64_t size = loop.getStaticSize();
  if (ShapedType::isStatic(size))
    return size;
  // A product gives up the tensor cores only if it has few rows.
  return !loop.isColumn &&
                 hasInheritedAttr(loop.value.getParentBlock()->getParentOp(),
                                  kNoTensorCoresAttrName)
             ? kMaxSharedRows
             : kAssumedSize;
}

/// The bytes of an element, where any type that is not a number counts as wide.
static int64_t getAccessBytes(const Access &access) {
  auto type = cast<ShapedType>(access.value.getType());
  return type.getElementType().isIntOrIndexOrFloat() ? getElementBytes(type)
                                                     : kAccessBytes;
}

static bool usesLoop(const Access &access, unsigned loop) {
  return llvm::any_of(
      access.at, [&](AffineExpr index) { return index.isFunctionOfDim(loop); });
}

static bool usesColumns(const Group &group, const Access &access) {
  return llvm::any_of(llvm::enumerate(group.loops), [&](auto loop) {
    return loop.value().isColumn && usesLoop(access, loop.index());
  });
}

/// Estimates the bytes that `access` moves to or from DRAM.
static double estimateTraffic(const Group &group, const Access &access) {
  auto bytes = static_cast<double>(getAccessBytes(access));
  for (unsigned i = 0; i < group.loops.size(); ++i)
    if (usesLoop(access, i))
      bytes *= static_cast<double>(getSize(group.loops[i]));
  return bytes;
}

/// The traffic of `accesses` that is contiguous along each loop.
static SmallVector<double> countVotes(const Group &group,
                                      ArrayRef<Access> accesses) {
  SmallVector<double> votes(group.loops.size());
  for (const Access &access : accesses)
    if (std::optional<unsigned> loop = findContiguousLoop(access, votes.size()))
      votes[*loop] += estimateTraffic(group, access);
  return votes;
}

/// The loop with the most votes, or the last loop if there are none.
static unsigned elect(ArrayRef<double> votes) {
  auto reversed = llvm::reverse(votes);
  return reversed.end() - llvm::max_element(reversed) - 1;
}

/// Whether every value that the kernel computes can be an element of a vector.
/// A thread would run a loop, such as a search, for one element after another.
static bool canVectorize(const Group &group) {
  return llvm::all_of(group.ops, [](Operation *root) {
    WalkResult result = root->walk([&](Operation *op) {
      return WalkResult(
          success(!isa<LoopLikeOpInterface>(op) &&
                  llvm::all_of(
                      llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                         llvm::to_vector(op->getResultTypes())),
                      [](Type type) {
                        return !isa<VectorType>(type) &&
                               getElementTypeOrSelf(type).isIntOrIndexOrFloat();
                      })));
    });
    return !result.wasInterrupted();
  });
}

static bool hasUnknownAlignment(Value value) {
  auto buffer = dyn_cast<MemRefType>(value.getType());
  if (!buffer || buffer.getLayout().isIdentity())
    return false;
  auto [strides, offset] = buffer.getStridesAndOffset();
  return ShapedType::isDynamic(offset) || ShapedType::isDynamicShape(strides);
}

/// The widest power of two that keeps the heavy accesses within 16 bytes and
/// divides each of `loops`.
static int64_t chooseWidth(const Group &group, const ThreadPlan &plan,
                           ArrayRef<unsigned> loops) {
  auto accesses = llvm::concat<const Access>(group.loads, group.outputs);
  double heaviest = 0;
  for (const Access &access : accesses)
    heaviest = std::max(heaviest, estimateTraffic(group, access));
  int64_t width = canVectorize(group) ? kMaxWidth : 1;
  for (const Access &access : group.loads)
    if (estimateTraffic(group, access) * 4 > heaviest)
      width = std::min(
          width, std::max<int64_t>(llvm::bit_floor<uint64_t>(
                                       kAccessBytes / getAccessBytes(access)),
                                   1));
  // Without vector accesses, neighbouring threads should have neighbouring
  // elements.
  for (const Access &access : accesses)
    if (estimateTraffic(group, access) == heaviest &&
        hasUnknownAlignment(access.value))
      width = 1;
  for (unsigned loop : loops) {
    int64_t size = group.loops[loop].getStaticSize();
    if (ShapedType::isStatic(size) || !plan.assumesDivisible)
      width = ShapedType::isStatic(size) ? std::gcd(width, size) : 1;
  }
  return width;
}

namespace {
/// The sizes of a kernel, in chunks of `width` elements.
struct Extent {
  Extent(const Group &group, const ThreadPlan &plan);

  int64_t rows = 1, columns = 1;
  bool hasStaticColumns = true;
};
} // namespace

Extent::Extent(const Group &group, const ThreadPlan &plan) {
  // In batch-invariant mode the order of a sum must not depend on its rows.
  bool ignoresRows =
      hasInheritedAttr(group.nodes.front().op, kBatchInvariantAttrName);
  for (auto [i, loop] : llvm::enumerate(group.loops)) {
    int64_t &count = loop.isColumn ? columns : rows;
    count = llvm::SaturatingMultiply<uint64_t>(
                count,
                plan.sharingLoop == i
                    ? llvm::divideCeilSigned(getSize(loop), plan.sharedRows)
                    : getSize(loop) / (plan.vectorLoop == i ? plan.width : 1)) &
            INT64_MAX;
    count = std::min(count, int64_t(1) << 30);
    hasStaticColumns &=
        !loop.isColumn || ShapedType::isStatic(loop.getStaticSize());
  }
  if (ignoresRows && group.reduces())
    rows = int64_t(1) << 14;
}

static int64_t ceilToPowerOfTwo(int64_t number) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(number));
}

static std::optional<unsigned> findBroadcastLoop(const Group &group,
                                                 unsigned vectorLoop) {
  for (unsigned loop = 0; loop < group.loops.size(); ++loop) {
    int64_t size = group.loops[loop].getStaticSize();
    if (loop != vectorLoop && !group.loads.empty() &&
        ShapedType::isStatic(size) && size > 0 && size <= kMaxHeldChunks &&
        llvm::none_of(group.loads, [&](const Access &access) {
          return usesLoop(access, loop);
        }))
      return loop;
  }
  return std::nullopt;
}

/// How many neighbouring elements a load along `read` passes, before it reaches
/// the next trip of `written`.
static int64_t measureRun(const Group &group, unsigned read, unsigned written) {
  int64_t longest = getSize(group.loops[read]);
  for (const Access &access : group.loads) {
    if (findContiguousLoop(access, group.loops.size()) != read ||
        !usesLoop(access, written))
      continue;
    int64_t run = 1;
    for (AffineExpr index : llvm::reverse(access.at)) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      if (!loop || loop.getPosition() == written || run >= kAssumedSize)
        break;
      run *= getSize(group.loops[loop.getPosition()]);
    }
    longest = std::max(longest, run);
  }
  return longest;
}

static void planElementwise(const Group &group, ThreadPlan &plan,
                            int64_t gpuThreads) {
  SmallVector<double> reads = countVotes(group, group.loads),
                      writes = countVotes(group, group.outputs);
  unsigned written = elect(writes), read = elect(reads);
  plan.vectorLoop = written;
  // Rows shorter than a sector gain nothing from being read along.
  if (read != written && reads[read] * 4 > writes[written] &&
      measureRun(group, read, written) >= kShortReduction &&
      getSize(group.loops[written]) >= kMaxWidth) {
    plan.transposedLoop = read;
    plan.width = plan.transposedWidth =
        chooseWidth(group, plan, {written, read});
    // Odd sizes allow no large square. Stores are then as wide as they
    // can be, and a thread takes enough of them.
    if (plan.width < kMaxWidth / 2) {
      plan.width = chooseWidth(group, plan, written);
      plan.transposedWidth = 1;
      plan.unroll = kMaxWidth / plan.width;
    }
    return;
  }
  plan.width = chooseWidth(group, plan, written);
  plan.broadcastLoop = findBroadcastLoop(group, written);
  if (!plan.broadcastLoop && Extent(group, plan).rows > gpuThreads)
    plan.unroll = plan.width < 4 ? kLoopUnroll : 2;
}

/// Neighbouring threads share a row, which is contiguous in memory.
static void planAdjacentTeams(ThreadPlan &plan, Extent extent,
                              int64_t gpuThreads) {
  // With few rows, short work for each thread matters more than few shuffles.
  int64_t chunks = extent.rows * extent.columns < gpuThreads ? 1 : kLoopUnroll;
  // Each of a thread's rows has shuffles of its own.
  if (plan.sharingLoop && extent.rows * extent.columns > 16 * gpuThreads)
    chunks *= 4;
  plan.teamThreads = std::clamp(
      ceilToPowerOfTwo(llvm::divideCeilSigned(extent.columns, chunks)),
      std::min(ceilToPowerOfTwo(extent.columns), kWarpThreads),
      kMaxBlockThreads);
  if (!extent.hasStaticColumns)
    plan.teamThreads = kWarpgroupThreads;
  plan.blockThreads = std::max(plan.teamThreads, kWarpgroupThreads);
}

/// Gives a block more short rows, by more threads and by smaller teams, until
/// it moves `kLeastBlockBytes`.
static void enlargeBlocks(const Group &group, ThreadPlan &plan, Extent extent,
                          int64_t gpuThreads) {
  constexpr int64_t kLeastTeam = 4;
  if (!extent.hasStaticColumns || plan.sharingLoop ||
      extent.rows * plan.teamThreads < 2 * gpuThreads)
    return;
  int64_t chunkBytes = 0;
  for (const Access &access :
       llvm::concat<const Access>(group.loads, group.outputs))
    if (usesColumns(group, access) &&
        llvm::any_of(llvm::enumerate(group.loops), [&](auto loop) {
          return !loop.value().isColumn && usesLoop(access, loop.index());
        }))
      chunkBytes += getAccessBytes(access) * plan.width;
  while (chunkBytes * extent.columns * plan.blockThreads <
         kLeastBlockBytes * plan.teamThreads) {
    bool mayShrink = group.runs.empty() && plan.teamThreads > kLeastTeam &&
                     extent.columns <= plan.teamThreads / 2 * kMaxHeldChunks;
    if (mayShrink && 2 * plan.blockThreads >= kMaxBlockThreads)
      plan.teamThreads /= 2;
    else if (plan.blockThreads < kMaxBlockThreads)
      plan.blockThreads *= 2;
    else
      break;
  }
}

/// Neighbouring threads have neighbouring rows, and a team is spread over
/// warps.
static void planSpreadTeams(ThreadPlan &plan, Extent extent,
                            int64_t gpuThreads) {
  if (extent.rows * 2 > gpuThreads || extent.columns <= kShortReduction)
    return;
  int64_t teams = std::clamp<int64_t>(ceilToPowerOfTwo(extent.rows), kMaxWidth,
                                      kWarpThreads);
  plan.teamThreads = plan.blockThreads / teams;
}

/// The bytes of all the accumulators of `group`, for one element of a chunk.
static int64_t countAccumulatorBytes(const Group &group) {
  int64_t bytes = 0;
  for (const auto &[op, combiners] : group.combiners)
    for (const Combiner &combiner : combiners)
      bytes += llvm::divideCeilSigned(
          getAccumulatorType(combiner).getIntOrFloatBitWidth(), 8);
  return bytes;
}

/// How far so many `trips` of `loop` move `index`.
static int64_t getDistance(AffineExpr index, unsigned loop, int64_t trips) {
  return std::abs(evaluateAt(index, loop, trips).value_or(0) -
                  evaluateAt(index, loop, 0).value_or(0));
}

/// If `access` is a window that slides along the row loop `loop`, returns the
/// column loop within the window. A reshape also adds a column to a row, but
/// its runs do not overlap. Those count as windows only if they are as short as
/// a pool's.
static std::optional<unsigned> findTaps(const Group &group,
                                        const Access &access, unsigned loop) {
  constexpr int64_t kWidestPool = 4;
  for (AffineExpr index : access.at) {
    if (index.getKind() != AffineExprKind::Add || !index.isFunctionOfDim(loop))
      continue;
    std::optional<unsigned> taps;
    int64_t reach = 0, widest = 0;
    for (auto [i, other] : llvm::enumerate(group.loops))
      if (other.isColumn && index.isFunctionOfDim(i)) {
        taps = taps.value_or(i);
        reach += getDistance(index, i, getSize(other) - 1);
        widest = std::max(widest, getSize(other));
      }
    if (taps && (widest <= kWidestPool || getDistance(index, loop, 1) <= reach))
      return taps;
  }
  return std::nullopt;
}

/// Chooses the `sharingLoop` of a kernel in which several rows reduce each
/// element that is loaded.
static void planSharing(const Group &group, ThreadPlan &plan) {
  if (hasInheritedAttr(group.nodes.front().op, kBatchInvariantAttrName) ||
      llvm::any_of(group.nodes,
                   [](const Node &node) {
                     return node.phase > 0 && !node.reduced.empty();
                   }) ||
      llvm::any_of(group.outputs,
                   [&](const Access &out) { return usesColumns(group, out); }))
    return;
  SmallVector<double> savings(group.loops.size());
  SmallVector<std::optional<unsigned>> taps(group.loops.size());
  for (const Access &access : group.loads) {
    if (!usesColumns(group, access))
      continue;
    bool isShared = false;
    for (auto [i, loop] : llvm::enumerate(group.loops)) {
      std::optional<unsigned> window = findTaps(group, access, i);
      if (loop.isColumn || (usesLoop(access, i) && !window))
        continue;
      isShared = true;
      taps[i] = window ? window : taps[i];
      savings[i] += i == plan.vectorLoop ? 0 : estimateTraffic(group, access);
    }
    if (!isShared)
      return;
  }
  unsigned loop = elect(savings);
  if (savings[loop] == 0)
    return;
  int64_t sums = 0;
  for (const auto &[op, combiners] : group.combiners)
    sums += static_cast<int64_t>(combiners.size()) *
            (plan.reducesChunks(group) ? 1 : plan.width);
  int64_t size = group.loops[loop].getStaticSize(),
          rows = std::min(
              {kMaxSharedRows, kMaxSums / sums, getSize(group.loops[loop])});
  // Neighbouring teams can share a row through the cache instead.
  if (plan.reducesChunks(group))
    rows = std::min(rows, kMaxSharedRows / 2);
  // Windows share loads only if no row of a thread lies past the end.
  for (int64_t fewer = rows; ShapedType::isStatic(size) && 2 * fewer > rows;
       --fewer) {
    if (size % fewer == 0) {
      rows = fewer;
      break;
    }
  }
  if (rows > 1) {
    plan.sharingLoop = loop;
    plan.sharedRows = rows;
  }
  Extent extent(group, plan);
  if (taps[loop] && !plan.reducesChunks(group) && extent.hasStaticColumns &&
      extent.columns <= kMaxTaps &&
      getSize(group.loops[*taps[loop]]) <= kMaxRowTaps)
    plan.tapLoop = taps[loop];
}

/// Whether windows slide along `loop` with a stride. Each load of a warp then
/// spreads over more sectors, the more results a thread takes.
static bool skipsElements(const Group &group, unsigned loop) {
  return llvm::any_of(group.loads, [&](const Access &access) {
    return findTaps(group, access, loop) &&
           getDistance(access.at.back(), loop, 1) > 1;
  });
}

static void planReduction(const Group &group, ThreadPlan &plan,
                          int64_t gpuThreads) {
  SmallVector<double> votes = countVotes(group, group.loads);
  for (auto [all, more] : llvm::zip(votes, countVotes(group, group.outputs)))
    all += more;
  // The threads of a stencil lie along its result, whatever its windows hold.
  if (llvm::any_of(group.loads, [&](const Access &access) {
        return llvm::any_of(llvm::enumerate(group.loops), [&](auto loop) {
          return !loop.value().isColumn &&
                 findTaps(group, access, loop.index());
        });
      }))
    votes = countVotes(group, group.outputs);
  plan.vectorLoop = elect(votes);
  plan.width = chooseWidth(group, plan, *plan.vectorLoop);
  if (skipsElements(group, *plan.vectorLoop))
    plan.width = std::min<int64_t>(plan.width, 2);
  planSharing(group, plan);
  if (plan.tapLoop) {
    plan.blockThreads = kWarpgroupThreads;
    return;
  }
  // An SM holds fewer threads that have the sums of several rows.
  if (plan.sharingLoop)
    gpuThreads /= kMaxSharedRows / 2;
  // A team that is spread over warps exchanges all its accumulators in shared
  // memory.
  auto fitsExchange = [&] {
    return countAccumulatorBytes(group) * plan.sharedRows * plan.width *
               plan.blockThreads <=
           kExchangeBytes;
  };
  while (!plan.reducesChunks(group) && plan.width > 1 && !fitsExchange())
    plan.width /= 2;
  Extent extent(group, plan);
  if (plan.reducesChunks(group)) {
    planAdjacentTeams(plan, extent, gpuThreads);
    enlargeBlocks(group, plan, extent, gpuThreads);
  } else if (fitsExchange()) {
    planSpreadTeams(plan, extent, gpuThreads);
  }

  // A dynamic row may be long, and a part that turns out empty costs little.
  int64_t columns = extent.hasStaticColumns
                        ? extent.columns
                        : std::max(extent.columns, int64_t(1) << 18);
  int64_t chunks = llvm::divideCeilSigned(columns, plan.teamThreads),
          threads = extent.rows * plan.teamThreads;
  if (threads * 2 <= gpuThreads &&
      chunks * plan.width * plan.blockThreads > kLeastSplitElements)
    plan.proposedParts = std::clamp<int64_t>(chunks / (2 * kLoopUnroll), 1,
                                             gpuThreads / threads);
  plan.holdsRow =
      extent.hasStaticColumns && group.parts == 1 &&
      chunks <= (plan.teamThreads == 1 ? kShortReduction : kMaxHeldChunks);
  plan.unroll = plan.holdsRow ? chunks : kLoopUnroll;
}

ThreadPlan ThreadPlan::choose(const Group &group, bool assumesDivisible) {
  ThreadPlan plan;
  plan.assumesDivisible = assumesDivisible;
  int64_t gpuThreads =
      getChip(group.nodes.front().op).multiprocessors * kThreadsPerSm;
  if (group.reduces())
    planReduction(group, plan, gpuThreads);
  else if (!group.loops.empty())
    planElementwise(group, plan, gpuThreads);
  return plan;
}

std::optional<ThreadPlan> ThreadPlan::chooseThin(const Group &group) {
  constexpr int64_t kMostTapsInFlight = 49;
  ThreadPlan plan = choose(group);
  if (!plan.tapLoop)
    return std::nullopt;
  plan.sharedRows = 1;
  plan.width = std::min<int64_t>(plan.width, 2);
  if (int64_t taps = Extent(group, plan).columns; taps <= kMostTapsInFlight)
    plan.unroll = taps / group.loops[*plan.tapLoop].getStaticSize();
  return plan;
}

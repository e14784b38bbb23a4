//===- ChooseVariants.cpp - The few kernels that serve all sizes ----------===//

#include "AnyLayout.h"
#include "Family.h"
#include "gemm/Schedules/Schedules.h"
#include "gemm/Schedules/Task.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::gemm;

/// Another variant is compiled only if it lowers the mean loss (see `Losses`)
/// by at least this much.
constexpr double kVariantGain = 0.0003;
/// A single variant is compiled, unless another would save at least this many
/// cycles on some problem.
constexpr double kVariantSaving = 1500;
/// A variant is a candidate only if it comes within this factor of the fastest
/// variant on some problem.
constexpr double kContention = 1.04;
/// Losses have a quadratic term, so that no size is left with only badly
/// fitting variants. At a slowdown of 0.4% that term doubles the loss.
constexpr double kDoubledLoss = 0.004;

/// A variant's cycles on each problem.
using Cycles = std::vector<double>;
/// A variant's slowdown against the fastest variant, on each problem. The
/// slowdown is relative, so that a short call counts as much as a long one.
using Losses = std::vector<double>;

/// A sample of the sizes that the kernel may be called with: the task's assumed
/// sizes first, then variations of each dynamic dimension.
static SmallVector<Sizes<Count>> sampleProblems(const Task &task) {
  SmallVector<Sizes<Count>> problems{task.sizes};
  auto isDynamic = [&](ArrayRef<int> loops) {
    return llvm::any_of(loops, [&](int loop) {
      return ShapedType::isDynamic(task.c.sizes[loop]);
    });
  };
  auto vary = [&](ArrayRef<int> loops, Count Sizes<Count>::*size,
                  ArrayRef<int64_t> others) {
    if (!isDynamic(loops))
      return;
    for (size_t i = 0, end = problems.size(); i < end; ++i) {
      for (int64_t other : others) {
        problems.push_back(problems[i]);
        problems.back().*size = other;
      }
    }
  };
  // Sample powers of two, which are common, and the sizes between them, which
  // fit tiles badly. If only one dimension is dynamic, sample more densely and
  // count each power of two `kPowerWeight` more times.
  constexpr size_t kPowerWeight = 4;
  bool variesAlone = llvm::count(task.c.sizes, ShapedType::kDynamic) == 1;
  SmallVector<int64_t> rows{1, 8};
  for (int64_t m = 16; m <= (variesAlone ? 8192 : 4096); m *= 2) {
    rows.append({m, m + m / 8, m + m / 2});
    if (!variesAlone)
      continue;
    rows.append(kPowerWeight, m);
    // A prime number of steps keeps these sizes off the multiples of a tile.
    int64_t steps = m < 128 ? 11 : 23;
    for (int64_t step = 1; step < steps; ++step)
      rows.push_back(m + m * step / steps);
  }
  // In a convolution m counts the output pixels of a batch, so it is far
  // larger.
  if (task.c.hasTaps())
    rows = {64,    200,   800,   1600,   3100,  6300,
            12500, 25000, 50000, 100000, 400000};
  vary(task.c.m, &Sizes<Count>::m, rows);
  if (task.c.groups || !isDynamic(task.c.batch)) {
    vary(task.c.n, &Sizes<Count>::n, {64, 1024});
    vary(task.c.k, &Sizes<Count>::k, {128, 1024, 2504, 32768});
    return problems;
  }
  // The matrices of a batch are usually small.
  vary(task.c.n, &Sizes<Count>::n, {64, 200, 448, 1024});
  vary(task.c.k, &Sizes<Count>::k, {64, 288, 1024});
  vary(task.c.batch, &Sizes<Count>::batch, {8, 64});
  constexpr int64_t kMostTerms = int64_t{1} << 37;
  problems.erase(std::remove_if(problems.begin() + 1, problems.end(),
                                [](Sizes<Count> x) {
                                  return (x.batch * x.m * x.n * x.k).value >
                                         kMostTerms;
                                }),
                 problems.end());
  return problems;
}

/// The variant whose addition to `picked` lowers the total loss the most, if it
/// gains at least `kVariantGain` per problem.
static std::optional<size_t> findBestAddition(ArrayRef<Losses> losses,
                                              ArrayRef<size_t> picked) {
  Losses least = losses[picked.front()];
  for (size_t i : picked)
    for (auto [best, own] : llvm::zip(least, losses[i]))
      best = std::min(best, own);
  std::optional<size_t> addition;
  double bestGain = kVariantGain * static_cast<double>(least.size());
  for (auto [i, row] : llvm::enumerate(losses)) {
    double gain = 0;
    for (auto [best, own] : llvm::zip(least, row))
      gain += std::max(best - own, 0.0);
    if (gain > bestGain) {
      bestGain = gain;
      addition = i;
    }
  }
  return addition;
}

/// Greedily picks at most `most` variants, always including variant 0.
static SmallVector<size_t> pickGreedily(ArrayRef<Losses> losses, size_t most) {
  SmallVector<size_t> picked{0};
  while (picked.size() < most) {
    std::optional<size_t> addition = findBestAddition(losses, picked);
    if (!addition)
      break;
    picked.push_back(*addition);
  }
  // Reconsider each pick but the first. Early picks were compromises between
  // many problems, which later picks may now serve better.
  for (size_t turns = picked.size() - 1; turns > 0; --turns) {
    picked.erase(picked.begin() + 1);
    if (std::optional<size_t> addition = findBestAddition(losses, picked))
      picked.push_back(*addition);
  }
  return picked;
}

/// The indices of at most `most` variants that together serve all problems
/// well. `first` is always chosen, and comes first.
static SmallVector<size_t> cover(ArrayRef<Cycles> cycles, size_t first,
                                 size_t most) {
  Cycles fewest = cycles[first];
  for (const Cycles &row : cycles)
    for (auto [best, own] : llvm::zip(fewest, row))
      best = std::min(best, own);
  if (llvm::equal(cycles[first], fewest, [](double own, double best) {
        return own - best < kVariantSaving;
      }))
    return {first};

  SmallVector<size_t> contenders{first};
  for (auto [i, row] : llvm::enumerate(cycles))
    if (i != first && !llvm::equal(row, fewest, [](double own, double best) {
          return own > best * kContention;
        }))
      contenders.push_back(i);
  std::vector<Losses> losses(contenders.size());
  for (auto [i, row] : llvm::zip(contenders, losses)) {
    for (auto [best, own] : llvm::zip(fewest, cycles[i])) {
      double loss = std::log(own / best);
      row.push_back(loss + loss * loss / kDoubledLoss);
    }
  }
  return llvm::map_to_vector(pickGreedily(losses, most),
                             [&](size_t i) { return contenders[i]; });
}

static CostModel getModel(const Task &task, const Variant &variant) {
  return {variant, getChip(task.c.op), getMaxSms(task.c.op->getParentOp())};
}

/// `problem` with the columns of the whole launch. Each head and each companion
/// starts a new work item.
static Sizes<Count> addColumns(const Task &task, const Variant &variant,
                               Sizes<Count> problem) {
  if (task.heads == 1 && task.companions.empty())
    return problem;
  int64_t item = variant.tile.n * variant.cluster.n;
  auto count = [&](const Task &each) {
    return each.sizes.n.ceilDiv(item) * item * each.heads;
  };
  problem.n = count(task);
  for (const Task *other : task.companions)
    problem.n = problem.n + count(*other);
  return problem;
}

int64_t Task::estimate(const Variant &variant, Sizes<Count> problem) const {
  return getModel(*this, variant)
      .estimate(addColumns(*this, variant, problem))
      .total.value;
}

int64_t Task::estimateBest() const {
  int64_t fewest = Count::kLimit;
  for (const Variant &variant : listVariants())
    fewest = std::min(fewest, estimate(variant, sizes));
  return fewest;
}

SmallVector<Variant, 0> Task::rankVariants() const {
  SmallVector<Variant, 0> all = listVariants();
  std::vector<std::pair<int64_t, size_t>> cycles;
  for (auto [i, variant] : llvm::enumerate(all))
    cycles.emplace_back(estimate(variant, sizes), i);
  llvm::sort(cycles);
  return llvm::map_to_vector<0>(cycles,
                                [&](auto entry) { return all[entry.second]; });
}

SmallVector<Variant, 0> Task::chooseVariants() const {
  if (auto rank = c.op->getAttrOfType<IntegerAttr>(kCandidateAttrName)) {
    SmallVector<Variant, 0> ranked = rankVariants();
    return {ranked[rank.getValue().getLimitedValue(ranked.size() - 1)]};
  }

  SmallVector<Variant, 0> all = listVariants();
  SmallVector<Sizes<Count>> problems = sampleProblems(*this);
  std::vector<Cycles> cycles;
  for (const Variant &variant : all) {
    CostModel model = getModel(*this, variant);
    cycles.emplace_back();
    for (Sizes<Count> problem : problems)
      cycles.back().push_back(static_cast<double>(
          model.estimate(addColumns(*this, variant, problem)).total.value));
  }
  // Start from the fastest variant at the task's assumed sizes, which are
  // problem 0.
  auto best = llvm::min_element(
      cycles, [](const Cycles &x, const Cycles &y) { return x[0] < y[0]; });
  // Each variant of a shared launch has the code of all its kernels.
  size_t most = llvm::divideCeil(getFamily(getChip(c.op)).getMaxVariants(),
                                 companions.empty() ? 1 : 2);
  if (common.takesAnyLayout)
    most = std::min(most, kMaxAnyLayoutVariants);
  return llvm::map_to_vector<0>(cover(cycles, best - cycles.begin(), most),
                                [&](size_t i) { return all[i]; });
}

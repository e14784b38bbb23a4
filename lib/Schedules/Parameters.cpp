//===- Parameters.cpp - The default schedule's numbers --------------------===//

#include "Parameters.h"
#include "gemm/Schedules/CostModel.h"

#include <cmath>

using namespace mlir;
using namespace mlir::gemm;

/// A step of the K loop takes one 128-byte swizzle, whatever the type.
constexpr int64_t kStepBytes = 128;
/// Up to this m or n, a repacked operand would be used too little to pay.
constexpr int64_t kCpAsyncSize = 256;
/// The products that split_operands makes of each.
constexpr int64_t kSplitProducts = 6;
/// Concurrent tiles share most in L2 when they cover a square of the result.
constexpr int64_t kBandElements = 2048;

/// The first variant takes a dynamic size to be this large, where a wrong guess
/// costs the most.
constexpr int64_t kAssumedSize = 8192;
constexpr size_t kMaxVariants = 4;
/// Another variant must shorten the mean call by this factor, and some call by
/// this many cycles, which is about what a launch costs.
constexpr double kVariantGain = 1.03;
constexpr int64_t kVariantSaving = 4000;

namespace {
struct Problem {
  int64_t batch, m, n, steps, resultBytes;
};
} // namespace

static int64_t estimateCycles(const Problem &problem, const Variant &v,
                              const Chip &chip) {
  auto [m, n, k] = v.tile;
  // The blocks of a cluster split a tile that they share.
  CostModel model({m, n, kStepBytes,
                   (m / v.cluster.n + n / v.cluster.m) * kStepBytes,
                   m * n * problem.resultBytes, v.cluster.m * v.cluster.n},
                  chip);
  int64_t tiles = llvm::divideCeilSigned(problem.m, m * v.cluster.m) *
                  llvm::divideCeilSigned(problem.n, n * v.cluster.n);
  // The limits keep the products of absurd sizes from overflowing.
  int64_t items =
      std::min(std::min(tiles, kMaxDimension) * problem.batch, kMaxDimension);
  return model.getCycles(items, std::min(problem.steps, kMaxDimension >> 10));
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

static bool prefersCpAsync(const Contraction &c, const Problem &problem) {
  auto reachesBoth = [&](Loader loader) {
    return reaches(loader, c.a, c.transposeA ? c.m : c.k) &&
           reaches(loader, c.b, c.transposeB ? c.k : c.n);
  };
  MLIRContext *context = c.op->getContext();
  return std::min(problem.m, problem.n) <= kCpAsyncSize &&
         (getElementBytes(c.a.getType()) == 2 ||
          (!c.transposeA && c.transposeB)) &&
         !reachesBoth(TmaAttr::get(context)) &&
         reachesBoth(CpAsyncAttr::get(context));
}

static SmallVector<Variant> listVariants(int64_t k, int64_t count,
                                         bool canMulticast) {
  SmallVector<Variant> all;
  for (int64_t warpgroups : {2, 1}) {
    for (int64_t n : {256, 192, 128, 96, 64, 32, 16}) {
      for (ClusterShape cluster : {ClusterShape{1, 1}, {2, 1}, {1, 2}}) {
        int64_t m = 64 * warpgroups;
        // The blocks that share a tile of B each load 8 columns or more.
        if ((canMulticast || cluster.m * cluster.n == 1) &&
            n % (8 * count * cluster.m) == 0)
          all.push_back({{m, n, k},
                         warpgroups,
                         cluster,
                         kBandElements / (m * cluster.m)});
      }
    }
  }
  return all;
}

/// The problems that calls may pose: `large`, and smaller ones along each of
/// its dynamic dimensions.
static SmallVector<Problem> sampleProblems(const Contraction &c,
                                           const Problem &large) {
  SmallVector<Problem> problems{large};
  auto vary = [&](ArrayRef<int> loops, int64_t Problem::*size,
                  ArrayRef<int64_t> divisors) {
    if (llvm::none_of(loops, [&](int loop) {
          return ShapedType::isDynamic(c.sizes[loop]);
        }))
      return;
    for (size_t i = 0, end = problems.size(); i < end; ++i) {
      for (int64_t divisor : divisors) {
        problems.push_back(problems[i]);
        problems.back().*size = llvm::divideCeilSigned(large.*size, divisor);
      }
    }
  };
  vary(c.m, &Problem::m, {3, 7, 15, 35, 80, 200, 1000});
  vary(c.n, &Problem::n, {3, 10});
  vary(c.k, &Problem::steps, {6});
  vary(c.batch, &Problem::batch, {200, kAssumedSize});
  return problems;
}

/// The best of `all` for the first problem, and then each that helps the most.
static SmallVector<Variant> pickVariants(ArrayRef<Variant> all,
                                         ArrayRef<Problem> problems,
                                         const Chip &chip) {
  const Variant *next =
      llvm::min_element(all, [&](const Variant &x, const Variant &y) {
        return estimateCycles(problems[0], x, chip) <
               estimateCycles(problems[0], y, chip);
      });
  SmallVector<Variant> picked;
  SmallVector<int64_t> cycles(problems.size(),
                              std::numeric_limits<int64_t>::max());
  while (next && picked.size() < kMaxVariants) {
    picked.push_back(*std::exchange(next, nullptr));
    for (auto [fewest, problem] : llvm::zip(cycles, problems))
      fewest = std::min(fewest, estimateCycles(problem, picked.back(), chip));

    double bestGain =
        std::log(kVariantGain) * static_cast<double>(problems.size());
    for (const Variant &variant : all) {
      double gain = 0;
      int64_t saving = 0;
      for (auto [fewest, problem] : llvm::zip(cycles, problems)) {
        int64_t own = std::min(fewest, estimateCycles(problem, variant, chip));
        gain +=
            std::log(static_cast<double>(fewest) / static_cast<double>(own));
        saving = std::max(saving, fewest - own);
      }
      if (gain > bestGain && saving >= kVariantSaving) {
        bestGain = gain;
        next = &variant;
      }
    }
  }
  return picked;
}

Parameters gemm::chooseParameters(const Contraction &c, int64_t count,
                                  const Chip &chip, bool allowsTf32) {
  auto getSize = [&](int loop) {
    return ShapedType::isDynamic(c.sizes[loop])
               ? kAssumedSize
               : std::max<int64_t>(c.sizes[loop], 1);
  };
  Type type = c.a.getType().getElementType();
  bool splits = needsSplitting(c) &&
                !(allowsTf32 && type == c.b.getType().getElementType());
  int64_t k = kStepBytes / (splits ? 2 : getElementBytes(c.a.getType()));
  Problem problem{1, getSize(c.m), count * getSize(c.n),
                  llvm::divideCeilSigned(getSize(c.k), k) *
                      (splits ? kSplitProducts : 1),
                  getElementBytes(c.out.getType())};
  for (int loop : c.batch)
    problem.batch = std::min(problem.batch * getSize(loop), kMaxDimension);
  for (int loop : c.outerK)
    problem.steps = std::min(problem.steps * getSize(loop), kMaxDimension);
  bool usesCpAsync = !splits && prefersCpAsync(c, problem);

  return {pickVariants(listVariants(k, count, !usesCpAsync),
                       sampleProblems(c, problem), chip),
          splits, usesCpAsync};
}

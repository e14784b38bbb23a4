//===- Fit.cpp - Fitting the cost model to measured kernels ---------------===//
//
// The loss has four terms: the error of each kernel's time relative to the
// other kernels of its problem, the error that those kernels share, the time
// that the model's pick loses, and the distance from the starting values.
//
//===----------------------------------------------------------------------===//

#include "Fit.h"
#include "gemm/Schedules/CostModel.h"

#include <cmath>

using namespace mlir;
using namespace mlir::gemm;

/// Errors above this count in proportion, and not as their square.
constexpr double kHuberWidth = 0.02;
/// The weights of the terms, beside the ranking error's 1.
constexpr double kLevelWeight = 0.1, kPickWeight = 1, kPriorWeight = 3e-4;
/// Kernels whose predicted times differ by about this much share the pick,
/// which makes the loss a smooth function of the parameters.
constexpr double kPickSoftness = 0.005;
/// No parameter changes by more than this factor in one fit. That keeps
/// percentages that the model subtracts from 100 below 100.
constexpr int64_t kMostChange = 2;

static double huber(double error) {
  error = std::abs(error);
  return error < kHuberWidth ? error * error / (2 * kHuberWidth)
                             : error - kHuberWidth / 2;
}

namespace {
/// What the model makes of one problem, in logarithms of time.
struct Outcome {
  Outcome(const Problem &problem, const Chip &chip,
          const CostParameters &parameters);

  /// The error that all kernels share, and the mean of what is left.
  double level = 0, rankingError = 0;
  double pickLoss = 0, softPickLoss = 0;
};
} // namespace

Outcome::Outcome(const Problem &problem, const Chip &chip,
                 const CostParameters &parameters) {
  SmallVector<double> predicted, measured;
  for (const Sample &sample : problem) {
    Count cycles = CostModel(sample.shape, chip, std::nullopt, parameters)
                       .estimate(sample.sizes)
                       .total;
    predicted.push_back(std::log(static_cast<double>(cycles.max(1).value) /
                                 static_cast<double>(chip.megahertz)));
    measured.push_back(std::log(sample.microseconds));
  }
  auto count = static_cast<double>(problem.size());
  level = (llvm::sum_of(predicted) - llvm::sum_of(measured)) / count;
  const double *pick = llvm::min_element(predicted);
  double fastest = *llvm::min_element(measured), shares = 0;
  pickLoss = measured[pick - predicted.begin()] - fastest;
  for (auto [guess, truth] : llvm::zip(predicted, measured)) {
    rankingError += huber(guess - truth - level) / count;
    double share = std::exp((*pick - guess) / kPickSoftness);
    softPickLoss += share * (truth - fastest);
    shares += share;
  }
  softPickLoss /= shares;
}

Quality gemm::assess(ArrayRef<Problem> problems, const Chip &chip,
                     const CostParameters &parameters) {
  Quality quality;
  auto count = static_cast<double>(problems.size());
  for (const Problem &problem : problems) {
    Outcome outcome(problem, chip, parameters);
    quality.rankingError += outcome.rankingError / count;
    quality.meanLoss += std::expm1(outcome.pickLoss) / count;
    quality.worstLoss =
        std::max(quality.worstLoss, std::expm1(outcome.pickLoss));
  }
  return quality;
}

constexpr int64_t CostParameters::*kFitted[] = {
#define GEMM_FITTED(name) &CostParameters::name,
#define GEMM_FIXED(name)
#include "gemm/Schedules/CostParameters.def"
};

static double computeLoss(ArrayRef<Problem> problems, const Chip &chip,
                          const CostParameters &parameters,
                          const CostParameters &start) {
  double loss = 0;
  for (const Problem &problem : problems) {
    Outcome outcome(problem, chip, parameters);
    loss += outcome.rankingError + kLevelWeight * huber(outcome.level) +
            kPickWeight * outcome.softPickLoss;
  }
  loss /= static_cast<double>(problems.size());
  for (auto field : kFitted) {
    double change = std::log(static_cast<double>(parameters.*field) /
                             static_cast<double>(start.*field));
    loss += kPriorWeight * (std::abs(change) + change * change);
  }
  return loss;
}

/// The model is made of integer steps and has no gradient, so this is a
/// coordinate search, with ever finer steps.
CostParameters gemm::fit(ArrayRef<Problem> problems, const Chip &chip,
                         const CostParameters &start) {
  CostParameters best = start;
  double bestLoss = computeLoss(problems, chip, best, start);
  auto tryChange = [&](auto field, int64_t change) {
    CostParameters trial = best;
    trial.*field += change;
    if (trial.*field * kMostChange < start.*field ||
        trial.*field > start.*field * kMostChange)
      return false;
    double loss = computeLoss(problems, chip, trial, start);
    if (loss >= bestLoss)
      return false;
    best = trial;
    bestLoss = loss;
    return true;
  };
  for (int64_t percent : {30, 12, 5, 2}) {
    for (bool hasImproved = true; std::exchange(hasImproved, false);) {
      for (auto field : kFitted) {
        int64_t step = std::max<int64_t>(best.*field * percent / 100, 1);
        hasImproved |= tryChange(field, step) || tryChange(field, -step);
      }
    }
  }
  return best;
}

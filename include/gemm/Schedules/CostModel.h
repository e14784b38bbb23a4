//===- CostModel.h - How long a kernel takes --------------------*- C++ -*-===//
//
// A launch is bound by its busiest SM, by the L2 cache or by DRAM. If two of
// those times are close, the launch takes longer than either. The formula is
// the same for all chips, and each card has its own table of parameters.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_SCHEDULES_COSTMODEL_H
#define GEMM_SCHEDULES_COSTMODEL_H

#include "gemm/Schedules/CostParameters.h"
#include "gemm/Schedules/KernelShape.h"

namespace mlir::gemm {

/// The cycles that the busiest SM, the L2 cache and DRAM would each need alone,
/// and the cycles of the whole launch.
template <typename Number>
struct Estimate {
  Number multiprocessor, l2, dram, total;
};

class CostModel {
public:
  CostModel(const KernelShape &shape, const Chip &chip,
            std::optional<int64_t> maxSms)
      : CostModel(shape, chip, maxSms, CostParameters::get(chip)) {}
  /// Uses the parameters `p` instead of the table of the chip's card. The
  /// program that fits the parameters needs this.
  CostModel(const KernelShape &shape, const Chip &chip,
            std::optional<int64_t> maxSms, const CostParameters &p);

  /// `Number` is a `Count` at compile time, and an `Int` in host code.
  template <typename Number>
  Estimate<Number> estimate(Sizes<Number> sizes) const;

  double toMicroseconds(Count cycles) const {
    return static_cast<double>(cycles.value) /
           static_cast<double>(chip.megahertz);
  }

  /// For the kernel report: the predicted time, its percentage of the roofline,
  /// and the times of the busiest block, L2 and DRAM.
  std::string explain(Sizes<Count> sizes) const;

private:
  KernelShape shape;
  const Chip &chip;
  const CostParameters &p;
  Staging staging;
  int64_t stages, perStep, resident;
};

/// The microseconds of a memory-bound kernel that moves `bytes` through DRAM.
double estimateStreaming(const Chip &chip, int64_t bytes);

} // namespace mlir::gemm

#endif // GEMM_SCHEDULES_COSTMODEL_H

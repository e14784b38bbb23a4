//===- CostModel.h - How long a kernel takes --------------------*- C++ -*-===//
//
// A launch is bound by its busiest multiprocessor, by the L2 cache or by DRAM,
// and two that come close slow each other. The formula is the same for all
// chips, and each card has its own table of parameters.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_SCHEDULES_COSTMODEL_H
#define GEMM_SCHEDULES_COSTMODEL_H

#include "gemm/Schedules/CostParameters.h"
#include "gemm/Schedules/KernelShape.h"

namespace mlir::gemm {

/// In cycles.
template <typename Number>
struct Estimate {
  Number multiprocessor, l2, dram, total;
};

class CostModel {
public:
  CostModel(const KernelShape &shape, const Chip &chip,
            std::optional<int64_t> maxSms)
      : CostModel(shape, chip, maxSms, CostParameters::get(chip)) {}
  /// Takes other parameters than those of the chip's card, in order to fit
  /// them.
  CostModel(const KernelShape &shape, const Chip &chip,
            std::optional<int64_t> maxSms, const CostParameters &p);

  /// `Number` is a `Count` at compile time, and an `Int` in host code.
  template <typename Number>
  Estimate<Number> estimate(Sizes<Number> sizes) const;

  /// Says what a launch should take, what bounds it, and how near the roofline.
  std::string explain(Sizes<Count> sizes) const;

private:
  KernelShape shape;
  const Chip &chip;
  const CostParameters &p;
  int64_t perStep, resident;
};

} // namespace mlir::gemm

#endif // GEMM_SCHEDULES_COSTMODEL_H

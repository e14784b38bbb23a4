//===- CostParameters.h - The cost model's numbers for one card -*- C++ -*-===//

#ifndef GEMM_SCHEDULES_COSTPARAMETERS_H
#define GEMM_SCHEDULES_COSTPARAMETERS_H

#include "gemm/Target/Chip.h"

namespace mlir::gemm {

struct CostParameters {
  /// The table of the card that `chip` names. A table is a JSON object, which
  /// takes the parameters that it lacks from the table that its "base" names.
  static const CostParameters &get(const Chip &chip);

#define GEMM_FITTED(name) int64_t name;
#define GEMM_FIXED(name) int64_t name;
#include "gemm/Schedules/CostParameters.def"
};

} // namespace mlir::gemm

#endif // GEMM_SCHEDULES_COSTPARAMETERS_H

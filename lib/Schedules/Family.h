//===- Family.h - The default schedule of a generation of chips -*- C++ -*-===//

#ifndef GEMM_LIB_SCHEDULES_FAMILY_H
#define GEMM_LIB_SCHEDULES_FAMILY_H

#include "gemm/Schedules/Task.h"

namespace mlir::gemm {

/// What the default schedule and the cost model must know about a generation of
/// chips, beyond its features and its table of parameters.
class Family {
public:
  virtual ~Family() = default;

  /// The text of a transform sequence with every step that a kernel may need.
  virtual StringRef getSchedule() const = 0;
  /// Whether the schedule uses warp specialisation, with a producer role for
  /// the loads.
  virtual bool hasLoadRole() const = 0;
  virtual MmaAtom getAtom(const Task &task, const Variant &variant) const = 0;

  /// The tiles that compile for `task`, each without a cluster or a split of K.
  virtual SmallVector<Variant, 0> listTiles(const Task &task) const = 0;
  /// The most variants to compile for one contraction. The limit keeps
  /// compilation on a first call under 3 s.
  virtual size_t getMaxVariants() const = 0;

  /// The rows of operand tiles that one step reads from shared memory, counted
  /// as often as they are read.
  virtual int64_t countSharedRows(const KernelShape &shape) const = 0;
  /// The `cycles` of one step of K, corrected for effects peculiar to this
  /// family.
  virtual int64_t adjustStepCycles(const KernelShape &shape,
                                   int64_t cycles) const {
    return cycles;
  }
};

const Family &getFamily(const Chip &chip);
const Family &getAmpereFamily();
const Family &getHopperFamily();
const Family &getBlackwellFamily();
const Family &getBlackwellRtxFamily();

/// A variant with an m x n tile, and the step of K that suits `task`.
Variant makeTile(const Task &task, int64_t m, int64_t n, int64_t warpgroups,
                 bool isSwapped = false);

/// A tile of `m` rows for quantised weights, which must be the MMA's first
/// operand. Each warpgroup decodes 64 columns of each product.
Variant makeDecodingTile(const Task &task, int64_t m, int64_t warpgroups);

/// Whether the kernel of `task` may use swap_operands.
bool canSwap(const Task &task);

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_FAMILY_H

//===- Tuner.h - The search for the fastest schedule ------------*- C++ -*-===//

#ifndef GEMM_TUNING_TUNER_H
#define GEMM_TUNING_TUNER_H

#include "gemm/Execution/Arguments.h"
#include "gemm/Execution/Executor.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "llvm/ADT/StringSet.h"

#include <chrono>

namespace mlir::gemm {

/// The size of each loop of `op`, from the op's types or else from the `arrays`
/// that its function is called with. A size that neither gives is dynamic.
SmallVector<int64_t> getLoopSizes(linalg::LinalgOp op, ArrayRef<Array> arrays);

struct TuningOptions {
  CompileOptions compile;
  Device device;
  /// `entry` is passed to `chooseEntry`, and `inputs` and `data` to
  /// `makeArguments`.
  std::string entry;
  std::vector<std::string> inputs;
  RandomData data = RandomData::Normal;
  /// After this time the search starts no further candidate.
  double seconds = 60;
};

/// Tries the cost model's candidates, the most promising first, for each
/// contraction in turn. Every candidate must give the result of the default
/// schedule. The simulator cannot time them, so there the default always wins.
///
/// The caller drives the search one candidate at a time, and so can show its
/// progress or stop it.
class Tuner {
public:
  /// Runs and times the default schedule. `source` is the program as it was
  /// read, and is not changed. Null on an error.
  static std::unique_ptr<Tuner> create(ModuleOp source, TuningOptions options);

  bool isDone() const;
  /// Tries one more candidate. A wrong result is an error.
  LogicalResult step();

  /// One line with a progress bar, and one line that summarises the search.
  std::string getProgress() const;
  std::string getSummary() const;
  /// The text of the fastest schedule so far.
  const std::string &getSchedule() const { return bestSchedule; }

private:
  /// For each contraction, a position in the cost model's ranking of
  /// candidates, or empty for the default schedule.
  using Ranks = SmallVector<std::optional<int64_t>>;

  explicit Tuner(TuningOptions options) : options(std::move(options)) {}
  LogicalResult start(ModuleOp input);
  SmallVector<Operation *> findTunable(ModuleOp module) const;
  double getElapsed() const;
  int64_t countTrials() const;
  std::unique_ptr<Executor> build(const Ranks &ranks, std::string &schedule);
  LogicalResult check(ArrayRef<Array> arrays, StringRef schedule) const;
  LogicalResult time(Executor &executor, MutableArrayRef<Array> arrays,
                     const Ranks &ranks, StringRef schedule);

  TuningOptions options;
  std::chrono::steady_clock::time_point startTime =
      std::chrono::steady_clock::now();
  /// The program in normal form, and the function to tune.
  OwningOpRef<ModuleOp> source;
  std::optional<EntryPoint> entry;
  /// The arguments, before and after a call under the default schedule.
  std::vector<Array> inputs, expected;
  /// The tolerance that is passed to `compare`.
  double noise = 0;

  llvm::StringSet<> seenSchedules;
  /// The number of candidates that were requested, and the number that ran.
  int64_t trials = 0, checked = 0;
  Ranks bestRanks;
  std::string bestSchedule;
  double defaultSeconds = 0, bestSeconds = 0;
};

} // namespace mlir::gemm

#endif // GEMM_TUNING_TUNER_H

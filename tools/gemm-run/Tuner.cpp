//===- Tuner.cpp - The search for the fastest schedule --------------------===//

#include "Tuner.h"
#include "Reference.h"
#include "gemm/Schedules/Schedules.h"
#include "gemm/Transforms/Contraction.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>

using namespace mlir;
using namespace mlir::gemm;
using llvm::formatv;

/// A smaller gain may be noise.
constexpr double kLeastGain = 0.005;
/// How far down the cost model's ranking the search goes.
constexpr int64_t kRanks = 64;
constexpr int64_t kBarWidth = 20;

SmallVector<int64_t> gemm::getLoopSizes(linalg::LinalgOp op,
                                        ArrayRef<Array> arrays) {
  SmallVector<int64_t> loops = op.getStaticLoopRanges();
  for (OpOperand &operand : op->getOpOperands())
    if (auto argument = dyn_cast<BlockArgument>(operand.get());
        argument &&
        isa<FunctionOpInterface>(argument.getOwner()->getParentOp()))
      for (auto [i, size] :
           llvm::enumerate(arrays[argument.getArgNumber()].sizes))
        if (auto loop = dyn_cast<AffineDimExpr>(
                op.getMatchingIndexingMap(&operand).getResult(i)))
          loops[loop.getPosition()] = size;
  return loops;
}

namespace {
/// Each contraction's place in the ranking, or nothing for its default.
using Ranks = SmallVector<std::optional<int64_t>>;

class Tuner {
public:
  Tuner(const TuningProblem &problem, double budget)
      : problem(problem), budget(budget) {}
  FailureOr<std::string> search();

private:
  SmallVector<Operation *> findTunable(ModuleOp module) const {
    return findContractions(module.lookupSymbol(problem.entry.name));
  }
  double getElapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() -
                                         start)
        .count();
  }
  std::unique_ptr<Executor> build(const Ranks &ranks, std::string &schedule);
  LogicalResult check(ArrayRef<Array> arrays, StringRef schedule) const;
  LogicalResult consider(const Ranks &ranks);
  void showProgress(double share) const;

  const TuningProblem &problem;
  double budget;
  std::chrono::steady_clock::time_point start =
      std::chrono::steady_clock::now();
  llvm::StringSet<> seen;
  int64_t checked = 0;
  Ranks bestRanks;
  std::string bestSchedule;
  double defaultSeconds = 0, bestSeconds = 0;
};
} // namespace

/// Null if the candidate is nothing new, or does not compile without a warning:
/// the cost model does not foresee every limit.
std::unique_ptr<Executor> Tuner::build(const Ranks &ranks,
                                       std::string &schedule) {
  OwningOpRef<ModuleOp> module = ModuleOp(problem.source).clone();
  Builder b(module->getContext());
  for (auto [op, rank] : llvm::zip(findTunable(*module), ranks)) {
    if (!rank)
      continue;
    op->setAttr(kCandidateAttrName, b.getI64IntegerAttr(*rank));
    op->setAttr(kCandidateSizesAttrName,
                b.getDenseI64ArrayAttr(
                    getLoopSizes(cast<linalg::LinalgOp>(op), problem.inputs)));
  }
  bool hasWarned = false;
  ScopedDiagnosticHandler quiet(b.getContext(), [&](Diagnostic &report) {
    hasWarned |= report.getSeverity() == DiagnosticSeverity::Warning;
    return success();
  });
  llvm::raw_string_ostream os(schedule);
  CompileOptions options = problem.options;
  options.printSchedule = &os;
  if (failed(lowerToNVVM(*module, options)) || !seen.insert(schedule).second)
    return nullptr;
  std::unique_ptr<Executor> executor =
      Executor::create(*module, problem.entry, problem.device);
  return hasWarned && checked > 0 ? nullptr : std::move(executor);
}

LogicalResult Tuner::check(ArrayRef<Array> arrays, StringRef schedule) const {
  for (auto [argument, actual, expected] :
       llvm::zip(problem.entry.arguments, arrays, problem.expected)) {
    // Most candidates add in the same order, and this is far quicker to see.
    if (!argument.written || actual.bytes == expected.bytes)
      continue;
    // Either of the two may be off by the noise.
    std::string mismatch =
        actual.areGuardsIntact()
            ? compare(actual, expected, 2 * problem.noise).mismatch
            : "the bytes around a result";
    if (!mismatch.empty())
      return emitError(problem.entry.loc)
             << "a candidate differs from the default schedule in " << mismatch
             << ". Its schedule is:\n"
             << schedule;
  }
  return success();
}

LogicalResult Tuner::consider(const Ranks &ranks) {
  std::string schedule;
  std::unique_ptr<Executor> executor = build(ranks, schedule);
  if (!executor)
    return checked > 0
               ? success()
               : emitError(problem.entry.loc,
                           "the default schedule cannot be built again");
  std::vector<Array> arrays = problem.inputs;
  if (failed(executor->run(arrays, 1)) || failed(check(arrays, schedule)))
    return failure();
  FailureOr<double> seconds =
      problem.device.simulated ? 0.0 : executor->time(arrays);
  if (failed(seconds))
    return failure();
  if (checked++ == 0)
    defaultSeconds = *seconds;
  else if (*seconds >= bestSeconds * (1 - kLeastGain))
    return success();
  bestRanks = ranks;
  bestSchedule = schedule;
  bestSeconds = *seconds;
  return success();
}

void Tuner::showProgress(double share) const {
  auto done = static_cast<size_t>(std::min(share, 1.0) * kBarWidth);
  llvm::errs() << formatv("[{0,-20}] {1} checked", std::string(done, '#'),
                          checked);
  if (!problem.device.simulated)
    llvm::errs() << formatv(", fastest {0,-8:f2}us", bestSeconds * 1e6);
  llvm::errs() << (share < 1 && llvm::errs().is_displayed() ? "\r" : "\n");
}

FailureOr<std::string> Tuner::search() {
  auto count = static_cast<int64_t>(findTunable(problem.source).size());
  if (failed(consider(Ranks(count))))
    return failure();
  int64_t trials = kRanks * count;
  // However slow the machine, the default meets at least one rival.
  for (int64_t trial = 0;
       trial < trials && (checked < 2 || getElapsed() < budget); ++trial) {
    showProgress(
        std::max(getElapsed() / budget,
                 static_cast<double>(trial) / static_cast<double>(trials)));
    Ranks ranks = bestRanks;
    ranks[trial % count] = trial / count;
    if (failed(consider(ranks)))
      return failure();
  }
  showProgress(1);
  llvm::outs() << formatv("tuned: {0} candidates gave the same result",
                          checked);
  if (problem.device.simulated)
    llvm::outs()
        << "; the simulator cannot time them, so the default is kept\n";
  else
    llvm::outs() << formatv(
        "; the default takes {0:f2} us and the fastest {1:f2} us\n",
        defaultSeconds * 1e6, bestSeconds * 1e6);
  return bestSchedule;
}

FailureOr<std::string> gemm::tune(const TuningProblem &problem,
                                  double seconds) {
  return Tuner(problem, seconds).search();
}

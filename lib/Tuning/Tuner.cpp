//===- Tuner.cpp - The search for the fastest schedule --------------------===//

#include "gemm/Tuning/Tuner.h"
#include "gemm/Analysis/Contraction.h"
#include "gemm/Reference/Check.h"
#include "gemm/Reference/Reference.h"
#include "gemm/Schedules/Schedules.h"
#include "mlir/Dialect/Transform/IR/TransformOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;
using llvm::formatv;

/// A candidate must be 0.5% faster to replace the best; less may be noise.
constexpr double kLeastGain = 0.005;
/// How many of the cost model's best candidates to try for each contraction.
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

SmallVector<Operation *> Tuner::findTunable(ModuleOp module) const {
  Operation *function = module.lookupSymbol(entry->name);
  return function ? findContractions(function) : SmallVector<Operation *>();
}

double Tuner::getElapsed() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() -
                                       startTime)
      .count();
}

int64_t Tuner::countTrials() const {
  return kRanks * static_cast<int64_t>(bestRanks.size());
}

/// Compiles the candidate `ranks`. Returns null if its schedule was already
/// tried, or if compiling gives an error or a warning, which happens because
/// the cost model does not foresee every limit.
std::unique_ptr<Executor> Tuner::build(const Ranks &ranks,
                                       std::string &schedule) {
  OwningOpRef<ModuleOp> module = source->clone();
  Builder b(module->getContext());
  for (auto [op, rank] : llvm::zip(findTunable(*module), ranks)) {
    if (!rank)
      continue;
    op->setAttr(kCandidateAttrName, b.getI64IntegerAttr(*rank));
    op->setAttr(kCandidateSizesAttrName,
                b.getDenseI64ArrayAttr(
                    getLoopSizes(cast<linalg::LinalgOp>(op), inputs)));
  }
  bool hasWarned = false;
  ScopedDiagnosticHandler quiet(b.getContext(), [&](Diagnostic &report) {
    hasWarned |= report.getSeverity() == DiagnosticSeverity::Warning;
    return success();
  });
  llvm::raw_string_ostream os(schedule);
  CompileOptions how = options.compile;
  how.printSchedule = &os;
  if (failed(lowerToNVVM(*module, how)) ||
      !seenSchedules.insert(schedule).second)
    return nullptr;
  std::unique_ptr<Executor> executor =
      Executor::create(*module, *entry, options.device);
  return hasWarned ? nullptr : std::move(executor);
}

LogicalResult Tuner::check(ArrayRef<Array> arrays, StringRef schedule) const {
  for (auto [argument, actual, wanted] :
       llvm::zip(entry->arguments, arrays, expected)) {
    // Most candidates sum in the same order as the default schedule, so try the
    // much faster bitwise comparison first.
    if (!argument.written || actual.bytes == wanted.bytes)
      continue;
    // Both results may be off by `noise`, so allow twice that.
    std::string mismatch = actual.areGuardsIntact()
                               ? compare(actual, wanted, 2 * noise).mismatch
                               : "the bytes around a result";
    if (!mismatch.empty())
      return emitError(entry->loc)
             << "a candidate differs from the default schedule in " << mismatch
             << ". Its schedule is:\n"
             << schedule;
  }
  return success();
}

LogicalResult Tuner::time(Executor &executor, MutableArrayRef<Array> arrays,
                          const Ranks &ranks, StringRef schedule) {
  FailureOr<double> seconds =
      options.device.simulated ? 0.0 : executor.time(arrays);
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

LogicalResult Tuner::start(ModuleOp input) {
  OwningOpRef<ModuleOp> module = input.clone();
  std::string schedule;
  llvm::raw_string_ostream os(schedule);
  CompileOptions how = options.compile;
  how.printSchedule = &os;
  if (failed(lowerToNVVM(*module, how)))
    return failure();
  seenSchedules.insert(schedule);
  source = cloneNormalized(input);
  entry = chooseEntry(*module, options.entry);
  if (!source || !entry)
    return failure();
  size_t count = findTunable(*source).size();
  if (count == 0 || !collect<transform::NamedSequenceOp>(*source).empty())
    return emitError(entry->loc) << "tuning needs a linalg program with a "
                                    "contraction and no schedule of its own";
  noise = estimateNoise(*source, *entry,
                        hasOnlySmallIntegers(options.inputs, options.data),
                        options.compile.tf32);

  FailureOr<std::vector<Array>> arrays =
      makeArguments(*entry, options.inputs, options.data);
  if (failed(arrays))
    return failure();
  inputs = *arrays;
  std::unique_ptr<Executor> executor =
      Executor::create(*module, *entry, options.device);
  if (!executor || failed(executor->run(*arrays, 1)) ||
      failed(checkGuards(*entry, *arrays)))
    return failure();
  expected = *arrays;
  return time(*executor, *arrays, Ranks(count), schedule);
}

std::unique_ptr<Tuner> Tuner::create(ModuleOp source, TuningOptions options) {
  std::unique_ptr<Tuner> tuner(new Tuner(std::move(options)));
  return succeeded(tuner->start(source)) ? std::move(tuner) : nullptr;
}

bool Tuner::isDone() const {
  // Time at least one candidate besides the default, even past the time limit.
  return trials == countTrials() ||
         (checked > 1 && getElapsed() >= options.seconds);
}

LogicalResult Tuner::step() {
  if (trials == 0)
    startTime = std::chrono::steady_clock::now();
  Ranks ranks = bestRanks;
  auto count = static_cast<int64_t>(ranks.size());
  ranks[trials % count] = trials / count;
  ++trials;
  std::string schedule;
  std::unique_ptr<Executor> executor = build(ranks, schedule);
  if (!executor)
    return success();
  std::vector<Array> arrays = inputs;
  if (failed(executor->run(arrays, 1)) || failed(check(arrays, schedule)))
    return failure();
  return time(*executor, arrays, ranks, schedule);
}

std::string Tuner::getProgress() const {
  double share = std::max(getElapsed() / options.seconds,
                          static_cast<double>(trials) /
                              static_cast<double>(countTrials()));
  auto done = static_cast<size_t>(std::min(share, 1.0) * kBarWidth);
  std::string line =
      formatv("[{0,-20}] {1} checked", std::string(done, '#'), checked);
  if (!options.device.simulated)
    line += formatv(", fastest {0,-8:f2}us", bestSeconds * 1e6);
  return line;
}

std::string Tuner::getSummary() const {
  std::string line =
      formatv("tuned: {0} candidates gave the same result", checked);
  if (options.device.simulated)
    return line + "; the simulator cannot time them, so the default is kept";
  return line +
         formatv("; the default takes {0:f2} us and the fastest {1:f2} us",
                 defaultSeconds * 1e6, bestSeconds * 1e6)
             .str();
}

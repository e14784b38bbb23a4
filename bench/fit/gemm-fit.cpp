//===- gemm-fit.cpp - The C++ half of bench/refit.py ----------------------===//

#include "Fit.h"
#include "gemm/Compiler/Compiler.h"
#include "gemm/Schedules/Task.h"
#include "gemm/Support/Source.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::gemm;
namespace cl = llvm::cl;

/// One problem in this many is left out of a first fit, to test that fit on.
constexpr size_t kHeldOut = 5;

static LogicalResult listVariants(StringRef path, ModuleOp target) {
  OwningOpRef<ModuleOp> module = parseFile(path, target.getContext());
  if (!module)
    return failure();
  (*module)->setAttrs(target->getAttrs());
  FailureOr<std::vector<Task>> tasks = Task::analyseAll(*module);
  if (failed(tasks))
    return failure();
  if (tasks->size() != 1)
    return emitError(module->getLoc()) << "expected one contraction";
  llvm::outs() << getSampleHeader() << "\n";
  for (const Variant &variant : tasks->front().rankVariants())
    llvm::outs() << printSample({tasks->front().sizes, variant}) << "\n";
  return success();
}

static void report(StringRef what, Quality quality) {
  llvm::errs() << llvm::formatv("{0}: ranking error {1:P1}; the pick loses "
                                "{2:P2} on average and {3:P1} at worst\n",
                                what, quality.rankingError, quality.meanLoss,
                                quality.worstLoss);
}

static std::string printTable(const CostParameters &parameters) {
  llvm::json::Object table;
#define GEMM_FITTED(name) table[#name] = parameters.name;
#define GEMM_FIXED(name) GEMM_FITTED(name)
#include "gemm/Schedules/CostParameters.def"
  return llvm::formatv("{0:2}\n", llvm::json::Value(std::move(table)));
}

static LogicalResult refit(StringRef path, const Chip &chip, StringRef output,
                           MLIRContext &context) {
  FailureOr<std::vector<Problem>> problems = readSamples(path, &context);
  if (failed(problems))
    return failure();
  if (problems->size() < kHeldOut)
    return emitError(FileLineColLoc::get(&context, path, 1, 1))
           << "a fit needs at least " << kHeldOut << " problems, not "
           << problems->size();
  std::vector<Problem> seen, unseen;
  for (auto [i, problem] : llvm::enumerate(*problems))
    (i % kHeldOut == 0 ? unseen : seen).push_back(problem);

  const CostParameters &start = CostParameters::get(chip);
  report("held out, before", assess(unseen, chip, start));
  report("held out, after", assess(unseen, chip, fit(seen, chip, start)));
  CostParameters fitted = fit(*problems, chip, start);
  report("all, before", assess(*problems, chip, start));
  report("all, after", assess(*problems, chip, fitted));
  return writeFile(output, printTable(fitted), &context);
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::OptionCategory own("Options");
  cl::opt<std::string> input(cl::Positional, cl::Required, cl::desc("FILE"),
                             cl::cat(own));
  cl::opt<std::string> chipName("chip", cl::init(kDefaultChip.str()),
                                cl::desc("The chip to model"), cl::cat(own));
  cl::opt<std::string> card("card", cl::cat(own),
                            cl::desc("The card whose table to start from"));
  cl::opt<bool> list("list", cl::cat(own),
                     cl::desc("FILE is MLIR: list its variants, best first"));
  cl::opt<std::string> output("o", cl::init("-"), cl::cat(own),
                              cl::desc("Where to write the fitted table"));
  cl::HideUnrelatedOptions(own);
  cl::ParseCommandLineOptions(
      argc, argv, "Fits the cost model's table to a CSV file of samples\n");

  MLIRContext context(getCompilerDialects(), MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);
  OwningOpRef<ModuleOp> target = ModuleOp::create(UnknownLoc::get(&context));
  (*target)->setAttr(kCardAttrName, StringAttr::get(&context, card));
  return failed(setChip(*target, chipName)) ||
         failed(list ? listVariants(input, *target)
                     : refit(input, getChip(*target), output, context));
}

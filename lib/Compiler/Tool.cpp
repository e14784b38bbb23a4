//===- Tool.cpp - What gemm-compile and gemm-run share --------------------===//

#include "gemm/Compiler/Tool.h"
#include "gemm/Support/Source.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::gemm;
namespace cl = llvm::cl;

cl::OptionCategory &gemm::getToolFlags() {
  static cl::OptionCategory category("Options");
  return category;
}

/// Prints an error that has no source location, prefixed with the tool's name.
static LogicalResult printUnplaced(Diagnostic &report, StringRef tool) {
  if (!isa<UnknownLoc>(report.getLocation()) ||
      report.getSeverity() != DiagnosticSeverity::Error)
    return failure();
  llvm::WithColor::error(llvm::errs(), tool) << report << "\n";
  for (Diagnostic &note : report.getNotes())
    llvm::WithColor::note(llvm::errs()) << note << "\n";
  return success();
}

int gemm::runTool(int argc, char **argv, StringRef overview,
                  function_ref<LogicalResult(ModuleOp, CompileOptions)> body) {
  llvm::InitLLVM init(argc, argv);
  checkStandardOutputAtExit();
  cl::cat own(getToolFlags());
  cl::opt<std::string> input(cl::Positional, cl::Required, cl::desc("FILE"),
                             own);
  cl::opt<std::string> chip("chip", cl::value_desc("name"),
                            cl::desc("sm_90a (the default), sm_80, sm_86, "
                                     "sm_89, sm_100a, sm_103a or sm_120a"),
                            own);
  cl::opt<std::string> card(
      "card", cl::value_desc("name"),
      cl::desc("The GPU product to choose kernels for, such as H200"), own);
  cl::opt<std::string> schedule(
      "schedule", cl::value_desc("file"),
      cl::desc("A transform script to use in place of the default"), own);
  cl::opt<bool> tf32(
      "tf32", cl::desc("Multiply f32 operands as tf32: faster, with 11 bits"),
      own);
  cl::opt<unsigned> maxSms(
      "max-sms", cl::value_desc("N"),
      cl::desc("Leave all but N multiprocessors to other work"), own);
  cl::opt<bool> batchInvariant(
      "batch-invariant",
      cl::desc("Give a row the same bits whatever the number of rows"), own);
  cl::opt<bool> printSchedule(
      "print-schedule", cl::desc("Print the schedule that is applied"), own);
  cl::HideUnrelatedOptions(getToolFlags());
  cl::SetVersionPrinter(
      [](raw_ostream &os) { os << "gemm-opt " GEMM_VERSION "\n"; });
  cl::ParseCommandLineOptions(argc, argv, overview);

  MLIRContext context(getCompilerDialects(), MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler placed(sources, &context);
  ScopedDiagnosticHandler unplaced(&context, [&](Diagnostic &report) {
    return printUnplaced(report, llvm::sys::path::filename(argv[0]));
  });

  if (maxSms.getNumOccurrences() > 0 && maxSms == 0) {
    emitToolError(&context) << "--max-sms must be at least 1";
    return 1;
  }
  OwningOpRef<ModuleOp> module = parseFile(input, &context, &sources);
  CompileOptions options{chip,
                         schedule,
                         tf32,
                         printSchedule ? &llvm::outs() : nullptr,
                         /*scheduleText=*/"",
                         maxSms,
                         batchInvariant};
  options.card = card;
  return !module || failed(body(*module, options));
}

//===- Report.cpp - What a kernel does and uses ---------------------------===//

#include "Report.h"
#include "gemm/Compiler/Compiler.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr StringLiteral kSummaryAttrName = "gemm.summary";

static raw_ostream &startLine(raw_ostream &os, StringRef label) {
  return os << llvm::formatv("  {0,-15}", (label + ":").str());
}

void gemm::summarize(KernelOp kernel) {
  SmallVector<MmaOp> mmas = collect<MmaOp>(kernel);
  if (mmas.empty())
    return;
  std::string text;
  llvm::raw_string_ostream os(text);
  AccumulatorType acc = mmas.front().getType();
  startLine(os, "tile") << acc.getRows() << "x" << acc.getColumns() << "x"
                        << mmas.front().getK() << " on " << acc.getAtom()
                        << "\n";
  for (RingCreateOp ring : kernel.getOps<RingCreateOp>())
    startLine(os, "stages")
        << ring.getStages() << ", filled by " << ring.getLoader() << "\n";
  startLine(os, "launch") << kernel.getThreads() << " threads, clusters of "
                          << kernel.getClusterSize()
                          << (kernel.getPersistent() ? ", persistent\n" : "\n");
  for (RoleOp role : kernel.getOps<RoleOp>())
    startLine(os, role.getLabel()) << role.getThreads() << " threads with "
                                   << role.getRegisters() << " registers\n";
  kernel->setAttr(kSummaryAttrName, StringAttr::get(kernel.getContext(), text));
}

void gemm::printReport(ModuleOp kernels, const Cubin &cubin, raw_ostream &os) {
  for (auto kernel : kernels.getOps<LLVM::LLVMFuncOp>()) {
    os << kernel.getName();
    if (auto place = kernel.getLoc()->findInstanceOf<FileLineColLoc>())
      os << " (" << place.getFilename().getValue() << ":" << place.getLine()
         << ")";
    os << " for " << getChip(kernel).name << "\n";
    if (auto summary = kernel->getAttrOfType<StringAttr>(kSummaryAttrName))
      os << summary.getValue();
    KernelUsage usage = cubin.usage.lookup(kernel.getName());
    startLine(os, "registers") << usage.registers << " at launch, "
                               << usage.spillBytes << " bytes of spills\n";
    if (auto bytes = kernel->getAttrOfType<IntegerAttr>(kSharedBytesAttrName))
      startLine(os, "shared memory")
          << bytes.getInt() << " of " << getChip(kernel).sharedBytes
          << " bytes\n";
  }
}

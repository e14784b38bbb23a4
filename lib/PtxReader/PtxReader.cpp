//===- PtxReader.cpp - From PTX to the LLVM and NVVM dialects -------------===//

#include "gemm/PtxReader/PtxReader.h"
#include "Kernel.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::ptx;

static void buildGlobal(const Variable &variable, ModuleOp module) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(variable.loc, module.getBody());
  bool isShared = variable.space == ".shared";
  if (isShared && variable.bytes != 0)
    throw ReadError(variable.loc,
                    "the simulator models only dynamic shared memory");
  std::string bytes = variable.initialiser;
  bytes.resize(std::max<size_t>(bytes.size(), variable.bytes));
  LLVM::GlobalOp::create(
      b, LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
      /*isConstant=*/false,
      isShared ? LLVM::Linkage::External : LLVM::Linkage::Internal,
      variable.name, isShared ? Attribute() : b.getStringAttr(bytes),
      variable.alignment,
      static_cast<unsigned>(isShared ? NVVM::NVVMMemorySpace::Shared
                                     : NVVM::NVVMMemorySpace::Generic));
}

OwningOpRef<ModuleOp> gemm::readPtx(StringRef text, StringRef path,
                                    MLIRContext *context) {
  context->loadDialect<LLVM::LLVMDialect, NVVM::NVVMDialect>();
  auto file = StringAttr::get(context, path);
  OwningOpRef<ModuleOp> module =
      ModuleOp::create(FileLineColLoc::get(file, 1, 1));
  try {
    Program program = parseProgram(text, file);
    // A declaration may be repeated.
    for (const Variable &variable : program.variables)
      if (!module->lookupSymbol(variable.name))
        buildGlobal(variable, *module);
    for (const Entry &entry : program.entries)
      Kernel::build(entry, *module);
  } catch (const ReadError &error) {
    emitError(error.loc) << error.message;
    return nullptr;
  }
  return succeeded(verify(*module)) ? std::move(module) : nullptr;
}

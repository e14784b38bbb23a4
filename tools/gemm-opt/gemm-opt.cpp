//===- gemm-opt.cpp - mlir-opt with the gemm dialect and passes -----------===//

#include "gemm/InitAll.h"
#include "gemm/Support/Source.h"
#include "gemm/Transforms/FrontEnds.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;

/// Like upstream's mlir-opt driver, but damaged bytecode and an unwritable
/// output give errors, and a failure leaves the output file unchanged.
static LogicalResult run(StringRef inputPath, StringRef outputPath,
                         DialectRegistry &registry) {
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects(config.shouldAllowUnregisteredDialects());
  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> input =
      openInputFile(inputPath, &problem);
  if (!input)
    return gemm::emitToolError(&context) << problem;
  if (StringRef name = input->getBufferIdentifier(); isBytecode(*input)) {
    FailureOr<std::string> text =
        gemm::decodeBytecode(input->getBuffer(), name, &context);
    if (failed(text))
      return failure();
    input = llvm::MemoryBuffer::getMemBufferCopy(*text, name);
  }

  std::string text;
  llvm::raw_string_ostream os(text);
  bool isStandard = outputPath == "-";
  LogicalResult outcome =
      MlirOptMain(isStandard ? static_cast<raw_ostream &>(llvm::outs()) : os,
                  std::move(input), registry, config);
  if (failed(outcome))
    return failure();
  return isStandard ? success() : gemm::writeFile(outputPath, text, &context);
}

extern "C" int gemmOptMain(int argc, char **argv) {
  gemm::checkStandardOutputAtExit();
  registerAllPasses();

  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllGPUToLLVMIRTranslations(registry);
  gemm::registerAll(registry);
  gemm::registerFrontEndSyntax(registry);
  auto [input, output] = registerAndParseCLIOptions(
      argc, argv, "The gemm-opt optimizer driver\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));
  llvm::InitLLVM init(argc, argv);
  return asMainReturnCode(run(input, output, registry));
}

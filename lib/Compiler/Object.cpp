//===- Object.cpp - Host code as an object file or a library --------------===//

#include "CodeGen.h"
#include "Subprocess.h"
#include "gemm/Compiler/Compiler.h"
#include "gemm/Support/Jit.h"
#include "gemm/Support/Source.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Constants.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/StringSaver.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;
using namespace mlir::gemm;

static void embedImage(llvm::Module &code, StringRef cubin) {
  llvm::GlobalVariable *image = code.getGlobalVariable(kImageSymbol);
  if (!image)
    return;
  image->replaceInitializer(
      llvm::ConstantDataArray::getString(code.getContext(), cubin, false));
  image->setLinkage(llvm::GlobalValue::PrivateLinkage);
  image->setAlignment(llvm::Align(16));
}

/// Translates the host code to LLVM IR, in which only the entry points keep
/// external linkage. Returns null on an error.
static std::unique_ptr<llvm::Module>
translateHostCode(ModuleOp module, llvm::LLVMContext &context) {
  initializeTargets();
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(*cloneHostCode(module), context);
  if (!code)
    return nullptr;
  for (llvm::Function &function : *code)
    if (!function.isDeclaration() &&
        !function.getName().starts_with(kEntryPrefix))
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  return code;
}

static FailureOr<std::string> generateObject(llvm::Module &code, Location loc) {
  // Do not optimise very long functions. Register allocation takes time
  // quadratic in their length, and their run time goes to driver calls anyway.
  constexpr unsigned kLongFunction = 50000;
  for (llvm::Function &function : code) {
    if (function.getInstructionCount() < kLongFunction)
      continue;
    function.addFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::OptimizeNone);
  }
  return generateCode(code, llvm::sys::getProcessTriple(), "generic", "",
                      llvm::CodeGenFileType::ObjectFile, loc);
}

FailureOr<std::string> gemm::emitObject(ModuleOp module, const Cubin &cubin) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code = translateHostCode(module, context);
  if (!code)
    return failure();
  embedImage(*code, cubin.image);
  for (const EntryPoint &entry : getEntryPoints(module)) {
    if (llvm::Function *inner = code->getFunction(entry.name))
      inner->setName(entry.name + ".body");
    code->getFunction(entry.getSymbol())->setName(entry.getCName());
  }
  return generateObject(*code, module.getLoc());
}

std::future<FailureOr<std::string>> gemm::startJitObject(ModuleOp module) {
  // The LLVMContext owns `code`. Translate on this thread, because the code
  // generation thread must not use the MLIRContext.
  auto context = std::make_unique<llvm::LLVMContext>();
  llvm::Module *code = translateHostCode(module, *context).release();
  if (code)
    for (const EntryPoint &entry : getEntryPoints(module))
      Jit::addWrapper(*code->getFunction(entry.getSymbol()));
  return std::async(std::launch::async,
                    [context = std::move(context), code,
                     loc = module.getLoc()]() -> FailureOr<std::string> {
                      if (!code)
                        return failure();
                      return generateObject(*code, loc);
                    });
}

FailureOr<std::string> gemm::linkShared(MLIRContext *context, StringRef object,
                                        StringRef runtimeArchive) {
  namespace sys = llvm::sys;
  // As in make, CC may hold a wrapper or flags too.
  llvm::BumpPtrAllocator memory;
  llvm::StringSaver saver(memory);
  SmallVector<const char *> words;
  llvm::cl::TokenizeGNUCommandLine(sys::Process::GetEnv("CC").value_or(""),
                                   saver, words);
  if (words.empty())
    words.push_back("cc");
  llvm::ErrorOr<std::string> linker = sys::findProgramByName(words.front());
  if (!linker)
    return emitToolError(context)
           << "a shared library needs a C compiler to link it, but '"
           << words.front() << "' was not found; name one in CC";
  if (!sys::fs::exists(runtimeArchive))
    return emitToolError(context)
           << "the runtime library is missing from " << runtimeArchive;

  // Linkers delete and recreate their output, so it cannot be a MemoryFile.
  SmallString<128> output;
  if (std::error_code code =
          sys::fs::createTemporaryFile("gemm-opt", "so", output))
    return emitToolError(context)
           << "cannot create a temporary file: " << code.message();
  llvm::FileRemover remover(output);
  sys::RemoveFileOnSignal(output);
  MemoryFile input(object);
  SmallVector<StringRef> command{*linker};
  llvm::append_range(command, llvm::drop_begin(words));
  command.append({input.getPath(), "-o", output, "-shared", runtimeArchive,
                  "-pthread", "-ldl", "-lm", "-Wl,-z,defs",
                  "-Wl,-u,gemmrtClose"});
  SubprocessResult result = runProgram(command);
  auto library = llvm::MemoryBuffer::getFile(output);
  if (!result.succeeded || !library)
    return emitToolError(context) << *linker << " failed: " << result.log;
  return (*library)->getBuffer().str();
}

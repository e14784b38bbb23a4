//===- Jit.cpp - Running LLVM-dialect code in this process ----------------===//

#include "gemm/Support/Jit.h"
#include "gemm/Support/Float16.h"
#include "gemm/Support/Source.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr StringLiteral kPackedPrefix = "__gemm_packed_";

/// Implements `__truncsfbf2`, which LLVM calls to round to bf16 and which
/// libgcc has only from GCC 13 on. The ABI returns the bf16 in the low bits of
/// a floating-point register.
static float truncateToBF16(float value) {
  return llvm::bit_cast<float>(uint32_t(encodeBF16(value)));
}

static float truncateDoubleToBF16(double value) {
  APFloat number(value);
  bool isInexact = false;
  number.convert(APFloat::BFloat(), APFloat::rmNearestTiesToEven, &isInexact);
  return llvm::bit_cast<float>(
      static_cast<uint32_t>(number.bitcastToAPInt().getZExtValue()));
}

/// Implements the f16 conversions that LLVM calls on CPUs that lack them. The
/// JIT cannot see libgcc's in a process such as Python, which loads it locally.
template <typename From, typename To>
static To convertFloat(From value) {
  return static_cast<To>(value);
}

void Jit::addWrapper(llvm::Function &callee) {
  llvm::IRBuilder<> b(callee.getContext());
  llvm::Type *pointer = b.getPtrTy();
  auto *wrapper = llvm::Function::Create(
      llvm::FunctionType::get(b.getVoidTy(), {pointer, pointer}, false),
      llvm::Function::ExternalLinkage, kPackedPrefix + callee.getName(),
      callee.getParent());
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", wrapper));
  SmallVector<llvm::Value *> arguments;
  for (llvm::Argument &argument : callee.args()) {
    llvm::Value *address =
        b.CreateLoad(pointer, b.CreateConstGEP1_32(pointer, wrapper->getArg(0),
                                                   argument.getArgNo()));
    arguments.push_back(argument.hasByValAttr()
                            ? address
                            : b.CreateLoad(argument.getType(), address));
    argument.removeAttr(llvm::Attribute::ByVal);
  }
  llvm::Value *result = b.CreateCall(&callee, arguments);
  if (!result->getType()->isVoidTy())
    b.CreateStore(result, wrapper->getArg(1));
  b.CreateRetVoid();
}

void gemm::initializeTargets() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
}

static llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>>
createEngine(Jit::Symbols symbols,
             function_ref<llvm::Error(llvm::orc::LLJIT &)> addCode) {
  using namespace llvm::orc;
  initializeTargets();
  auto machine = JITTargetMachineBuilder::detectHost();
  if (!machine)
    return machine.takeError();
  // The bf16 instructions of some CPUs flush subnormals to zero.
  if (machine->getTargetTriple().isX86())
    machine->addFeatures({"-avx512bf16", "-avxneconvert"});
  machine->setCodeGenOptLevel(llvm::CodeGenOptLevel::Less);
  // With the small model, JITLink turns a call through a stub into a direct one
  // even if the target is just over 2 GiB away, and then fails.
  machine->setCodeModel(llvm::CodeModel::Large);
  auto engine = LLJITBuilder().setJITTargetMachineBuilder(*machine).create();
  if (!engine)
    return engine;

  symbols.emplace_back("__truncsfbf2", addressOf(truncateToBF16));
  symbols.emplace_back("__truncdfbf2", addressOf(truncateDoubleToBF16));
  symbols.emplace_back("__truncdfhf2",
                       addressOf(convertFloat<double, _Float16>));
  symbols.emplace_back("__truncsfhf2",
                       addressOf(convertFloat<float, _Float16>));
  symbols.emplace_back("__extendhfsf2",
                       addressOf(convertFloat<_Float16, float>));
  SymbolMap known;
  for (const auto &[name, address] : symbols)
    known[(*engine)->mangleAndIntern(name)] = {ExecutorAddr::fromPtr(address),
                                               llvm::JITSymbolFlags::Exported};
  if (llvm::Error error =
          (*engine)->getMainJITDylib().define(absoluteSymbols(known)))
    return error;
  if (llvm::Error error = addCode(**engine))
    return error;
  return engine;
}

std::unique_ptr<Jit> Jit::create(ModuleOp module, const Symbols &symbols) {
  auto llvmContext = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(module, *llvmContext);
  if (!code)
    return nullptr;
  for (llvm::Function *function :
       llvm::to_vector(llvm::make_pointer_range(*code)))
    if (!function->isDeclaration())
      addWrapper(*function);

  auto engine = createEngine(symbols, [&](llvm::orc::LLJIT &jit) {
    return jit.addIRModule({std::move(code), std::move(llvmContext)});
  });
  if (!engine) {
    emitToolError(module.getContext()) << toString(engine.takeError());
    return nullptr;
  }
  return std::unique_ptr<Jit>(new Jit(module.getContext(), std::move(*engine)));
}

std::unique_ptr<Jit> Jit::load(StringRef object, const Symbols &symbols,
                               MLIRContext *context) {
  auto engine = createEngine(symbols, [&](llvm::orc::LLJIT &jit) {
    return jit.addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object));
  });
  if (!engine) {
    emitToolError(context) << toString(engine.takeError());
    return nullptr;
  }
  return std::unique_ptr<Jit>(new Jit(context, std::move(*engine)));
}

Jit::Jit(MLIRContext *context, std::unique_ptr<llvm::orc::LLJIT> engine)
    : context(context), engine(std::move(engine)) {
  this->engine->getExecutionSession().setErrorReporter(
      [this](llvm::Error error) {
        causes += toString(std::move(error)) + "; ";
      });
}

Jit::~Jit() = default;

Jit::Function Jit::lookup(StringRef name) {
  auto address = engine->lookup((kPackedPrefix + name).str());
  if (address)
    return address->toPtr<Function>();
  emitToolError(context) << causes << toString(address.takeError());
  return nullptr;
}

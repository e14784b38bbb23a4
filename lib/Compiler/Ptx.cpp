//===- Ptx.cpp - From the NVVM level to PTX -------------------------------===//
//
// This is the only place where inline assembly appears.
//
//===----------------------------------------------------------------------===//

#include "CodeGen.h"
#include "Toolkit.h"
#include "gemm/Compiler/Compiler.h"
#include "gemm/IR/Gemm.h"
#include "gemm/Passes.h"
#include "gemm/Support/Jit.h"
#include "gemm/Support/Markers.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/ThreadPool.h"

#include <map>

using namespace mlir;
using namespace mlir::gemm;

static LogicalResult convertToInlineAssembly(ModuleOp kernels) {
  PassManager pm(kernels.getContext());
  pm.addPass(createGemmLowerToAssembly());
  return pm.run(kernels);
}

/// Replaces each PTX instruction `opcode d, operands;` with `spelling`, in
/// which \1 stands for d, \2 for the operands, \3 for the first of them and \4
/// for the rest.
static void respell(std::string &ptx, const Twine &opcode,
                    const Twine &spelling) {
  llvm::Regex instruction("^[^,]*[[:blank:]]([^,]+),(([^,]*),?(.*));$");
  std::string result, start = ("\t" + opcode + " ").str();
  llvm::raw_string_ostream os(result);
  llvm::interleave(
      llvm::split(ptx, '\n'), os,
      [&](StringRef line) {
        if (line.starts_with(start))
          os << "\t{ " << instruction.sub(spelling.str(), line) << " }";
        else
          os << line;
      },
      "\n");
  ptx = std::move(result);
}

/// Avoids the instructions that ptxas mishandles. No release is known to be
/// free of these faults, so the rewrites do not depend on the version.
static void avoidPtxasFaults(std::string &ptx) {
  // ptxas folds a 64-bit subtraction into mul.hi and loses the borrow, so that
  // `x / 3 - y` comes out negative where y is 0. Use mul.wide instead.
  for (StringRef type : {"s32", "u32"})
    respell(ptx, "mul.hi." + type,
            ".reg .b64 wide; .reg .b32 low; mul.wide." + type +
                R"( wide,\2; mov.b64 {low, \1}, wide;)");
  // If only one half of a packed 16-bit integer add is used, ptxas can replace
  // its constant by 0. Do all such arithmetic one half at a time.
  for (StringRef opcode :
       {"add.s16", "add.u16", "min.s16", "min.u16", "max.s16", "max.u16"})
    respell(
        ptx, opcode + "x2",
        R"(.reg .b32 x, y; .reg .b16 x<2>, y<2>; mov.b32 x,\3; mov.b32 y,\4; )"
        "mov.b32 {x0, x1}, x; mov.b32 {y0, y1}, y; " +
            opcode + " x0, x0, y0; " + opcode +
            R"( x1, x1, y1; mov.b32 \1, {x0, x1};)");
  // ptxas pairs up scalar conversions to 16 bits, can place the paired
  // conversion ahead of the wgmma wait, and then serialises the MMAs. Convert
  // into the high half of a pair instead, which ptxas leaves alone.
  for (StringRef type : {"f16", "bf16"})
    respell(ptx, "cvt.rn." + type + ".f32",
            ".reg .b32 pair; cvt.rn." + type +
                R"(x2.f32 pair,\2, 0f00000000; mov.b32 {_, \1}, pair;)");
}

namespace {
/// An LLVM module of one or more kernels, which one thread compiles to PTX.
struct Unit {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code;
  FailureOr<std::string> ptx;
};
} // namespace

/// Moves each kernel to a module of its own, to be compiled in parallel. Keeps
/// them together if `all` defines a function or global that they might share.
static SmallVector<OwningOpRef<ModuleOp>>
splitKernels(OwningOpRef<ModuleOp> all) {
  SmallVector<OwningOpRef<ModuleOp>> modules;
  SmallVector<Operation *> kernels;
  bool shares = false;
  for (Operation &op : *all->getBody()) {
    if (op.hasAttr(NVVM::NVVMDialect::getKernelFuncAttrName()))
      kernels.push_back(&op);
    else if (auto function = dyn_cast<LLVM::LLVMFuncOp>(op))
      shares |= !function.isExternal();
    else if (auto global = dyn_cast<LLVM::GlobalOp>(op))
      shares |= global.getLinkage() != LLVM::Linkage::External ||
                global.getAddrSpace() != kSharedSpace;
  }
  if (shares || kernels.empty()) {
    modules.push_back(std::move(all));
    return modules;
  }
  // LLVM's threads and those of ptxas take the kernels in order, and end sooner
  // if the long ones come first.
  std::multimap<size_t, Operation *, std::greater<>> byLength;
  for (Operation *kernel : kernels) {
    byLength.emplace(collect<Operation *>(kernel).size(), kernel);
    kernel->remove();
  }
  for (auto [length, kernel] : byLength)
    modules.emplace_back(all->clone())->push_back(kernel);
  return modules;
}

/// Returns the path of libdevice, or "" if no kernel calls it.
static FailureOr<std::string> findLibdeviceFor(ModuleOp kernels,
                                               const Toolkit &toolkit) {
  for (LLVM::CallOp call : collect<LLVM::CallOp>(kernels))
    if (call.getCallee().value_or("").starts_with(kLibdevicePrefix))
      return findLibdevice(call.getLoc(), toolkit);
  return std::string();
}

/// The chip's usual PTX version, or at least 8.1 if a kernel has over 4096
/// bytes of parameters. PTX 8.1 raises their limit from 4352 to 32764 bytes. A
/// wgmma of signed by unsigned bytes needs 8.4, and so does an fp8 mma.sync.
/// Ada converts fp8 only from 8.1 on.
static FailureOr<int> choosePtxVersion(ModuleOp kernels) {
  constexpr int64_t kUsualBytes = 4096, kMostBytes = 32764;
  int version = getChip(kernels).ptxVersion;
  DataLayout layout;
  for (auto kernel : kernels.getOps<LLVM::LLVMFuncOp>()) {
    int64_t bytes = 0;
    for (auto [i, type] : llvm::enumerate(kernel.getArgumentTypes())) {
      auto byValue = kernel.getArgAttrOfType<TypeAttr>(
          i, LLVM::LLVMDialect::getByValAttrName());
      bytes += llvm::alignTo<int64_t>(
          layout.getTypeSize(byValue ? byValue.getValue() : type)
              .getFixedValue(),
          8);
    }
    if (bytes > kMostBytes)
      return emitError(kernel.getLoc())
             << "the op has too many operands: its kernel needs " << bytes
             << " bytes of parameters, but at most " << kMostBytes << " fit";
    if (bytes > kUsualBytes)
      version = std::max(version, 81);
  }
  kernels.walk([&](NVVM::WgmmaMmaAsyncOp op) {
    if (op.getTypeD() == NVVM::WGMMATypes::s32 &&
        op.getTypeA() != op.getTypeB())
      version = std::max(version, 84);
  });
  kernels.walk([&](Operation *op) {
    if (isa<NVVM::ConvertF8x2ToF16x2Op, NVVM::ConvertF32x2ToF8x2Op>(op) &&
        getChip(kernels).generation == Generation::Ampere)
      version = std::max(version, 81);
  });
  kernels.walk([&](LLVM::CallIntrinsicOp op) {
    if (op.getIntrin().starts_with(kFloat8MmaPrefix))
      version = std::max(version, 84);
  });
  return version;
}

FailureOr<std::string> gemm::emitPtx(ModuleOp kernels, const Toolkit &toolkit) {
  initializeTargets();
  FailureOr<std::string> libdevice = findLibdeviceFor(kernels, toolkit);
  FailureOr<int> version = choosePtxVersion(kernels);
  if (failed(libdevice) || failed(version))
    return failure();
  OwningOpRef<ModuleOp> copy = kernels.clone();
  if (failed(convertToInlineAssembly(*copy)))
    return failure();
  SmallVector<OwningOpRef<ModuleOp>> modules = splitKernels(std::move(copy));
  std::vector<Unit> units(modules.size());
  for (auto [module, unit] : llvm::zip(modules, units))
    if (unit.code = translateModuleToLLVMIR(*module, unit.context);
        !unit.code ||
        failed(linkLibdevice(*unit.code, *libdevice, kernels.getLoc())))
      return failure();

  const Chip &chip = getChip(kernels);
  llvm::DefaultThreadPool threads(
      llvm::hardware_concurrency(countCompilerThreads()));
  for (Unit &unit : units)
    threads.async([&] {
      unit.ptx =
          generateCode(*unit.code, "nvptx64-nvidia-cuda", chip.name,
                       "+ptx" + std::to_string(*version),
                       llvm::CodeGenFileType::AssemblyFile, kernels.getLoc());
      if (succeeded(unit.ptx))
        avoidPtxasFaults(*unit.ptx);
    });
  threads.wait();

  // Concatenate the units' PTX. Declarations may repeat, but the header up to
  // .address_size must appear only once.
  std::string ptx;
  for (const Unit &unit : units) {
    if (failed(unit.ptx))
      return failure();
    StringRef text = *unit.ptx;
    ptx += ptx.empty() ? text : text.split(".address_size 64\n").second;
  }
  return ptx;
}

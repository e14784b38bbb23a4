//===- Ptx.cpp - From the NVVM level to PTX -------------------------------===//
//
// This is the only place where inline assembly appears.
//
//===----------------------------------------------------------------------===//

#include "CodeGen.h"
#include "Toolkit.h"
#include "gemm/Compiler/Compiler.h"
#include "gemm/IR/Gemm.h"
#include "gemm/Support/Jit.h"
#include "gemm/Support/Markers.h"
#include "gemm/Target/Chip.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/ThreadPool.h"

using namespace mlir;
using namespace mlir::gemm;

static Value buildAssembly(Operation *before, Type result, ValueRange operands,
                           const Twine &text, const Twine &constraints) {
  OpBuilder b(before);
  return LLVM::InlineAsmOp::create(b, before->getLoc(), result, operands,
                                   text.str(), constraints.str(),
                                   /*has_side_effects=*/true,
                                   /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None, nullptr, nullptr)
      .getRes();
}

/// Writes mbarrier.test_wait.parity as inline assembly. LLVM's intrinsic for it
/// always adds a scope, which Ampere does not support.
static void rewriteAsAssembly(NVVM::MBarrierTestWaitOp op) {
  if (!op.getStateOrPhase().getType().isInteger(32))
    return;
  op.replaceAllUsesWith(buildAssembly(
      op, op.getType(), op->getOperands(),
      "mbarrier.test_wait.parity.shared.b64 $0, [$1], $2;", "=b,l,r"));
  op.erase();
}

/// Writes a cp.async with a cache hint as inline assembly, to avoid a ptxas
/// bug. If part of the shared address is uniform, ptxas gives the cache policy
/// an odd uniform register, which is an illegal instruction. The `min` hides
/// the uniform part. Every release from 12.0 to 13.5 picks an odd register for
/// sm_90, also from Ampere's PTX, so no version or chip can do without this.
static void rewriteAsAssembly(NVVM::CpAsyncOp op) {
  auto policy = op->getAttrOfType<IntegerAttr>(kPolicyMarker);
  if (!policy || !op.getCpSize())
    return;
  OpBuilder b(op);
  SmallVector<Value> operands(op->getOperands());
  operands.push_back(LLVM::ConstantOp::create(b, op.getLoc(), policy));
  buildAssembly(
      op, Type(), operands,
      llvm::formatv("{{ .reg .b32 to; cvt.u32.u64 to, $0; min.u32 to, to, "
                    "0x7fffffff; cp.async.{0}.shared.global.L2::cache_hint "
                    "[to], [$1], {1}, $2, $3; }",
                    stringifyEnum(op.getModifier()), op.getSize()),
      "l,l,r,l");
  op.erase();
}

static void rewriteAsAssembly(NVVM::WgmmaMmaAsyncOp op) {
  auto marker = op.getDescriptorA().getDefiningOp<LLVM::CallOp>();
  if (!marker || marker.getCallee() != kRegistersMarker)
    return;
  // Pass each register of A through an empty asm statement, so that LLVM cannot
  // sink the arithmetic that computes it below the wgmma.fence.
  SmallVector<Value> registers;
  for (Value word : marker.getArgOperands())
    registers.push_back(
        buildAssembly(marker, word.getType(), word, "", "=r,0"));

  OpBuilder b(op);
  auto count = static_cast<int64_t>(
      cast<LLVM::LLVMStructType>(op.getType()).getBody().size());
  SmallVector<Value> operands;
  std::string sums, results, ties;
  for (int64_t i = 0; i < count; ++i) {
    operands.push_back(
        LLVM::ExtractValueOp::create(b, op.getLoc(), op.getInouts(), i));
    sums += llvm::formatv("{0}${1}", i ? ", " : "", i);
    results += "=f,";
    ties += std::to_string(i) + ",";
  }
  operands.append(registers);
  operands.push_back(op.getDescriptorB());
  int64_t a = 2 * count;
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}, {{${3}, "
      "${4}, ${5}, ${6}}, ${7}, {8}, 1, 1, {9};",
      op.getShape().getN(), stringifyEnum(op.getTypeA()), sums, a, a + 1, a + 2,
      a + 3, a + 4,
      static_cast<int>(op.getScaleD() == NVVM::WGMMAScaleOut::one),
      static_cast<int>(op.getLayoutB() == NVVM::MMALayout::row));
  op.replaceAllUsesWith(buildAssembly(op, op.getType(), operands, text,
                                      results + ties + "r,r,r,r,l"));
  op.erase();
  if (marker->use_empty())
    marker.erase();
}

template <typename... OpTs>
static void rewriteAllAsAssembly(ModuleOp kernels) {
  (llvm::for_each(collect<OpTs>(kernels),
                  [](OpTs op) { rewriteAsAssembly(op); }),
   ...);
}

static LogicalResult convertToInlineAssembly(ModuleOp kernels) {
  rewriteAllAsAssembly<NVVM::MBarrierTestWaitOp, NVVM::CpAsyncOp,
                       NVVM::WgmmaMmaAsyncOp>(kernels);
  PassManager pm(kernels.getContext());
  pm.addPass(createConvertNVVMToLLVMPass());
  if (failed(pm.run(kernels)))
    return failure();
  // Upstream's inline assembly has no memory clobber, so LLVM could move loads
  // and stores across an instruction that reads or guards shared memory. Add
  // one.
  kernels.walk([](LLVM::InlineAsmOp op) {
    StringRef constraints = op.getConstraints();
    if (op.getHasSideEffects() && !constraints.contains("~{memory}"))
      op.setConstraints(
          (constraints + (constraints.empty() ? "" : ",") + "~{memory}").str());
  });
  return success();
}

/// Replaces each PTX instruction `opcode d, operands;` with `spelling`, in
/// which \1 stands for d and \2 for the operands.
static void respell(std::string &ptx, const Twine &opcode,
                    const Twine &spelling) {
  llvm::Regex instruction("^[^,]*[[:blank:]]([^,]+),(.*);$");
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

/// Avoids the instructions that ptxas mishandles. Every release from 12.0
/// to 13.5 has both faults, so the rewrites do not depend on the version.
static void avoidPtxasFaults(std::string &ptx) {
  // ptxas folds a 64-bit subtraction into mul.hi and loses the borrow, so that
  // `x / 3 - y` comes out negative where y is 0. Use mul.wide instead.
  for (StringRef type : {"s32", "u32"})
    respell(ptx, "mul.hi." + type,
            ".reg .b64 wide; .reg .b32 low; mul.wide." + type +
                R"( wide,\2; mov.b64 {low, \1}, wide;)");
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
  for (Operation *kernel : kernels)
    kernel->remove();
  for (Operation *kernel : kernels)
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
/// bytes of parameters. PTX 8.1 raises their limit from 4352 to 32764 bytes.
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

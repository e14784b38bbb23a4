//===- LowerToAssembly.cpp - NVVM ops with no intrinsic -------------------===//

#include "gemm/IR/Gemm.h"
#include "gemm/Passes.h"
#include "gemm/Support/Markers.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERTOASSEMBLY
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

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

static NVVM::WgmmaMmaAsyncOp findWgmma(Operation *from, bool goesBack) {
  while (from && !isa<NVVM::WgmmaMmaAsyncOp>(from))
    from = goesBack ? from->getPrevNode() : from->getNextNode();
  return cast_if_present<NVVM::WgmmaMmaAsyncOp>(from);
}

/// Keeps the promotion of the last partial sums ahead of `fence`, and lets the
/// next wgmma overwrite their registers. LLVM and ptxas would each put that
/// wgmma first, which needs a second set of registers.
static void pinPromotion(NVVM::WgmmaFenceAlignedOp fence) {
  SmallVector<Value> totals;
  Operation *op = fence->getPrevNode();
  for (; op && !isa<NVVM::WgmmaWaitGroupSyncOp>(op); op = op->getPrevNode())
    if (isa<LLVM::FMAOp, LLVM::FAddOp>(op) &&
        isa<VectorType>(op->getResultTypes()[0]) && op->hasOneUse() &&
        op->user_begin()->hasTrait<OpTrait::IsTerminator>())
      totals.push_back(op->getResult(0));
  if (!op || totals.empty())
    return;
  auto earlier = findWgmma(fence, /*goesBack=*/true),
       next = findWgmma(fence, /*goesBack=*/false);
  if (!earlier || !next || earlier.getType() != next.getType() ||
      next.getScaleD() != NVVM::WGMMAScaleOut::zero)
    return;
  next.getInoutsMutable().assign(earlier);
  ImplicitLocOpBuilder b(fence.getLoc(), fence);
  for (Value total : totals) {
    OpOperand &use = *total.use_begin();
    auto type = cast<VectorType>(total.getType());
    for (int64_t i = 0; i < type.getNumElements(); ++i) {
      Value index = LLVM::ConstantOp::create(b, b.getI32Type(), i);
      Value element = LLVM::ExtractElementOp::create(b, total, index);
      total = LLVM::InsertElementOp::create(
          b, total,
          buildAssembly(fence, type.getElementType(), element, "", "=f,0"),
          index);
    }
    use.set(total);
  }
}

template <typename... OpTs>
static void rewriteAllAsAssembly(ModuleOp kernels) {
  (llvm::for_each(collect<OpTs>(kernels),
                  [](OpTs op) { rewriteAsAssembly(op); }),
   ...);
}

/// Upstream's inline assembly has no memory clobber, so LLVM could move loads
/// and stores across an instruction that reads or guards shared memory.
static void addMemoryClobber(LLVM::InlineAsmOp op) {
  StringRef constraints = op.getConstraints();
  if (op.getHasSideEffects() && !constraints.contains("~{memory}"))
    op.setConstraints(
        (constraints + (constraints.empty() ? "" : ",") + "~{memory}").str());
}

namespace {
struct LowerToAssembly : gemm::impl::GemmLowerToAssemblyBase<LowerToAssembly> {
  void runOnOperation() override {
    llvm::for_each(collect<NVVM::WgmmaFenceAlignedOp>(getOperation()),
                   pinPromotion);
    rewriteAllAsAssembly<NVVM::MBarrierTestWaitOp, NVVM::CpAsyncOp,
                         NVVM::WgmmaMmaAsyncOp>(getOperation());
    OpPassManager pm;
    pm.addPass(createConvertNVVMToLLVMPass());
    if (failed(runPipeline(pm, getOperation())))
      return signalPassFailure();
    getOperation().walk(addMemoryClobber);
  }
};
} // namespace

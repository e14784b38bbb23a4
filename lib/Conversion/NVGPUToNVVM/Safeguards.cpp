//===- Safeguards.cpp - Barriers that hand-written kernels omit -----------===//
//
// MLIR's own sm90 tests let every thread initialise the same mbarrier, use the
// mbarrier with no block barrier after that, and read an accumulator that other
// warps have just stored. Each is a race that usually goes unnoticed on
// hardware, and that a barrier removes at no cost.
//
//===----------------------------------------------------------------------===//

#include "Adoption.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::gemm;

static Value buildIsFirstThread(KernelBuilder &b) {
  Int sum = b.index(0);
  for (auto dimension :
       {gpu::Dimension::x, gpu::Dimension::y, gpu::Dimension::z})
    sum = sum + Value(gpu::ThreadIdOp::create(b, dimension));
  return sum == 0;
}

static bool onlyInitialises(Operation *op) {
  SmallVector<Operation *> ops = collect<Operation *>(op);
  return llvm::any_of(ops, llvm::IsaPred<nvgpu::MBarrierInitOp>) &&
         llvm::all_of(ops, [](Operation *inner) {
           return isa<nvgpu::MBarrierInitOp, nvgpu::TmaPrefetchOp, scf::IfOp,
                      scf::ForOp>(inner) ||
                  isMemoryEffectFree(inner);
         });
}

static void guardInitialisation(gpu::GPUFuncOp kernel) {
  SmallVector<Operation *> steps = llvm::filter_to_vector(
      llvm::make_pointer_range(kernel.getBody().front()), onlyInitialises);
  for (Operation *step : steps) {
    KernelBuilder b(step);
    b.setInsertionPointAfter(step);
    gpu::BarrierOp::create(b);
  }
  for (nvgpu::MBarrierInitOp init : collect<nvgpu::MBarrierInitOp>(kernel)) {
    KernelBuilder b(init);
    bool isByAll = !init.getPredicate() &&
                   matchPattern(init.getMbarId(), m_Constant()) &&
                   init->getParentOp() == kernel;
    if (isByAll)
      init.getPredicateMutable().assign(buildIsFirstThread(b));
    b.setInsertionPointAfter(init);
    FenceInitOp::create(b);
  }
}

static void guardAccumulatorStores(gpu::GPUFuncOp kernel) {
  std::optional<ArrayRef<int32_t>> block = kernel.getKnownBlockSize();
  if (!block || llvm::product_of(*block) != kWarpgroupThreads)
    return;
  for (auto store : collect<nvgpu::WarpgroupMmaStoreOp>(kernel)) {
    KernelBuilder b(store->getNextNode());
    if (isInSharedMemory(store.getDstMemref().getType()))
      gpu::BarrierOp::create(b);
  }
}

void gemm::addSafeguards(gpu::GPUFuncOp kernel) {
  guardInitialisation(kernel);
  guardAccumulatorStores(kernel);
}

void gemm::expandAllReduces(gpu::GPUFuncOp kernel) {
  SmallVector<gpu::AllReduceOp> reductions = collect<gpu::AllReduceOp>(kernel);
  if (reductions.empty())
    return;
  // Upstream's expansion reuses its shared buffer on each trip of a loop, so
  // add a barrier after each reduction. The expansion also adds basic blocks,
  // which scf regions cannot hold, so lower structured control flow first.
  for (gpu::AllReduceOp reduction : reductions) {
    KernelBuilder b(reduction->getNextNode());
    gpu::BarrierOp::create(b);
  }
  RewritePatternSet flatten(kernel.getContext());
  populateAffineToStdConversionPatterns(flatten);
  populateSCFToControlFlowConversionPatterns(flatten);
  ConversionTarget target(*kernel.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !isa<scf::SCFDialect, affine::AffineDialect>(op->getDialect());
  });
  std::ignore = applyPartialConversion(kernel, target, std::move(flatten));

  unsigned known = kernel.getNumWorkgroupAttributions();
  RewritePatternSet patterns(kernel.getContext());
  populateGpuAllReducePatterns(patterns);
  std::ignore =
      applyOpPatternsGreedily(kernel.getOperation(), std::move(patterns));

  // The expansion has several lanes store the total to the same address. Let
  // only thread 0 store it.
  for (Value buffer : kernel.getWorkgroupAttributions().drop_front(known)) {
    for (Operation *user : llvm::to_vector(buffer.getUsers())) {
      auto store = dyn_cast<memref::StoreOp>(user);
      if (!store || !matchPattern(store.getIndices()[0], m_Zero()))
        continue;
      KernelBuilder b(store);
      b.when(buildIsFirstThread(b), [&] { b.clone(*store); });
      store.erase();
    }
  }
}

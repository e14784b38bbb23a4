//===- FillSplats.cpp - Large splat constants become fills ----------------===//

#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMFILLSPLATS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// A splat with fewer elements stays a constant, since storing it costs less
/// than launching a fill kernel.
constexpr int64_t kLargeElements = 1 << 16;

static void replaceByFill(memref::GetGlobalOp op,
                          SymbolTableCollection &symbols) {
  MemRefType type = op.getType();
  auto global =
      symbols.lookupNearestSymbolFrom<memref::GlobalOp>(op, op.getNameAttr());
  auto splat =
      dyn_cast_if_present<SplatElementsAttr>(global.getConstantInitValue());
  if (!splat || type.getNumElements() < kLargeElements ||
      type.getMemorySpace() || !type.getLayout().isIdentity() ||
      !type.getElementType().isSignlessIntOrIndexOrFloat() ||
      op->getParentOfType<KernelOp>() || getUserKernel(op))
    return;
  KernelBuilder b(op);
  Value buffer = memref::AllocOp::create(b, type);
  Value number = arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
  markAsHelper(linalg::FillOp::create(b, number, buffer), "fills a constant");
  op.replaceAllUsesWith(buffer);
  op.erase();
}

namespace {
struct FillSplats : gemm::impl::GemmFillSplatsBase<FillSplats> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    // Skip functions that manage memory themselves: their constants are read by
    // the CPU, so a GPU kernel cannot fill them.
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      if (!isHostProgram(function))
        for (auto op : collect<memref::GetGlobalOp>(function))
          replaceByFill(op, symbols);
    SymbolUserMap users(symbols, getOperation());
    for (auto global :
         llvm::make_early_inc_range(getOperation().getOps<memref::GlobalOp>()))
      if (global.getConstantInitValue() && users.useEmpty(global))
        global.erase();
  }
};
} // namespace

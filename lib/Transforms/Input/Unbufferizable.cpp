//===- Unbufferizable.cpp - Ops that bufferization does not know ----------===//

#include "gemm/IR/KernelBuilder.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace mlir::gemm;

static LogicalResult inlineGlobal(RewriterBase &rewriter, Operation *load,
                                  SymbolTableCollection &symbols) {
  auto name = load->getAttrOfType<SymbolRefAttr>("global");
  auto global =
      symbols.lookupNearestSymbolFrom<ml_program::GlobalOp>(load, name);
  auto value = global && !global.getIsMutable()
                   ? dyn_cast_if_present<TypedAttr>(global.getValueAttr())
                   : nullptr;
  if (!value || !arith::ConstantOp::isBuildableWith(value, global.getType()))
    return emitError(load->getLoc())
           << name
           << " is mutable, or its value is not in this module; pass it "
              "as an argument instead";
  rewriter.replaceOpWithNewOp<arith::ConstantOp>(load, value);
  return success();
}

/// Turns the affine loops and branches that carry tensors into `scf` ops.
static LogicalResult lowerAffineOnTensors(Operation *function) {
  auto carriesTensors = [](Operation *op) {
    return isa<affine::AffineForOp, affine::AffineIfOp>(op) &&
           llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
  };
  if (llvm::none_of(collect<Operation *>(function), carriesTensors))
    return success();
  RewritePatternSet patterns(function->getContext());
  populateAffineToStdConversionPatterns(patterns);
  ConversionTarget target(*function->getContext());
  target.addIllegalDialect<affine::AffineDialect>();
  target.addLegalDialect<arith::ArithDialect, memref::MemRefDialect,
                         scf::SCFDialect>();
  return applyPartialConversion(function, target, std::move(patterns));
}

LogicalResult gemm::lowerUnbufferizable(Operation *function) {
  if (failed(lowerAffineOnTensors(function)))
    return failure();
  IRRewriter rewriter(function->getContext());
  SymbolTableCollection symbols;
  for (Operation *op : collect<Operation *>(function)) {
    rewriter.setInsertionPoint(op);
    auto pack = dyn_cast<linalg::PackOp>(op);
    auto unpack = dyn_cast<linalg::UnPackOp>(op);
    if (isa<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp>(op)) {
      if (failed(inlineGlobal(rewriter, op, symbols)))
        return failure();
    } else if (pack
                   ? failed(linalg::lowerPack(
                         rewriter, pack, /*lowerPadLikeWithInsertSlice=*/false))
                   : unpack && failed(linalg::lowerUnPack(
                                   rewriter, unpack,
                                   /*lowerUnpadLikeWithExtractSlice=*/false))) {
      return emitError(op->getLoc())
             << "'" << op->getName()
             << "' is supported only on tensors, with static tile sizes";
    }
  }
  return success();
}

//===- FuseProducers.cpp - The kernel computes an operand itself ----------===//

#include "FusionPolicy.h"
#include "MapBuilder.h"
#include "Transforms/MemoryBound/Launches.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

/// Whether only the ops `fused` and the operands of contractions need `tensor`.
/// `buffer` is the kernel's own operand.
static bool isNeededOnlyBy(Value tensor, ArrayRef<Operation *> fused,
                           Operation *buffer) {
  return llvm::all_of(tensor.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (user == buffer || isa<tensor::DimOp>(user) || isOpTriviallyDead(user))
      return true;
    if (isProduct(user))
      return use.getOperandNumber() < 2;
    if (isTensorView(user) || isReadThrough(user))
      return isNeededOnlyBy(user->getResult(0), fused, buffer);
    return llvm::is_contained(fused, user);
  });
}

/// Whether fusing the ops `fused` saves their memory-bound kernel.
static bool savesKernel(ArrayRef<Operation *> fused, Operation *buffer) {
  return llvm::any_of(fused, llvm::IsaPred<linalg::LinalgOp>) &&
         llvm::all_of(fused, [&](Operation *op) {
           return isTensorView(op) || isa<linalg::FillOp>(op) ||
                  onlyMovesElements(op, /*throughCasts=*/true) ||
                  llvm::all_of(op->getResults(), [&](Value result) {
                    return isNeededOnlyBy(result, fused, buffer);
                  });
         });
}

/// Whether `window` is a whole 16-bit tile, in which only the K loop `loop`
/// moves along k.
static bool canMap(WindowOp window, scf::ForOp loop) {
  MemRefType buffer = window.getBuffer().getType();
  int64_t depth = buffer.getShape().back();
  return loop && !window.getEnd() &&
         isa<Float16Type, BFloat16Type>(buffer.getElementType()) && depth > 0 &&
         depth % MapOp::kChunk == 0 &&
         MapOp::isRowLength(window.getType().getDimSize(1)) &&
         window.getOffsets().back() == loop.getInductionVar() &&
         llvm::all_of(window.getOffsets().drop_back(), [&](Value offset) {
           return loop.isDefinedOutsideOfLoop(offset);
         });
}

static void eraseUnused(RewriterBase &rewriter, SmallVector<Operation *> ops) {
  // An op may come before one of its users, so repeat.
  for (size_t count = 0; count != ops.size();) {
    count = ops.size();
    llvm::erase_if(ops, [&](Operation *op) {
      bool isDead = isOpTriviallyDead(op);
      if (isDead)
        rewriter.eraseOp(op);
      return isDead;
    });
  }
}

static void fuseInto(RewriterBase &rewriter, KernelOp kernel, WindowOp window,
                     bool reduces, StringRef name) {
  Operation *before = kernel->getPrevNode();
  auto [frame, operand] = Frame::around(window);
  auto buffer = operand.value.getDefiningOp<bufferization::ToBufferOp>();
  SmallVector<Operation *> leftovers;
  if (buffer) {
    Indices at = llvm::map_to_vector(operand.loops, [&](int loop) {
      return loop == kNoLoop ? rewriter.getAffineConstantExpr(0)
                             : rewriter.getAffineDimExpr(loop);
    });
    MapOp map =
        MapBuilder(window, frame, reduces)
            .build(buffer.getTensor(), at, [&](ArrayRef<Operation *> fused) {
              if (!savesKernel(fused, buffer))
                return false;
              leftovers.assign(fused.begin(), fused.end());
              return true;
            });
    if (map) {
      KernelBuilder host(kernel);
      for (Operation *op : leftovers)
        if (auto structured = dyn_cast<linalg::LinalgOp>(op))
          requireMatchingSizes(host, structured);
      addNote(kernel, "fused",
              (collect<ReduceRowOp>(map).empty()
                   ? "the elementwise producers of "
                   : "the producers and the row reductions of ") +
                  name);
      if (auto view = window.getBuffer().getDefiningOp<ArrangeOp>())
        leftovers.push_back(view);
      leftovers.push_back(buffer);
      rewriter.replaceOp(window, map);
      for (Operation *user : llvm::to_vector(buffer->getUsers()))
        if (auto size = dyn_cast<memref::DimOp>(user)) {
          rewriter.setInsertionPoint(size);
          rewriter.replaceOpWithNewOp<tensor::DimOp>(size, buffer.getTensor(),
                                                     size.getIndex());
        }
    }
  }
  for (Operation *op = kernel->getPrevNode(); op != before;
       op = op->getPrevNode())
    leftovers.push_back(op);
  eraseUnused(rewriter, leftovers);
}

LogicalResult gemm::fuseProducers(RewriterBase &rewriter, KernelOp kernel,
                                  ProductOperand side, bool reduces) {
  KernelStructure structure(kernel);
  linalg::MatmulOp matmul = structure.expectMatmul(
      "fuse_producers", "it must come before matmul_to_mma");
  if (!matmul)
    return failure();
  if (!readsWindows(matmul) || kernel.getSwapped() ||
      isa<VariantsOp>(kernel->getParentOp()))
    return emitError(kernel.getLoc())
           << "fuse_producers must come before make_variants, swap_operands "
              "and promote_operands";
  bool isA = side == ProductOperand::A;
  OpOperand &operand = matmul->getOpOperand(isA ? 0 : 1);
  auto window = operand.get().getDefiningOp<WindowOp>();
  bool isKMajor =
      matmul.getMatchingIndexingMap(&operand).getDimPosition(1) == 2;
  if (window && isKMajor && !structure.hasGroups &&
      canMap(window, dyn_cast<scf::ForOp>(matmul->getParentOp())))
    fuseInto(rewriter, kernel, window, reduces, isA ? "A" : "B");
  return success();
}

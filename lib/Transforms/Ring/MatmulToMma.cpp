//===- MatmulToMma.cpp - The tile's matmul moves to the tensor cores ------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Resources.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

/// Whether `use` is an input of an epilogue, or a subview that only epilogues
/// read.
static bool isEpilogueInput(OpOperand &use) {
  if (auto part = dyn_cast<memref::SubViewOp>(use.getOwner()))
    return part.getType().getRank() == 2 && part->getNumOperands() == 1 &&
           part.hasUnitStride() &&
           llvm::all_of(part->getUses(), isEpilogueInput);
  auto epilogue = dyn_cast<EpilogueOp>(use.getOwner()->getParentOp());
  return epilogue && use.getOwner() == epilogue.getCompute() &&
         epilogue.getCompute().isDpsInput(&use);
}

/// The fill that zeroes the accumulator `sums` before `loop`. Null unless the
/// only other users of `sums` are `matmul` and epilogues after `loop`.
static linalg::FillOp matchSums(Value sums, linalg::MatmulOp matmul,
                                scf::ForOp loop) {
  if (!loop || !isIn<RegistersAttr>(sums.getType()) ||
      !sums.getDefiningOp<memref::AllocaOp>())
    return nullptr;
  linalg::FillOp zero;
  for (OpOperand &use : sums.getUses()) {
    Operation *user = use.getOwner();
    if (user == matmul)
      continue;
    if (isa<EpilogueOp>(user->getParentOp()))
      user = user->getParentOp();
    if (user->getBlock() != loop->getBlock())
      return nullptr;
    auto fill = dyn_cast<linalg::FillOp>(user);
    if (fill && !zero && fill->isBeforeInBlock(loop) &&
        isZeroIntegerOrFloat(fill.getInputs()[0]))
      zero = fill;
    else if (!isEpilogueInput(use) || user->isBeforeInBlock(loop))
      return nullptr;
  }
  return zero;
}

static Type getSumType(Type operand) {
  Builder b(operand.getContext());
  return isa<FloatType>(operand) ? Type(b.getF32Type()) : b.getI32Type();
}

LogicalResult gemm::matmulToMma(RewriterBase &rewriter, KernelOp kernel,
                                MmaAtom atom) {
  KernelStructure structure(kernel);
  linalg::MatmulOp matmul = structure.expectMatmul(
      "matmul_to_mma", "the step can be applied only once");
  if (!matmul)
    return failure();
  auto error = [&] { return emitError(matmul.getLoc()); };
  Value lhs = matmul.getInputs()[0], rhs = matmul.getInputs()[1];
  if (isIn<RegistersAttr>(rhs.getType())) {
    InFlightDiagnostic diagnostic = error();
    diagnostic << "only the first operand of an MMA can be dequantised";
    diagnostic.attachNote() << "swap_operands puts the weights there";
    return diagnostic;
  }
  if (!llvm::all_of(getLoadedOperands(matmul), [](OpOperand *operand) {
        return isSharedTile(operand->get().getType());
      })) {
    InFlightDiagnostic diagnostic = error();
    diagnostic << "matmul_to_mma needs its operands in shared tiles";
    diagnostic.attachNote() << "promote_operands puts them there";
    return diagnostic;
  }
  // With block scales, a byte holds two floats.
  BlockScalesOp scales = structure.blockScales;
  Type element = getElementTypeOrSelf(lhs);
  if (scales && element.isInteger())
    element = Float4E2M1FNType::get(kernel.getContext());
  if (failed(requireFeature(kernel, atom.getRequiredFeature(element))))
    return failure();
  // A chip with tensor memory has no mma.sync with block scales.
  if (scales &&
      (!atom.takesBlockScales() ||
       atom.usesTensorMemory() != getChip(kernel).has(Feature::Tcgen05)))
    return error() << atom << " takes no block scales on "
                   << getChip(kernel).name;
  // Such an MMA releases its slot itself, while threads might still read it.
  if (atom.usesTensorMemory() && hasStagedScales(kernel))
    return error() << atom << " does not go with stage_scales";
  Value sums = matmul.getOutputs()[0];
  auto sumsType = cast<MemRefType>(sums.getType());
  auto loop = dyn_cast<scf::ForOp>(matmul->getParentOp());
  linalg::FillOp fill = matchSums(sums, matmul, loop);
  SmallVector<AffineMap> maps = matmul.getIndexingMapsArray();
  if (!fill || sumsType.getElementType() != getSumType(element) ||
      maps[2].getDimPosition(0) != 0 ||
      !canShareMma(getElementTypeOrSelf(lhs), getElementTypeOrSelf(rhs)))
    return error()
           << "expected a K loop that sums into an m x n 32-bit tile in "
              "#gemm.registers, zeroed before it and read after it";

  SmallVector<int64_t> size = matmul.getStaticLoopRanges();
  bool transposeA = maps[0].getDimPosition(0) == 2,
       transposeB = maps[1].getDimPosition(1) == 2;
  if (failed(atom.checkTile(size[0], size[1], size[2],
                            getElementTypeOrSelf(lhs),
                            !transposeA && transposeB, error)))
    return failure();
  if (matmul->hasAttr(kDiagonalAttrName) &&
      (!atom.skipsBlocks() || kernel.getSwapped() ||
       size[1] != kDiagonalWidth || size[2] != kDiagonalWidth))
    return error() << "merged groups need #gemm.mma_sync, a tile whose N and K "
                      "are "
                   << kDiagonalWidth << ", and no swap_operands";
  auto type =
      AccumulatorType::get(kernel.getContext(), size[0], size[1],
                           sumsType.getElementType(), atom, /*promoted=*/false);
  if (failed(checkAccumulatorFits(
          type, getChip(kernel).getMaxRegisters(atom.getThreads()), error)))
    return failure();
  for (Operation *user : sums.getUsers())
    if (auto part = dyn_cast<memref::SubViewOp>(user);
        part && (part.getStaticOffset(0) % type.getSlabRows() != 0 ||
                 part.getStaticSize(0) % type.getSlabRows() != 0))
      return error() << "with swapped operands, each half of a gate needs a "
                        "multiple of the atom's "
                     << type.getSlabRows() << " rows, not "
                     << part.getStaticSize(0);

  kernel.setThreads(atom.getThreads());
  kernel.setInterleaved(atom.interleavesWarps());
  // The threads of a synchronous MMA would read the rows that trimming skips.
  if (!atom.isAsynchronous())
    for (AsyncLoadOp load : structure.loads)
      load.setTrimmed(false);
  KernelBuilder b(fill);
  Value zero = AccumulatorZeroOp::create(b, type);
  auto buildStep = [&](OpBuilder &, Location,
                       ArrayRef<BlockArgument> carried) -> SmallVector<Value> {
    b.setInsertionPoint(matmul);
    auto next = MmaOp::create(
        b, lhs, rhs, carried.back(), transposeA, transposeB, /*part=*/nullptr,
        scales ? ValueRange(scales->getOperands()) : ValueRange(),
        /*depth=*/Value());
    for (StringRef name : {kUnsignedAttrName, kDiagonalAttrName})
      if (Attribute value = matmul->getAttr(name))
        next->setAttr(name, value);
    return {MmaWaitOp::create(b, next.getResult(), /*pending=*/0)};
  };
  Operation *newLoop = *loop.replaceWithAdditionalYields(
      rewriter, zero, /*replaceInitOperandUsesInLoop=*/false, buildStep);
  rewriter.eraseOp(matmul);
  rewriter.eraseOp(fill);
  if (scales)
    rewriter.eraseOp(scales);

  auto replaceWithView = [&](Operation *op, int64_t row, int64_t column) {
    b.setInsertionPointAfter(newLoop);
    Type columns =
        sumsType.clone(cast<MemRefType>(op->getResult(0).getType()).getShape());
    rewriter.replaceOp(
        op, AccumulatorViewOp::create(b, columns, newLoop->getResults().back(),
                                      column, row / type.getSlabRows()));
  };
  for (Operation *user : llvm::to_vector(sums.getUsers()))
    if (auto part = dyn_cast<memref::SubViewOp>(user))
      replaceWithView(part, part.getStaticOffset(0), part.getStaticOffset(1));
  replaceWithView(sums.getDefiningOp(), 0, 0);
  eraseDeadOps(rewriter, kernel);
  return success();
}

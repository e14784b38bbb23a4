//===- Contraction.cpp - Recognising a matrix product ---------------------===//

#include "gemm/Transforms/Contraction.h"
#include "gemm/IR/Gemm.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::gemm;

SmallVector<Operation *> gemm::findContractions(Operation *root) {
  SmallVector<Operation *> found;
  for (linalg::LinalgOp op : collect<linalg::LinalgOp>(root))
    if (op.getNumDpsInputs() == 2 && op.getNumReductionLoops() > 0 &&
        !op->getParentOfType<KernelOp>())
      found.push_back(op);
  return found;
}

int64_t Contraction::getSize(unsigned loop) const {
  linalg::LinalgOp linalgOp = op;
  for (OpOperand *operand : {a, b, out}) {
    std::optional<unsigned> position =
        linalgOp.getMatchingIndexingMap(operand).getResultPosition(
            getAffineDimExpr(loop, linalgOp.getContext()));
    if (position && ShapedType::isStatic(linalgOp.getShape(operand)[*position]))
      return linalgOp.getShape(operand)[*position];
  }
  return ShapedType::kDynamic;
}

/// Whether the body is `out + a * b`, with nothing else but widening casts.
static bool isSumOfProducts(linalg::LinalgOp op) {
  Block &body = *op.getBlock();
  auto takes = [](Operation *user, Value x, Value y) {
    auto narrow = [&](unsigned index) {
      Value value = user->getOperand(index);
      while (auto extend = value.getDefiningOp<arith::ExtFOp>())
        value = extend.getIn();
      return value;
    };
    return (narrow(0) == x && narrow(1) == y) ||
           (narrow(0) == y && narrow(1) == x);
  };
  auto sum = body.getTerminator()->getOperand(0).getDefiningOp<arith::AddFOp>();
  return sum &&
         llvm::all_of(body.without_terminator(),
                      [](Operation &step) { return isPure(&step); }) &&
         llvm::any_of(body.getOps<arith::MulFOp>(), [&](arith::MulFOp product) {
           return takes(sum, body.getArgument(2), product) &&
                  takes(product, body.getArgument(0), body.getArgument(1));
         });
}

static LogicalResult checkTypes(linalg::LinalgOp op) {
  for (Type type : op->getOperandTypes()) {
    auto memref = dyn_cast<MemRefType>(type);
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (memref ? !memref.isStrided() || memref.getMemorySpace()
               : !tensor || tensor.getEncoding())
      return emitError(op.getLoc())
             << "unsupported operand type " << type
             << "; expected a dense tensor, or a strided memref in the default "
                "memory space";
  }
  Type a = getElementTypeOrSelf(op->getOperand(0));
  Type b = getElementTypeOrSelf(op->getOperand(1));
  Type out = getElementTypeOrSelf(op->getOperand(2));
  if (a != b || !(a.isF16() || a.isBF16()))
    return emitError(op.getLoc())
           << "unsupported operand types " << a << " and " << b
           << "; both must be f16, or both bf16";
  if (!out.isF32() && out != a)
    return emitError(op.getLoc()) << "unsupported result type " << out
                                  << "; it must be 'f32' or " << a;
  return success();
}

/// Works out the role of each loop.
static LogicalResult matchLoops(Contraction &c) {
  auto getLoops = [&](OpOperand *operand) {
    AffineMap map = c.op.getMatchingIndexingMap(operand);
    SmallVector<unsigned> loops;
    if (map.isProjectedPermutation())
      for (unsigned i = 0; i < map.getNumResults(); ++i)
        loops.push_back(map.getDimPosition(i));
    return loops;
  };
  SmallVector<unsigned> out = getLoops(c.out), reductions;
  c.op.getReductionDims(reductions);
  if (out.size() < 2 || reductions.size() != 1 ||
      out.size() + 1 != c.op.getNumLoops() ||
      llvm::is_contained(out, reductions[0]))
    return failure();
  c.k = reductions[0];
  c.n = out.pop_back_val();
  c.m = out.pop_back_val();
  c.batch = out;
  if (!llvm::is_contained(getLoops(c.a), c.m))
    std::swap(c.a, c.b);

  auto endsWith = [&](OpOperand *operand, unsigned row, unsigned column) {
    SmallVector<unsigned> loops = getLoops(operand);
    return loops.size() >= 2 && loops.pop_back_val() == column &&
           loops.pop_back_val() == row &&
           llvm::all_of(loops, [&](unsigned loop) {
             return llvm::is_contained(c.batch, loop);
           });
  };
  c.transposeA = endsWith(c.a, c.k, c.m);
  c.transposeB = endsWith(c.b, c.n, c.k);
  return success((c.transposeA || endsWith(c.a, c.m, c.k)) &&
                 (c.transposeB || endsWith(c.b, c.k, c.n)));
}

FailureOr<Contraction> Contraction::match(Operation *op) {
  Location loc = op->getLoc();
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  if (!linalgOp || linalgOp.getNumDpsInputs() != 2 ||
      linalgOp.getNumDpsInits() != 1)
    return emitError(loc) << "expected a contraction such as linalg.matmul, "
                          << "but got '" << op->getName() << "'";
  if (failed(checkTypes(linalgOp)))
    return failure();
  if (!isSumOfProducts(linalgOp))
    return emitError(loc) << "unsupported contraction: its body must add the "
                             "product of its operands to its result";

  Contraction c{};
  c.op = linalgOp;
  c.a = linalgOp.getDpsInputOperand(0);
  c.b = linalgOp.getDpsInputOperand(1);
  c.out = linalgOp.getDpsInitOperand(0);
  if (failed(matchLoops(c)))
    return emitError(loc)
           << "unsupported indexing maps: the operands must end in (m, k) and "
              "(k, n) and the result in (m, n), each either way round";
  for (unsigned loop = 0; loop < linalgOp.getNumLoops(); ++loop)
    if (c.getSize(loop) > kMaxDimension)
      return emitError(loc) << "a dimension of " << c.getSize(loop)
                            << " is over the limit of " << kMaxDimension;
  if (linalgOp.hasPureBufferSemantics() &&
      (c.out->get() == c.a->get() || c.out->get() == c.b->get()))
    return emitError(loc) << "the result must not overwrite an operand";
  return c;
}

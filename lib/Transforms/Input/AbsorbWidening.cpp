//===- AbsorbWidening.cpp - A contraction widens its own operands ---------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::gemm;

void gemm::absorbWidening(RewriterBase &rewriter, Operation *op) {
  // Suppress errors here; tile_to_kernel reports unsupported ops later.
  ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
  FailureOr<Contraction> c = Contraction::match(op);
  if (failed(c) || c->groups || c->a.scales || c->b.scales || c->factor)
    return;
  Type type = c->out.getType().getElementType();
  auto isWidened = [&](const Source &source) {
    return llvm::none_of(c->op.getDpsInputs(), [&](Value input) {
      return getElementTypeOrSelf(input) == getElementTypeOrSelf(source.value);
    });
  };
  if ((!isWidened(c->a) && !isWidened(c->b)) ||
      getElementTypeOrSelf(c->a.value).isInteger(1) ||
      getElementTypeOrSelf(c->b.value).isInteger(1))
    return;

  KernelBuilder b(op);
  SmallVector<AffineMap> maps;
  for (const Indexed *operand :
       std::array<const Indexed *, 3>{&c->a, &c->b, &c->out}) {
    auto indices = llvm::map_to_vector(operand->loops, [&](int loop) {
      return loop == kNoLoop ? b.getAffineConstantExpr(0)
                             : b.getAffineDimExpr(loop);
    });
    maps.push_back(
        AffineMap::get(c->op.getNumLoops(), 0, indices, b.getContext()));
  }
  auto narrow = linalg::GenericOp::create(
      b, op->getResultTypes(), ValueRange{c->a.value, c->b.value}, c->out.value,
      maps, c->op.getIteratorTypesArray(),
      [&](OpBuilder &inner, Location loc, ValueRange args) {
        KernelBuilder body(loc, inner);
        Value x =
            convertScalarToDtype(body, loc, args[0], type, c->a.isUnsigned);
        Value y =
            convertScalarToDtype(body, loc, args[1], type, c->b.isUnsigned);
        Value sum = isa<FloatType>(type)
                        ? Value(arith::AddFOp::create(
                              body, args[2], arith::MulFOp::create(body, x, y)))
                        : body(x) * y + args[2];
        linalg::YieldOp::create(body, sum);
      });
  for (NamedAttribute attr : op->getDiscardableAttrs())
    if (attr.getName() != linalg::LinalgDialect::kMemoizedIndexingMapsAttrName)
      narrow->setAttr(attr.getName(), attr.getValue());
  rewriter.replaceAllUsesWith(op->getResults(), narrow->getResults());
  eraseWithProducers(rewriter, op);
}

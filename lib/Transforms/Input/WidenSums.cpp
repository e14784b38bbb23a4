//===- WidenSums.cpp - 16-bit reductions accumulate in a wider type -------===//
//
// A bf16 accumulator stops growing at 256 times the size of its terms. Front
// ends nevertheless write reductions and pooling in the element type, and
// expect the result that their own kernels give: summed in f32 and rounded
// once.
//
//===----------------------------------------------------------------------===//

#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::gemm;

static bool isNarrow(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= 16;
}

/// Whether `op` means the same in a wider type, apart from its rounding.
static bool canWiden(Operation *op) {
  if (auto rounding = dyn_cast<arith::TruncFOp>(op))
    return !rounding.getRoundingmode();
  return op->getNumResults() == 1 && isa<FloatType>(op->getResultTypes()[0]) &&
         (isa<scf::IfOp>(op) || (OpTrait::hasElementwiseMappableTraits(op) &&
                                 !isa<arith::BitcastOp>(op)));
}

/// `accumulator` and the values computed from it by ops that can be widened, in
/// the order of their definitions.
static SetVector<Value> findChain(BlockArgument accumulator) {
  SetVector<Value> chain;
  chain.insert(accumulator);
  accumulator.getOwner()->walk([&](Operation *op) {
    SetVector<Value> inputs = getInputs(op);
    if (canWiden(op) &&
        llvm::any_of(inputs, [&](Value x) { return chain.contains(x); }))
      chain.insert(op->getResult(0));
  });
  return chain;
}

static bool isNarrowSum(linalg::LinalgOp op, OpOperand &init) {
  AffineMap map = op.getMatchingIndexingMap(&init);
  bool revisits = llvm::any_of(llvm::seq(op.getNumLoops()), [&](unsigned loop) {
    return !map.getResultPosition(getAffineDimExpr(loop, op.getContext()));
  });
  if (!revisits || !isNarrow(getElementTypeOrSelf(init.get())) ||
      !op.payloadUsesValueFromOperand(&init))
    return false;
  SetVector<Value> chain = findChain(op.getMatchingBlockArgument(&init));
  return chain.contains(op.getMatchingYieldValue(&init)->get()) &&
         llvm::any_of(chain, [](Value value) {
           return isa_and_present<arith::AddFOp, arith::SubFOp, arith::MulFOp,
                                  math::FmaOp>(value.getDefiningOp());
         });
}

static Value convert(Operation *user, Value value, Type type) {
  OpBuilder b(user);
  return convertScalarToDtype(b, user->getLoc(), value, type,
                              /*isUnsignedCast=*/false);
}

/// Gives `accumulator` and its chain the type `wide`. Products that feed the
/// chain are widened too, because a contraction does not round its products
/// either.
static void widenBody(BlockArgument accumulator, OpOperand &yielded,
                      Type wide) {
  SetVector<Value> chain = findChain(accumulator);
  for (Value value : llvm::to_vector(chain))
    if (Operation *op = value.getDefiningOp())
      for (Value term : op->getOperands())
        if (term.getDefiningOp<arith::MulFOp>() && term.hasOneUse() &&
            op->getBlock() == term.getParentBlock())
          chain.insert(term);

  DenseMap<OpOperand *, Type> wanted;
  for (Value value : chain)
    for (OpOperand &use : value.getUses())
      wanted[&use] = value.getType();
  wanted[&yielded] = wide;
  SmallVector<Operation *> casts;
  for (Value value : chain) {
    if (value.getType().getIntOrFloatBitWidth() < wide.getIntOrFloatBitWidth())
      value.setType(wide);
    Operation *op = value.getDefiningOp();
    if (!op)
      continue;
    if (isa<arith::ExtFOp, arith::TruncFOp>(op))
      casts.push_back(op);
    SmallVector<Operation *> takers{op};
    for (Region &arm : op->getRegions())
      takers.push_back(arm.front().getTerminator());
    for (Operation *taker : takers)
      for (OpOperand &operand : taker->getOpOperands())
        if (isa<FloatType>(operand.get().getType()))
          wanted[&operand] = value.getType();
  }
  for (Operation *op :
       collect<Operation *>(accumulator.getOwner()->getParentOp()))
    for (OpOperand &operand : op->getOpOperands())
      if (Type type = wanted.lookup(&operand))
        operand.set(convert(op, operand.get(), type));
  // The casts within the chain now convert a type to itself, so remove them.
  for (Operation *cast : casts) {
    cast->replaceAllUsesWith(cast->getOperands());
    cast->erase();
  }
}

static FailureOr<Value> allocateSums(linalg::LinalgOp op, Value buffer,
                                     Type wide) {
  KernelBuilder b(op);
  if (!getUserKernel(op))
    return Value(
        memref::AllocOp::create(b, getAsOpFoldResult(b.dims(buffer)), wide));
  // Inside a user's kernel each thread runs the whole op, so the wide sums go
  // in a buffer on the thread's stack.
  auto type = cast<MemRefType>(buffer.getType());
  if (!type.hasStaticShape())
    return emitError(op.getLoc())
           << "inside a kernel, sums in " << type.getElementType()
           << " need a result of a static shape; otherwise sum in f32";
  return Value(
      memref::AllocaOp::create(b, MemRefType::get(type.getShape(), wide)));
}

FailureOr<bool> gemm::widenSums(linalg::LinalgOp op, FloatType wide) {
  SmallVector<unsigned> narrow;
  for (OpOperand &init : op.getDpsInitsMutable())
    if (isNarrowSum(op, init))
      narrow.push_back(init.getOperandNumber());
  if (narrow.empty())
    return false;

  bool isKernel = needsKernel(op);
  std::string name = op->getName().getStringRef().str();
  if (!isa<linalg::GenericOp>(op)) {
    IRRewriter rewriter(op);
    FailureOr<linalg::GenericOp> generic =
        linalg::generalizeNamedOp(rewriter, op);
    if (failed(generic))
      return op->emitOpError("cannot be rewritten as a linalg.generic");
    op = *generic;
  }
  auto describe = [&](Operation *step, const Twine &purpose) {
    if (isKernel)
      markAsHelper(step, purpose);
  };
  describe(op, "runs " + name + " with wide sums, and was not fused");
  for (unsigned position : narrow) {
    OpOperand &init = op->getOpOperand(position);
    Value buffer = init.get();
    FailureOr<Value> sums = allocateSums(op, buffer, wide);
    if (failed(sums))
      return failure();
    KernelBuilder b(op);
    describe(linalg::CopyOp::create(b, buffer, *sums), "widens initial sums");
    b.setInsertionPointAfter(op);
    describe(linalg::CopyOp::create(b, *sums, buffer), "rounds finished sums");
    init.set(*sums);
    widenBody(op.getMatchingBlockArgument(&init),
              *op.getMatchingYieldValue(&init), wide);
  }
  return true;
}

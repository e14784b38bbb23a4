//===- LowerInputOps.cpp - Groups, gathers and scales as linalg -----------===//

#include "Transforms/Generate.h"
#include "Transforms/Tile/Frame.h"
#include "gemm/IR/Utils.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERINPUTOPS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static Value extractIf(KernelBuilder &b, Value condition, Value tensor,
                       ValueRange at) {
  Type type = getElementTypeOrSelf(tensor);
  auto branch = scf::IfOp::create(b, type, condition, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, Value(tensor::ExtractOp::create(b, tensor, at)));
  b.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(
      b, Value(arith::ConstantOp::create(b, b.getZeroAttr(type))));
  return branch.getResult(0);
}

/// Builds a tensor with the group of each of `rows` rows: the first group whose
/// end offset exceeds the row, or the number of groups if there is none.
static Value findGroups(KernelBuilder &host, Value offsets, Value rows) {
  Value count = host.dim(offsets, 0);
  auto type =
      RankedTensorType::get({ShapedType::kDynamic}, host.getIndexType());
  return generate(
      host, type, rows, [&](KernelBuilder &b, SmallVector<Value> at) {
        Value zero = b.index(0), one = b.index(1);
        auto search = scf::ForOp::create(b, zero, count, one, count);
        OpBuilder::InsertionGuard guard(b);
        b.setInsertionPointToEnd(search.getBody());
        Int group = b(search.getInductionVar());
        Value found = search.getRegionIterArg(0),
              end = tensor::ExtractOp::create(b, offsets, Value(group));
        Int isBefore = b(arith::CmpIOp::create(
            b, arith::CmpIPredicate::slt, b(at[0]).to(b.getI32Type()), end));
        scf::YieldOp::create(b,
                             Value(isBefore.select(group.min(found), found)));
        return search.getResult(0);
      });
}

static Value lower(KernelBuilder &host, ByGroupOp op) {
  SmallVector<Value> sizes = host.dims(op.getSource());
  Value experts = sizes[0], count = host.dim(op.getOffsets(), 0);
  sizes[0] = op.getRows() ? Value(op.getRows())
                          : host.index(op.getType().getDimSize(0));
  if (op.getExperts())
    host.require(host.dim(op.getExperts(), 0) == count,
                 "there must be as many expert ids as offsets");
  Value groups = findGroups(host, op.getOffsets(), sizes[0]);
  return generate(
      host, op.getType(), sizes, [&](KernelBuilder &b, SmallVector<Value> at) {
        at[0] = tensor::ExtractOp::create(b, groups, at[0]);
        Int live = b(at[0]) < count;
        // The range check below is unsigned, so it also rejects negative expert
        // ids.
        if (op.getExperts())
          at[0] = b(extractIf(b, live, op.getExperts(), at[0]))
                      .to(b.getIndexType());
        return extractIf(b, (b(at[0]) < experts) & live, op.getSource(), at);
      });
}

static Value lower(KernelBuilder &host, SplitGroupsOp op) {
  SmallVector<Value> sizes = host.dims(op.getSource());
  Value groups = findGroups(host, op.getOffsets(), sizes[0]);
  sizes.insert(sizes.begin(), host.dim(op.getOffsets(), 0));
  return generate(host, op.getType(), sizes,
                  [&](KernelBuilder &b, SmallVector<Value> at) {
                    Int group = b(tensor::ExtractOp::create(b, groups, at[1]));
                    return extractIf(b, group == at[0], op.getSource(),
                                     ArrayRef(at).drop_front());
                  });
}

static Value lower(KernelBuilder &host, GatherOp op) {
  Value count = host.dim(op.getSource(), 0);
  return generate(host, cast<RankedTensorType>(op.getType()),
                  {host.dim(op.getRows(), 0), host.dim(op.getSource(), 1)},
                  [&](KernelBuilder &b, SmallVector<Value> at) {
                    at[0] = b(tensor::ExtractOp::create(b, op.getRows(), at[0]))
                                .to(b.getIndexType());
                    return extractIf(b, b(at[0]) < count, op.getSource(), at);
                  });
}

static Value lower(KernelBuilder &host, PutOp op) {
  Value result = allocateLike(host, op.getDest());
  SplatElementsAttr splat;
  markAsHelper(
      matchPattern(op.getDest(), m_Constant(&splat))
          ? linalg::FillOp::create(
                host,
                buildNumber(host, splat.getElementType(),
                            splat.getSplatValue<Attribute>()),
                result)
                .getOperation()
          : linalg::CopyOp::create(host, getBuffer(host, op.getDest()), result),
      "writes the old contents of a scatter's result");

  SmallVector<Value> sizes = host.dims(result);
  for (size_t i = 1; i < sizes.size(); ++i)
    host.require(host.dim(op.getSource(), static_cast<int64_t>(i)) == sizes[i],
                 "the operands' sizes disagree");
  AffineMap all = host.getMultiDimIdentityMap(sizes.size());
  auto store = linalg::GenericOp::create(
      host,
      ValueRange{getBuffer(host, op.getSource()),
                 getBuffer(host, op.getRows())},
      ValueRange(), ArrayRef{all, all.getMajorSubMap(1)},
      SmallVector<utils::IteratorType>(sizes.size(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange arguments) {
        KernelBuilder b(loc, inner);
        SmallVector<Value> at{arguments[1]};
        for (size_t i = 1; i < sizes.size(); ++i)
          at.push_back(linalg::IndexOp::create(b, i));
        b.when(b(at[0]) < sizes[0],
               [&] { memref::StoreOp::create(b, arguments[0], result, at); });
        linalg::YieldOp::create(b);
      });
  markAsHelper(store, "stores the updates of a scatter");
  return host.createOrFold<tensor::CastOp>(op.getType(),
                                           wrapInTensor(host, result));
}

static Value lower(KernelBuilder &host, ScaleOp op) {
  SmallVector<Value> sizes = host.dims(op.getSource());
  for (auto [size, block, blocks] :
       llvm::zip(sizes, op.getBlock(), host.dims(op.getScales())))
    host.require(host(size).ceilDiv(block) == blocks,
                 "the scales do not have the size of their operand");
  return generate(
      host, op.getType(), sizes,
      [&](KernelBuilder &b, SmallVector<Value> at) -> Value {
        Value value = arith::ExtFOp::create(
            b, b.getF32Type(),
            Value(tensor::ExtractOp::create(b, op.getSource(), at)));
        for (auto [index, block] : llvm::zip(at, op.getBlock()))
          index = b(index) / block;
        Value scale = tensor::ExtractOp::create(b, op.getScales(), at);
        if (scale.getType() != value.getType())
          scale = math::AbsFOp::create(
              b, Value(arith::ExtFOp::create(b, value.getType(), scale)));
        value = arith::MulFOp::create(b, value, scale);
        Type type = op.getType().getElementType();
        return type.isF32() ? value : arith::TruncFOp::create(b, type, value);
      });
}

static Value lower(KernelBuilder &host, UnpackOp op) {
  SmallVector<Value> sizes = host.dims(op.getSource());
  return generate(
      host, op.getType(), sizes,
      [&](KernelBuilder &b, SmallVector<Value> at) -> Value {
        Int nibble = b(at.back());
        if (op.getInterleaved()) {
          // Find where the interleaved layout of gemm.unpack stores this
          // element.
          Int word = nibble % 8 / 2, inWord = nibble % 32 / 8;
          inWord = inWord + nibble % 2 * 4;
          word = word + nibble / 32 * 4;
          nibble = word * 8 + inWord;
        }
        Int shift = (nibble % 2 * 4).to(b.getI8Type());
        at.back() = nibble / 2;
        Value bits = arith::TruncIOp::create(
            b, b.getI4Type(),
            Value(b(tensor::ExtractOp::create(b, op.getSource(), at)) >>
                  shift));
        return b.createOrFold<arith::BitcastOp>(op.getType().getElementType(),
                                                bits);
      });
}

namespace {
struct LowerInputOps : gemm::impl::GemmLowerInputOpsBase<LowerInputOps> {
  void runOnOperation() override {
    for (Operation *op : collect<Operation *>(getOperation())) {
      llvm::TypeSwitch<Operation *>(op)
          .Case<ByGroupOp, SplitGroupsOp, GatherOp, PutOp, ScaleOp, UnpackOp>(
              [](auto input) {
                if (!isa<TensorType>(input.getType()))
                  return;
                KernelBuilder b(input);
                input.replaceAllUsesWith(lower(b, input));
                input.erase();
              });
    }
  }
};
} // namespace

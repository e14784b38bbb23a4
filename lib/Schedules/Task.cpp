//===- Task.cpp - A contraction, and what its kernel will fuse ------------===//

#include "Parameters.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/Schedules/Schedules.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

/// Up to this m or n, a repacked operand would be used too little to pay.
constexpr int64_t kCpAsyncSize = 256;
/// The products that split_operands makes of each.
constexpr int64_t kSplitProducts = 6;
constexpr int64_t kAssumedSize = 8192, kAssumedGroups = 16;

/// Whether `loader` is known to reach `operand`, with `inner` as its last loop.
static bool reaches(Loader loader, const Contraction &c, const Indexed &operand,
                    int inner) {
  MemRefType buffer = getBufferType(operand.value);
  // A view in another order no longer shows that the buffer is dense.
  if (ArrayRef<int> loops = operand.loops;
      loops.size() > 2 && !llvm::equal(loops.drop_back(2), c.batch)) {
    auto [strides, offset] = buffer.getStridesAndOffset();
    buffer = MemRefType::Builder(buffer).setLayout(
        StridedLayoutAttr::get(loader.getContext(), offset, strides));
  }
  return operand.loops.back() == inner &&
         passes(loader.getContext(), [&](EmitError error) {
           return loader.checkLoad(buffer, error);
         });
}

static bool prefersCpAsync(const Contraction &c, Sizes<Count> sizes) {
  auto reachesBoth = [&](Loader loader) {
    return reaches(loader, c, c.a, c.transposeA ? c.m : c.k) &&
           reaches(loader, c, c.b, c.transposeB ? c.k : c.n);
  };
  MLIRContext *context = c.op->getContext();
  return sizes.m.min(sizes.n).value <= kCpAsyncSize && !c.isAVirtual &&
         !c.groups && !c.decoding &&
         (getElementBytes(c.a.getType()) == 2 ||
          (!c.transposeA && c.transposeB)) &&
         !reachesBoth(TmaAttr::get(context)) &&
         reachesBoth(CpAsyncAttr::get(context));
}

static bool isZeroSplat(Value value) {
  return matchPattern(value, m_Zero()) || matchPattern(value, m_AnyZeroFloat());
}

/// Follows the elementwise ops that will probably be fused.
static void foreseeEpilogue(Task &task) {
  auto getResult = [](linalg::LinalgOp op) {
    Value result = op->getNumResults() ? op->getResult(0) : op.getDpsInits()[0];
    if (result.hasOneUse() && isa<tensor::ExpandShapeOp>(*result.user_begin()))
      return Value(result.user_begin()->getResult(0));
    return result;
  };
  auto isMatrix = [](Value value) {
    auto type = dyn_cast<ShapedType>(value.getType());
    return type && type.getRank() > 1 && !isZeroSplat(value) &&
           !isa_and_present<linalg::FillOp, linalg::BroadcastOp, ByGroupOp>(
               value.getDefiningOp());
  };
  linalg::LinalgOp last = task.c.op;
  Value initial = last.getDpsInits()[0];
  bool reads = isMatrix(initial) &&
               !isa_and_present<linalg::FillOp>(last->getPrevNode());
  while (true) {
    auto later = llvm::filter_to_vector(
        getResult(last).getUsers(), [&](Operation *user) {
          return user->getBlock() == last->getBlock() &&
                 last->isBeforeInBlock(user) && isa<linalg::LinalgOp>(user) &&
                 !isContraction(user);
        });
    if (later.empty())
      break;
    Value before = getResult(last);
    last = cast<linalg::LinalgOp>(later.back());
    task.isLean &= later.size() == 1 && last.getNumDpsInits() == 1 &&
                   last.getNumReductionLoops() == 0 &&
                   llvm::none_of(before.getUsers(), [](Operation *user) {
                     return user->hasTrait<OpTrait::ReturnLike>();
                   });
    if (last.getNumDpsInits() != 1 || last.getNumReductionLoops() != 0) {
      last = task.c.op;
      break;
    }
    task.common.epilogueOps += countArithmetic(last);
    reads |= task.products == 1 &&
             llvm::any_of(last.getDpsInputs(), [&](Value input) {
               return input != before && isMatrix(input);
             });
  }
  task.isLean &= !reads;
  task.common.epilogueOps /= task.products;
  task.common.resultBytes =
      getElementBytes(cast<ShapedType>(getResult(last).getType())) *
      (1 + reads) / task.products;
}

FailureOr<Task> Task::analyse(ArrayRef<Operation *> group) {
  FailureOr<Contraction> matched = Contraction::match(group.front());
  if (failed(matched))
    return failure();
  Task task{*matched, static_cast<int64_t>(group.size())};
  const Contraction &c = task.c;
  task.allowsTf32 = isAsked(c.op, kTf32AttrName);
  auto patches = c.a.value.getDefiningOp<PatchesOp>();
  auto needsThreadLoads = [&](bool splits) {
    auto isTooDeep = [&](const Source &operand) {
      return operand.loops.size() + splits > kMaxTMATensorDimension;
    };
    return isTooDeep(c.b) ||
           (c.isAVirtual ? !patches || !findIm2colObstacle(patches).empty()
                         : isTooDeep(c.a));
  };
  // wgmma keeps every NaN only in operands that TMA has rounded to tf32.
  bool needsTma =
      getChip(c.op).isHopper() && c.a.getType().getElementType().isF32();
  task.splits =
      needsSplitting(c) &&
      (!task.allowsTf32 || (needsTma && needsThreadLoads(false)) ||
       c.a.getType().getElementType() != c.b.getType().getElementType());
  task.common.operandBytes = task.splits ? 2 : getElementBytes(c.a.getType());
  // Other operands are transposed when they are repacked.
  task.common.isAKMajor = !c.transposeA || task.common.operandBytes != 2;
  task.common.isBKMajor = c.transposeB || task.common.operandBytes != 2;

  SmallVector<int64_t> sizes(c.sizes);
  if (auto given =
          c.op->getAttrOfType<DenseI64ArrayAttr>(kCandidateSizesAttrName))
    for (auto [size, known] : llvm::zip(sizes, given.asArrayRef()))
      size = ShapedType::isDynamic(size) ? known : size;
  auto getSize = [&](ArrayRef<int> loops) {
    Count size = 1;
    for (int loop : loops)
      size = size * (ShapedType::isDynamic(sizes[loop])
                         ? kAssumedSize
                         : std::max<int64_t>(sizes[loop], 1));
    return size.min(kMaxDimension);
  };
  task.sizes = {getSize(c.batch), getSize(c.m), getSize(c.n) * task.products,
                getSize(c.k) * getSize(c.outerK) *
                    (task.splits ? kSplitProducts : 1)};
  if (c.groups) {
    Count &rows = c.groups->alongK ? task.sizes.k : task.sizes.m;
    int64_t groups =
        cast<ShapedType>(c.groups->offsets.getType()).getDimSize(0);
    task.sizes.batch =
        rows.min(ShapedType::isDynamic(groups) ? kAssumedGroups : groups)
            .max(1);
    rows = rows.ceilDiv(task.sizes.batch);
    task.common.hasUnevenRows = !c.groups->alongK;
  }
  task.gathers = needsThreadLoads(task.splits);
  task.common.isPromoted = task.splits || c.factor || c.a.scales ||
                           c.b.scales ||
                           (task.common.operandBytes == 1 &&
                            isFloat8(c.a.getType().getElementType()) &&
                            !isAsked(c.op, kFastAccumulationAttrName));
  if (c.decoding)
    task.common.codeBits = 8 / c.decoding->codes.getBlock(c.k);
  if (!task.splits && isFloat8(c.a.getType().getElementType()) &&
      failed(requireHopper(c.op, "a path for fp8")))
    return failure();
  task.usesCpAsync = !task.splits && !needsTma && prefersCpAsync(c, task.sizes);
  foreseeEpilogue(task);
  return task;
}

//===- Limits.cpp - Types that the compiler refuses outright --------------===//
//
// MLIR's verifiers and LLVM's back end crash or run out of memory on absurdly
// large types, so such types are refused before either runs.
//
//===----------------------------------------------------------------------===//

#include "gemm/Support/Source.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

/// The most elements in a vector, an LLVM array or a group of mbarriers.
constexpr int64_t kMaxValueElements = 1 << 16;
/// The most elements in a buffer or a tensor. No GPU can address more.
constexpr int64_t kMaxBufferElements = int64_t(1) << 48;

static bool exceeds(ArrayRef<int64_t> shape, int64_t limit) {
  int64_t count = 1;
  for (int64_t size : shape)
    if (size > 0 && (llvm::MulOverflow(count, size, count) || count > limit))
      return true;
  return false;
}

/// What is wrong with `type` itself, or an empty string.
static StringRef findProblem(Type type) {
  constexpr StringLiteral kTooLarge = "a value has at most 65536 elements";
  auto unless = [](bool isFine, StringRef problem) {
    return isFine ? "" : problem;
  };
  return llvm::TypeSwitch<Type, StringRef>(type)
      .Case([&](IntegerType integer) {
        return unless(integer.getWidth() >= 1 && integer.getWidth() <= 128,
                      "an integer has 1 to 128 bits");
      })
      .Case([&](FloatType real) {
        return unless(real.getWidth() <= 64, "a float has at most 64 bits");
      })
      .Case([&](VectorType vector) {
        return unless(!exceeds(vector.getShape(), kMaxValueElements),
                      kTooLarge);
      })
      .Case([&](LLVM::LLVMArrayType array) {
        return unless(array.getNumElements() <= kMaxValueElements, kTooLarge);
      })
      .Case<MemRefType, RankedTensorType>([&](auto shaped) {
        return unless(!exceeds(shaped.getShape(), kMaxBufferElements),
                      "a buffer has at most 2^48 elements");
      })
      .Case([&](nvgpu::MBarrierGroupType group) {
        return unless(group.getNumBarriers() <= kMaxValueElements, kTooLarge);
      })
      .Case([&](nvgpu::TensorMapDescriptorType map) {
        return unless(map.getTensor().getElementType().isIntOrFloat(),
                      "a tensor map holds integers or floats");
      })
      .Default(StringRef());
}

static LogicalResult checkOp(Operation *op, AttrTypeWalker &walker,
                             const std::pair<Type, StringRef> &found) {
  SmallVector<Type> types(op->getResultTypes());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(types, block.getArgumentTypes());
  if (auto stack = dyn_cast<LLVM::AllocaOp>(op))
    types.push_back(stack.getElemType());
  for (Type type : types)
    if (walker.walk(type).wasInterrupted())
      return emitError(op->getLoc())
             << "unsupported type " << found.first << ": " << found.second;

  // The verifiers of these ops truncate a position to 32 bits, and so would
  // accept a huge one.
  if (isa<LLVM::InsertValueOp, LLVM::ExtractValueOp>(op))
    if (auto position = op->getAttrOfType<DenseI64ArrayAttr>("position");
        position && exceeds(position.asArrayRef(), INT32_MAX))
      return op->emitOpError("position is out of bounds");
  return success();
}

LogicalResult gemm::checkLimits(Operation *root) {
  std::pair<Type, StringRef> found;
  AttrTypeWalker walker;
  walker.addWalk([&](Type type) {
    found = {type, findProblem(type)};
    return found.second.empty() ? WalkResult::advance()
                                : WalkResult::interrupt();
  });
  return failure(root->walk<WalkOrder::PreOrder>([&](Operation *op) {
                       return WalkResult(checkOp(op, walker, found));
                     })
                     .wasInterrupted());
}

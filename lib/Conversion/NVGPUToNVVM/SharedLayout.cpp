//===- SharedLayout.cpp - The shared memory of a user's kernel ------------===//

#include "Adoption.h"
#include "Conversion/ToLLVM.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

/// The alignment that TMA needs. A buffer of more than this many bytes may be
/// swizzled, and is aligned to the swizzle's period instead.
constexpr int64_t kSmallAlignment = 128;

namespace {
class SharedLayout {
public:
  /// Returns the offset of the allocation identified by `key`, reserving `size`
  /// bytes when the key is first seen.
  int64_t place(const void *key, int64_t size, int64_t alignment) {
    auto [entry, isNew] =
        offsets.try_emplace(key, llvm::alignTo(bytes, alignment));
    if (isNew)
      bytes = entry->second + size;
    return entry->second;
  }

  int64_t place(const void *key, MemRefType type) {
    int64_t size =
        type.getNumElements() *
        static_cast<int64_t>(DataLayout().getTypeSize(type.getElementType()));
    return place(key, size,
                 size > kSmallAlignment ? TileLayout::kAlignment
                                        : kSmallAlignment);
  }

  int64_t bytes = 0;

private:
  DenseMap<const void *, int64_t> offsets;
};
} // namespace

static void setOffset(Operation *op, int64_t offset) {
  op->setAttr(kSharedOffsetAttrName, Builder(op).getI64IntegerAttr(offset));
}

static void replaceWithPlace(Value buffer, int64_t offset, KernelBuilder b) {
  auto type = cast<MemRefType>(buffer.getType());
  Value place = memref::AllocOp::create(
      b, type.hasStaticShape()
             ? type
             : MemRefType(MemRefType::Builder(type).setShape(0)));
  setOffset(place.getDefiningOp(), offset);
  buffer.replaceAllUsesWith(Value(b.createOrFold<memref::CastOp>(type, place)));
}

/// Replaces the workgroup and private attributions of `kernel` with allocas.
static void spellOutAttributions(gpu::GPUFuncOp kernel) {
  Block &entry = kernel.getBody().front();
  KernelBuilder b(&entry.front());
  for (BlockArgument buffer :
       entry.getArguments().drop_front(kernel.getNumArguments()))
    buffer.replaceAllUsesWith(
        memref::AllocaOp::create(b, cast<MemRefType>(buffer.getType())));
  entry.eraseArguments(kernel.getNumArguments(),
                       entry.getNumArguments() - kernel.getNumArguments());
}

FailureOr<int64_t> gemm::layOutUserMemory(gpu::GPUFuncOp kernel,
                                          Operation *symbols) {
  spellOutAttributions(kernel);
  SharedLayout layout;
  // Ops to erase at the end. Static buffers lose their uses in this loop, so an
  // op that still has uses afterwards refers to dynamic shared memory.
  SmallVector<Operation *> replaced;
  for (Operation *op : collect<Operation *>(kernel)) {
    if (isa<memref::DeallocOp>(op) &&
        isInSharedMemory(op->getOperand(0).getType())) {
      op->erase();
      continue;
    }
    if (!isa<memref::GetGlobalOp, memref::AllocOp, memref::AllocaOp,
             gpu::DynamicSharedMemoryOp>(op) ||
        !isInSharedMemory(op->getResultTypes()[0]))
      continue;
    auto type = cast<MemRefType>(op->getResultTypes()[0]);
    if (isa<gpu::DynamicSharedMemoryOp>(op) ||
        (type.hasStaticShape() && type.getNumElements() == 0)) {
      replaced.push_back(op);
      continue;
    }
    if (!type.hasStaticShape() || !type.getLayout().isIdentity())
      return op->emitOpError(
          "needs a static shape and the identity layout in shared memory");
    auto global = dyn_cast<memref::GetGlobalOp>(op);
    Operation *key =
        global ? SymbolTable::lookupSymbolIn(symbols, global.getName()) : op;
    replaceWithPlace(op->getResult(0), layout.place(key, type),
                     KernelBuilder(op));
    replaced.push_back(op);
  }
  for (nvgpu::MBarrierCreateOp op : collect<nvgpu::MBarrierCreateOp>(kernel))
    setOffset(op, layout.place(op, getAllocatedBytes(op), kBarrierBytes));

  for (Operation *op : replaced) {
    if (!op->use_empty())
      replaceWithPlace(op->getResult(0),
                       layout.place(nullptr, 0, TileLayout::kAlignment),
                       KernelBuilder(op));
    op->erase();
  }
  const Chip &chip = getChip(symbols);
  if (layout.bytes > chip.sharedBytes)
    return emitError(kernel.getLoc())
           << "the kernel needs " << layout.bytes
           << " bytes of shared memory, but " << chip.name << " has "
           << chip.sharedBytes;
  return layout.bytes;
}

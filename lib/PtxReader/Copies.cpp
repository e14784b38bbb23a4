//===- Copies.cpp - Asynchronous copies and prefetches --------------------===//

#include "Instruction.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::ptx;

namespace {
/// The operand `[map, {x, y}]` of a tensor copy.
struct TensorPlace {
  TensorPlace(Instruction &in, const Operand &operand)
      : map(in.readPointer(operand, Space::Generic)),
        coordinates(in.readAll(ArrayRef(operand.items).drop_front(), 32)) {
    if (in.takeNumber("", "d") != coordinates.size())
      in.refuse();
  }

  Value map;
  SmallVector<Value> coordinates;
};
} // namespace

static void readTensorLoad(Instruction &in) {
  Space space = in.takeSharedSpace();
  in.take("global");
  in.take("tile");
  Value destination = in.readPointer(in[0], space);
  TensorPlace source(in, in[1]);
  Value barrier = in.readPointer(in[2], Space::Shared);
  size_t next = 3;
  bool isIm2col = in.take("im2col");
  SmallVector<Value> offsets;
  if (isIm2col)
    offsets = in.readAll(Instruction::getItems(in[next++]), 16);
  Value mask =
      in.take("multicast::cluster") ? in.read(in[next++], 16) : nullptr;
  Value hint = in.take("L2::cache_hint") ? in.read(in[next], 64) : nullptr;
  NVVM::CTAGroupKind group = in.takeGroup();
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      in.b, destination, source.map, source.coordinates, barrier, offsets, mask,
      hint, isIm2col ? NVVM::TMALoadMode::IM2COL : NVVM::TMALoadMode::TILE,
      /*isCTAOnly=*/space == Space::Shared,
      group == NVVM::CTAGroupKind::CTA_2
          ? in.b.getAttr<NVVM::CTAGroupKindAttr>(group)
          : nullptr,
      /*predicate=*/nullptr);
}

static void readTensorStore(Instruction &in) {
  in.take("global");
  in.take("tile");
  TensorPlace destination(in, in[0]);
  Value source = in.readPointer(in[1], in.takeSharedSpace());
  Value hint = in.take("L2::cache_hint") ? in.read(in[2], 64) : nullptr;
  NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
      in.b, destination.map, source, destination.coordinates, hint,
      in.take("im2col_no_offs") ? NVVM::TMAStoreMode::IM2COL
                                : NVVM::TMAStoreMode::TILE,
      /*predicate=*/nullptr);
}

static void readThreadCopy(Instruction &in) {
  NVVM::LoadCacheModifierKind cache =
      in.require(in.takeEnum<NVVM::LoadCacheModifierKind>());
  Value destination = in.readPointer(in[0], in.takeSharedSpace());
  in.take("global");
  Value source = in.readPointer(in[1], Space::Global);
  size_t operands = in.countOperands();
  if (in.take("L2::cache_hint"))
    in[--operands];
  uint64_t bytes = in.getImmediate(in[2]);
  // A fourth operand is the bytes to read, or else whether to read none.
  Value read;
  if (operands > 3)
    read = in.isPredicate(in[3])
               ? in.select(in.read(in[3], 1), in.constant(32, 0),
                           in.constant(32, bytes))
               : in.read(in[3], 32);
  NVVM::CpAsyncOp::create(in.b, destination, source, bytes, cache, read);
}

/// A prefetch changes no result, so it becomes nothing.
static void skipPrefetch(Instruction &in) {
  while (in.takeIf([](StringRef) { return true; }))
    ;
  in[in.countOperands() - 1];
}

bool ptx::readCopy(Instruction &in) {
  if (in.is("cp.async.bulk.tensor")) {
    if (in.take("mbarrier::complete_tx::bytes"))
      readTensorLoad(in);
    else if (in.take("bulk_group"))
      readTensorStore(in);
    else
      in.refuse();
  } else if (in.is("cp.async.bulk.commit_group")) {
    NVVM::CpAsyncBulkCommitGroupOp::create(in.b);
  } else if (in.is("cp.async.bulk.wait_group")) {
    NVVM::CpAsyncBulkWaitGroupOp::create(in.b, in.getImmediate(in[0]),
                                         in.take("read") ? in.b.getUnitAttr()
                                                         : nullptr);
  } else if (in.is("cp.async.bulk.prefetch") || in.is("prefetch")) {
    skipPrefetch(in);
  } else if (in.is("cp.async.commit_group")) {
    NVVM::CpAsyncCommitGroupOp::create(in.b);
  } else if (in.is("cp.async.wait_group")) {
    NVVM::CpAsyncWaitGroupOp::create(in.b, in.getImmediate(in[0]));
  } else if (in.is("cp.async.mbarrier.arrive")) {
    in.take("b64");
    Value barrier = in.readPointer(in[0], in.takeSharedSpace());
    NVVM::CpAsyncMBarrierArriveOp::create(in.b, barrier, in.take("noinc"));
  } else if (in.is("cp.async")) {
    readThreadCopy(in);
  } else {
    return false;
  }
  return true;
}

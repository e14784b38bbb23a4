//===- Tcgen05.cpp - The instructions of tensor memory --------------------===//

#include "Instruction.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::ptx;

static Value readVector(Instruction &in, const Operand &list) {
  SmallVector<Value> words = in.readAll(Instruction::getItems(list), 32);
  if (words.empty())
    in.refuse();
  if (words.size() == 1)
    return words.front();
  Value vector = LLVM::PoisonOp::create(
      in.b,
      VectorType::get(static_cast<int64_t>(words.size()), in.b.getI32Type()));
  for (auto [i, word] : llvm::enumerate(words))
    vector =
        LLVM::InsertElementOp::create(in.b, vector, word, in.constant(32, i));
  return vector;
}

static void readTransfer(Instruction &in, bool stores) {
  using Shape = NVVM::Tcgen05LdStShape;
  Shape shape = in.require(in.takeIf([](StringRef part) {
    return NVVM::symbolizeTcgen05LdStShape(("shape_" + part).str());
  }));
  bool hasHalves = shape == Shape::SHAPE_16X32BX2;
  const Operand &list = in[stores ? 1 + hasHalves : 0];
  ArrayRef<Operand> registers = Instruction::getItems(list);
  size_t perRepeat = shape == Shape::SHAPE_16X256B   ? 4
                     : shape == Shape::SHAPE_16X128B ? 2
                                                     : 1;
  if (registers.empty() ||
      in.require(in.takeNumber("x")) * perRepeat != registers.size())
    in.refuse();
  Value address = in.readPointer(in[!stores], Space::Tensor);
  Value offset = hasHalves ? in.read(in[stores ? 1 : 2], 64) : nullptr;
  if (stores) {
    NVVM::Tcgen05StOp::create(in.b, /*unpack=*/false, shape, address,
                              readVector(in, list), offset);
    return;
  }
  Type type = in.b.getI32Type();
  if (registers.size() > 1)
    type = VectorType::get(static_cast<int64_t>(registers.size()), type);
  Value words = NVVM::Tcgen05LdOp::create(in.b, type, /*pack=*/false, shape,
                                          address, offset);
  for (auto [i, result] : llvm::enumerate(registers))
    in.write(result, registers.size() > 1 ? LLVM::ExtractElementOp::create(
                                                in.b, words, in.constant(32, i))
                                          : words);
}

static void readTensorMma(Instruction &in, NVVM::CTAGroupKind group) {
  constexpr auto kDiscard = NVVM::Tcgen05MMACollectorOp::DISCARD;
  StringRef kind = in.require(in.takeIf([](StringRef part) {
    return part.consume_front("kind::") ? std::optional(part) : std::nullopt;
  }));
  in.take("collector::a::discard");
  Value sums = in.readPointer(in[0], Space::Tensor);
  SmallVector<Value> matrices = in.readAll({in[1], in[2]}, 64);
  Value descriptor = in.read(in[3], 32);
  if (!in.take("block_scale")) {
    bool hasMask = in[4].kind == Operand::Kind::List;
    Value mask = hasMask ? readVector(in, in[4]) : nullptr;
    NVVM::Tcgen05MMAOp::create(
        in.b, in.require(NVVM::symbolizeTcgen05MMAKind(kind)), group, kDiscard,
        /*aShift=*/false, sums, matrices[0], matrices[1], descriptor,
        in.read(in[4 + hasMask], 1), /*scaleInputD=*/nullptr, mask);
    return;
  }
  Value aScales = in.readPointer(in[4], Space::Tensor),
        bScales = in.readPointer(in[5], Space::Tensor);
  in.take("block32");
  NVVM::Tcgen05MMABlockScaleOp::create(
      in.b, in.require(NVVM::symbolizeMMABlockScaleKind(kind)), group,
      in.take("block16") ? NVVM::Tcgen05MMABlockScale::BLOCK16
                         : NVVM::Tcgen05MMABlockScale::BLOCK32,
      kDiscard, sums, matrices[0], matrices[1], descriptor, in.read(in[6], 1),
      aScales, bScales);
}

static void readCommit(Instruction &in, NVVM::CTAGroupKind group) {
  in.take("mbarrier::arrive::one");
  in.takeSharedSpace();
  Value barrier = in.readPointer(in[0], Space::Shared);
  Value mask = in.take("multicast::cluster") ? in.read(in[1], 16) : nullptr;
  NVVM::Tcgen05CommitOp::create(in.b, barrier, mask, group);
}

bool ptx::readTcgen05Op(Instruction &in) {
  using namespace NVVM;
  if (!in.is("tcgen05"))
    return false;
  CTAGroupKind group = in.takeGroup();
  in.take("sync");
  in.take("aligned");
  in.takeAny({"b32", "b64"});
  if (in.is("alloc")) {
    Value place = in.readPointer(in[0], in.takeSharedSpace());
    Tcgen05AllocOp::create(in.b, place, in.read(in[1], 32), group);
  } else if (in.is("dealloc")) {
    Value start = in.toPointer(in.read(in[0], 32), Space::Tensor);
    Tcgen05DeallocOp::create(in.b, start, in.read(in[1], 32), group);
  } else if (in.is("relinquish_alloc_permit")) {
    Tcgen05RelinquishAllocPermitOp::create(in.b, group);
  } else if (in.is("ld")) {
    readTransfer(in, /*stores=*/false);
  } else if (in.is("st")) {
    readTransfer(in, /*stores=*/true);
  } else if (in.is("wait::ld")) {
    Tcgen05WaitOp::create(in.b, Tcgen05WaitKind::LOAD);
  } else if (in.is("wait::st")) {
    Tcgen05WaitOp::create(in.b, Tcgen05WaitKind::STORE);
  } else if (in.is("fence::before_thread_sync")) {
    Tcgen05FenceOp::create(in.b, Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  } else if (in.is("fence::after_thread_sync")) {
    Tcgen05FenceOp::create(in.b, Tcgen05FenceKind::AFTER_THREAD_SYNC);
  } else if (in.is("mma")) {
    readTensorMma(in, group);
  } else if (in.is("commit")) {
    readCommit(in, group);
  } else if (in.is("cp") && in.take("32x128b") && in.take("warpx4")) {
    Value start = in.readPointer(in[0], Space::Tensor);
    Tcgen05CpOp::create(in.b, Tcgen05CpShape::SHAPE_32x128b, group,
                        Tcgen05CpMulticast::WARPX4, nullptr, start,
                        in.read(in[1], 64));
  } else {
    in.refuse();
  }
  return true;
}

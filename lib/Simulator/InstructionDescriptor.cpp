//===- InstructionDescriptor.cpp - What a tcgen05.mma computes ------------===//

#include "InstructionDescriptor.h"

using namespace mlir;
using namespace mlir::gemm::sim;

static std::optional<Element> findOperandType(MmaKind kind, uint32_t code) {
  auto choose = [&](Element zero, Element one) {
    return code < 2 ? std::optional(code ? one : zero) : std::nullopt;
  };
  switch (kind) {
  case MmaKind::F16:
    return choose(Element::F16, Element::BF16);
  case MmaKind::TF32:
    return code == 2 ? std::optional(Element::TF32) : std::nullopt;
  case MmaKind::F8:
  case MmaKind::MxF8:
    return choose(Element::E4M3, Element::E5M2);
  case MmaKind::I8:
    return choose(Element::U8, Element::S8);
  case MmaKind::MxF4:
  case MmaKind::NvF4:
    return code == 1 ? std::optional(Element::E2M1) : std::nullopt;
  }
  llvm_unreachable("unknown kind");
}

static bool hasValidShape(const InstructionDescriptor &mma, MmaKind kind,
                          uint32_t blocks) {
  bool hasWideSteps =
      kind == MmaKind::I8 || (getBits(mma.b.type) == 8 && !mma.b.kMajor);
  uint32_t step = blocks * (hasWideSteps ? 16 : 8);
  return (mma.m == 128 * blocks ||
          (mma.m == 64 * blocks && kind < MmaKind::MxF8)) &&
         mma.n > 0 && mma.n <= 256 && mma.n % step == 0;
}

InstructionDescriptor InstructionDescriptor::decode(Origin origin,
                                                    uint32_t bits, MmaKind kind,
                                                    uint32_t blocks,
                                                    uint32_t scales) {
  auto require = [&](bool holds, const Twine &problem) {
    if (!holds)
      throw Fault(
          origin, "invalid descriptor",
          llvm::formatv("has the instruction descriptor {0:x8}, ", bits) +
              problem);
  };
  auto field = [&](unsigned first, unsigned count) {
    return bits >> first & ((1U << count) - 1);
  };
  constexpr uint32_t kPlainFields = 0x1f7f9fb0, kScaleFields = 0x60800000;
  require(!(bits & ~(kPlainFields | (scales ? kScaleFields : 0))),
          "with bits that are reserved or that the simulator does not model");
  std::optional<Element> a = findOperandType(kind, field(7, 3)),
                         b = findOperandType(kind, field(10, 3));
  require(canMultiply(a, b) &&
              (scales || field(4, 2) == (isInteger(*a) ? 2 : 1)),
          "with types that its kind lacks or the simulator does not model");

  InstructionDescriptor mma{{*a, !field(15, 1), field(29, 2)},
                            {*b, !field(16, 1), scales ? field(4, 2) : 0},
                            /*m=*/16 * field(24, 5),
                            /*n=*/8 * field(17, 6),
                            /*scalesArePowersOfTwo=*/field(23, 1) != 0};
  require(hasValidShape(mma, kind, blocks),
          llvm::formatv("but {0} block(s) cannot multiply {1}x{2} in this kind",
                        blocks, mma.m, mma.n));
  for (const Operand &operand : {mma.a, mma.b}) {
    require(operand.kMajor || getBits(operand.type) % 8 == 0,
            "but 4-bit operands must be K-major");
    require(!scales || operand.firstScale % scales == 0,
            "with scales that start at a misaligned byte");
  }
  require(!scales || mma.scalesArePowersOfTwo || scales == 4,
          "but blocks of 32 need ue8m0 scales");
  return mma;
}

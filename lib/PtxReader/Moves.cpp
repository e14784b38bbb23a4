//===- Moves.cpp - Moves, loads, stores and exchanges in a warp -----------===//

#include "Instruction.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::ptx;

/// Joins the items of `list` into one integer, the first in the lowest bits.
static Value pack(Instruction &in, const Operand &list, unsigned bits) {
  ArrayRef<Operand> items = Instruction::getItems(list);
  if (items.empty() || bits % items.size() != 0)
    in.refuse();
  unsigned each = bits / items.size();
  Value whole = in.resize(in.read(items.front(), each), bits);
  for (unsigned i = 1; i < items.size(); ++i) {
    Value part = in.resize(in.read(items[i], each), bits);
    part =
        LLVM::ShlOp::create(in.b, part, in.constant(bits, uint64_t(i) * each));
    whole = LLVM::OrOp::create(in.b, whole, part);
  }
  return whole;
}

static void unpack(Instruction &in, const Operand &list, Value whole,
                   bool isSigned = false) {
  ArrayRef<Operand> items = Instruction::getItems(list);
  unsigned bits = whole.getType().getIntOrFloatBitWidth();
  if (items.empty() || bits % items.size() != 0)
    in.refuse();
  unsigned each = bits / items.size();
  for (auto [i, item] : llvm::enumerate(items)) {
    Value part =
        i ? LLVM::LShrOp::create(in.b, whole, in.constant(bits, i * each))
          : whole;
    in.write(item, in.resize(part, each), isSigned);
  }
}

/// The pointer of a load, a store or an atomic. Local, constant and global
/// addresses are the host's own, as generic ones are.
static Value readPlace(Instruction &in, const Operand &operand) {
  in.takeAny({"weak", "volatile", "relaxed"});
  in.takeAny({"cta", "cluster", "gpu", "sys"});
  in.takeAny({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  in.take("nc");
  while (in.takeIf([](StringRef part) {
    return part != "L2::cache_hint" &&
           (part.starts_with("L1::") || part.starts_with("L2::"));
  }))
    ;
  if (in.take("L2::cache_hint"))
    in[in.countOperands() - 1];
  StringRef space = in.takeAny({"param", "global", "local", "const", "shared",
                                "shared::cta", "shared::cluster"});
  if (space == "param")
    return in.kernel.locateParameter(in.readAddress(operand));
  return in.readPointer(operand,
                        space == "shared::cluster"    ? Space::SharedCluster
                        : space.starts_with("shared") ? Space::Shared
                                                      : Space::Generic);
}

/// The bits that a load or a store of `list` moves.
static unsigned countBits(Instruction &in, const Operand &list, DataType type) {
  unsigned count = in.takeNumber("v").value_or(1);
  if (count != Instruction::getItems(list).size() || type.bits < 8 ||
      !llvm::isPowerOf2_32(count) || count * type.bits > 256)
    in.refuse();
  return count * type.bits;
}

static void readLoad(Instruction &in) {
  Value place = readPlace(in, in[1]);
  DataType type = in.takeType();
  unsigned bits = countBits(in, in[0], type);
  unpack(in, in[0],
         LLVM::LoadOp::create(in.b, in.b.getIntegerType(bits), place, bits / 8),
         type.isSigned());
}

static void readStore(Instruction &in) {
  Value place = readPlace(in, in[0]);
  unsigned bits = countBits(in, in[1], in.takeType());
  LLVM::StoreOp::create(in.b, pack(in, in[1], bits), place, bits / 8);
}

/// The simulator does not order accesses to global memory, so an atomic's
/// semantics do not matter.
static void readAtomic(Instruction &in, bool hasResult) {
  constexpr auto kOrder = LLVM::AtomicOrdering::monotonic;
  in.takeAny({"acquire", "release", "acq_rel"});
  Value place = readPlace(in, in[hasResult]);
  DataType type = in.takeType();
  Value value = in.read(in[hasResult + 1], type.bits), old;
  StringRef name =
      in.takeAny({"add", "min", "max", "and", "or", "xor", "exch", "cas"});
  if (name == "cas" && hasResult) {
    old = LLVM::AtomicCmpXchgOp::create(
        in.b, place, value, in.read(in[3], type.bits), kOrder, kOrder);
    return in.write(in[0], LLVM::ExtractValueOp::create(in.b, old, 0));
  }
  std::string spelling = name == "exch" ? "xchg" : name.str();
  if (type.isFloat()) {
    if (name != "add" || type.count != 1 || type.bits < 32)
      in.refuse();
    spelling = "fadd";
    value = in.bitcast(value,
                       type.bits == 32 ? in.b.getF32Type() : in.b.getF64Type());
  } else if (name == "min" || name == "max") {
    spelling = (type.isSigned() ? "" : "u") + spelling;
  } else if (name == "and" || name == "or" || name == "xor") {
    spelling = "_" + spelling;
  }
  old = LLVM::AtomicRMWOp::create(
      in.b, in.require(LLVM::symbolizeAtomicBinOp(spelling)), place, value,
      kOrder);
  if (hasResult)
    in.write(in[0], old);
}

static void readAddressCast(Instruction &in) {
  unsigned bits = in.takeType().bits;
  Value address = in.read(in[1], bits);
  if (in.is("param")) {
    address = LLVM::PtrToIntOp::create(
        in.b, in.b.getI64Type(),
        in.kernel.locateParameter(in.resize(address, 64)));
  } else {
    in.take("to");
    in.takeAny({"global", "local", "const"});
  }
  in.write(in[0], address);
}

static void readMapa(Instruction &in) {
  unsigned bits = in.takeType().bits;
  Value own = in.toPointer(in.read(in[1], bits), Space::Shared);
  Value mapped =
      NVVM::MapaOp::create(in.b,
                           in.b.getType<LLVM::LLVMPointerType>(
                               static_cast<unsigned>(Space::SharedCluster)),
                           own, in.read(in[2], 32));
  in.write(in[0], LLVM::PtrToIntOp::create(in.b, in.b.getI64Type(), mapped));
}

static void readShuffle(Instruction &in) {
  NVVM::ShflKind kind = in.require(in.takeEnum<NVVM::ShflKind>());
  in.take("b32");
  SmallVector<Value> given = in.readAll({in[1], in[2], in[3], in[4]}, 32);
  Type type = in.b.getI32Type();
  bool hasPredicate = Instruction::getItems(in[0]).size() == 2;
  if (hasPredicate)
    type = LLVM::LLVMStructType::getLiteral(in.b.getContext(),
                                            {type, in.b.getI1Type()});
  in.writeAll(in[0], NVVM::ShflOp::create(
                         in.b, type, given[3], given[0], given[1], given[2],
                         kind, hasPredicate ? in.b.getUnitAttr() : nullptr));
}

static void readVote(Instruction &in) {
  NVVM::VoteSyncKind kind = in.require(in.takeEnum<NVVM::VoteSyncKind>());
  Type type = in.b.getIntegerType(in.takeType().bits);
  Value holds = in.read(in[1], 1);
  in.write(in[0], NVVM::VoteSyncOp::create(in.b, type, in.read(in[2], 32),
                                           holds, kind));
}

static void readElect(Instruction &in) {
  ArrayRef<Operand> results = Instruction::getItems(in[0]);
  if (results.size() != 2)
    in.refuse();
  Value mask = in.read(in[1], 32);
  Value isElected = NVVM::ElectSyncOp::create(in.b, in.b.getI1Type(), mask);
  in.write(results[1], isElected);
  if (results[0].name == "_")
    return;
  Value ballot = NVVM::VoteSyncOp::create(in.b, mask.getType(), mask, isElected,
                                          NVVM::VoteSyncKind::ballot);
  in.write(results[0], LLVM::CountTrailingZerosOp::create(in.b, mask.getType(),
                                                          ballot, false));
}

bool ptx::readMove(Instruction &in) {
  if (in.is("mov")) {
    unsigned bits = in.takeType().bits;
    unpack(in, in[0], pack(in, in[1], bits));
  } else if (in.is("selp")) {
    SmallVector<Value> sides = in.readAll({in[1], in[2]}, in.takeType().bits);
    in.write(in[0], in.select(in.read(in[3], 1), sides[0], sides[1]));
  } else if (in.is("ld")) {
    readLoad(in);
  } else if (in.is("st")) {
    readStore(in);
  } else if (in.is("atom")) {
    readAtomic(in, /*hasResult=*/true);
  } else if (in.is("red")) {
    readAtomic(in, /*hasResult=*/false);
  } else if (in.is("cvta")) {
    readAddressCast(in);
  } else if (in.is("mapa.shared::cluster")) {
    readMapa(in);
  } else if (in.is("shfl.sync")) {
    readShuffle(in);
  } else if (in.is("vote.sync")) {
    readVote(in);
  } else if (in.is("elect.sync")) {
    readElect(in);
  } else {
    return false;
  }
  return true;
}

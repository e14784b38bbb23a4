//===- Instruction.cpp - Translating one PTX instruction ------------------===//

#include "Instruction.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::ptx;

Instruction::Instruction(Kernel &kernel, const Statement &statement)
    : kernel(kernel), b(kernel.b), statement(statement) {
  statement.opcode.split(parts, '.');
}

void Instruction::refuse() const {
  throw ReadError(statement.loc, "the simulator does not model '" +
                                     statement.opcode +
                                     "', or not in this form");
}

void Instruction::checkAllRead() const {
  if (!parts.empty() || operandsRead < countOperands())
    refuse();
}

//===----------------------------------------------------------------------===//
// Modifiers
//===----------------------------------------------------------------------===//

bool Instruction::is(StringRef name) {
  SmallVector<StringRef> wanted;
  name.split(wanted, '.');
  if (ArrayRef(parts).take_front(wanted.size()) != ArrayRef(wanted))
    return false;
  parts.erase(parts.begin(), parts.begin() + wanted.size());
  return true;
}

bool Instruction::take(StringRef modifier) {
  return takeIf([&](StringRef part) { return part == modifier; });
}

StringRef Instruction::takeAny(ArrayRef<StringRef> choices) {
  auto match = [&](StringRef part) {
    return llvm::is_contained(choices, part) ? std::optional(part)
                                             : std::nullopt;
  };
  return takeIf(match).value_or("");
}

std::optional<unsigned> Instruction::takeNumber(StringRef prefix,
                                                StringRef suffix) {
  return takeIf([&](StringRef part) {
    unsigned number = 0;
    return part.consume_front(prefix) && part.consume_back(suffix) &&
                   !part.getAsInteger(10, number)
               ? std::optional(number)
               : std::nullopt;
  });
}

Space Instruction::takeSharedSpace() {
  StringRef space = takeAny({"shared", "shared::cta", "shared::cluster"});
  if (space.empty())
    refuse();
  return space == "shared::cluster" ? Space::SharedCluster : Space::Shared;
}

NVVM::CTAGroupKind Instruction::takeGroup() {
  return takeAny({"cta_group::1", "cta_group::2"}).ends_with("2")
             ? NVVM::CTAGroupKind::CTA_2
             : NVVM::CTAGroupKind::CTA_1;
}

bool Instruction::hasFloatType() const {
  return llvm::any_of(parts, [](StringRef part) {
    std::optional<DataType> type = DataType::parse(part);
    return type && type->isFloat();
  });
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

const Operand &Instruction::operator[](size_t index) {
  if (index >= countOperands())
    throw ReadError(statement.loc,
                    "'" + statement.opcode + "' has too few operands");
  operandsRead = std::max(operandsRead, index + 1);
  return statement.operands[index];
}

ArrayRef<Operand> Instruction::getItems(const Operand &operand) {
  return operand.kind == Operand::Kind::List ? ArrayRef(operand.items)
                                             : ArrayRef(operand);
}

bool Instruction::isPredicate(const Operand &operand) const {
  LLVM::AllocaOp slot = kernel.findRegister(operand.name, statement.scope);
  return slot && slot.getElemType().isInteger(1);
}

uint64_t Instruction::getImmediate(const Operand &operand) const {
  if (operand.kind != Operand::Kind::Integer)
    refuse();
  return operand.value;
}

Value Instruction::readSpecialRegister(StringRef name) {
  if (!name.consume_front("%"))
    return nullptr;
  std::string spelling = ("nvvm.read.ptx.sreg." + name).str();
  llvm::replace(spelling, '_', '.');
  OperationState state(statement.loc, spelling);
  if (!state.name.isRegistered())
    return nullptr;
  bool isWide = name == "clock64" || name == "globaltimer";
  state.addTypes(b.getIntegerType(isWide ? 64 : 32));
  return b.OpBuilder::create(state)->getResult(0);
}

Value Instruction::read(const Operand &operand, unsigned bits) {
  if (operand.kind == Operand::Kind::Double && bits == 32)
    return constant(32, llvm::bit_cast<uint32_t>(static_cast<float>(
                            llvm::bit_cast<double>(operand.value))));
  if (operand.kind == Operand::Kind::Single && bits == 64)
    return constant(64, llvm::bit_cast<uint64_t, double>(
                            llvm::bit_cast<float, uint32_t>(operand.value)));
  if (operand.kind >= Operand::Kind::List)
    refuse();
  if (operand.kind != Operand::Kind::Name)
    return constant(bits, bits == 1 ? operand.value != 0 : operand.value);

  Value value;
  if (LLVM::AllocaOp slot = kernel.findRegister(operand.name, statement.scope))
    value = LLVM::LoadOp::create(b, slot.getElemType(), slot);
  if (!value)
    value = readSpecialRegister(operand.name);
  if (!value)
    value = kernel.findVariable(operand.name);
  if (!value)
    throw ReadError(statement.loc, "'" + operand.name + "' is not declared");
  if (operand.value != 0)
    value = LLVM::AddOp::create(
        b, value,
        constant(value.getType().getIntOrFloatBitWidth(), operand.value));
  value = resize(value, bits);
  return operand.isNegated ? compare(LLVM::ICmpPredicate::eq, value, 0) : value;
}

SmallVector<Value> Instruction::readAll(ArrayRef<Operand> operands,
                                        unsigned bits) {
  return llvm::map_to_vector(
      operands, [&](const Operand &operand) { return read(operand, bits); });
}

Value Instruction::readAddress(const Operand &operand) {
  if (operand.kind != Operand::Kind::Address)
    refuse();
  return read(operand.items.front(), 64);
}

Value Instruction::readPointer(const Operand &operand, Space space) {
  return toPointer(readAddress(operand), space);
}

void Instruction::write(const Operand &operand, Value value, bool isSigned) {
  if (operand.name == "_")
    return;
  LLVM::AllocaOp slot = kernel.findRegister(operand.name, statement.scope);
  if (!slot)
    throw ReadError(statement.loc,
                    "'" + statement.opcode + "' must write to a register");
  unsigned bits = DataLayout().getTypeSizeInBits(value.getType());
  value = resize(bitcast(value, b.getIntegerType(bits)),
                 slot.getElemType().getIntOrFloatBitWidth(), isSigned);
  LLVM::StoreOp::create(b, value, slot);
}

void Instruction::writeAll(const Operand &list, Value value) {
  auto fields = dyn_cast<LLVM::LLVMStructType>(value.getType());
  ArrayRef<Operand> items = getItems(list);
  if (items.size() != (fields ? fields.getBody().size() : 1))
    refuse();
  for (auto [i, item] : llvm::enumerate(items))
    write(item, fields ? LLVM::ExtractValueOp::create(b, value,
                                                      static_cast<int64_t>(i))
                       : value);
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

Value Instruction::constant(unsigned bits, uint64_t value) {
  return LLVM::ConstantOp::create(b, b.getIntegerType(bits),
                                  APInt(64, value).zextOrTrunc(bits));
}

Value Instruction::resize(Value value, unsigned bits, bool isSigned) {
  Type type = b.getIntegerType(bits);
  if (value.getType() == type)
    return value;
  if (value.getType().getIntOrFloatBitWidth() > bits)
    return LLVM::TruncOp::create(b, type, value);
  if (isSigned)
    return LLVM::SExtOp::create(b, type, value);
  return LLVM::ZExtOp::create(b, type, value);
}

Value Instruction::bitcast(Value value, Type type) {
  return value.getType() == type ? value
                                 : LLVM::BitcastOp::create(b, type, value);
}

Value Instruction::toPointer(Value address, Space space) {
  return LLVM::IntToPtrOp::create(
      b, b.getType<LLVM::LLVMPointerType>(static_cast<unsigned>(space)),
      resize(address, 64));
}

Value Instruction::compare(LLVM::ICmpPredicate predicate, Value value,
                           uint64_t limit) {
  return LLVM::ICmpOp::create(
      b, predicate, value,
      constant(value.getType().getIntOrFloatBitWidth(), limit));
}

Type Instruction::getStruct(size_t count, Type field) {
  return LLVM::LLVMStructType::getLiteral(b.getContext(),
                                          SmallVector<Type>(count, field));
}

void ptx::finishComparison(Instruction &in, Value holds) {
  StringRef logic = in.takeAny({"and", "or", "xor"});
  Value other = logic.empty() ? nullptr : in.read(in[3], 1);
  // A second result takes the opposite of the comparison.
  for (const Operand &result : Instruction::getItems(in[0])) {
    Value value = holds;
    if (logic == "and")
      value = LLVM::AndOp::create(in.b, holds, other);
    else if (logic == "or")
      value = LLVM::OrOp::create(in.b, holds, other);
    else if (logic == "xor")
      value = LLVM::XOrOp::create(in.b, holds, other);
    in.write(result, value);
    holds = in.compare(LLVM::ICmpPredicate::eq, holds, 0);
  }
}

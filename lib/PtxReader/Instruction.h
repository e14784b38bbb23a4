//===- Instruction.h - Translating one PTX instruction ----------*- C++ -*-===//

#ifndef GEMM_LIB_PTXREADER_INSTRUCTION_H
#define GEMM_LIB_PTXREADER_INSTRUCTION_H

#include "Kernel.h"

namespace mlir::gemm::ptx {

using Space = NVVM::NVVMMemorySpace;

/// Gives access to the modifiers and operands of an instruction. A modifier or
/// operand that nothing has asked for is an error, so that no form is misread
/// as a simpler one.
class Instruction {
public:
  Instruction(Kernel &kernel, const Statement &statement);

  /// Takes the leading parts of the opcode if they spell `name`.
  bool is(StringRef name);
  bool take(StringRef modifier);
  /// Takes the first modifier that is one of `choices`, or returns "".
  StringRef takeAny(ArrayRef<StringRef> choices);
  /// Takes the first modifier that `parse` gives a value for.
  template <typename Parse>
  auto takeIf(Parse parse) -> decltype(parse(StringRef())) {
    for (const auto *each = parts.begin(); each != parts.end(); ++each) {
      if (auto value = parse(*each)) {
        parts.erase(each);
        return value;
      }
    }
    return {};
  }
  template <typename Enum>
  std::optional<Enum> takeEnum() {
    return takeIf(NVVM::symbolizeEnum<Enum>);
  }
  /// Takes the first modifier that is a number between `prefix` and `suffix`.
  std::optional<unsigned> takeNumber(StringRef prefix, StringRef suffix = "");
  DataType takeType() { return require(takeIf(DataType::parse)); }
  /// Takes .shared, .shared::cta or .shared::cluster.
  Space takeSharedSpace();
  NVVM::CTAGroupKind takeGroup();
  bool hasFloatType() const;

  const Operand &operator[](size_t index);
  size_t countOperands() const { return statement.operands.size(); }
  /// The items of a list, or else the operand alone.
  static ArrayRef<Operand> getItems(const Operand &operand);
  bool isPredicate(const Operand &operand) const;
  uint64_t getImmediate(const Operand &operand) const;

  /// The low `bits` bits of an operand, as an integer.
  Value read(const Operand &operand, unsigned bits);
  SmallVector<Value> readAll(ArrayRef<Operand> operands, unsigned bits);
  /// The i64 address in brackets.
  Value readAddress(const Operand &operand);
  Value readPointer(const Operand &operand, Space space);
  /// Writes the bits of `value`, extended to the width of the register.
  void write(const Operand &operand, Value value, bool isSigned = false);
  /// Writes each field of a struct, or else the value itself, to a list.
  void writeAll(const Operand &list, Value value);

  Value constant(unsigned bits, uint64_t value);
  Value resize(Value value, unsigned bits, bool isSigned = false);
  Value bitcast(Value value, Type type);
  Value toPointer(Value address, Space space);
  Value compare(LLVM::ICmpPredicate predicate, Value value, uint64_t limit);
  Value select(Value condition, Value yes, Value no) {
    return LLVM::SelectOp::create(b, condition, yes, no);
  }
  Type getStruct(size_t count, Type field);

  template <typename T>
  T require(std::optional<T> value) const {
    if (!value)
      refuse();
    return *value;
  }
  [[noreturn]] void refuse() const;
  void checkAllRead() const;

  Kernel &kernel;
  ImplicitLocOpBuilder &b;

private:
  Value readSpecialRegister(StringRef name);

  const Statement &statement;
  /// The parts of the opcode that have yet to be taken.
  SmallVector<StringRef> parts;
  size_t operandsRead = 0;
};

/// Each of these translates `in` and returns true if it is of their family.
bool readMove(Instruction &in);
bool readFloatOp(Instruction &in);
bool readIntegerOp(Instruction &in);
bool readBarrierOp(Instruction &in);
bool readCopy(Instruction &in);
bool readMma(Instruction &in);
bool readTcgen05Op(Instruction &in);

/// Writes the results of a setp whose comparison gave `holds`.
void finishComparison(Instruction &in, Value holds);

} // namespace mlir::gemm::ptx

#endif // GEMM_LIB_PTXREADER_INSTRUCTION_H

//===- Syntax.h - Parsed PTX ------------------------------------*- C++ -*-===//

#ifndef GEMM_LIB_PTXREADER_SYNTAX_H
#define GEMM_LIB_PTXREADER_SYNTAX_H

#include "Lexer.h"
#include "llvm/ADT/StringMap.h"
#include <deque>

namespace mlir::gemm::ptx {

/// A type such as .s32 or .bf16x2.
struct DataType {
  enum class Kind : uint8_t { Bits, Unsigned, Signed, Float, BFloat };

  /// `name` has no leading dot.
  static std::optional<DataType> parse(StringRef name);
  bool isSigned() const { return kind == Kind::Signed; }
  bool isFloat() const { return kind >= Kind::Float; }

  Kind kind;
  /// The bits of the whole value, which packs `count` elements.
  unsigned bits;
  unsigned count = 1;
};

struct Operand {
  enum class Kind : uint8_t { Name, Integer, Single, Double, List, Address };

  Kind kind;
  StringRef name = {};
  /// The bits of a number, or the offset that follows a name.
  uint64_t value = 0;
  /// Whether a predicate is written with a `!`.
  bool isNegated = false;
  /// The items of `{a, b}`, `(a, b)`, `a|b` or `[a, b]`.
  std::vector<Operand> items = {};
};

/// The names that a pair of braces declares.
struct Scope {
  /// `count` is the N of a declaration `%r<N>`, or 0 for a single register.
  struct Registers {
    unsigned bits;
    uint64_t count;
  };

  const Scope *parent = nullptr;
  llvm::StringMap<Registers> registers = {};
  /// The index of the statement that follows each label.
  llvm::StringMap<size_t> labels = {};
  llvm::StringMap<std::vector<Operand>> branchTables = {};
};

struct Statement {
  Location loc;
  const Scope *scope;
  std::optional<Operand> guard = {};
  /// The instruction's name with its modifiers.
  StringRef opcode = {};
  std::vector<Operand> operands = {};
};

struct Variable {
  Location loc;
  /// The state space, with its leading dot.
  StringRef space;
  StringRef name = {};
  /// `bytes` is 0 for an array with no size.
  uint64_t bytes = 0, alignment = 0;
  std::string initialiser = {};
};

struct Entry {
  Location loc;
  StringRef name = {};
  /// The first `arguments` of these are the kernel's parameters.
  std::vector<Variable> variables = {};
  size_t arguments = 0;
  /// The numbers of each directive such as .reqntid.
  llvm::StringMap<SmallVector<int32_t>> directives = {};
  std::deque<Scope> scopes = {};
  std::vector<Statement> statements = {};
};

struct Program {
  std::vector<Variable> variables;
  std::deque<Entry> entries;
};

/// The result refers to the characters of `text`.
Program parseProgram(StringRef text, StringAttr path);

} // namespace mlir::gemm::ptx

#endif // GEMM_LIB_PTXREADER_SYNTAX_H

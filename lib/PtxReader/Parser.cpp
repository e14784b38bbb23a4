//===- Parser.cpp - The grammar of PTX ------------------------------------===//

#include "Syntax.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::ptx;

constexpr uint64_t kMaxVariableBytes = uint64_t(1) << 30;

std::optional<DataType> DataType::parse(StringRef name) {
  if (name == "pred")
    return DataType{Kind::Bits, 1};
  unsigned count = name.consume_back("x2") ? 2 : 1, bits = 0;
  std::optional<Kind> kind = name.consume_front("bf")  ? Kind::BFloat
                             : name.consume_front("b") ? Kind::Bits
                             : name.consume_front("u") ? Kind::Unsigned
                             : name.consume_front("s") ? Kind::Signed
                             : name.consume_front("f") ? Kind::Float
                                                       : std::optional<Kind>();
  if (!kind || name.getAsInteger(10, bits) || !llvm::isPowerOf2_32(bits))
    return std::nullopt;
  DataType type{*kind, bits * count, count};
  bool exists = type.isFloat()
                    ? bits >= 16 && bits <= (kind == Kind::Float ? 64U : 16U)
                    : bits >= 8 && bits <= 128 && count == 1;
  return exists ? std::optional(type) : std::nullopt;
}

namespace {
class Parser {
public:
  Parser(StringRef text, StringAttr path) : lexer(text, path) {}
  Program parse();

private:
  Operand parseNumber();
  uint64_t parseInteger();
  Operand parseSimpleOperand();
  Operand parseOperand();
  std::vector<Operand> parseList(StringRef close, Operand (Parser::*item)());
  DataType parseType();
  Variable parseVariable();
  void parseRegisters(Scope &scope);
  void parseStatement(Entry &entry, Scope &scope);
  void parseEntry(Entry &entry);
  void skipPast(StringRef token) {
    while (lexer.take() != token)
      ;
  }

  Lexer lexer;
};
} // namespace

Operand Parser::parseNumber() {
  bool isNegative = lexer.takeIf("-");
  StringRef digits = lexer.peek();
  Operand number{digits.consume_front_insensitive("0f") ? Operand::Kind::Single
                 : digits.consume_front_insensitive("0d")
                     ? Operand::Kind::Double
                     : Operand::Kind::Integer};
  bool isInteger = number.kind == Operand::Kind::Integer;
  digits.consume_back("U");
  if (isInteger && digits.contains('.')) {
    double value = 0;
    if (!llvm::to_float(digits, value))
      lexer.fail("a number");
    number.kind = Operand::Kind::Double;
    number.value = llvm::bit_cast<uint64_t>(value);
  } else if (digits.getAsInteger(isInteger ? 0 : 16, number.value)) {
    lexer.fail("a number");
  }
  lexer.take();
  if (isNegative && number.kind == Operand::Kind::Integer)
    number.value = -number.value;
  else if (isNegative)
    number.value ^= 1ULL << (number.kind == Operand::Kind::Single ? 31 : 63);
  return number;
}

uint64_t Parser::parseInteger() {
  Location loc = lexer.getLoc();
  Operand number = parseNumber();
  if (number.kind != Operand::Kind::Integer)
    throw ReadError(loc, "expected an integer");
  return number.value;
}

/// A number, or a name with any offset.
Operand Parser::parseSimpleOperand() {
  StringRef next = lexer.peek();
  if (next == "-" || (!next.empty() && llvm::isDigit(next.front())))
    return parseNumber();
  Operand operand{Operand::Kind::Name};
  operand.isNegated = lexer.takeIf("!");
  operand.name = lexer.takeWord();
  if (lexer.takeIf("+") || lexer.peek() == "-")
    operand.value = parseInteger();
  return operand;
}

std::vector<Operand> Parser::parseList(StringRef close,
                                       Operand (Parser::*item)()) {
  std::vector<Operand> items;
  if (lexer.takeIf(close))
    return items;
  do
    items.push_back((this->*item)());
  while (lexer.takeIf(","));
  lexer.expect(close);
  return items;
}

Operand Parser::parseOperand() {
  Operand operand{Operand::Kind::List};
  if (lexer.takeIf("{")) {
    operand.items = parseList("}", &Parser::parseSimpleOperand);
  } else if (lexer.takeIf("(")) {
    operand.items = parseList(")", &Parser::parseSimpleOperand);
  } else if (lexer.takeIf("[")) {
    operand.kind = Operand::Kind::Address;
    operand.items.push_back(parseSimpleOperand());
    if (lexer.takeIf(",")) {
      lexer.expect("{");
      llvm::append_range(operand.items,
                         parseList("}", &Parser::parseSimpleOperand));
    }
    lexer.expect("]");
  } else {
    operand.items.push_back(parseSimpleOperand());
    if (!lexer.takeIf("|"))
      return operand.items.front();
    operand.items.push_back(parseSimpleOperand());
  }
  return operand;
}

DataType Parser::parseType() {
  StringRef name = lexer.peek();
  std::optional<DataType> type =
      name.consume_front(".") ? DataType::parse(name) : std::nullopt;
  if (!type)
    lexer.fail("a type");
  lexer.take();
  return *type;
}

Variable Parser::parseVariable() {
  Variable variable{lexer.getLoc(), lexer.take()};
  if (lexer.takeIf(".align"))
    variable.alignment = parseInteger();
  uint64_t elementBytes = llvm::divideCeil(parseType().bits, 8), count = 1;
  // Skip what a parameter says of the memory that it points to.
  while (lexer.peek().starts_with("."))
    if (lexer.take().ends_with(".align"))
      parseInteger();
  variable.name = lexer.takeWord();
  if (lexer.takeIf("[")) {
    count = lexer.peek() == "]" ? 0 : parseInteger();
    lexer.expect("]");
  }
  variable.alignment = std::max(variable.alignment, elementBytes);
  if (count > kMaxVariableBytes / elementBytes ||
      !llvm::isPowerOf2_64(variable.alignment) || variable.alignment > 1 << 16)
    throw ReadError(variable.loc, "a variable has at most 2^30 bytes, and is "
                                  "aligned to a power of two up to 2^16");
  variable.bytes = count * elementBytes;
  if (lexer.takeIf("="))
    for (const Operand &number : lexer.takeIf("{")
                                     ? parseList("}", &Parser::parseNumber)
                                     : std::vector{parseNumber()})
      for (uint64_t byte = 0; byte < elementBytes; ++byte)
        variable.initialiser +=
            static_cast<char>(byte < 8 ? number.value >> 8 * byte : 0);
  return variable;
}

void Parser::parseRegisters(Scope &scope) {
  unsigned bits = parseType().bits;
  do {
    std::string name = lexer.takeWord().str();
    uint64_t count = 0;
    if (lexer.takeIf("<")) {
      count = parseInteger();
      lexer.expect(">");
      // A family of registers may share its name with a single one.
      name += "<";
    }
    scope.registers[name] = {bits, count};
  } while (lexer.takeIf(","));
  lexer.expect(";");
}

void Parser::parseStatement(Entry &entry, Scope &scope) {
  if (lexer.peek() == ".loc")
    return lexer.skipLine();
  if (lexer.takeIf(".pragma"))
    return skipPast(";");
  if (lexer.takeIf(".reg"))
    return parseRegisters(scope);
  if (llvm::is_contained({".local", ".shared", ".param"}, lexer.peek())) {
    entry.variables.push_back(parseVariable());
    return lexer.expect(";");
  }
  Statement statement{lexer.getLoc(), &scope};
  if (lexer.takeIf("@"))
    statement.guard = parseSimpleOperand();
  statement.opcode = lexer.takeWord();
  if (!lexer.takeIf(":")) {
    statement.operands = parseList(";", &Parser::parseOperand);
    entry.statements.push_back(std::move(statement));
  } else if (lexer.takeIf(".branchtargets")) {
    scope.branchTables[statement.opcode] =
        parseList(";", &Parser::parseSimpleOperand);
  } else {
    scope.labels[statement.opcode] = entry.statements.size();
  }
}

void Parser::parseEntry(Entry &entry) {
  entry.name = lexer.takeWord();
  if (lexer.takeIf("(") && !lexer.takeIf(")")) {
    do
      entry.variables.push_back(parseVariable());
    while (lexer.takeIf(","));
    lexer.expect(")");
  }
  entry.arguments = entry.variables.size();
  while (lexer.peek().starts_with(".")) {
    SmallVector<int32_t> &numbers = entry.directives[lexer.take()];
    while (!lexer.peek().empty() && llvm::isDigit(lexer.peek().front())) {
      numbers.push_back(static_cast<int32_t>(parseInteger()));
      lexer.takeIf(",");
    }
  }
  lexer.expect("{");
  SmallVector<Scope *> open{&entry.scopes.emplace_back()};
  while (!open.empty()) {
    if (lexer.takeIf("{"))
      open.push_back(&entry.scopes.emplace_back(Scope{open.back()}));
    else if (lexer.takeIf("}"))
      open.pop_back();
    else
      parseStatement(entry, *open.back());
  }
}

Program Parser::parse() {
  Program program;
  while (!lexer.peek().empty()) {
    StringRef next = lexer.peek();
    if (llvm::is_contained({".version", ".target", ".file"}, next)) {
      lexer.skipLine();
    } else if (lexer.takeIf(".address_size")) {
      lexer.expect("64");
    } else if (lexer.takeIf(".extern")) {
      if (lexer.takeIf(".func"))
        skipPast(";");
    } else if (next == ".visible" || next == ".weak") {
      lexer.take();
    } else if (llvm::is_contained({".global", ".const", ".shared"}, next)) {
      program.variables.push_back(parseVariable());
      lexer.expect(";");
    } else if (next == ".section") {
      skipPast("}");
    } else if (next == ".func") {
      throw ReadError(lexer.getLoc(),
                      "the simulator does not model device functions");
    } else {
      Location loc = lexer.getLoc();
      lexer.expect(".entry");
      parseEntry(program.entries.emplace_back(Entry{loc}));
    }
  }
  return program;
}

Program ptx::parseProgram(StringRef text, StringAttr path) {
  return Parser(text, path).parse();
}

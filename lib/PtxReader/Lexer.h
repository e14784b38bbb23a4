//===- Lexer.h - The tokens of PTX ------------------------------*- C++ -*-===//

#ifndef GEMM_LIB_PTXREADER_LEXER_H
#define GEMM_LIB_PTXREADER_LEXER_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Location.h"

namespace mlir::gemm::ptx {

/// Ends the reading. `readPtx` catches it and reports it.
struct ReadError : std::exception {
  ReadError(Location loc, const Twine &message)
      : loc(loc), message(message.str()) {}

  Location loc;
  std::string message;
};

/// A token is a word, a string or one character of punctuation. A word is a
/// name, a number, a directive, or an opcode with all its modifiers.
class Lexer {
public:
  Lexer(StringRef text, StringAttr path);

  /// The next token, which is empty at the end of the text.
  StringRef peek() const { return token; }
  Location getLoc() const {
    return FileLineColLoc::get(path, line, token.begin() - lineStart + 1);
  }
  StringRef take();
  StringRef takeWord();
  bool takeIf(StringRef expected);
  void expect(StringRef expected);
  /// Skips the tokens up to the end of the next token's line.
  void skipLine();
  [[noreturn]] void fail(const Twine &expected) const;

private:
  void advance();

  StringAttr path;
  StringRef token, rest;
  unsigned line = 1;
  const char *lineStart;
};

} // namespace mlir::gemm::ptx

#endif // GEMM_LIB_PTXREADER_LEXER_H

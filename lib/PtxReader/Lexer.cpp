//===- Lexer.cpp - The tokens of PTX --------------------------------------===//

#include "Lexer.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::gemm::ptx;

static bool isWordCharacter(char c) {
  return llvm::isAlnum(c) || StringRef("_$%.").contains(c);
}

/// The length of the token, space or comment at the start of `text`.
static size_t measure(StringRef text) {
  if (text.starts_with("//"))
    return text.find('\n');
  if (text.starts_with("/*") || text.starts_with("\"")) {
    StringRef close = text.front() == '"' ? "\"" : "*/";
    size_t end = text.find(close, close.size());
    return end == StringRef::npos ? end : end + close.size();
  }
  size_t length = 0;
  while (length < text.size()) {
    if (isWordCharacter(text[length]))
      ++length;
    else if (length > 0 && text.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  return std::max<size_t>(length, 1);
}

Lexer::Lexer(StringRef text, StringAttr path)
    : path(path), rest(text), lineStart(text.begin()) {
  advance();
}

void Lexer::advance() {
  while (true) {
    token = rest.take_front(measure(rest));
    rest = rest.drop_front(token.size());
    if (token.empty() || !(llvm::isSpace(token.front()) ||
                           token.starts_with("//") || token.starts_with("/*")))
      return;
    if (size_t last = token.rfind('\n'); last != StringRef::npos) {
      line += token.count('\n');
      lineStart = token.begin() + last + 1;
    }
  }
}

StringRef Lexer::take() {
  if (token.empty())
    fail("more text");
  StringRef taken = token;
  advance();
  return taken;
}

StringRef Lexer::takeWord() {
  if (token.empty() || !isWordCharacter(token.front()))
    fail("a name or a number");
  return take();
}

bool Lexer::takeIf(StringRef expected) {
  if (token != expected)
    return false;
  advance();
  return true;
}

void Lexer::expect(StringRef expected) {
  if (!takeIf(expected))
    fail("'" + expected + "'");
}

void Lexer::skipLine() {
  for (unsigned first = line; line == first && !token.empty();)
    advance();
}

void Lexer::fail(const Twine &expected) const {
  throw ReadError(getLoc(),
                  "expected " + expected + ", but found " +
                      (token.empty() ? "the end" : "'" + token.str() + "'"));
}

//===- Syntax.cpp - Parses the ops of front ends' own dialects ------------===//
//
// One grammar covers these ops, in the spellings of old and new releases:
//
//   op      ::= name setting* group? group region? (`->` types)?
//   setting ::= key `(` attribute `)` | key `=` attribute
//             | `<` key `=` attribute (`,` key `=` attribute)* `>` | attr-dict
//   group   ::= (`ins` | `outs`) `(` values `:` types `)`
//
//===----------------------------------------------------------------------===//

#include "ForeignOp.h"
#include "gemm/Transforms/FrontEnds.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace mlir::gemm;

static ParseResult parseValues(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> values;
  SmallVector<Type> types;
  SMLoc start = parser.getCurrentLocation();
  return failure(parser.parseOperandList(values) ||
                 parser.parseColonTypeList(types) ||
                 parser.resolveOperands(values, types, start, state.operands));
}

static ParseResult parseSetting(OpAsmParser &parser, OperationState &state,
                                StringRef key) {
  Attribute value;
  if (succeeded(parser.parseOptionalLParen())
          ? parser.parseAttribute(value) || parser.parseRParen()
          : parser.parseEqual() || parser.parseAttribute(value))
    return failure();
  state.attributes.set(key, value);
  return success();
}

static ParseResult parseOp(OpAsmParser &parser, OperationState &state) {
  StringRef key;
  auto parseProperty = [&] {
    return failure(parser.parseKeyword(&key) ||
                   parseSetting(parser, state, key));
  };
  do {
    if (parser.parseCommaSeparatedList(
            AsmParser::Delimiter::OptionalLessGreater, parseProperty) ||
        parser.parseOptionalAttrDict(state.attributes) ||
        parser.parseKeyword(&key))
      return failure();
    if (key == "ins" || key == "outs"
            ? parser.parseLParen() || parseValues(parser, state) ||
                  parser.parseRParen()
            : failed(parseSetting(parser, state, key)))
      return failure();
  } while (key != "outs");

  std::unique_ptr<Region> body;
  OptionalParseResult hasBody = parser.parseOptionalRegion(body);
  if (hasBody.has_value()) {
    if (*hasBody)
      return failure();
    state.addRegion(std::move(body));
  }
  return succeeded(parser.parseOptionalArrow())
             ? parser.parseTypeList(state.types)
             : success();
}

static ParseResult refuseOp(OpAsmParser &parser, OperationState &state) {
  return parser.emitError(parser.getNameLoc())
         << "is not supported; decompose it in the front end";
}

namespace {
struct StandIn : Dialect {
  StandIn(StringRef name, MLIRContext *context, TypeID id)
      : Dialect(name, context, id) {
    allowUnknownOperations();
  }

  std::optional<ParseOpHook>
  getParseOperationHook(StringRef name) const override {
    name = name.split('.').second;
    if (name == "yield")
      return ParseOpHook(parseValues);
    if (llvm::is_contained({"attention", "scan", "scatter", "sort", "topk"},
                           name))
      return ParseOpHook(parseOp);
    return ParseOpHook(refuseOp);
  }
};

struct TorchStandIn : StandIn {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TorchStandIn)
  explicit TorchStandIn(MLIRContext *context)
      : StandIn(kTorchDialect, context, TypeID::get<TorchStandIn>()) {}
  static StringRef getDialectNamespace() { return kTorchDialect; }
};

struct IreeStandIn : StandIn {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(IreeStandIn)
  explicit IreeStandIn(MLIRContext *context)
      : StandIn(kIreeDialect, context, TypeID::get<IreeStandIn>()) {}
  static StringRef getDialectNamespace() { return kIreeDialect; }
};
} // namespace

void gemm::registerFrontEndSyntax(DialectRegistry &registry) {
  registry.insert<TorchStandIn, IreeStandIn>();
}

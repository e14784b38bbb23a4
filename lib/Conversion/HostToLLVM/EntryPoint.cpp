//===- EntryPoint.cpp - The C signature of a compiled function ------------===//

#include "gemm/Conversion/EntryPoint.h"
#include "Conversion/ToLLVM.h"
#include "gemm/Analysis/Placement.h"

using namespace mlir;
using namespace mlir::gemm;

/// On an entry point: a dictionary for each argument, with its type.
constexpr StringLiteral kArgumentsAttrName = "gemm.arguments";
constexpr StringLiteral kAllocatesAttrName = "gemm.allocates";

std::string EntryPoint::getLabel(size_t index) const {
  if (!arguments[index].sizeSources)
    return "argument " + std::to_string(index);
  auto isResult = [](const EntryArgument &each) {
    return each.sizeSources != nullptr;
  };
  return "result " + std::to_string(llvm::count_if(
                         ArrayRef(arguments).take_front(index), isResult));
}

SmallVector<unsigned> EntryArgument::getPassedStrides() const {
  auto buffer = cast<MemRefType>(type);
  SmallVector<unsigned> dimensions;
  SmallVector<int64_t> strides = buffer.getStridesAndOffset().first;
  if (!buffer.getLayout().isIdentity())
    for (auto [i, stride] : llvm::enumerate(strides))
      if (ShapedType::isDynamic(stride))
        dimensions.push_back(i);
  return dimensions;
}

static bool isPassable(Type type) {
  if (auto buffer = dyn_cast_if_present<MemRefType>(type)) {
    Type element = buffer.getElementType();
    return buffer.isStrided() && !isInSharedMemory(buffer) &&
           (element.isIndex() || element.isInteger(1) ||
            (isa<ComplexType>(element) && isNumber(element)) ||
            (element.isIntOrFloat() &&
             element.getIntOrFloatBitWidth() % 8 == 0));
  }
  return type &&
         (type.isF32() || type.isF64() || type.isIndex() || type.isInteger(1) ||
          type.isInteger(32) || type.isInteger(64));
}

static EntryArgument readArgument(Type type, DictionaryAttr attrs) {
  if (!attrs)
    return {type, false, nullptr};
  return {type, attrs.contains(kWrittenAttrName),
          attrs.getAs<DenseI64ArrayAttr>(kResultAttrName)};
}

static Attribute writeArgument(Builder &b, const EntryArgument &argument) {
  NamedAttrList attrs;
  attrs.set("type", TypeAttr::get(argument.type));
  if (argument.written)
    attrs.set(kWrittenAttrName, b.getUnitAttr());
  if (argument.sizeSources)
    attrs.set(kResultAttrName, argument.sizeSources);
  return attrs.getDictionary(b.getContext());
}

FailureOr<EntryPoint> gemm::describeEntryPoint(func::FuncOp function) {
  EntryPoint entry{function.getName().str(), function.getLoc(), {}};
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
    if (!isPassable(type) && function.getArgAttr(i, kResultAttrName))
      return emitError(function.getLoc())
             << "a public function cannot return elements of type "
             << getElementTypeOrSelf(type);
    if (!isPassable(type))
      return emitError(function.getLoc())
             << "argument " << i << " has type " << type
             << ", but a public function takes only ranked buffers of numbers "
                "and f32, f64, i1, i32, i64 or index scalars";
    entry.arguments.push_back(readArgument(type, function.getArgAttrDict(i)));
  }
  return entry;
}

SmallVector<EntryPoint> gemm::getEntryPoints(ModuleOp module) {
  SmallVector<EntryPoint> entries;
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    auto arguments = function->getAttrOfType<ArrayAttr>(kArgumentsAttrName);
    StringRef name = function.getName();
    if (!arguments || !name.consume_front(kEntryPrefix))
      continue;
    EntryPoint entry{name.str(),
                     function.getLoc(),
                     {},
                     function->hasAttr(kAllocatesAttrName)};
    for (Attribute argument : arguments) {
      auto attrs = dyn_cast<DictionaryAttr>(argument);
      auto type = attrs ? attrs.getAs<TypeAttr>("type") : nullptr;
      if (type && isPassable(type.getValue()))
        entry.arguments.push_back(readArgument(type.getValue(), attrs));
    }
    if (entry.arguments.size() == arguments.size())
      entries.push_back(std::move(entry));
  }
  return entries;
}

/// Appends the C parameters of a buffer to the entry point (address, dynamic
/// sizes and dynamic strides), checks the address, and returns a memref
/// descriptor.
static Value receiveBuffer(LLVMBuilder &b, RuntimeCalls &runtime,
                           const EntryArgument &argument, size_t position) {
  auto type = cast<MemRefType>(argument.type);
  auto receive = [&](Type scalar, size_t count) {
    SmallVector<Value> values;
    while (values.size() < count)
      values.push_back(b.getInsertionBlock()->addArgument(scalar, b.getLoc()));
    return values;
  };
  Value data = receive(b.getPointerType(), 1).front();
  SmallVector<Value> sizes =
      buildSizes(b, type, receive(b.getI64Type(), type.getNumDynamicDims()));
  SmallVector<Value> strides =
      receive(b.getI64Type(), argument.getPassedStrides().size());

  auto isZero = [&](Value number) -> Value {
    return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, number, b.i64(0));
  };
  Value address = LLVM::PtrToIntOp::create(b, b.getI64Type(), data);
  Value usable =
      LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, address, b.i64(0));
  for (Value size : sizes)
    usable = LLVM::OrOp::create(b, usable, isZero(size));
  runtime.require(b, usable, "argument " + Twine(position) + " is null");

  int64_t offset = type.getStridesAndOffset().second;
  if (ShapedType::isStatic(offset) && offset != 0) {
    data =
        b.advance(data, b.getI8Type(), b.i64(-offset * getElementBytes(type)));
    address = LLVM::PtrToIntOp::create(b, b.getI64Type(), data);
  }
  // Kernels assume `kBufferAlignment` only for a buffer with a static offset.
  // With a dynamic offset, alignment to one element is enough.
  int64_t alignment =
      ShapedType::isStatic(offset) ? kBufferAlignment : getElementBytes(type);
  runtime.require(b, isZero(LLVM::URemOp::create(b, address, b.i64(alignment))),
                  "argument " + Twine(position) + " is not aligned to " +
                      Twine(alignment) + " bytes");
  return buildDescriptor(b, type, data, sizes, strides);
}

void gemm::buildEntryPoint(LLVMBuilder &b, const EntryPoint &entry,
                           RuntimeCalls &runtime) {
  Type status = b.getI32Type();
  auto function = LLVM::LLVMFuncOp::create(
      b, entry.getSymbol(), LLVM::LLVMFunctionType::get(status, {}));
  function->setAttr(kArgumentsAttrName,
                    b.getArrayAttr(llvm::map_to_vector(
                        entry.arguments, [&](const EntryArgument &argument) {
                          return writeArgument(b, argument);
                        })));
  if (entry.allocates)
    function->setAttr(kAllocatesAttrName, b.getUnitAttr());
  Block *body = b.createBlock(&function.getBody());
  runtime.call(b, "gemmrtBegin",
               body->addArgument(b.getPointerType(), b.getLoc()));

  // `buffers` holds the fields of a GemmrtArgument for each buffer.
  SmallVector<Value> fields, buffers;
  for (auto [i, argument] : llvm::enumerate(entry.arguments)) {
    auto type = dyn_cast<MemRefType>(argument.type);
    if (argument.type.isInteger(1)) {
      Value flag = body->addArgument(b.getI32Type(), b.getLoc());
      fields.push_back(
          LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, flag, b.i32(0)));
      continue;
    }
    if (!type) {
      fields.push_back(
          body->addArgument(b.types.convertType(argument.type), b.getLoc()));
      continue;
    }
    Value descriptor = receiveBuffer(b, runtime, argument, i);
    MemRefDescriptor::unpack(b, b.getLoc(), descriptor, type, fields);
    for (Value pointer : {runtime.getString(b, entry.getLabel(i)),
                          buildView(b, descriptor, type)})
      buffers.push_back(LLVM::PtrToIntOp::create(b, b.getI64Type(), pointer));
    buffers.push_back(b.i64(argument.written));
  }
  if (!buffers.empty())
    runtime.call(b, "gemmrtRequireDisjoint",
                 {runtime.getString(b, describePlace(b.getLoc())),
                  b.i64(static_cast<int64_t>(buffers.size()) / 3),
                  spill(b, buffers, b.getI64Type())});
  function.setFunctionType(LLVM::LLVMFunctionType::get(
      status, llvm::to_vector(body->getArgumentTypes())));
  LLVM::CallOp::create(b, TypeRange(), entry.name, fields);
  LLVM::ReturnOp::create(b, runtime.call(b, "gemmrtEnd", {}, status));
}

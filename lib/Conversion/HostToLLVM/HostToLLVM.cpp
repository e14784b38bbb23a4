//===- HostToLLVM.cpp - Host ops become calls to the runtime --------------===//

#include "Conversion/ToLLVM.h"
#include "gemm/Runtime/Runtime.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr StringLiteral kModuleSymbol = "__gemm_module";

//===----------------------------------------------------------------------===//
// RuntimeCalls
//===----------------------------------------------------------------------===//

Value RuntimeCalls::call(LLVMBuilder &b, StringRef name, ValueRange arguments,
                         Type result) {
  auto function = symbols.lookup<LLVM::LLVMFuncOp>(name);
  if (!function) {
    OpBuilder detached(b.getContext());
    function = LLVM::LLVMFuncOp::create(
        detached, b.getLoc(), name,
        LLVM::LLVMFunctionType::get(
            result ? result : LLVM::LLVMVoidType::get(b.getContext()),
            llvm::to_vector(arguments.getTypes())));
    symbols.insert(function);
  }
  return LLVM::CallOp::create(b, function, arguments).getResult();
}

std::string gemm::describePlace(Location loc) {
  auto place = loc->findInstanceOf<FileLineColLoc>();
  if (!place)
    return "";
  return (llvm::sys::path::filename(place.getFilename()) + ":" +
          Twine(place.getLine()) + ":" + Twine(place.getColumn()) + ": ")
      .str();
}

void RuntimeCalls::require(LLVMBuilder &b, Value condition,
                           const Twine &message) {
  Value flag = LLVM::ZExtOp::create(b, b.getI32Type(), condition);
  call(b, "gemmrtRequire",
       {flag, getString(b, describePlace(b.getLoc()) + message.str())});
}

Value RuntimeCalls::getString(LLVMBuilder &b, StringRef text) {
  LLVM::GlobalOp &global = strings[text];
  if (!global) {
    OpBuilder detached(b.getContext());
    global = LLVM::GlobalOp::create(
        detached, b.getLoc(),
        LLVM::LLVMArrayType::get(b.getI8Type(), text.size() + 1),
        /*isConstant=*/true, LLVM::Linkage::Private,
        ("__gemm_text_" + Twine(strings.size())).str(),
        b.getStringAttr(text.str() + '\0'));
    symbols.insert(global);
  }
  return LLVM::AddressOfOp::create(b, global);
}

Value RuntimeCalls::getModule(LLVMBuilder &b) {
  auto module = symbols.lookup<LLVM::GlobalOp>(kModuleSymbol);
  if (!module) {
    LLVMBuilder init(b.getLoc(), OpBuilder(b.getContext()), b.types);
    auto image = LLVM::GlobalOp::create(
        init, b.getI8Type(), /*isConstant=*/true, LLVM::Linkage::External,
        kImageSymbol, Attribute());
    Type i32 = b.getI32Type(), pointer = b.getPointerType();
    auto type = LLVM::LLVMStructType::getLiteral(b.getContext(),
                                                 {i32, i32, pointer, pointer});
    module = LLVM::GlobalOp::create(init, type, /*isConstant=*/false,
                                    LLVM::Linkage::Internal, kModuleSymbol,
                                    Attribute());
    symbols.insert(image);
    symbols.insert(module);

    init.createBlock(&module.getInitializerRegion());
    Value record = LLVM::ZeroOp::create(init, type);
    Value fields[] = {init.i32(GEMMRT_VERSION),
                      init.i32(getChip(symbols.getOp()).architecture),
                      LLVM::AddressOfOp::create(init, image)};
    for (auto [i, field] : llvm::enumerate(fields))
      record = LLVM::InsertValueOp::create(init, record, field,
                                           static_cast<int64_t>(i));
    LLVM::ReturnOp::create(init, record);
  }
  return LLVM::AddressOfOp::create(b, module);
}

//===----------------------------------------------------------------------===//
// Patterns
//===----------------------------------------------------------------------===//

Value gemm::reserve(LLVMBuilder &b, Type type, int64_t count,
                    unsigned alignment) {
  OpBuilder::InsertionGuard guard(b);
  Region *region = b.getInsertionBlock()->getParent();
  while (!isa<FunctionOpInterface>(region->getParentOp()))
    region = region->getParentRegion();
  b.setInsertionPointToStart(&region->front());
  return LLVM::AllocaOp::create(b, b.getPointerType(), type, b.i64(count),
                                alignment);
}

Value gemm::spill(LLVMBuilder &b, ArrayRef<Value> values, Type type) {
  Value array = reserve(b, type, static_cast<int64_t>(values.size()));
  for (auto [i, value] : llvm::enumerate(values))
    LLVM::StoreOp::create(b, value,
                          b.advance(array, type, static_cast<int32_t>(i)));
  return array;
}

Value gemm::buildView(LLVMBuilder &b, Value descriptor, MemRefType type) {
  MemRefDescriptor buffer(descriptor);
  SmallVector<Value> words{
      LLVM::PtrToIntOp::create(b, b.getI64Type(), b.getData(descriptor, type)),
      b.i64(getElementBytes(type)), b.i64(type.getRank())};
  for (unsigned i = 0; i < type.getRank(); ++i)
    words.push_back(buffer.size(b, b.getLoc(), i));
  for (unsigned i = 0; i < type.getRank(); ++i)
    words.push_back(buffer.stride(b, b.getLoc(), i));
  return spill(b, words, b.getI64Type());
}

/// Builds the `kernelParams` array of a launch, which holds the address of each
/// argument. A memref is unpacked into the fields of its descriptor.
static Value packArguments(LLVMBuilder &b, TypeRange types,
                           ValueRange arguments) {
  SmallVector<Value> addresses;
  for (auto [type, argument] : llvm::zip(types, arguments)) {
    if (isa<nvgpu::TensorMapDescriptorType>(type)) {
      addresses.push_back(argument);
      continue;
    }
    SmallVector<Value> fields;
    if (auto memref = dyn_cast<MemRefType>(type))
      MemRefDescriptor::unpack(b, b.getLoc(), argument, memref, fields);
    else
      fields.push_back(argument);
    for (Value field : fields)
      addresses.push_back(spill(b, field, field.getType()));
  }
  return spill(b, addresses, b.getPointerType());
}

static void lowerLaunch(LLVMBuilder &b, RuntimeCalls &runtime, LaunchOp op,
                        LaunchOp::Adaptor adaptor) {
  runtime.call(b, "gemmrtLaunch",
               {runtime.getModule(b),
                runtime.getString(b, op.getKernel().getLeafReference()),
                adaptor.getClusters(),
                b.i32((op.getPersistent() ? GEMMRT_PERSISTENT : 0) |
                      (op.getDependent() ? GEMMRT_DEPENDENT : 0)),
                b.i32(op.getClusterSize()), b.i32(op.getThreads()),
                b.i32(op.getSharedBytes()),
                packArguments(b, op.getArgs().getTypes(), adaptor.getArgs())});
}

Value gemm::buildBytes(LLVMBuilder &b, MemRefType type, ArrayRef<Value> sizes) {
  Value bytes = b.i64(getElementBytes(type));
  for (Value size : sizes)
    bytes = LLVM::MulOp::create(b, bytes, size);
  return bytes;
}

static Value lowerAlloc(LLVMBuilder &b, RuntimeCalls &runtime, MemRefType type,
                        ValueRange dynamicSizes) {
  SmallVector<Value> sizes = buildSizes(b, type, dynamicSizes);
  Value data = runtime.call(b, "gemmrtAllocate", buildBytes(b, type, sizes),
                            b.getPointerType());
  return buildDescriptor(b, type, data, sizes, /*dynamicStrides=*/{});
}

void gemm::populateHostPatterns(RewritePatternSet &patterns,
                                const LLVMTypeConverter &types,
                                RuntimeCalls &runtime) {
  populateTensorMapPatterns(patterns, types, runtime);
  addLowering<LaunchOp>(patterns, types,
                        [&](LLVMBuilder &b, auto op, auto adaptor) {
                          lowerLaunch(b, runtime, op, adaptor);
                        });
  addLowering<MultiprocessorsOp>(
      patterns, types, [&](LLVMBuilder &b, auto, auto) {
        return runtime.call(b, "gemmrtCountMultiprocessors", {},
                            b.getI64Type());
      });
  addLowering<LaunchGridOp>(
      patterns, types, [&](LLVMBuilder &b, auto op, auto adaptor) {
        runtime.call(
            b, "gemmrtLaunchGrid",
            {runtime.getModule(b),
             runtime.getString(b, op.getKernel().getLeafReference()),
             spill(b, llvm::to_vector(adaptor.getShape()), b.getI64Type()),
             packArguments(b, op.getArgs().getTypes(), adaptor.getArgs())});
      });
  addLowering<OverlapsOp>(
      patterns, types, [&](LLVMBuilder &b, auto op, auto adaptor) -> Value {
        Value overlaps = runtime.call(
            b, "gemmrtOverlaps",
            {buildView(b, adaptor.getFirst(), op.getFirst().getType()),
             buildView(b, adaptor.getSecond(), op.getSecond().getType()),
             b.i32(op.getMayCoincide())},
            b.getI32Type());
        return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, overlaps,
                                    b.i32(0));
      });
  addLowering<OverlapsItselfOp>(
      patterns, types, [&](LLVMBuilder &b, auto op, auto adaptor) -> Value {
        Value overlaps = runtime.call(
            b, "gemmrtOverlapsItself",
            {buildView(b, adaptor.getBuffer(), op.getBuffer().getType())},
            b.getI32Type());
        return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, overlaps,
                                    b.i32(0));
      });
  addLowering<cf::AssertOp>(patterns, types,
                            [&](LLVMBuilder &b, auto op, auto adaptor) {
                              runtime.require(b, adaptor.getArg(), op.getMsg());
                            });
}

void gemm::populateDeviceMemoryPatterns(RewritePatternSet &patterns,
                                        const LLVMTypeConverter &types,
                                        RuntimeCalls &runtime) {
  addLowering<memref::AllocOp>(
      patterns, types, [&](LLVMBuilder &b, auto op, auto adaptor) {
        return lowerAlloc(b, runtime, op.getType(), adaptor.getDynamicSizes());
      });
  addLowering<memref::DeallocOp>(
      patterns, types, [&](LLVMBuilder &b, auto, auto adaptor) {
        runtime.call(
            b, "gemmrtFree",
            MemRefDescriptor(adaptor.getMemref()).allocatedPtr(b, b.getLoc()));
      });
  addLowering<memref::LoadOp>(
      patterns, types, [&](LLVMBuilder &b, auto op, auto adaptor) -> Value {
        MemRefType buffer = op.getMemRefType();
        Type type = b.types.convertType(op.getType());
        Value copy = reserve(b, type, 1);
        runtime.call(b, "gemmrtRead",
                     {copy,
                      LLVM::getStridedElementPtr(b, b.getLoc(), b.types, buffer,
                                                 adaptor.getMemref(),
                                                 adaptor.getIndices()),
                      b.i64(getElementBytes(buffer))});
        return LLVM::LoadOp::create(b, type, copy);
      });
  addLowering<CallFailedOp>(
      patterns, types, [&](LLVMBuilder &b, auto, auto) -> Value {
        Value flag = runtime.call(b, "gemmrtHasFailed", {}, b.getI32Type());
        return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, flag, b.i32(0));
      });
  addLowering<memref::GetGlobalOp>(
      patterns, types, [&](LLVMBuilder &b, auto op, auto) {
        MemRefType type = op.getType();
        Value onHost =
            LLVM::AddressOfOp::create(b, b.getPointerType(), op.getName());
        Value data =
            runtime.call(b, "gemmrtGetConstant",
                         {runtime.getModule(b), onHost,
                          b.i64(type.getNumElements() * getElementBytes(type))},
                         b.getPointerType());
        return buildDescriptor(b, type, data, buildSizes(b, type, {}), {});
      });
}

SmallVector<Value> gemm::buildSizes(LLVMBuilder &b, MemRefType type,
                                    ValueRange dynamicSizes) {
  auto next = dynamicSizes.begin();
  return llvm::map_to_vector(type.getShape(), [&](int64_t size) {
    return ShapedType::isDynamic(size) ? *next++ : b.i64(size);
  });
}

Value gemm::buildDescriptor(LLVMBuilder &b, MemRefType type, Value base,
                            ArrayRef<Value> sizes, ValueRange dynamicStrides) {
  Location loc = b.getLoc();
  auto [strides, offset] = type.getStridesAndOffset();
  auto descriptor = MemRefDescriptor::poison(b, loc, b.types.convertType(type));
  descriptor.setAllocatedPtr(b, loc, base);
  descriptor.setAlignedPtr(b, loc, base);
  descriptor.setConstantOffset(b, loc,
                               ShapedType::isDynamic(offset) ? 0 : offset);
  size_t unused = dynamicStrides.size();
  Value stride;
  for (unsigned i = type.getRank(); i-- > 0;) {
    if (ShapedType::isStatic(strides[i]))
      stride = b.i64(strides[i]);
    else if (type.getLayout().isIdentity())
      stride = LLVM::MulOp::create(b, stride, sizes[i + 1]);
    else
      stride = dynamicStrides[--unused];
    descriptor.setSize(b, loc, i, sizes[i]);
    descriptor.setStride(b, loc, i, stride);
  }
  return descriptor;
}

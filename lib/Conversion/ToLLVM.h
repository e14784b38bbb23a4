//===- ToLLVM.h - The parts of the conversion to NVVM -----------*- C++ -*-===//

#ifndef GEMM_LIB_CONVERSION_TOLLVM_H
#define GEMM_LIB_CONVERSION_TOLLVM_H

#include "gemm/Conversion/EntryPoint.h"
#include "gemm/IR/Gemm.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::gemm {

/// On a shared-memory allocation in an outlined kernel: its byte offset.
constexpr StringLiteral kSharedOffsetAttrName = "gemm.offset";
/// The kernel module's one array of dynamic shared memory.
constexpr StringLiteral kSharedSymbol = "gemm_shared";

constexpr int64_t kTensorMapBytes = 128, kTensorMapAlignment = 64;

/// The `gpu.module` that holds the outlined kernels, made on first use.
gpu::GPUModuleOp getKernelModule(ModuleOp module);
/// A name that PTX accepts, for a kernel that `host` launches.
std::string getKernelName(FunctionOpInterface host);

/// Builds LLVM-dialect code.
class LLVMBuilder : public ImplicitLocOpBuilder {
public:
  LLVMBuilder(Location loc, const OpBuilder &builder,
              const LLVMTypeConverter &types)
      : ImplicitLocOpBuilder(loc, builder), types(types) {}

  Value constant(Type type, int64_t number) {
    return LLVM::ConstantOp::create(*this, type, number);
  }
  Value i32(int64_t number) { return constant(getI32Type(), number); }
  Value i64(int64_t number) { return constant(getI64Type(), number); }
  Value narrow(Value index) {
    return LLVM::TruncOp::create(*this, getI32Type(), index);
  }
  Type getPointerType(unsigned space = 0) {
    return LLVM::LLVMPointerType::get(getContext(), space);
  }
  /// `pointer` moved on by `count` values of type `element`.
  Value advance(Value pointer, Type element, LLVM::GEPArg count) {
    return LLVM::GEPOp::create(*this, pointer.getType(), element, pointer,
                               ArrayRef(count));
  }
  /// The first element of a memref of `type`, given its descriptor.
  Value getData(Value descriptor, MemRefType type) {
    return MemRefDescriptor(descriptor).bufferPtr(*this, getLoc(), types, type);
  }

  /// The address `offset` bytes into the memref `original`, whose converted
  /// value is `descriptor`.
  Value getByte(Value original, Value descriptor, Value offset) {
    return advance(getData(descriptor, cast<MemRefType>(original.getType())),
                   getI8Type(), offset);
  }

  /// Packs a vector of 16-bit elements into i32 registers, two in each.
  SmallVector<Value> toRegisters(Value values) {
    int64_t count = cast<VectorType>(values.getType()).getNumElements() / 2;
    Value words = LLVM::BitcastOp::create(
        *this, VectorType::get(count, getI32Type()), values);
    SmallVector<Value> registers;
    for (int64_t i = 0; i < count; ++i)
      registers.push_back(LLVM::ExtractElementOp::create(*this, words, i32(i)));
    return registers;
  }

  const LLVMTypeConverter &types;
};

template <typename OpT>
using AdaptorOf = typename OpT::Adaptor;

/// The address of the mbarrier that an NVGPU op names.
template <typename Adaptor>
Value getBarrier(LLVMBuilder &b, Adaptor adaptor) {
  return b.advance(adaptor.getBarriers(), b.getI64Type(), adaptor.getMbarId());
}

/// Adds a pattern that replaces each `OpT` with what `build(b, op, adaptor)`
/// returns, or erases the op if `build` returns void. The pattern has benefit
/// 2, so it overrides upstream's.
template <typename OpT, typename Build>
void addLowering(RewritePatternSet &patterns, const LLVMTypeConverter &types,
                 Build build) {
  struct Pattern : ConvertOpToLLVMPattern<OpT> {
    Pattern(const LLVMTypeConverter &types, Build build)
        : ConvertOpToLLVMPattern<OpT>(types, /*benefit=*/2), build(build) {}

    LogicalResult
    matchAndRewrite(OpT op, typename OpT::Adaptor adaptor,
                    ConversionPatternRewriter &rewriter) const override {
      LLVMBuilder b(op.getLoc(), rewriter, *this->getTypeConverter());
      if constexpr (std::is_void_v<decltype(build(b, op, adaptor))>) {
        build(b, op, adaptor);
        rewriter.eraseOp(op);
      } else {
        rewriter.replaceOp(op, ValueRange(build(b, op, adaptor)));
      }
      return success();
    }

    Build build;
  };
  patterns.add<Pattern>(types, build);
}

void populateDevicePatterns(RewritePatternSet &patterns,
                            const LLVMTypeConverter &types);
void populateMmaPatterns(RewritePatternSet &patterns,
                         const LLVMTypeConverter &types);
void populateTensorMemoryPatterns(RewritePatternSet &patterns,
                                  const LLVMTypeConverter &types);
void populateDeviceMathPatterns(RewritePatternSet &patterns,
                                const LLVMTypeConverter &types);
/// Whether the op must become a libdevice call, because LLVM has no exact PTX
/// for it.
bool needsLibdevice(OperationName name);
void populateUserOpPatterns(RewritePatternSet &patterns,
                            const LLVMTypeConverter &types);

/// Declares the runtime's functions and the globals that host code needs.
class RuntimeCalls {
public:
  explicit RuntimeCalls(ModuleOp module) : symbols(module) {}

  /// Calls the runtime function `name`, and returns its result if it has one.
  Value call(LLVMBuilder &b, StringRef name, ValueRange arguments,
             Type result = {});
  /// Builds a run-time check that fails the entry point's call with `message`
  /// unless `condition` holds.
  void require(LLVMBuilder &b, Value condition, const Twine &message);
  Value getString(LLVMBuilder &b, StringRef text);
  /// The address of the GemmrtModule.
  Value getModule(LLVMBuilder &b);

private:
  SymbolTable symbols;
  llvm::StringMap<LLVM::GlobalOp> strings;
};

void populateHostPatterns(RewritePatternSet &patterns,
                          const LLVMTypeConverter &types,
                          RuntimeCalls &runtime);

/// Lowers `memref.alloc`, `dealloc` and `get_global` to device memory. These
/// patterns are not for host programs, in which those ops mean host memory.
void populateDeviceMemoryPatterns(RewritePatternSet &patterns,
                                  const LLVMTypeConverter &types,
                                  RuntimeCalls &runtime);
void populateGpuHostPatterns(RewritePatternSet &patterns,
                             const LLVMTypeConverter &types,
                             RuntimeCalls &runtime);
/// Reports an error if `op` is a host op of the GPU or NVGPU dialect in a form
/// that `populateGpuHostPatterns` does not support.
LogicalResult checkGpuHostOp(Operation *op);

void populateTensorMapPatterns(RewritePatternSet &patterns,
                               const LLVMTypeConverter &types,
                               RuntimeCalls &runtime);

/// Allocates `count` values of `type` on the stack. The alloca goes in the
/// function's entry block, so that a loop does not grow the stack.
Value reserve(LLVMBuilder &b, Type type, int64_t count, unsigned alignment = 0);

/// Stores `values`, all of `type`, in a stack array, and returns its address.
Value spill(LLVMBuilder &b, ArrayRef<Value> values, Type type);

/// Builds on the stack the array that describes a buffer to the runtime (see
/// GEMMRT_VIEW_ADDRESS), and returns its address.
Value buildView(LLVMBuilder &b, Value descriptor, MemRefType type);

/// Returns "file:line:column: " to prefix a run-time error message, or "" if
/// `loc` names no file.
std::string describePlace(Location loc);

/// Encodes a tensor map on the stack, and returns its address.
Value buildTensorMap(LLVMBuilder &b, RuntimeCalls &runtime,
                     nvgpu::TensorMapDescriptorType mapType, MemRefType type,
                     MemRefDescriptor buffer, ArrayRef<Value> box);

Value buildBytes(LLVMBuilder &b, MemRefType type, ArrayRef<Value> sizes);

/// Every size of `type`, given the dynamic ones.
SmallVector<Value> buildSizes(LLVMBuilder &b, MemRefType type,
                              ValueRange dynamicSizes);

/// The descriptor of a memref at `base`. A dynamic offset is taken to be 0, and
/// an identity layout needs no `dynamicStrides`.
Value buildDescriptor(LLVMBuilder &b, MemRefType type, Value base,
                      ArrayRef<Value> sizes, ValueRange dynamicStrides);

/// Describes the entry point of `function`, or reports why it can have none.
FailureOr<EntryPoint> describeEntryPoint(func::FuncOp function);

/// Builds the C entry point `entry`. Call this after converting the function
/// that it wraps.
void buildEntryPoint(LLVMBuilder &b, const EntryPoint &entry,
                     RuntimeCalls &runtime);

} // namespace mlir::gemm

#endif // GEMM_LIB_CONVERSION_TOLLVM_H

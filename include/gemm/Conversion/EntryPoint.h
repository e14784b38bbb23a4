//===- EntryPoint.h - The C signature of a compiled function ----*- C++ -*-===//
//
// An entry point takes a stream and then, for each argument, either a scalar or
// a pointer to the first element followed by the dynamic sizes and the dynamic
// strides. It returns a GemmrtStatus.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_CONVERSION_ENTRYPOINT_H
#define GEMM_CONVERSION_ENTRYPOINT_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::gemm {

/// The `gpu.module` that holds the kernels.
constexpr StringLiteral kKernelModuleName = "gemm_kernels";
/// The global that holds the cubin. The conversion only declares the global,
/// and the compiler defines it once ptxas has run.
constexpr StringLiteral kImageSymbol = "__gemm_image";
/// An entry point is named after its function, with this in front.
constexpr StringLiteral kEntryPrefix = "__gemm_entry_";

/// Marks a buffer argument that the function writes.
constexpr StringLiteral kWrittenAttrName = "gemm.written";
/// Marks an argument that replaces a result. For each dynamic size of the
/// result, the attribute lists an argument and a dimension that have the same
/// size, or -1 twice if there is none.
constexpr StringLiteral kResultAttrName = "gemm.result";
/// On a kernel: the shared memory that its launch asks for.
constexpr StringLiteral kSharedBytesAttrName = "gemm.shared_bytes";

struct EntryArgument {
  /// The dimensions whose strides the caller passes.
  SmallVector<unsigned> getPassedStrides() const;

  Type type;
  bool written = false;
  /// For a result, the value of its `kResultAttrName`. Null for other
  /// arguments.
  DenseI64ArrayAttr sizeSources;
};

struct EntryPoint {
  /// The function's name in C. JAX calls every function @main, which C
  /// reserves.
  std::string getCName() const { return name == "main" ? "gemm_main" : name; }
  std::string getSymbol() const { return (kEntryPrefix + name).str(); }
  /// What messages call an argument, such as "argument 2" or "result 0".
  std::string getLabel(size_t index) const;

  std::string name;
  Location loc;
  SmallVector<EntryArgument> arguments;
  /// Whether the function has temporaries.
  bool allocates = false;
};

/// The entry points of a module at the NVVM level.
SmallVector<EntryPoint> getEntryPoints(ModuleOp module);

} // namespace mlir::gemm

#endif // GEMM_CONVERSION_ENTRYPOINT_H

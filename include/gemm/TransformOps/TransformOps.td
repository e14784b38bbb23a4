//===- TransformOps.td - The steps of a schedule -----------*- tablegen -*-===//

#ifndef GEMM_TRANSFORMOPS_TRANSFORMOPS_TD
#define GEMM_TRANSFORMOPS_TRANSFORMOPS_TD

include "gemm/IR/Enums.td"
include "gemm/IR/Interfaces.td"
include "mlir/Dialect/Transform/IR/TransformDialect.td"
include "mlir/Dialect/Transform/IR/TransformTypes.td"
include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class GemmTransformOp<string mnemonic, list<Trait> traits>
    : Op<Transform_Dialect, "gemm." # mnemonic,
         [TransformOpInterface, TransformEachOpTrait] # traits> {
  let cppNamespace = "::mlir::gemm";
  let extraClassDeclaration = [{
    ::mlir::DiagnosedSilenceableFailure applyToOne(
        ::mlir::transform::TransformRewriter &rewriter,
        ::mlir::Operation *target,
        ::mlir::transform::ApplyToEachResultList &results,
        ::mlir::transform::TransformState &state);
  }];
}

// A step that rewrites the inside of a kernel and leaves its handle valid.
class GemmKernelStep<string mnemonic, dag options = (ins), string format = "">
    : GemmTransformOp<mnemonic,
        [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let arguments = !con(
    (ins Arg<TransformHandleTypeInterface, "kernels">:$target), options);
  let assemblyFormat = "$target " # format # " attr-dict `:` type($target)";
  let extraClassDefinition = [{
    void $cppClass::getEffects(
        ::llvm::SmallVectorImpl<::mlir::MemoryEffects::EffectInstance> &list) {
      ::mlir::transform::onlyReadsHandle(getTargetMutable(), list);
      ::mlir::transform::modifiesPayload(list);
    }
  }];
}

class GemmSizes<int count>
    : ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<count>]>;

include "gemm/TransformOps/ProgramSteps.td"
include "gemm/TransformOps/TileSteps.td"
include "gemm/TransformOps/RingSteps.td"
include "gemm/TransformOps/SchedulingSteps.td"
include "gemm/TransformOps/ChainOps.td"

#endif // GEMM_TRANSFORMOPS_TRANSFORMOPS_TD

//===- Ops.td - All ops of the gemm dialect ----------------*- tablegen -*-===//

#ifndef GEMM_IR_OPS_TD
#define GEMM_IR_OPS_TD

include "gemm/IR/Types.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "mlir/Interfaces/ViewLikeInterface.td"

// An op whose results print as `%name` instead of as numbers.
class Gemm_NamedOp<string mnemonic, string name, list<Trait> traits = []>
    : Gemm_Op<mnemonic, traits # [
        DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let extraClassDefinition = [{
    void $cppClass::getAsmResultNames(::mlir::OpAsmSetValueNameFn setName) {
      for (::mlir::Value result : getOperation()->getResults())
        setName(result, "}] # name # [{");
    }
  }];
}

include "gemm/IR/InputOps.td"
include "gemm/IR/KernelOps.td"
include "gemm/IR/TileOps.td"
include "gemm/IR/RingOps.td"
include "gemm/IR/MmaOps.td"
include "gemm/IR/ChainOps.td"
include "gemm/IR/HardwareOps.td"
include "gemm/IR/TensorMemoryOps.td"

#endif // GEMM_IR_OPS_TD

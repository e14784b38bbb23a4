//===- Types.td - Types of the gemm dialect ----------------*- tablegen -*-===//

#ifndef GEMM_IR_TYPES_TD
#define GEMM_IR_TYPES_TD

include "gemm/IR/Attrs.td"

class Gemm_Type<string name, string typeMnemonic>
    : TypeDef<Gemm_Dialect, name> {
  let mnemonic = typeMnemonic;
}

def Gemm_Ring : Gemm_Type<"Ring", "ring"> {
  let summary = "a ring of slots in shared memory";
}

def Gemm_Accumulator : Gemm_Type<"Accumulator", "accumulator"> {
  let summary = "a tile of sums, which an atom keeps in registers or tensor memory";
  let description = [{
    A `promoted` accumulator lives in ordinary registers, and no MMA writes it.
    Instead, `gemm.accumulator.add` adds partial sums to it in full f32
    precision.

    ```mlir
    !gemm.accumulator<128, 256, f32, #gemm.wgmma<warpgroups = 2>>
    ```
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns,
                        "::mlir::Type":$elementType,
                        "::mlir::gemm::MmaAtom":$atom,
                        DefaultValuedParameter<"bool", "false">:$promoted);
  let assemblyFormat =
      [{
    `<` $rows `,` $columns `,` $elementType `,` $atom
    (`,` `promoted` `=` $promoted^)? `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    FragmentLayout getLayout() const { return getAtom().getLayout(); }
    /// The rows of a slab: the rows of one warp, times the team's warps.
    int64_t getSlabRows() const;
    int64_t getSlabs() const { return getRows() / getSlabRows(); }
    /// The type of one thread's elements of one slab.
    ::mlir::VectorType getFragmentType() const;
    /// The registers that each thread needs to hold its share of all slabs.
    int64_t getRegisters() const;
    bool isInTensorMemory() const {
      return !getPromoted() && getAtom().usesTensorMemory();
    }
    /// The type of an unpromoted accumulator of one slab.
    AccumulatorType getSlabType() const;
  }];
}

def Gemm_Fragment : Gemm_Type<"Fragment", "fragment"> {
  let summary = "one thread's sums of one slab";
  let description = [{
    Unlike a vector, a fragment stays in the same registers while MMAs that
    write it are in flight.

    ```mlir
    !gemm.fragment<128, f32>
    ```
  }];
  let parameters = (ins "int64_t":$size, "::mlir::Type":$elementType);
  let assemblyFormat = "`<` $size `,` $elementType `>`";
  let genVerifyDecl = 1;
}

class Gemm_MemRefIn<string space, string summary>
    : Type<And<[AnyStaticShapeMemRef.predicate,
                CPred<"::mlir::gemm::isIn<" # space # ">($_self)">]>,
           summary, "::mlir::MemRefType">;

def Gemm_Window : Gemm_MemRefIn<"ClippedAttr", "window onto global memory">;
def Gemm_RegisterTile : Gemm_MemRefIn<"RegistersAttr", "tile in registers">;
def Gemm_SharedTile : Type<CPred<"::mlir::gemm::isSharedTile($_self)">,
    "shared tile of whole panels", "::mlir::MemRefType">;
def Gemm_ScaleElement : AnyTypeOf<[F32, F8E8M0FNU, F8E4M3FN]>;
def Gemm_SharedBytes : MemRefRankOf<[I8], [1]>;

def Gemm_Barriers : Type<
    CPred<"::llvm::isa<::mlir::nvgpu::MBarrierGroupType>($_self)">,
    "mbarrier group", "::mlir::nvgpu::MBarrierGroupType">;
def Gemm_TensorMap : Type<
    CPred<"::llvm::isa<::mlir::nvgpu::TensorMapDescriptorType>($_self)">,
    "tensor map", "::mlir::nvgpu::TensorMapDescriptorType">;

def Gemm_Count : ConfinedAttr<I64Attr, [IntPositive]> {
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}
def Gemm_Offset : ConfinedAttr<I64Attr, [IntNonNegative]> {
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}

#endif // GEMM_IR_TYPES_TD

//===- Passes.td - Passes from linalg to NVVM --------------*- tablegen -*-===//

#ifndef GEMM_PASSES_TD
#define GEMM_PASSES_TD

include "mlir/Pass/PassBase.td"

class GemmPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::gemm::GemmDialect"];
}

def GemmNormalize : GemmPass<"gemm-normalize"> {
  let summary = "Inlines calls, and spells out softmax and convolutions";
  let description = [{
    A schedule then sees whole functions of plain linalg ops. Only functions
    that lead to a contraction change, unless `everything` is set.

    It refuses an op that writes over one of its operands, and adds a check to
    the host code where the types do not tell.

    It also rewrites the forms that MLIR 22's own passes get wrong, so run it
    before `canonicalize`. Those are an op on tensors that writes only part of
    its result, a `linalg.map` that reads its `outs`, a `linalg.copy` that casts,
    a `memref.reinterpret_cast` to a dynamic layout, and a tensor that is written
    through `bufferization.to_buffer`.
  }];
  let options = [
    Option<"everything", "everything", "bool", "false",
           "Prepare the whole module to be compiled">,
    Option<"asWritten", "as-written", "bool", "false",
           "Keep convolutions and casts, and check nothing, for a reference">
  ];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::bufferization::BufferizationDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::tensor::TensorDialect"];
}

def GemmApplySchedule : GemmPass<"gemm-apply-schedule"> {
  let summary = "Turns contractions into kernels, as a schedule says";
  let description = [{
    The schedule is the file that `schedule` names, or else a
    `@__transform_main` sequence in the input, or else the default with the
    cost model's parameters. A sequence in the input is removed afterwards.
  }];
  let options = [
    Option<"chip", "chip", "std::string", "", "The GPU to compile for">,
    Option<"schedule", "schedule", "std::string", "", "A schedule file">
  ];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::transform::TransformDialect"];
}

def GemmLowerInputOps : GemmPass<"gemm-lower-input-ops"> {
  let summary = "Spells out groups, gathers and scales as linalg";
  let description = [{
    This is the reference lowering of `gemm.by_group`, `gemm.split_groups`,
    `gemm.gather`, `gemm.scale` and `gemm.unpack`. Each result is computed in
    full. The default
    pipeline leaves it only the ops that no kernel has taken in.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::linalg::LinalgDialect"];
}

def GemmExpandFloat8 : GemmPass<"gemm-expand-float8"> {
  let summary = "Spells out conversions to and from fp8";
  let description = [{
    `arith.truncf` rounds to the nearest and saturates, so that only NaN gives
    NaN. There is no other arithmetic on fp8.
  }];
}

def GemmLowerBlockCopies : GemmPass<"gemm-lower-block-copies"> {
  let summary = "Makes the copies in the user's kernels asynchronous";
  let description = [{
    Each `linalg.copy` between global and shared memory in a `gpu.launch` or a
    `gpu.func` uses TMA if it can, or else cp.async. If neither serves, the
    block's threads copy element by element, with a remark.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::NVVM::NVVMDialect"];
}

def GemmPrepareKernels : GemmPass<"gemm-prepare-kernels"> {
  let summary = "Completes what a schedule left open";
  let description = [{
    Checks that each kernel can be lowered, gives an unscheduled one the grid
    scheduler, and places shared tiles in plain bytes.
  }];
}

def GemmLowerVariants : GemmPass<"gemm-lower-variants"> {
  let summary = "Lets each call choose among a kernel's variants";
  let description = [{
    The cost model's formula for each variant becomes host arithmetic on the
    call's sizes, and a switch runs the cheapest.
  }];
}

def GemmAssignPhases : GemmPass<"gemm-assign-phases"> {
  let summary = "Tells each ring op its slot and phase";
  let description = [{
    The positions become values that loops carry, so a ring runs on from one
    work item to the next.
  }];
}

def GemmLowerRings : GemmPass<"gemm-lower-rings"> {
  let summary = "Turns rings into shared memory, mbarriers and loads";
  let description = [{
    Each stage gets a "full" and an "empty" barrier. Arrival counts follow from
    the teams on either side, and byte counts from the slot's tiles.
  }];
}

def GemmLowerCopies : GemmPass<"gemm-lower-copies"> {
  let summary = "Lowers asynchronous stores and remaining plain copies";
  let description = [{
    A `gemm.async_store` becomes a fence and a TMA store by each warp, or by each
    warpgroup if it is transposed. A `linalg.copy` that no loader took becomes a loop between two barriers.
  }];
}

def GemmLowerEpilogues : GemmPass<"gemm-lower-epilogues"> {
  let summary = "Spreads each epilogue over the threads that hold its sums";
  let description = [{
    The body of the `linalg.generic` is repeated on short vectors, with the
    loads of its other inputs and the stores of its results.
  }];
}

def GemmLowerMma : GemmPass<"gemm-lower-mma"> {
  let summary = "Turns accumulators into fragments and MMAs into instructions";
}

def GemmLowerRoles : GemmPass<"gemm-lower-roles"> {
  let summary = "Turns roles into one branch on the warp's number";
  let description = [{
    Each arm first sets its register count. ptxas honours that only if the
    arms never meet again.
  }];
}

def GemmCleanUp : GemmPass<"gemm-clean-up"> {
  let summary = "Simplifies the functions that have a kernel of ours";
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::tensor::TensorDialect"];
}

def GemmLowerOtherLinalg : GemmPass<"gemm-lower-other-linalg"> {
  let summary = "Runs the remaining linalg ops as plain kernels";
  let description = [{
    Upstream's loops become the body of a kernel with one thread for each point
    of the parallel loops. Each op gets a remark, as such a kernel is slow.
    An op on host memory, or in a user's kernel, becomes the loops alone. Sums
    in a 16-bit type are taken in f32, and rounded once.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::linalg::LinalgDialect"];
}

def GemmPassResults : GemmPass<"gemm-pass-results"> {
  let summary = "Turns returned buffers into trailing arguments";
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::linalg::LinalgDialect"];
}

def GemmFuseElementwise : GemmPass<"gemm-fuse-elementwise"> {
  let summary = "Fuses the elementwise ops that no kernel has taken in";
  let description = [{
    These are upstream's patterns, except that a producer stays apart if it
    reads its `outs` or has side effects, or if the fused op would have more
    than 32 operands.
  }];
  let dependentDialects = ["::mlir::affine::AffineDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::tensor::TensorDialect"];
}

def GemmFillSplats : GemmPass<"gemm-fill-splats"> {
  let summary = "Turns large constants of one value into fills";
  let description = [{
    A constant of 65536 or more equal elements is filled in each call, and takes
    no room in the object file.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::linalg::LinalgDialect"];
}

def GemmExpandMath : GemmPass<"gemm-expand-math"> {
  let summary = "Rewrites the math ops that libdevice does not serve";
  let description = [{
    Squares and cubes become products, and `fpowi` becomes `powf` in f64. `ipowi`,
    `clampf`, `sincos`, `isinf` and `isnormal` become simpler ops.
  }];
}

def GemmApproximateMath : GemmPass<"gemm-approximate-math"> {
  let summary = "Uses faster math where a rounding hides its error";
  let description = [{
    `exp`, a division, `1 + tanh` and `1 + erf` get forms that are good to 2^-15
    if their result is rounded to 16 bits, with nothing on the way but products,
    quotients and sums that cannot cancel. A lone `tanh` gets the hardware's,
    which is good to 2^-11, if it is rounded to bf16 in that way. An op with the
    flag `afn` gets its faster form in any case.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::math::MathDialect"];
}

def GemmExpandRounding : GemmPass<"gemm-expand-rounding"> {
  let summary = "Implements the rounding modes of arith.truncf";
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::math::MathDialect"];
}

def GemmExpandDivisions : GemmPass<"gemm-expand-divisions"> {
  let summary = "Turns divisions by the host's values into multiplications";
  let description = [{
    The host works out a reciprocal once for each call. A kernel then finds its
    tile among dynamic sizes almost as fast as among static ones.
  }];
}

def GemmPrepareHost : GemmPass<"gemm-prepare-host"> {
  let summary = "Gives every buffer of the host code an owner";
  let description = [{
    A temporary is freed after its last use, and checks move ahead of the first
    launch. Unless the function manages memory itself, all buffers live on the
    GPU, and an op outside a kernel that reads or writes one gets an error.
  }];
}

def GemmLowerExpansions : GemmPass<"gemm-lower-expansions"> {
  let summary = "Lowers reshapes that split a dimension into dynamic ones";
  let description = [{
    Upstream's `expand-strided-metadata` crashes on a `memref.expand_shape` with
    two dynamic sizes in one group.
  }];
}

def GemmOutlineKernels : GemmPass<"gemm-outline-kernels"> {
  let summary = "Moves each kernel into a function of a GPU module";
  let description = [{
    It also lays out the kernel's shared memory, and leaves a `gemm.launch`.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::func::FuncDialect",
                           "::mlir::NVVM::NVVMDialect"];
}

def GemmAdoptKernels : GemmPass<"gemm-adopt-kernels"> {
  let summary = "Moves the user's kernels into the module that holds ours";
  let description = [{
    Each `gpu.launch` and each launched `gpu.func` becomes a function whose
    shared memory is laid out, and each launch a `gemm.launch_grid`.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::func::FuncDialect",
                           "::mlir::index::IndexDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::NVVM::NVVMDialect",
                           "::mlir::tensor::TensorDialect",
                           "::mlir::ub::UBDialect"];
}

def GemmConvertToNVVM : GemmPass<"gemm-convert-to-nvvm"> {
  let summary = "Converts kernels to NVVM and host code to runtime calls";
  let description = [{
    Each public function also gets an entry point with a C signature.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::NVVM::NVVMDialect"];
}

#endif // GEMM_PASSES_TD

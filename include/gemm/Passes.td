//===- Passes.td - Passes from linalg to NVVM --------------*- tablegen -*-===//

#ifndef GEMM_PASSES_TD
#define GEMM_PASSES_TD

include "mlir/Pass/PassBase.td"

class GemmPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::gemm::GemmDialect"];
}

def GemmNormalize : GemmPass<"gemm-normalize"> {
  let summary = "Inlines calls, and decomposes softmax and convolutions";
  let description = [{
    After this pass, a schedule sees whole functions of plain linalg ops. Only
    functions that lead to a contraction change, unless `everything` is set.

    With `everything`, the pass also lowers the scans, sorts, scatters and
    attention that front ends leave in `tm_tensor` and `iree_linalg_ext`.
    Scans and sorts become kernels at once, or linalg with `as-written`.

    The pass refuses an op that overwrites one of its own operands. Where the
    types cannot rule that out, the pass adds a run-time check to the host code.

    The pass also rewrites the forms that MLIR 22's own passes get wrong, so run
    it before `canonicalize`. Those forms are an op on tensors that writes only
    part of its result, a `linalg.map` that reads its `outs`, a `linalg.copy`
    that casts, a `memref.reinterpret_cast` to a dynamic layout, and a tensor
    that is written through `bufferization.to_buffer`.
  }];
  let options = [
    Option<"everything", "everything", "bool", "false",
           "Prepare the whole module to be compiled">,
    Option<"asWritten", "as-written", "bool", "false",
           "Keep convolutions and casts, and check nothing, for a reference">,
    Option<"chip", "chip", "std::string", "", "The GPU to compile for">
  ];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::bufferization::BufferizationDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::tensor::TensorDialect",
                           "::mlir::vector::VectorDialect"];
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
  let summary = "Lowers groups, gathers and scales to linalg";
  let description = [{
    This is the reference lowering of `gemm.by_group`, `gemm.split_groups`,
    `gemm.gather`, `gemm.put`, `gemm.scale` and `gemm.unpack`. Each result is
    materialised in full. In the default pipeline, the pass sees only the ops
    that no kernel has fused.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::bufferization::BufferizationDialect",
                           "::mlir::linalg::LinalgDialect"];
}

def GemmExpandFloat8 : GemmPass<"gemm-expand-float8"> {
  let summary = "Expands conversions to and from fp8 into simpler ops";
  let description = [{
    `arith.truncf` to fp8 rounds to the nearest value and saturates, so only a
    NaN input gives NaN. f4E2M1FN and f8E8M0FNU values are widened here too.
    Kernels use the chip's own instructions for fp8 where it has them.
    Conversions are the only supported arithmetic on these types.
  }];
}

def GemmLowerBlockCopies : GemmPass<"gemm-lower-block-copies"> {
  let summary = "Makes the copies in the user's kernels asynchronous";
  let description = [{
    Each `linalg.copy` between global and shared memory in a `gpu.launch` or a
    `gpu.func` uses TMA if possible, or else cp.async. If neither can do the
    copy, the block's threads copy element by element, and the pass emits a
    remark.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::NVVM::NVVMDialect"];
}

def GemmPrepareKernels : GemmPass<"gemm-prepare-kernels"> {
  let summary = "Completes what a schedule left open";
  let description = [{
    The pass checks that each kernel can be lowered, and gives a kernel with no
    scheduler the simplest one that can run it. An accumulator in tensor memory
    that has no ring gets one. The pass also turns each shared tile into a
    `gemm.tile_view` of a byte buffer.
  }];
}

def GemmLowerVariants : GemmPass<"gemm-lower-variants"> {
  let summary = "Lets each call choose among a kernel's variants";
  let description = [{
    The cost model's formula for each variant becomes host arithmetic on the
    call's sizes, and a switch runs the variant with the lowest estimate.
  }];
}

def GemmAssignPhases : GemmPass<"gemm-assign-phases"> {
  let summary = "Gives each ring op an explicit slot and barrier phase";
  let description = [{
    The slot and the phase become loop-carried values, so a ring continues from
    one work item to the next without draining.
  }];
}

def GemmLowerRings : GemmPass<"gemm-lower-rings"> {
  let summary = "Turns rings into shared memory, mbarriers and loads";
  let description = [{
    Each stage gets a "full" and an "empty" mbarrier. The arrival counts are
    derived from the producer's and the consumer's teams, and the byte counts
    from the slot's tiles. A ring of accumulators also allocates and frees
    tensor memory.
  }];
}

def GemmLowerCopies : GemmPass<"gemm-lower-copies"> {
  let summary = "Lowers asynchronous stores and remaining plain copies";
  let description = [{
    A `gemm.async_store` becomes a fence and a TMA store by each warp, or by
    each warpgroup if the store is transposed. A `linalg.copy` that was not made
    asynchronous becomes a loop between two barriers.
  }];
}

def GemmLowerEpilogues : GemmPass<"gemm-lower-epilogues"> {
  let summary =
      "Lowers each epilogue to code for the threads of its accumulator";
  let description = [{
    Each thread runs the body of the epilogue's `linalg.generic` on short
    vectors of its own accumulator elements. The pass also builds the loads of
    the other inputs and the stores of the results.

    Loads start as early as spare registers allow, and those of a vector such
    as a bias before the K loop. A staged piece is computed before the wait for
    its staging tile, if this pass runs before `gemm-lower-copies`.
  }];
}

def GemmLowerMiddles : GemmPass<"gemm-lower-middles"> {
  let summary = "Lowers the work between the two MMAs of a chain";
  let description = [{
    `gemm.window.read` becomes loads. `gemm.softmax` becomes shuffles between
    the lanes of a row, and one multiply-add and one `exp2` for each score.
  }];
}

def GemmLowerMma : GemmPass<"gemm-lower-mma"> {
  let summary = "Turns accumulators into fragments and MMAs into instructions";
}

def GemmLowerRoles : GemmPass<"gemm-lower-roles"> {
  let summary = "Turns roles into one branch on the warp's number";
  let description = [{
    Each arm of the branch first sets its register count. ptxas honours those
    counts only if control flow from the arms never merges again.
  }];
}

def GemmMergeKernels : GemmPass<"gemm-merge-kernels"> {
  let summary = "Merges each `joined` kernel into the kernel before it";
  let description = [{
    The merged kernel branches on the block's number, so each of the original
    kernels runs in blocks of its own, and their shared memory overlaps.
    Persistent kernels divide the SMs in proportion to their work items.
  }];
}

def GemmCleanUp : GemmPass<"gemm-clean-up"> {
  let summary = "Simplifies the functions that hold a generated kernel";
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::tensor::TensorDialect"];
}

def GemmLowerOtherLinalg : GemmPass<"gemm-lower-other-linalg"> {
  let summary = "Turns the linalg ops on buffers into kernels";
  let description = [{
    An elementwise op or a reduction becomes a memory-bound kernel. Any other op,
    such as a scan or a scatter, becomes a kernel with one thread for each point
    of its parallel loops. An op on host memory, or in a user's kernel, becomes
    plain loops with no new kernel. Sums in a 16-bit type accumulate in f32 and
    are rounded once. One remark for each function counts the kernels that run
    ops outside a contraction's kernel.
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

def GemmLowerControlFlow : GemmPass<"gemm-lower-control-flow"> {
  let summary = "Makes host loops and branches carry no tensors";
  let description = [{
    Each tensor that a loop carries gets a buffer, which is updated at the end of
    each iteration, so the tensor must keep its sizes. A branch yields a new
    buffer.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::bufferization::BufferizationDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::tensor::TensorDialect"];
}

def GemmBuildMemoryKernels : GemmPass<"gemm-build-memory-kernels"> {
  let summary = "Fuses the tensor ops that are in no kernel into memory-bound kernels";
  let description = [{
    Connected elementwise ops, reductions, broadcasts, transposes, gathers, pads,
    slices and concatenations share a kernel, whose threads each move up to 16
    bytes at a time. A long reduction of few rows is split over the GPU, and a
    second kernel combines the parts in a fixed order.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::bufferization::BufferizationDialect",
                           "::mlir::complex::ComplexDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::tensor::TensorDialect"];
}

def GemmFillSplats : GemmPass<"gemm-fill-splats"> {
  let summary = "Turns large splat constants into fills";
  let description = [{
    A constant of 65536 or more equal elements becomes a fill that runs in each
    call, so the constant takes no room in the object file.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::linalg::LinalgDialect"];
}

def GemmExpandMath : GemmPass<"gemm-expand-math"> {
  let summary = "Expands the math ops that should not become libdevice calls";
  let description = [{
    Squares and cubes become products, and `fpowi` becomes `powf` in f64. `ipowi`,
    `clampf`, `sincos`, `isinf` and `isnormal` become simpler ops.
  }];
}

def GemmApproximateMath : GemmPass<"gemm-approximate-math"> {
  let summary = "Uses faster math where a rounding hides its error";
  let description = [{
    `exp`, division, `1 + tanh` and `1 + erf` become approximations that are
    accurate to 2^-15, if their result is later rounded to 16 bits. Between the
    op and the rounding there may only be products, quotients, and sums that
    cannot cancel. A `tanh` on its own becomes the hardware instruction, which
    is accurate to 2^-11, if its result is rounded to bf16 under the same
    conditions. An op with the fast-math flag `afn` is always approximated.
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
  let summary =
      "Turns a kernel's divisions by host values into multiplications";
  let description = [{
    The host computes the divisor's reciprocal once for each call. A kernel then
    computes its tile's coordinates almost as fast with dynamic sizes as with
    static ones.
  }];
}

def GemmPrepareHost : GemmPass<"gemm-prepare-host"> {
  let summary =
      "Frees the host code's temporaries and checks where buffers live";
  let description = [{
    Each temporary is freed after its last use, and precondition checks move
    ahead of the first launch. Unless the function manages GPU memory itself,
    all buffers live on the GPU, and an op outside a kernel that reads or writes
    a buffer is an error.
  }];
}

def GemmLowerExpansions : GemmPass<"gemm-lower-expansions"> {
  let summary = "Lowers reshapes that split a dimension into dynamic ones";
  let description = [{
    The pass exists because upstream's `expand-strided-metadata` crashes on a
    `memref.expand_shape` with two dynamic sizes in one group.
  }];
}

def GemmOutlineKernels : GemmPass<"gemm-outline-kernels"> {
  let summary = "Moves each kernel into a function of a GPU module";
  let description = [{
    The pass also lays out each kernel's shared memory, and replaces the kernel
    with a `gemm.launch`.
  }];
  let dependentDialects = ["::mlir::gemm::GemmDialect",
                           "::mlir::func::FuncDialect",
                           "::mlir::NVVM::NVVMDialect"];
}

def GemmAdoptKernels : GemmPass<"gemm-adopt-kernels"> {
  let summary =
      "Moves the user's kernels into the generated kernels' GPU module";
  let description = [{
    Each `gpu.launch` and each launched `gpu.func` becomes a function whose
    shared memory is laid out. Each launch becomes a `gemm.launch_grid`.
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

def GemmLowerToAssembly : GemmPass<"gemm-lower-to-assembly"> {
  let summary = "Turns the NVVM ops that have no intrinsic into inline assembly";
  let description = [{
    Run this pass after `--gemm-to-nvvm`, in place of upstream's
    `--convert-nvvm-to-llvm`. It also writes the instructions that NVVM has no op
    for, and tells LLVM that the assembly touches memory. Without that, LLVM moves
    loads of shared memory across the waits that guard them. The simulator cannot
    run the result.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"];
}

#endif // GEMM_PASSES_TD

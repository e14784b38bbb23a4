// A schedule file comes first, then a sequence in the input, and then the default.

// RUN: sh %inputs/schedule.sh 32,16,64 > %t.schedule
// RUN: gemm-opt %s --gemm-apply-schedule=schedule=%t.schedule | FileCheck %s --check-prefix FILE --implicit-check-not transform.
// FILE: scf.forall {{.*}} step (32, 16)

// RUN: gemm-opt %s --gemm-apply-schedule | FileCheck %s --check-prefix INPUT --implicit-check-not transform.
// INPUT: scf.forall {{.*}} step (64, 128)

// Each chip has a default of its own.
// RUN: gemm-opt %examples/matmul_memref.mlir --gemm-apply-schedule | FileCheck %s --check-prefix HOPPER --implicit-check-not linalg.matmul
// HOPPER: #gemm.wgmma<
// HOPPER: gemm.ring.create #gemm.tma
// RUN: gemm-opt %examples/matmul_memref.mlir --gemm-apply-schedule=chip=sm_80 | FileCheck %s --check-prefix AMPERE --implicit-check-not linalg.matmul
// AMPERE: #gemm.mma_sync<
// AMPERE: gemm.chip = "sm_80"
// AMPERE: gemm.ring.create #gemm.cp_async

// RUN: not gemm-opt %s --gemm-apply-schedule=schedule=%t.missing 2>&1 | FileCheck %s --check-prefix MISSING
// MISSING: error: cannot read '{{.*}}.missing'

func.func @f(%a: memref<256x256xf16>, %c: memref<256x256xf32>) {
  linalg.matmul ins(%a, %a : memref<256x256xf16>, memref<256x256xf16>) outs(%c : memref<256x256xf32>)
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [64, 128, 64] : !transform.any_op
    transform.yield
  }
}

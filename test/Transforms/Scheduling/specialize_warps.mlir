// RUN: gemm-opt %inputs/ring.mlir --gemm-apply-schedule=schedule=%s | FileCheck %s

// CHECK:      gemm.kernel threads(256)
// CHECK:        gemm.ring.create
// CHECK:        gemm.role producer threads(128) registers(24) single
// CHECK-NOT:        gemm.{{mma|accumulator|ring.wait}}
// CHECK:            gemm.ring.acquire
// CHECK:            gemm.ring.commit
// CHECK-NOT:        gemm.{{mma|ring.wait|ring.release}}
// CHECK:        gemm.role consumer threads(128) registers(160)
// CHECK-NOT:        gemm.{{window|async_load|ring.acquire}}
// CHECK:            gemm.ring.wait
// CHECK:            gemm.ring.release
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %kernel = transform.structured.match ops{["gemm.kernel"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.specialize_warps %kernel registers [24, 160] : !transform.any_op
    transform.yield
  }
}

// Registers are budgeted for whole warpgroups, so an atom of 2 warps cannot be a
// role by itself. The same atom with 4 warps can.
// DEFINE: %{schedule} = sh %inputs/schedule.sh 64,64,64 promote_operands tma
// DEFINE: %{apply} = gemm-opt %examples/matmul_memref.mlir --gemm-apply-schedule=schedule=-
// RUN: %{schedule} 'matmul_to_mma atom(#gemm.mma_sync<warps = 2>)' specialize_warps | not %{apply} 2>&1 | FileCheck %s --check-prefix TWO
// TWO: matmul_memref.mlir:3:3: error: specialize_warps needs an atom of whole warpgroups, not 64 threads
// RUN: %{schedule} 'matmul_to_mma atom(#gemm.mma_sync<warps = 4>)' specialize_warps | %{apply} | FileCheck %s --check-prefix FOUR
// FOUR: gemm.role consumer threads(128)

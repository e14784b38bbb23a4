// RUN: gemm-opt %s --gemm-merge-kernels --canonicalize | FileCheck %s

// The second kernel gets blocks 3 to 7, and counts them from 0.
// CHECK:      gemm.kernel threads(128) clusters(%c8)
// CHECK:        %[[FIRST:.*]] = arith.cmpi ult, %{{.*}}, %c3
// CHECK:        scf.if %[[FIRST]] {
// CHECK-NEXT:     gemm.tma.commit
// CHECK-NEXT:   } else {
// CHECK:          %[[OWN:.*]] = arith.subi %{{.*}}, %c3
// CHECK-NEXT:     gpu.printf "%lu of %lu", %[[OWN]], %c5

// A kernel with other threads keeps its launch, and so does one of another group.
// CHECK:      gemm.kernel threads(256) clusters(%c3)
// CHECK:      gemm.kernel threads(256) clusters(%c5)
func.func @four() {
  %c3 = arith.constant 3 : index
  %c5 = arith.constant 5 : index
  gemm.kernel threads(128) clusters(%c3) group(1) { gemm.tma.commit }
  gemm.kernel threads(128) clusters(%c5) joined group(1) {
    %block = gpu.block_id x
    %blocks = gpu.grid_dim x
    gpu.printf "%lu of %lu", %block, %blocks : index, index
  }
  gemm.kernel threads(256) clusters(%c3) joined group(1) { gemm.tma.commit }
  gemm.kernel threads(256) clusters(%c5) joined group(2) { gemm.tma.commit }
  return
}

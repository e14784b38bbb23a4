// RUN: gemm-opt %s --gemm-lower-variants --verify-diagnostics

func.func @no_k_loop(%n: index) {
  // expected-error @below {{needs one scheduled kernel with a K loop in each region}}
  gemm.variants(%n, %n, %n, %n) {
    gemm.kernel threads(128) clusters(%n) { gemm.warp_barrier }
  }
  return
}

// RUN: gemm-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{needs whole warps and at most 1024 threads, not 100}}
gemm.kernel threads(100) {
^bb0:
}

// -----

// expected-error @below {{has clusters of 16 blocks, but sm_90a allows 8}}
gemm.kernel threads(128) cluster_size(16) {
^bb0:
}

// -----

// expected-error @below {{has 256 threads, but its roles have 128}}
gemm.kernel threads(256) {
  gemm.role consumer threads(128) registers(40) { gemm.warp_barrier }
}

// -----

// expected-error @below {{registers need 66560}}
gemm.kernel threads(384) {
  gemm.role producer threads(128) registers(40) { gemm.warp_barrier }
  gemm.role consumer threads(256) registers(240) { gemm.warp_barrier }
}

// -----

// expected-error @below {{roles that share a warpgroup need the same registers, not 40 and 56}}
gemm.kernel threads(128) {
  gemm.role producer threads(32) registers(40) { gemm.warp_barrier }
  gemm.role scheduling threads(96) registers(56) { gemm.warp_barrier }
}

// -----

// expected-error @below {{the roles must fill whole warpgroups of 128 threads, but they have 64}}
gemm.kernel threads(64) {
  gemm.role producer threads(64) registers(40) { gemm.warp_barrier }
}

// -----

gemm.kernel threads(128) {
  // expected-error @below {{must lie in a kernel, and end in a linalg.generic}}
  gemm.epilogue { gemm.warp_barrier }
}

// -----

gemm.kernel threads(128) {
  gemm.role consumer threads(128) registers(40) { gemm.warp_barrier }
  // expected-error @below {{roles must end the kernel}}
  gemm.warp_barrier
}

// -----

func.func @f(%x: memref<8x8xf16>, %i: index) {
  // expected-error @below {{needs 2 offsets, not 1}}
  gemm.window %x[%i] : memref<8x8xf16> to memref<8x8xf16, #gemm.clipped>
  return
}

// -----

func.func @f(%scales: memref<2x4xf32>, %i: index) {
  // expected-error @below {{needs an offset for each dimension}}
  gemm.step_scale %scales[%i] block 128 depth 128 part 0 of 1 : memref<2x4xf32>
  return
}

// -----

func.func @f(%i: index) {
  // expected-error @below {{its shape has ten numbers}}
  gemm.launch_grid @kernels::@scale [%i, %i, %i]
  return
}

// -----

// expected-error @below {{unsupported chip 'sm_70'; the choices are: sm_90a}}
module attributes {gemm.chip = "sm_70"} {}

// RUN: gemm-opt %s --split-input-file --verify-diagnostics

gemm.kernel threads(128) {
  // expected-error @below {{needs shared tiles, or, with no loader,}}
  gemm.ring.create #gemm.tma stages(2) [memref<64x40xf16, #gemm.shared<128>>]
}

// -----

gemm.kernel threads(128) {
  %ring = gemm.ring.create #gemm.tma stages(2) [memref<64x64xf16, #gemm.shared<128>>]
  // expected-error @below {{must return tiles that fit a slot of its ring}}
  gemm.ring.wait %ring : memref<128x64xf16, #gemm.shared<64>>
}

// -----

!tile = memref<64x64xf16, #gemm.shared<128>>
!window = memref<64x32xf16, #gemm.clipped>
func.func @f(%window: !window, %tile: !tile, %ring: !gemm.ring, %i: index) {
  // expected-error @below {{in multiples of 8x64 elements}}
  gemm.async_load %window to %tile[%i, %i] of %ring : !window to !tile
  return
}

// RUN: gemm-opt %s --split-input-file --verify-diagnostics

!tile = memref<64x32xf16, #gemm.shared<64>>
!acc = !gemm.accumulator<64, 64, f32, #gemm.wgmma<warpgroups = 1>>
func.func @f(%tile: !tile, %acc: !acc) {
  // expected-error @below {{cannot multiply 64x32 by 64x32 into 64x64}}
  gemm.mma %tile, %tile, %acc : !tile, !tile, !acc
  return
}

// -----

// expected-error @below {{expected an f32 or i32 accumulator in multiples of 128x8}}
!acc = !gemm.accumulator<64, 64, f32, #gemm.wgmma<warpgroups = 2>>

// -----

// expected-error @below {{wgmma takes 1 to 4 warpgroups, not 5}}
#atom = #gemm.wgmma<warpgroups = 5>

// -----

func.func @f(%fragment: !gemm.fragment<8, f32>) {
  // expected-error @below {{reads outside}}
  gemm.fragment.extract %fragment[4] : !gemm.fragment<8, f32> to vector<8xf32>
  return
}

// -----

!acc = !gemm.accumulator<64, 8, f32, #gemm.wgmma<warpgroups = 1>>
func.func @total_is_not_promoted(%acc: !acc) {
  // expected-error @below {{must add one slab to promoted f32 sums}}
  gemm.accumulator.add %acc to %acc slab 0 : !acc, !acc
  return
}

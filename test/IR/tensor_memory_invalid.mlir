// RUN: gemm-opt %s --split-input-file --verify-diagnostics

func.func @odd_cluster() {
  // expected-error @below {{needs clusters of an even size to form pairs}}
  gemm.kernel threads(128) cluster_size(3) paired {}
  return
}

// -----

func.func @ring_of_registers() {
  gemm.kernel threads(128) {
    // expected-error @below {{an accumulator in tensor memory}}
    %ring = gemm.ring.create stages(2) [!gemm.accumulator<64, 64, f32, #gemm.wgmma<warpgroups = 1>>]
  }
  return
}

// -----

func.func @tile_from_items() {
  gemm.kernel threads(128) {
    %ring = gemm.ring.create stages(2) [index]
    // expected-error @below {{must return tiles that fit a slot of its ring}}
    %tile = gemm.ring.wait %ring : memref<64x64xf16, #gemm.shared<128>>
  }
  return
}

// -----

func.func @scaled_halves(%desc: i64, %address: i32, %adds: i1) {
  // expected-error @below {{cannot scale 'f16' and 'f16' by 'f8E8M0FNU'}}
  gemm.tcgen05.mma [128, 64] f16 %desc, f16 %desc to %address adds %adds
      scales f8E8M0FNU(%address, %address)
  return
}

// -----

// expected-error @below {{tcgen05 takes 64 or 128 rows, not 256}}
func.func private @rows() attributes {atom = #gemm.tcgen05<rows = 256>}

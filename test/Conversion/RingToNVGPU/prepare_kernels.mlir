// RUN: gemm-opt %s --gemm-prepare-kernels --split-input-file --verify-diagnostics | FileCheck %s

// The grid scheduler gives each of the 2 x 3 tiles a block of its own. The
// 64x64 f16 tile becomes a view of 8192 bytes.
// CHECK-LABEL: func @unscheduled(
// CHECK:         gemm.kernel threads(128) clusters(%c6)
// CHECK-NOT:       scf.forall
// CHECK:           gpu.block_id x
// CHECK:           %[[BYTES:.*]] = memref.alloc() {alignment = 1024 : i64} : memref<8192xi8, 3>
// CHECK:           %[[TILE:.*]] = gemm.tile_view %[[BYTES]][%c0
// CHECK:           linalg.copy {{.*}} outs(%[[TILE]] :
!tile = memref<64x64xf16, #gemm.shared<128>>
!window = memref<64x64xf16, #gemm.clipped>
func.func @unscheduled(%x: memref<128x192xf16>) {
  gemm.kernel threads(128) {
    scf.forall (%m, %n) = (0, 0) to (128, 192) step (64, 64) {
      %tile = memref.alloc() : !tile
      %window = gemm.window %x[%m, %n] : memref<128x192xf16> to !window
      linalg.copy ins(%window : !window) outs(%tile : !tile)
    }
  }
  return
}

// CHECK-LABEL: func @transposed_view(
// CHECK:         memref.reinterpret_cast %arg0 to offset: [0], sizes: [8, 4], strides: [1, 8]
func.func @transposed_view(%x: memref<4x8xf16>) {
  %view = gemm.arrange %x [1, 0] : memref<4x8xf16> to memref<8x4xf16, strided<[1, 8]>>
  return
}

// -----

!window = memref<64x64xf16, #gemm.clipped>
!sums = memref<64x64xf32, #gemm.registers>
func.func @keeps_matmul(%x: memref<64x64xf16>, %i: index) {
  // expected-error @below {{the schedule leaves the kernel's matmul off the tensor cores}}
  // expected-note @below {{add promote_operands and matmul_to_mma}}
  gemm.kernel threads(128) clusters(%i) {
    %sums = memref.alloca() : !sums
    %window = gemm.window %x[%i, %i] : memref<64x64xf16> to !window
    linalg.matmul ins(%window, %window : !window, !window) outs(%sums : !sums)
  }
  return
}

// -----

func.func @keeps_step_factor(%factor: f32, %i: index) {
  // expected-error @below {{the schedule does not apply the operands' scales}}
  // expected-note @below {{add split_accumulation}}
  gemm.kernel threads(128) clusters(%i) {
    gemm.step_factor %factor
  }
  return
}

// -----

func.func @keeps_step_scale(%scales: memref<2x4xf32>, %i: index) {
  // expected-error @below {{the schedule does not apply the operands' scales}}
  // expected-note @below {{add split_accumulation}}
  gemm.kernel threads(128) clusters(%i) {
    gemm.step_scale %scales[%i, %i] block 128 depth 128 columns part 0 of 1 : memref<2x4xf32>
  }
  return
}

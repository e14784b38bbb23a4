// RUN: gemm-opt %s --gemm-lower-mma --canonicalize | FileCheck %s

// One wgmma covers 64 rows (a slab) and 16 of K. A 128x32 tile of A therefore takes two
// slabs and two K steps, each reached by adding an offset to the descriptor.
// CHECK:      %[[A:.*]] = gemm.wgmma.descriptor {{.*}} span 64 leading 8192 stride 512
// CHECK:      %[[B:.*]] = gemm.wgmma.descriptor {{.*}} span 16 leading 128 stride 512
// CHECK:      %[[LOWER:.*]] = arith.addi %[[A]], %c256_i64
// CHECK:      %[[NEXT:.*]] = arith.addi %[[A]], %c2_i64
// CHECK:      gemm.wgmma.fence
// CHECK-NEXT: gemm.wgmma f16 %[[A]] k_major, f16 %[[B]], %zero : !gemm.fragment<4, f32>
// CHECK-NEXT: gemm.wgmma f16 %[[LOWER]] k_major, f16 %[[B]], %zero
// CHECK-NEXT: arith.addi %[[B]], %c16_i64
// CHECK-NEXT: gemm.wgmma f16 %[[NEXT]] k_major
// CHECK:      gemm.wgmma.commit
// CHECK-NEXT: gemm.wgmma.wait %{{.*}}, %{{.*}} pending 0
!a = memref<128x32xf16, #gemm.shared<64>>
!b = memref<32x8xf16, #gemm.shared<16>>
!acc = !gemm.accumulator<128, 8, f32, #gemm.wgmma<warpgroups = 1>>
func.func @f(%i: index) {
  gemm.kernel threads(128) clusters(%i) {
    %c0 = arith.constant 0 : index
    %a_bytes = memref.alloc() : memref<8192xi8, 3>
    %b_bytes = memref.alloc() : memref<512xi8, 3>
    %a = gemm.tile_view %a_bytes[%c0] : memref<8192xi8, 3> to !a
    %b = gemm.tile_view %b_bytes[%c0] : memref<512xi8, 3> to !b
    %zero = gemm.accumulator.zero : !acc
    %acc = gemm.mma %a, %b, %zero : !a, !b, !acc
    gemm.mma.wait %acc pending 0 : !acc
  }
  return
}

// A thread holds 4 sums of a 64x8 tile: two in each of two rows. Each partial sum
// is multiplied by its row's scale, and added to a total in ordinary registers.
// CHECK-LABEL: func @scaled_add(
// CHECK:      %[[ZERO:.*]] = gemm.fragment.zero
// CHECK:      %[[PARTIAL:.*]] = gemm.fragment.extract %[[ZERO]][0]
// CHECK:      %[[SCALES:.*]] = vector.from_elements %arg1, %arg1, %arg2, %arg2
// CHECK:      math.fma %[[PARTIAL]], %[[SCALES]],
!partial = !gemm.accumulator<64, 8, f32, #gemm.wgmma<warpgroups = 1>>
!total = !gemm.accumulator<64, 8, f32, #gemm.wgmma<warpgroups = 1>, promoted = true>
func.func @scaled_add(%i: index, %upper: f32, %lower: f32, %out: memref<4xf32>) {
  gemm.kernel threads(128) clusters(%i) {
    %partial = gemm.accumulator.zero : !partial
    %zero = gemm.accumulator.zero : !total
    %total = gemm.accumulator.add %partial to %zero slab 0 rows(%upper, %lower) : !partial, !total
    %sums = gemm.accumulator.read %total slab 0 from 0 : !total to vector<4xf32>
    vector.store %sums, %out[%i] : memref<4xf32>, vector<4xf32>
  }
  return
}

// RUN: not gemm-opt %inputs/ring.mlir --gemm-lower-mma 2>&1 | FileCheck %s --check-prefix UNPLACED
// UNPLACED: ring.mlir:{{.*}} error: 'gemm.mma' op uses a tile that has no place yet

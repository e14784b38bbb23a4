// RUN: gemm-opt %s --gemm-lower-input-ops | FileCheck %s --implicit-check-not gemm.

// A row index outside the source gives a row of zeros.
// CHECK-LABEL: func @gather(
// CHECK:         %[[I:.*]] = linalg.index 0
// CHECK:         %[[J:.*]] = linalg.index 1
// CHECK:         %[[INDEX:.*]] = tensor.extract %arg1[%[[I]]]
// CHECK:         %[[ROW:.*]] = arith.index_castui %[[INDEX]]
// CHECK:         %[[EXISTS:.*]] = arith.cmpi ult, %[[ROW]], %c16
// CHECK:         scf.if %[[EXISTS]]
// CHECK-NEXT:      tensor.extract %arg0[%[[ROW]], %[[J]]]
// CHECK:         } else {
// CHECK-NEXT:      arith.constant 0.0
func.func @gather(%x: tensor<16x8xf16>, %rows: tensor<5xi32>) -> tensor<5x8xf16> {
  %y = gemm.gather %x, %rows : tensor<16x8xf16>, tensor<5xi32> to tensor<5x8xf16>
  return %y : tensor<5x8xf16>
}

// Each run of 128 columns in a row shares one scale.
// CHECK-LABEL: func @scale(
// CHECK:         %[[I:.*]] = linalg.index 0
// CHECK:         %[[J:.*]] = linalg.index 1
// CHECK:         %[[WIDE:.*]] = arith.extf
// CHECK:         %[[BLOCK:.*]] = arith.divui %[[J]], %c128
// CHECK:         %[[SCALE:.*]] = tensor.extract %arg1[%[[I]], %[[BLOCK]]]
// CHECK:         arith.mulf %[[WIDE]], %[[SCALE]]
func.func @scale(%x: tensor<8x256xf8E5M2>, %scales: tensor<8x2xf32>) -> tensor<8x256xf32> {
  %y = gemm.scale %x, %scales block [1, 128] : tensor<8x256xf8E5M2>, tensor<8x2xf32> to tensor<8x256xf32>
  return %y : tensor<8x256xf32>
}

// An even column is the low half of a byte, and an odd column is the high half.
// CHECK-LABEL: func @unpack(
// CHECK:         %[[J:.*]] = linalg.index 1
// CHECK:         %[[IS_ODD:.*]] = arith.remui %[[J]], %c2
// CHECK:         %[[BITS:.*]] = arith.muli %[[IS_ODD]], %c4
// CHECK:         %[[SHIFT:.*]] = arith.index_castui %[[BITS]]
// CHECK:         %[[COLUMN:.*]] = arith.divui %[[J]], %c2
// CHECK:         %[[BYTE:.*]] = tensor.extract %arg0[%{{.*}}, %[[COLUMN]]]
// CHECK:         arith.shrui %[[BYTE]], %[[SHIFT]]
// CHECK-NEXT:    arith.trunci %{{.*}} : i8 to i4
func.func @unpack(%bytes: tensor<8x16xi8>) -> tensor<8x32xi4> {
  %y = gemm.unpack %bytes : tensor<8x16xi8> to tensor<8x32xi4>
  return %y : tensor<8x32xi4>
}

// One linalg.generic finds the group of each row, and a second reads that group's bias.
// CHECK-LABEL: func @by_group(
// CHECK:         %[[GROUPS:.*]] = linalg.generic {{.*}} tensor<?xindex>
// CHECK:           scf.for
// CHECK:             tensor.extract %arg1[
// CHECK:         linalg.generic {{.*}} tensor<16x8xf32>
// CHECK:           %[[GROUP:.*]] = tensor.extract %[[GROUPS]][
// CHECK:           scf.if
// CHECK-NEXT:        tensor.extract %arg0[%[[GROUP]],
// CHECK:           } else {
// CHECK-NEXT:        arith.constant 0.0
func.func @by_group(%bias: tensor<4x8xf32>, %offsets: tensor<4xi32>) -> tensor<16x8xf32> {
  %y = gemm.by_group %bias, %offsets : tensor<4x8xf32>, tensor<4xi32> to tensor<16x8xf32>
  return %y : tensor<16x8xf32>
}

// Slice g of the result keeps the rows of group g, and is zero elsewhere.
// CHECK-LABEL: func @split_groups(
// CHECK:         %[[GROUPS:.*]] = linalg.generic {{.*}} tensor<?xindex>
// CHECK:         linalg.generic {{.*}} tensor<4x16x8xf16>
// CHECK:           %[[SLICE:.*]] = linalg.index 0
// CHECK:           %[[ROW:.*]] = linalg.index 1
// CHECK:           %[[GROUP:.*]] = tensor.extract %[[GROUPS]][%[[ROW]]]
// CHECK:           %[[BELONGS:.*]] = arith.cmpi eq, %[[GROUP]], %[[SLICE]]
// CHECK:           scf.if %[[BELONGS]]
// CHECK-NEXT:        tensor.extract %arg0[%[[ROW]],
// CHECK:           } else {
// CHECK-NEXT:        arith.constant 0.0
func.func @split_groups(%x: tensor<16x8xf16>, %offsets: tensor<4xi32>) -> tensor<4x16x8xf16> {
  %y = gemm.split_groups %x, %offsets : tensor<16x8xf16>, tensor<4xi32> to tensor<4x16x8xf16>
  return %y : tensor<4x16x8xf16>
}

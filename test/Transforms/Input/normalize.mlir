// RUN: gemm-opt %s --gemm-normalize=everything --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @writes_a_diagonal
// CHECK:         %[[COPY:.*]] = memref.alloc
// CHECK:         memref.copy %{{.*}}, %[[COPY]]
// CHECK:         linalg.generic {{.*}} outs(%[[COPY]]
func.func @writes_a_diagonal(%c: tensor<4x4xf32>, %one: f32) -> tensor<4x4xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]}
      outs(%c : tensor<4x4xf32>) {
  ^bb0(%unused: f32):
    linalg.yield %one : f32
  } -> tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}

// -----

!left = memref<8x8xf32, strided<[16, 1]>>
!right = memref<8x8xf32, strided<[16, 1], offset: 8>>
!moving = memref<8x8xf32, strided<[16, 1], offset: ?>>

// CHECK-LABEL: func @views
// CHECK-NOT:     gemm.overlaps
// CHECK:         linalg.abs
// CHECK:         gemm.overlaps %{{.*}} may_coincide
// CHECK:         cf.assert
// CHECK:         linalg.negf
func.func @views(%x: memref<8x16xf32>, %at: index) {
  %left = memref.subview %x[0, 0] [8, 8] [1, 1] : memref<8x16xf32> to !left
  %right = memref.subview %x[0, 8] [8, 8] [1, 1] : memref<8x16xf32> to !right
  linalg.abs ins(%left : !left) outs(%right : !right)
  %moving = memref.subview %x[0, %at] [8, 8] [1, 1] : memref<8x16xf32> to !moving
  linalg.negf ins(%left : !left) outs(%moving : !moving)
  return
}

// -----

func.func @transposes_in_place(%x: memref<8x8xf32>) {
  // expected-error @below {{the result must not overwrite an operand, but it overlaps operand 0}}
  linalg.transpose ins(%x : memref<8x8xf32>) outs(%x : memref<8x8xf32>) permutation = [1, 0]
  return
}

// -----

// CHECK-LABEL: func @inserts_that_fill_a_tensor
// CHECK:         %[[ALL:.*]] = tensor.concat dim(1) %arg0, %arg1
// CHECK:         %[[PART:.*]] = tensor.insert_slice %arg1
// CHECK:         return %[[ALL]], %[[PART]]
func.func @inserts_that_fill_a_tensor(%x: tensor<4x2xf32>, %y: tensor<4x6xf32>, %old: tensor<4x8xf32>)
    -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  %first = tensor.insert_slice %x into %old[0, 0] [4, 2] [1, 1] : tensor<4x2xf32> into tensor<4x8xf32>
  %all = tensor.insert_slice %y into %first[0, 2] [4, 6] [1, 1] : tensor<4x6xf32> into tensor<4x8xf32>
  %part = tensor.insert_slice %y into %old[0, 2] [4, 6] [1, 1] : tensor<4x6xf32> into tensor<4x8xf32>
  return %all, %part : tensor<4x8xf32>, tensor<4x8xf32>
}

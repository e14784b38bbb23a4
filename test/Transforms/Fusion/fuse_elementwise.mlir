// RUN: gemm-opt %s --gemm-fuse-elementwise | FileCheck %s

#row = affine_map<(i) -> (i)>
#broadcast = affine_map<(i, j) -> (i)>
#all = affine_map<(i, j) -> (i, j)>

// CHECK-LABEL: func @plain_producer
// CHECK:         linalg.generic
// CHECK-NOT:     linalg.generic
func.func @plain_producer(%x: tensor<4xf32>, %y: tensor<4xf32>, %z: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %p = linalg.generic {indexing_maps = [#row, #row], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%a: f32, %old: f32):
    %s = arith.addf %a, %a : f32
    linalg.yield %s : f32
  } -> tensor<4xf32>
  %r = linalg.generic {indexing_maps = [#broadcast, #all], iterator_types = ["parallel", "parallel"]}
      ins(%p : tensor<4xf32>) outs(%z : tensor<4x8xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> tensor<4x8xf32>
  return %r : tensor<4x8xf32>
}

// The producer adds to its `outs`. Fused into the broadcast, it would add to %y once
// for each column, so the two ops stay apart.
// CHECK-LABEL: func @producer_reads_outs
// CHECK-COUNT-2: linalg.generic
func.func @producer_reads_outs(%x: tensor<4xf32>, %y: tensor<4xf32>, %z: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %p = linalg.generic {indexing_maps = [#row, #row], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%a: f32, %old: f32):
    %s = arith.addf %a, %old : f32
    linalg.yield %s : f32
  } -> tensor<4xf32>
  %r = linalg.generic {indexing_maps = [#broadcast, #all], iterator_types = ["parallel", "parallel"]}
      ins(%p : tensor<4xf32>) outs(%z : tensor<4x8xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> tensor<4x8xf32>
  return %r : tensor<4x8xf32>
}

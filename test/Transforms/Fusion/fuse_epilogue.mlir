// RUN: gemm-opt %s --transform-interpreter --canonicalize --cse | FileCheck %s

!h = tensor<64x64xf16>
!f = tensor<64x64xf32>

// The epilogue reads the bias through a 1-D window. Only the final result is allocated,
// as the matmul's own result never reaches memory.
// CHECK-LABEL: func @bias
// CHECK:      memref.alloc() : memref<64x64xf32>
// CHECK-NOT:  memref.alloc()
// CHECK:      gemm.kernel
// CHECK:        %[[BIAS:.*]] = gemm.window {{.*}} to memref<64xf32, #gemm.clipped>
// CHECK:        linalg.generic {{.*}} ins({{.*}}%[[BIAS]]
// CHECK-NOT:  linalg.add
func.func @bias(%a: !h, %c: !f, %bias: tensor<64xf32>) -> !f {
  %y = linalg.matmul ins(%a, %a : !h, !h) outs(%c : !f) -> !f
  %rows = linalg.broadcast ins(%bias : tensor<64xf32>) outs(%c : !f) dimensions = [0]
  %z = linalg.add ins(%y, %rows : !f, !f) outs(%c : !f) -> !f
  return %z : !f
}

// An element of y + y^T depends on two different tiles of y, so the op is not fused.
// CHECK-LABEL: func @stops_at_another_order
// CHECK:      bufferization.to_tensor
// CHECK:      linalg.generic
func.func @stops_at_another_order(%a: !h, %c: !f) -> !f {
  %y = linalg.matmul ins(%a, %a : !h, !h) outs(%c : !f) -> !f
  %z = linalg.generic {indexing_maps = [affine_map<(m, n) -> (n, m)>, affine_map<(m, n) -> (m, n)>],
                       iterator_types = ["parallel", "parallel"]} ins(%y : !f) outs(%y : !f) {
  ^bb0(%x: f32, %w: f32):
    %sum = arith.addf %x, %w : f32
    linalg.yield %sum : f32
  } -> !f
  return %z : !f
}

// linalg.abs overwrites %a, which other tiles of the matmul still read, so it is not
// fused.
// CHECK-LABEL: func @stops_at_a_hazard
// CHECK:      gemm.kernel
// CHECK:      linalg.abs
!m = memref<64x64xf16>
func.func @stops_at_a_hazard(%a: !m, %c: !m) {
  linalg.matmul ins(%a, %a : !m, !m) outs(%c : !m)
  linalg.abs ins(%c : !m) outs(%a : !m)
  return
}

// CHECK-LABEL: func @gate
// CHECK:      gemm.join {{.*}} memref<64x32xf16, #gemm.clipped> to memref<64x64xf16, #gemm.clipped>
// CHECK:      arith.mulf
// CHECK-NOT:  gemm.kernel
func.func @gate(%a: !h, %wg: !h, %wu: !h, %c: !f) -> !f {
  %gate = linalg.matmul ins(%a, %wg : !h, !h) outs(%c : !f) -> !f
  %up = linalg.matmul ins(%a, %wu : !h, !h) outs(%c : !f) -> !f
  %y = linalg.mul ins(%gate, %up : !f, !f) outs(%c : !f) -> !f
  return %y : !f
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [64, 64, 64] : !transform.any_op
    transform.gemm.fuse_epilogue %kernel : !transform.any_op
    transform.yield
  }
}

// RUN: gemm-run %s --device=sim --check | FileCheck %s

// Upstream's tiling leaves a loop that carries the result, and the original ops with no users.
// CHECK: check passed
func.func @f(%x: tensor<256x128xbf16>, %w: tensor<128x256xbf16>, %b: tensor<256xf32>) -> tensor<256x256xf32> {
  %z = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<256x256xf32>
  %i = linalg.fill ins(%z : f32) outs(%e : tensor<256x256xf32>) -> tensor<256x256xf32>
  %y = linalg.matmul ins(%x, %w : tensor<256x128xbf16>, tensor<128x256xbf16>) outs(%i : tensor<256x256xf32>) -> tensor<256x256xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(m,n)->(m,n)>, affine_map<(m,n)->(n)>, affine_map<(m,n)->(m,n)>], iterator_types = ["parallel","parallel"]} ins(%y, %b : tensor<256x256xf32>, tensor<256xf32>) outs(%e : tensor<256x256xf32>) {
  ^bb0(%p: f32, %q: f32, %o: f32):
    %s = arith.addf %p, %q : f32
    linalg.yield %s : f32
  } -> tensor<256x256xf32>
  return %r : tensor<256x256xf32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %g = transform.structured.match ops{["linalg.generic"]} in %root : (!transform.any_op) -> !transform.any_op
    %t, %l = transform.structured.fuse %g tile_sizes [128, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %m = transform.structured.match ops{["linalg.matmul"]} in %l : (!transform.any_op) -> !transform.any_op
    %k = transform.gemm.tile_to_kernel %m tile [128, 128, 64] : !transform.any_op
    transform.gemm.fuse_epilogue %k : !transform.any_op
    transform.gemm.promote_operands %k : !transform.any_op
    transform.gemm.copy_to_async %k loader(#gemm.tma) : !transform.any_op
    transform.gemm.matmul_to_mma %k atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.yield
  }
}

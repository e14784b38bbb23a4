// RUN: gemm-opt %s --transform-interpreter --cse | FileCheck %s

// CHECK:      gemm.kernel threads(256)
// CHECK:        %[[ZERO:.*]] = gemm.accumulator.zero
// CHECK:        %[[SUMS:.*]] = scf.for {{.*}} iter_args(%[[ACC:.*]] = %[[ZERO]])
// CHECK-NEXT:     %[[NEXT:.*]] = gemm.mma %{{.*}}, %{{.*}} transposed, %[[ACC]]
// CHECK-NEXT:     %[[DONE:.*]] = gemm.mma.wait %[[NEXT]] pending 0
// CHECK-NEXT:     scf.yield %[[DONE]]
// CHECK:        %[[VIEW:.*]] = gemm.accumulator.view %[[SUMS]] from 0
// CHECK:        linalg.generic {{.*}} ins(%[[VIEW]] :
!tile = memref<128x64xf16, #gemm.shared<128>>
!sums = memref<128x128xf32, #gemm.registers>
#id = affine_map<(m, n) -> (m, n)>
func.func @f(%out: memref<128x128xf32>, %i: index, %j: index) {
  gemm.kernel threads(128) {
    %tile = memref.alloc() : !tile
    %sums = memref.alloca() : !sums
    %zero = arith.constant 0.0 : f32
    linalg.fill ins(%zero : f32) outs(%sums : !sums)
    scf.for %k = %i to %j step %j {
      linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                                     affine_map<(m, n, k) -> (m, n)>]
          ins(%tile, %tile : !tile, !tile) outs(%sums : !sums)
    }
    gemm.epilogue {
      linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]}
          ins(%sums : !sums) outs(%out : memref<128x128xf32>) {
      ^bb0(%sum: f32, %old: f32):
        linalg.yield %sum : f32
      }
    }
  }
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %kernel = transform.structured.match ops{["gemm.kernel"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.yield
  }
}

// RUN: gemm-opt %s --gemm-normalize=everything | FileCheck %s --implicit-check-not tm_tensor --implicit-check-not linalg_ext
// The ops survive a round trip, in which they take the generic form.
// RUN: gemm-opt %s --emit-bytecode | gemm-opt --gemm-normalize=everything | FileCheck %s
// A compiler that embeds ours keeps them.
// RUN: gemm-opt %s --gemm-to-nvgpu | FileCheck %s --check-prefix KEPT

// KEPT: tm_tensor.scan

// 1000 terms take two kernels for their 63 blocks, and sum in f32.
// CHECK-LABEL: func @scan(
// CHECK-COUNT-2: } -> tensor<63xf32>
// CHECK:         } -> tensor<1000xf32>
// CHECK:         arith.truncf
func.func @scan(%x: tensor<1000xbf16>, %zero: tensor<bf16>) -> tensor<1000xbf16> {
  %y:2 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : tensor<1000xbf16>)
      outs(%x, %zero : tensor<1000xbf16>, tensor<bf16>) {
  ^bb0(%a: bf16, %b: bf16):
    %sum = arith.addf %a, %b : bf16
    tm_tensor.yield %sum : bf16
  } -> tensor<1000xbf16>, tensor<bf16>
  return %y#0 : tensor<1000xbf16>
}

// Unique indices need no sort. This is the spelling of torch-mlir's own releases.
// CHECK-LABEL: func @unique(
// CHECK-NOT:     scf.while
// CHECK:         gemm.put {{.*}} : tensor<2x8xf32>, tensor<2xindex> into tensor<12x8xf32>
func.func @unique(%new: tensor<2x1x1x8xf32>, %at: tensor<2x2xi32>, %old: tensor<3x4x8xf32>)
    -> tensor<3x4x8xf32> {
  %y = tm_tensor.scatter {dimension_map = array<i64: 0, 1>} unique_indices(true)
      ins(%new, %at : tensor<2x1x1x8xf32>, tensor<2x2xi32>) outs(%old : tensor<3x4x8xf32>) {
  ^bb0(%update: f32, %current: f32):
    tm_tensor.yield %update : f32
  } -> tensor<3x4x8xf32>
  return %y : tensor<3x4x8xf32>
}

// Eight elements take three merges.
// CHECK-LABEL: func @sort(
// CHECK-COUNT-3: } -> tensor<8xindex>
// CHECK-NOT:     } -> tensor<8xindex>
func.func @sort(%x: tensor<8xi32>) -> tensor<8xi32> {
  %y = "iree_linalg_ext.sort"(%x) <{dimension = 0 : i64}> ({
  ^bb0(%a: i32, %b: i32):
    %isLess = arith.cmpi slt, %a, %b : i32
    "iree_linalg_ext.yield"(%isLess) : (i1) -> ()
  }) : (tensor<8xi32>) -> tensor<8xi32>
  return %y : tensor<8xi32>
}

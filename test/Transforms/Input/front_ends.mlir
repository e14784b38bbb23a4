// RUN: gemm-opt %s --gemm-normalize=everything | FileCheck %s --implicit-check-not tm_tensor --implicit-check-not linalg_ext
// The ops survive a round trip, in which they take the generic form.
// RUN: gemm-opt %s --emit-bytecode | gemm-opt --gemm-normalize=everything | FileCheck %s
// The reference shares no kernel with what it checks.
// RUN: gemm-opt %s --gemm-normalize="everything as-written" | FileCheck %s --check-prefix LINALG --implicit-check-not gemm.kernel
// A compiler that embeds ours keeps them.
// RUN: gemm-opt %s --gemm-to-nvgpu | FileCheck %s --check-prefix KEPT

// KEPT: tm_tensor.scan

// One warp scans 1000 terms, and sums in f32.
// CHECK-LABEL: func @scan(
// CHECK:         gemm.kernel
// CHECK:           gpu.shuffle up
// CHECK:           arith.addf {{.*}} : f32
// CHECK-NOT:     gemm.kernel

// LINALG-LABEL: func @scan(
// LINALG-COUNT-2: } -> tensor<63xf32>
// LINALG:         } -> tensor<1000xf32>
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

// A short row takes one kernel, or three merges in linalg.
// CHECK-LABEL: func @sort(
// CHECK:         gemm.kernel
// CHECK-NOT:     gemm.kernel

// LINALG-LABEL: func @sort(
// LINALG-COUNT-3: scf.while
// LINALG-NOT:     scf.while
func.func @sort(%x: tensor<8xi32>) -> tensor<8xi32> {
  %y = "iree_linalg_ext.sort"(%x) <{dimension = 0 : i64}> ({
  ^bb0(%a: i32, %b: i32):
    %isLess = arith.cmpi slt, %a, %b : i32
    "iree_linalg_ext.yield"(%isLess) : (i1) -> ()
  }) : (tensor<8xi32>) -> tensor<8xi32>
  return %y : tensor<8xi32>
}

// DEFINE: %{schedule} = sh %inputs/schedule.sh
// DEFINE: %{apply} = gemm-opt %s --gemm-normalize --gemm-apply-schedule=schedule=-

// The 4-bit weights, their scales and their zero points are loaded through the ring.
// gemm.decode dequantises them from shared memory into registers, just before the MMA.
// RUN: %{schedule} 16,64,128 swap_operands promote_operands tma wgmma1 | %{apply} | FileCheck %s --implicit-check-not gemm.unpack --implicit-check-not 200x384
// CHECK:      gemm.ring.create #gemm.tma stages(1) [memref<64x64xi8, {{[^ ]*}}>, memref<1x64xbf16, {{[^ ]*}}>, memref<1x64xbf16, {{[^ ]*}}>, memref<16x128xbf16,
// CHECK:      %[[CODES:.*]], %[[SCALES:.*]], %[[POINTS:.*]], %[[A:.*]] = gemm.ring.wait
// CHECK-NEXT: %[[WEIGHTS:.*]] = gemm.decode %[[CODES]], %[[SCALES]], %[[POINTS]] {{.*}} to memref<64x128xbf16, #gemm.registers>
// CHECK-NEXT: (%{{.*}}: i4, %{{.*}}: bf16, %{{.*}}: bf16)
// CHECK-NEXT: arith.uitofp
// CHECK-NEXT: arith.subf
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: gemm.yield
// CHECK:      gemm.mma %[[WEIGHTS]], %[[A]] transposed

// RUN: %{schedule} 64,64,128 promote_operands tma wgmma1 | not %{apply} 2>&1 | FileCheck %s --check-prefix SWAP
// SWAP: error: only the first operand of an MMA can be dequantised
// SWAP: note: swap_operands puts the weights there

// RUN: %{schedule} 16,64,48 | not %{apply} 2>&1 | FileCheck %s --check-prefix DEPTH
// DEPTH: error: dequantised weights need a tile whose K is a power of two from 32, not 48

// RUN: %{schedule} 16,64,128 swap_operands promote_operands tma wgmma1 multibuffer overlap_mma | not %{apply} 2>&1 | FileCheck %s --check-prefix OVERLAP
// OVERLAP: error: overlap_mma cannot keep an MMA in flight while the threads compute its next operand

!w = tensor<200x384xbf16>
!s = tensor<3x200xbf16>
#id = affine_map<(n, k) -> (n, k)>
#group = affine_map<(n, k) -> (k floordiv 128, n)>
func.func @four_bits(%a: tensor<20x384xbf16>, %q: tensor<200x384xi4>, %s: !s, %z: !s) -> tensor<20x200xf32> {
  %empty = tensor.empty() : !w
  %w = linalg.generic {indexing_maps = [#id, #group, #group, #id], iterator_types = ["parallel", "parallel"]}
      ins(%q, %s, %z : tensor<200x384xi4>, !s, !s) outs(%empty : !w) {
  ^bb0(%code: i4, %scale: bf16, %point: bf16, %unused: bf16):
    %real = arith.uitofp %code : i4 to bf16
    %centred = arith.subf %real, %point : bf16
    %weight = arith.mulf %centred, %scale : bf16
    linalg.yield %weight : bf16
  } -> !w
  %zero = arith.constant dense<0.0> : tensor<20x200xf32>
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %w : tensor<20x384xbf16>, !w) outs(%zero : tensor<20x200xf32>) -> tensor<20x200xf32>
  return %y : tensor<20x200xf32>
}


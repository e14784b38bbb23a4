// kernels: 1
// flags: --input=70x64xbf16
!x = tensor<?x64xbf16>
ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
func.func private @layer(%x: !x, %w: tensor<64x64xbf16>, %init: !x) -> !x {
  %y = linalg.matmul ins(%x, %w : !x, tensor<64x64xbf16>) outs(%init : !x) -> !x
  %z = math.absf %y : !x
  return %z : !x
}
func.func @twin_layers_share_a_kernel(%x: !x, %w0: tensor<64x64xbf16>, %w1: tensor<64x64xbf16>) -> !x {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : bf16
  %m = tensor.dim %x, %c0 : !x
  %some = arith.cmpi ugt, %m, %c0 : index
  cf.assert %some, "no rows"
  %e = tensor.empty(%m) : !x
  %init = linalg.fill ins(%zero : bf16) outs(%e : !x) -> !x
  %y = call @layer(%x, %w0, %init) : (!x, tensor<64x64xbf16>, !x) -> !x
  %z = call @layer(%y, %w1, %init) : (!x, tensor<64x64xbf16>, !x) -> !x
  return %z : !x
}

// -----
// kernels: 1
func.func @constant_weights(%x: tensor<70x8xf16>, %c: tensor<70x2xf32>) -> tensor<70x2xf32> {
  %w = arith.constant dense<[[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0], [0.5, 0.0, -1.0, 2.0, 0.0, 1.0, -3.0, 1.0]]> : tensor<2x8xf16>
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : tensor<70x8xf16>, tensor<2x8xf16>) outs(%c : tensor<70x2xf32>) -> tensor<70x2xf32>
  return %y : tensor<70x2xf32>
}

// -----
// remark: memory-bound kernel
!s = tensor<40x48xf32>
func.func @attention(%q: tensor<40x16xf16>, %k: tensor<16x48xf16>, %v: tensor<48x24xf16>) -> (tensor<40x24xf32>, !s) {
  %zero = arith.constant dense<0.0> : !s
  %s = linalg.matmul ins(%q, %k : tensor<40x16xf16>, tensor<16x48xf16>) outs(%zero : !s) -> !s
  %e = tensor.empty() : !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%e : !s) -> !s
  %narrow = arith.truncf %p : !s to tensor<40x48xf16>
  %none = arith.constant dense<0.0> : tensor<40x24xf32>
  %y = linalg.matmul ins(%narrow, %v : tensor<40x48xf16>, tensor<48x24xf16>) outs(%none : tensor<40x24xf32>) -> tensor<40x24xf32>
  return %y, %s : tensor<40x24xf32>, !s
}

// -----
// remark: 'linalg.fill' is not fused
func.func @loop_of_matmuls(%a: memref<64x64xf16>, %c: memref<64x64xf32>) {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  linalg.fill ins(%zero : f32) outs(%c : memref<64x64xf32>)
  scf.for %i = %c0 to %c3 step %c1 {
    linalg.matmul ins(%a, %a : memref<64x64xf16>, memref<64x64xf16>) outs(%c : memref<64x64xf32>)
  }
  return
}

// -----
// remark: memory-bound kernel
!t = tensor<64x64xf16>
func.func @returns_twice_and_an_argument(%a: !t) -> (!t, !t, !t) {
  %y = linalg.matmul ins(%a, %a : !t, !t) outs(%a : !t) -> !t
  return %y, %a, %y : !t, !t, !t
}

// -----
// remark: 'linalg.abs' is not fused
// flags: --input=256x256xf16 --input=256x256xf16 --input=256x256xf16 --input=0
// Other tiles may still read what the second op overwrites.
!m = memref<256x256xf16>
func.func @chosen_destination(%a: !m, %c: !m, %spare: !m, %which: index) {
  %c0 = arith.constant 0 : index
  %is_first = arith.cmpi eq, %which, %c0 : index
  %out = arith.select %is_first, %a, %spare : !m
  linalg.matmul ins(%a, %a : !m, !m) outs(%c : !m)
  linalg.abs ins(%c : !m) outs(%out : !m)
  return
}

// -----
// remark: 'linalg.abs' is not fused
// flags: --input=256x256xf16 --input=256x256xf16 --input=256x256xf16 --input=0
!m = memref<256x256xf16>
func.func @destination_from_a_branch(%a: !m, %c: !m, %spare: !m, %which: index) {
  %is_spare = arith.index_cast %which : index to i1
  %out = scf.if %is_spare -> !m {
    scf.yield %spare : !m
  } else {
    scf.yield %a : !m
  }
  linalg.matmul ins(%a, %a : !m, !m) outs(%c : !m)
  linalg.abs ins(%c : !m) outs(%out : !m)
  return
}

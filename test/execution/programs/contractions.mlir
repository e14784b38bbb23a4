// kernels: 1
func.func @batch_with_broadcast_weight(%x: tensor<3x70x72xbf16>, %w: tensor<40x72xbf16>, %c: tensor<3x70x40xf32>) -> tensor<3x70x40xf32> {
  %e = tensor.empty() : tensor<72x40xbf16>
  %t = linalg.transpose ins(%w : tensor<40x72xbf16>) outs(%e : tensor<72x40xbf16>) permutation = [1, 0]
  %f = tensor.empty() : tensor<3x72x40xbf16>
  %b = linalg.broadcast ins(%t : tensor<72x40xbf16>) outs(%f : tensor<3x72x40xbf16>) dimensions = [0]
  %y = linalg.batch_matmul ins(%x, %b : tensor<3x70x72xbf16>, tensor<3x72x40xbf16>) outs(%c : tensor<3x70x40xf32>) -> tensor<3x70x40xf32>
  return %y : tensor<3x70x40xf32>
}

// -----
// kernels: 1
// flags: --input=3x70x72xf16 --input=3x72x40xf16
func.func @batch_reduce(%a: memref<?x70x72xf16>, %b: memref<?x72x40xf16>, %c: memref<70x40xf32>) {
  linalg.batch_reduce_matmul ins(%a, %b : memref<?x70x72xf16>, memref<?x72x40xf16>) outs(%c : memref<70x40xf32>)
  return
}

// -----
// kernels: 1
func.func @heads_in_the_middle(%q: memref<2x70x3x32xf16>, %k: memref<2x40x3x32xf16>, %s: memref<2x3x70x40xf16>) {
  linalg.contract indexing_maps = [affine_map<(b, h, m, n, k) -> (b, m, h, k)>, affine_map<(b, h, m, n, k) -> (b, n, h, k)>,
                                   affine_map<(b, h, m, n, k) -> (b, h, m, n)>]
      ins(%q, %k : memref<2x70x3x32xf16>, memref<2x40x3x32xf16>) outs(%s : memref<2x3x70x40xf16>)
  return
}

// -----
// kernels: 1
func.func @transposed_result(%a: tensor<72x40xf16>, %b: tensor<40x136xf16>, %c: tensor<136x72xf32>) -> tensor<136x72xf32> {
  %y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (n, m)>]
      ins(%a, %b : tensor<72x40xf16>, tensor<40x136xf16>) outs(%c : tensor<136x72xf32>) -> tensor<136x72xf32>
  return %y : tensor<136x72xf32>
}

// -----
// kernels: 2
func.func @vector_products(%a: memref<136x72xbf16>, %x: memref<72xbf16>, %y: memref<136xf32>, %u: memref<136xbf16>, %v: memref<72xbf16>) {
  linalg.matvec ins(%a, %x : memref<136x72xbf16>, memref<72xbf16>) outs(%y : memref<136xf32>)
  linalg.vecmat ins(%u, %a : memref<136xbf16>, memref<136x72xbf16>) outs(%v : memref<72xbf16>)
  return
}

// -----
// kernels: 1
func.func @widened_operands(%a: tensor<72x40xbf16>, %b: tensor<40x24xbf16>, %c: tensor<72x24xf32>) -> tensor<72x24xf32> {
  %x = arith.extf %a : tensor<72x40xbf16> to tensor<72x40xf32>
  %w = arith.extf %b : tensor<40x24xbf16> to tensor<40x24xf32>
  %y = linalg.matmul ins(%x, %w : tensor<72x40xf32>, tensor<40x24xf32>) outs(%c : tensor<72x24xf32>) -> tensor<72x24xf32>
  return %y : tensor<72x24xf32>
}

// -----
// kernels: 1
!column_major = memref<72x40xf16, strided<[1, 72]>>
func.func @column_major(%a: !column_major, %b: memref<40x40xf16>, %c: memref<40x72xf32>) {
  %t = memref.transpose %c (i, j) -> (j, i) : memref<40x72xf32> to memref<72x40xf32, strided<[1, 72]>>
  linalg.matmul ins(%a, %b : !column_major, memref<40x40xf16>) outs(%t : memref<72x40xf32, strided<[1, 72]>>)
  return
}

// -----
// kernels: 1
!view = memref<64x64xf16, strided<[128, 1], offset: 1040>>
func.func @aligned_view(%x: memref<80x128xf16>, %b: memref<64x64xf16>, %y: memref<80x128xf16>) {
  %a = memref.subview %x[8, 16] [64, 64] [1, 1] : memref<80x128xf16> to !view
  %c = memref.subview %y[8, 16] [64, 64] [1, 1] : memref<80x128xf16> to !view
  linalg.matmul ins(%a, %b : !view, memref<64x64xf16>) outs(%c : !view)
  return
}

// -----
// kernels: 2
!view = memref<64x64xf16, strided<[128, 1], offset: 1025>>
func.func @misaligned_view(%x: memref<80x128xf16>, %b: memref<64x64xf16>, %y: memref<80x128xf16>) {
  %a = memref.subview %x[8, 1] [64, 64] [1, 1] : memref<80x128xf16> to !view
  %c = memref.subview %y[8, 1] [64, 64] [1, 1] : memref<80x128xf16> to !view
  linalg.matmul ins(%a, %b : !view, memref<64x64xf16>) outs(%c : !view)
  return
}

// -----
// kernels: 2
// flags: --input=80x128xf16 --input=64x64xf16 --input=80x128xf16 --input=3
!view = memref<64x64xf16, strided<[128, 1], offset: ?>>
func.func @dynamic_offset(%x: memref<80x128xf16>, %b: memref<64x64xf16>, %y: memref<80x128xf16>, %i: index) {
  %a = memref.subview %x[8, %i] [64, 64] [1, 1] : memref<80x128xf16> to !view
  %c = memref.subview %y[8, %i] [64, 64] [1, 1] : memref<80x128xf16> to !view
  linalg.matmul ins(%a, %b : !view, memref<64x64xf16>) outs(%c : !view)
  return
}

// -----
// kernels: 2
// flags: --input=70x73xf16 --input=73x41xf16 --input=70x41xf16
!any = memref<?x?xf16, strided<[?, ?], offset: ?>>
func.func @any_layout(%a: !any, %b: !any, %c: !any) {
  linalg.matmul ins(%a, %b : !any, !any) outs(%c : !any)
  return
}

// -----
// kernels: 1
func.func @slice_and_reshapes(%x: tensor<2x40x128xf16>, %w: tensor<64x24xf16>) -> tensor<2x32x24xf32> {
  %flat = tensor.collapse_shape %x [[0, 1], [2]] : tensor<2x40x128xf16> into tensor<80x128xf16>
  %a = tensor.extract_slice %flat[8, 16] [64, 64] [1, 1] : tensor<80x128xf16> to tensor<64x64xf16>
  %zero = arith.constant dense<0.0> : tensor<64x24xf32>
  %y = linalg.matmul ins(%a, %w : tensor<64x64xf16>, tensor<64x24xf16>) outs(%zero : tensor<64x24xf32>) -> tensor<64x24xf32>
  %z = tensor.expand_shape %y [[0, 1], [2]] output_shape [2, 32, 24] : tensor<64x24xf32> into tensor<2x32x24xf32>
  return %z : tensor<2x32x24xf32>
}

// -----
// kernels: 3
func.func @mixed_types(%a: memref<70x40xf32>, %b: memref<40x24xbf16>, %c: memref<70x24xf32>) {
  linalg.matmul ins(%a, %b : memref<70x40xf32>, memref<40x24xbf16>) outs(%c : memref<70x24xf32>)
  return
}

// -----
// cp.async would suit these rows, but the stride between them is unknown.
// kernels: 2
// flags: --input=40x3x82xf16 --input=82x32xf16 --input=3x40x32xf32
func.func @dynamic_batch_inside(%a: memref<40x?x82xf16>, %b: memref<82x32xf16>, %c: memref<?x40x32xf32>) {
  linalg.contract indexing_maps = [affine_map<(b, m, n, k) -> (m, b, k)>, affine_map<(b, m, n, k) -> (k, n)>, affine_map<(b, m, n, k) -> (b, m, n)>]
      ins(%a, %b : memref<40x?x82xf16>, memref<82x32xf16>) outs(%c : memref<?x40x32xf32>)
  return
}

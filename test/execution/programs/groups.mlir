// kernels: 1
!w = tensor<200x72x40xbf16>
func.func @empty_experts(%a: tensor<200x72xbf16>, %b: tensor<4x72x40xbf16>) -> tensor<200x40xf32> {
  %offsets = arith.constant dense<[132, 132, 185, 185]> : tensor<4xi32>
  %zero = arith.constant dense<0.0> : tensor<200x40xf32>
  %w = gemm.by_group %b, %offsets : tensor<4x72x40xbf16>, tensor<4xi32> to !w
  %y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (m, k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %w : tensor<200x72xbf16>, !w) outs(%zero : tensor<200x40xf32>) -> tensor<200x40xf32>
  return %y : tensor<200x40xf32>
}

// -----
// Offsets that fall and overrun, ids out of range, and rows that do not exist.
// kernels: 1
!w = tensor<150x37x64xf16>
!y = tensor<150x37xf32>
func.func @wild_groups(%x: tensor<3x64xf16>, %rows: tensor<150xi32>, %b: tensor<3x37x64xf16>, %bias: tensor<3x37xf32>) -> !y {
  %offsets = arith.constant dense<[-5, 20, 7, 21, 90, 100, 130, 2000000000]> : tensor<8xi32>
  %ids = arith.constant dense<[0, 2, 1, 1, -1, 3, 0, 1]> : tensor<8xi32>
  %a = gemm.gather %x, %rows : tensor<3x64xf16>, tensor<150xi32> to tensor<150x64xf16>
  %w = gemm.by_group %b, %offsets experts(%ids : tensor<8xi32>) : tensor<3x37x64xf16>, tensor<8xi32> to !w
  %init = gemm.by_group %bias, %offsets experts(%ids : tensor<8xi32>) : tensor<3x37xf32>, tensor<8xi32> to !y
  %y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (m, n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %w : tensor<150x64xf16>, !w) outs(%init : !y) -> !y
  return %y : !y
}

// -----
// kernels: 1
// flags: --input=170x72xbf16 --input=170x48xbf16
!own = tensor<4x?x72xbf16>
!d = tensor<4x72x48xf32>
func.func @gradient_of_experts(%a: tensor<?x72xbf16>, %g: tensor<?x48xbf16>) -> !d {
  %offsets = arith.constant dense<[70, 70, 71, 160]> : tensor<4xi32>
  %zero = arith.constant dense<0.0> : !d
  %own = gemm.split_groups %a, %offsets : tensor<?x72xbf16>, tensor<4xi32> to !own
  %d = linalg.contract indexing_maps = [affine_map<(e, k, n, m) -> (e, m, k)>, affine_map<(e, k, n, m) -> (m, n)>, affine_map<(e, k, n, m) -> (e, k, n)>]
      ins(%own, %g : !own, tensor<?x48xbf16>) outs(%zero : !d) -> !d
  return %d : !d
}

// -----
// kernels: 1
// flags: --input=90x256xf8E4M3FN --input=90x2xf32
!w = tensor<?x160x256xf32>
!y = tensor<?x160xf32>
func.func @scaled_experts(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<2x160x256xf8E4M3FN>, %sb: tensor<2x2x2xf32>) -> !y {
  %offsets = arith.constant dense<[13, 80]> : tensor<2xi32>
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %a, %c0 : tensor<?x256xf8E4M3FN>
  %empty = tensor.empty(%m) : !y
  %init = linalg.fill ins(%zero : f32) outs(%empty : !y) -> !y
  %x = gemm.scale %a, %sa block [1, 128] : tensor<?x256xf8E4M3FN>, tensor<?x2xf32> to tensor<?x256xf32>
  %all = gemm.scale %b, %sb block [1, 128, 128] : tensor<2x160x256xf8E4M3FN>, tensor<2x2x2xf32> to tensor<2x160x256xf32>
  %w = gemm.by_group %all, %offsets rows(%m) : tensor<2x160x256xf32>, tensor<2xi32> to !w
  %y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (m, n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : tensor<?x256xf32>, !w) outs(%init : !y) -> !y
  return %y : !y
}

// -----
// kernels: 1
func.func @gathered_rows(%x: tensor<3x100xbf16>, %rows: tensor<70xi32>, %b: tensor<100x24xbf16>, %c: tensor<70x24xf32>) -> tensor<70x24xf32> {
  %a = gemm.gather %x, %rows : tensor<3x100xbf16>, tensor<70xi32> to tensor<70x100xbf16>
  %y = linalg.matmul ins(%a, %b : tensor<70x100xbf16>, tensor<100x24xbf16>) outs(%c : tensor<70x24xf32>) -> tensor<70x24xf32>
  return %y : tensor<70x24xf32>
}

// -----
// remark: memory-bound kernel
func.func @gather_alone(%x: tensor<3x5xf32>, %rows: tensor<7xi32>) -> tensor<7x5xf32> {
  %y = gemm.gather %x, %rows : tensor<3x5xf32>, tensor<7xi32> to tensor<7x5xf32>
  return %y : tensor<7x5xf32>
}

// -----
// kernels: 1
func.func @gathered_columns(%a: tensor<200x72xbf16>, %table: tensor<3x72xbf16>, %rows: tensor<150xi32>, %c: tensor<200x150xf32>) -> tensor<200x150xf32> {
  %b = gemm.gather %table, %rows : tensor<3x72xbf16>, tensor<150xi32> to tensor<150x72xbf16>
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<200x72xbf16>, tensor<150x72xbf16>) outs(%c : tensor<200x150xf32>) -> tensor<200x150xf32>
  return %y : tensor<200x150xf32>
}

// -----
// kernels: 1
// flags: --input=3x64xf16 --input=9xi32
func.func @gathered_on_both_sides(%x: tensor<3x64xf16>, %left: tensor<?xi32>, %right: tensor<136xi32>) -> tensor<?x136xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %left, %c0 : tensor<?xi32>
  %empty = tensor.empty(%m) : tensor<?x136xf32>
  %c = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x136xf32>) -> tensor<?x136xf32>
  %a = gemm.gather %x, %left : tensor<3x64xf16>, tensor<?xi32> to tensor<?x64xf16>
  %b = gemm.gather %x, %right : tensor<3x64xf16>, tensor<136xi32> to tensor<136x64xf16>
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<?x64xf16>, tensor<136x64xf16>) outs(%c : tensor<?x136xf32>) -> tensor<?x136xf32>
  return %y : tensor<?x136xf32>
}

// Each group of rows is multiplied by its own expert's weights, which are stored n x k.
// The offsets are constants here so that `gemm-run --check` has sensible ones. They may
// as well be an argument: the kernel reads them on the device.
!weights = tensor<256x96x128xbf16>
!y = tensor<256x96xf32>
func.func @experts(%x: tensor<256x128xbf16>, %w: tensor<4x96x128xbf16>, %bias: tensor<4x96xf32>)
    -> tensor<256x96xbf16> {
  // The second expert has no rows, and the last 11 rows have no expert.
  %offsets = arith.constant dense<[162, 162, 200, 245]> : tensor<4xi32>
  %own_w = gemm.by_group %w, %offsets : tensor<4x96x128xbf16>, tensor<4xi32> to !weights
  %own_bias = gemm.by_group %bias, %offsets : tensor<4x96xf32>, tensor<4xi32> to !y
  %zero = arith.constant dense<0.0> : !y
  %sums = linalg.contract
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
                       affine_map<(m, n, k) -> (m, n, k)>,
                       affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %own_w : tensor<256x128xbf16>, !weights) outs(%zero : !y) -> !y
  %biased = arith.addf %sums, %own_bias : !y
  %y = arith.truncf %biased : !y to tensor<256x96xbf16>
  return %y : tensor<256x96xbf16>
}

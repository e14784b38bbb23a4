// An fp8 linear layer as in DeepSeek-V3, with a scale for each 1 x 128 block of x and
// each 128 x 128 block of the weight. The f32 operands are never materialised.
!x = tensor<128x512xf32>
!w = tensor<256x512xf32>
!y = tensor<128x256xf32>
func.func @linear(%x: tensor<128x512xf8E4M3FN>, %x_scales: tensor<128x4xf32>,
                  %w: tensor<256x512xf8E4M3FN>, %w_scales: tensor<2x4xf32>) -> tensor<128x256xbf16> {
  %real_x = gemm.scale %x, %x_scales block [1, 128] : tensor<128x512xf8E4M3FN>, tensor<128x4xf32> to !x
  %real_w = gemm.scale %w, %w_scales block [128, 128] : tensor<256x512xf8E4M3FN>, tensor<2x4xf32> to !w
  %zero = arith.constant dense<0.0> : !y
  %sums = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
                       affine_map<(m, n, k) -> (n, k)>,
                       affine_map<(m, n, k) -> (m, n)>]
      ins(%real_x, %real_w : !x, !w) outs(%zero : !y) -> !y
  %y = arith.truncf %sums : !y to tensor<128x256xbf16>
  return %y : tensor<128x256xbf16>
}

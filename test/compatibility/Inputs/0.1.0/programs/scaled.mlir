// A linear layer in fp8, as DeepSeek-V3 has it: a scale for each 128 of a row of x,
// and for each 128 x 128 of the weight. The f32 operands never exist.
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

// A product of two NVFP4 matrices. Each fp4 argument is passed packed, two numbers in a byte.
func.func @nvfp4(%a: tensor<256x512xf4E2M1FN>, %a_scales: tensor<256x32xf8E4M3FN>,
                 %b: tensor<384x512xf4E2M1FN>, %b_scales: tensor<384x32xf8E4M3FN>)
    -> tensor<256x384xf32> {
  %x = gemm.scale %a, %a_scales block [1, 16]
      : tensor<256x512xf4E2M1FN>, tensor<256x32xf8E4M3FN> to tensor<256x512xf32>
  %w = gemm.scale %b, %b_scales block [1, 16]
      : tensor<384x512xf4E2M1FN>, tensor<384x32xf8E4M3FN> to tensor<384x512xf32>
  %zero = arith.constant dense<0.0> : tensor<256x384xf32>
  %y = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                       affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : tensor<256x512xf32>, tensor<384x512xf32>)
      outs(%zero : tensor<256x384xf32>) -> tensor<256x384xf32>
  return %y : tensor<256x384xf32>
}

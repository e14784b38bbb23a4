module {
  func.func @forward(%arg0: tensor<32000x1024xf32>, %arg1: tensor<16384xi64>, %arg2: tensor<16384x1024xf32>) -> tensor<32000x1024xf32> {
    %expanded = tensor.expand_shape %arg1 [[0, 1]] output_shape [16384, 1] : tensor<16384xi64> into tensor<16384x1xi64>
    %expanded_0 = tensor.expand_shape %arg2 [[0], [1, 2]] output_shape [16384, 1, 1024] : tensor<16384x1024xf32> into tensor<16384x1x1024xf32>
    %0 = tm_tensor.scatter <dimension_map = [0]> unique_indices(false) ins(%expanded_0, %expanded : tensor<16384x1x1024xf32>, tensor<16384x1xi64>) outs(%arg0 : tensor<32000x1024xf32>) {
    ^bb0(%arg3: f32, %arg4: f32):
      %1 = arith.addf %arg4, %arg3 : f32
      tm_tensor.yield %1 : f32
    } -> tensor<32000x1024xf32>
    return %0 : tensor<32000x1024xf32>
  }
}

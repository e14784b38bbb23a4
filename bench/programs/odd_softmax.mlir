#map = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map2 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
module {
  func.func @forward(%arg0: tensor<128x12x197x197xbf16>) -> tensor<128x12x197x197xbf16> {
    %c0_i64 = arith.constant 0 : i64
    %cst = arith.constant 0xFF800000 : f32
    %cst_0 = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<128x12x197x197xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg0 : tensor<128x12x197x197xbf16>) outs(%0 : tensor<128x12x197x197xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %15 = arith.extf %in : bf16 to f32
      linalg.yield %15 : f32
    } -> tensor<128x12x197x197xf32>
    %2 = tensor.empty() : tensor<128x12x197xi64>
    %3 = linalg.fill ins(%c0_i64 : i64) outs(%2 : tensor<128x12x197xi64>) -> tensor<128x12x197xi64>
    %4 = tensor.empty() : tensor<128x12x197xf32>
    %5 = linalg.fill ins(%cst : f32) outs(%4 : tensor<128x12x197xf32>) -> tensor<128x12x197xf32>
    %6:2 = linalg.generic {indexing_maps = [#map, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%1 : tensor<128x12x197x197xf32>) outs(%5, %3 : tensor<128x12x197xf32>, tensor<128x12x197xi64>) {
    ^bb0(%in: f32, %out: f32, %out_1: i64):
      %15 = linalg.index 3 : index
      %16 = arith.index_cast %15 : index to i64
      %17 = arith.maximumf %in, %out : f32
      %18 = arith.cmpf ogt, %in, %out : f32
      %19 = arith.select %18, %16, %out_1 : i64
      linalg.yield %17, %19 : f32, i64
    } -> (tensor<128x12x197xf32>, tensor<128x12x197xi64>)
    %expanded = tensor.expand_shape %6#0 [[0], [1], [2, 3]] output_shape [128, 12, 197, 1] : tensor<128x12x197xf32> into tensor<128x12x197x1xf32>
    %7 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%1, %expanded : tensor<128x12x197x197xf32>, tensor<128x12x197x1xf32>) outs(%0 : tensor<128x12x197x197xf32>) {
    ^bb0(%in: f32, %in_1: f32, %out: f32):
      %15 = arith.subf %in, %in_1 : f32
      linalg.yield %15 : f32
    } -> tensor<128x12x197x197xf32>
    %8 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%7 : tensor<128x12x197x197xf32>) outs(%0 : tensor<128x12x197x197xf32>) {
    ^bb0(%in: f32, %out: f32):
      %15 = math.exp %in : f32
      linalg.yield %15 : f32
    } -> tensor<128x12x197x197xf32>
    %9 = tensor.empty() : tensor<128x12x197x1xf32>
    %10 = linalg.fill ins(%cst_0 : f32) outs(%9 : tensor<128x12x197x1xf32>) -> tensor<128x12x197x1xf32>
    %11 = linalg.generic {indexing_maps = [#map, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%8 : tensor<128x12x197x197xf32>) outs(%10 : tensor<128x12x197x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %15 = arith.addf %in, %out : f32
      linalg.yield %15 : f32
    } -> tensor<128x12x197x1xf32>
    %12 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%8, %11 : tensor<128x12x197x197xf32>, tensor<128x12x197x1xf32>) outs(%0 : tensor<128x12x197x197xf32>) {
    ^bb0(%in: f32, %in_1: f32, %out: f32):
      %15 = arith.divf %in, %in_1 : f32
      linalg.yield %15 : f32
    } -> tensor<128x12x197x197xf32>
    %13 = tensor.empty() : tensor<128x12x197x197xbf16>
    %14 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%12 : tensor<128x12x197x197xf32>) outs(%13 : tensor<128x12x197x197xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %15 = arith.truncf %in : f32 to bf16
      linalg.yield %15 : bf16
    } -> tensor<128x12x197x197xbf16>
    return %14 : tensor<128x12x197x197xbf16>
  }
}

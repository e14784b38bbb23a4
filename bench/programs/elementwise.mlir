#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d1)>
module {
  func.func @forward(%arg0: tensor<32768x4096xbf16>, %arg1: tensor<32768x4096xbf16>, %arg2: tensor<4096xbf16>) -> tensor<32768x4096xbf16> {
    %cst = arith.constant 1.000000e+00 : f32
    %0 = tensor.empty() : tensor<32768x4096xbf16>
    %1 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0, %arg2 : tensor<32768x4096xbf16>, tensor<4096xbf16>) outs(%0 : tensor<32768x4096xbf16>) {
    ^bb0(%in: bf16, %in_0: bf16, %out: bf16):
      %8 = arith.addf %in, %in_0 : bf16
      linalg.yield %8 : bf16
    } -> tensor<32768x4096xbf16>
    %2 = tensor.empty() : tensor<32768x4096xf32>
    %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%1 : tensor<32768x4096xbf16>) outs(%2 : tensor<32768x4096xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %8 = arith.extf %in : bf16 to f32
      linalg.yield %8 : f32
    } -> tensor<32768x4096xf32>
    %4 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%3 : tensor<32768x4096xf32>) outs(%2 : tensor<32768x4096xf32>) {
    ^bb0(%in: f32, %out: f32):
      %8 = arith.negf %in : f32
      %9 = math.exp %8 : f32
      %10 = arith.addf %9, %cst : f32
      %11 = arith.divf %cst, %10 : f32
      linalg.yield %11 : f32
    } -> tensor<32768x4096xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel"]} ins(%3, %4 : tensor<32768x4096xf32>, tensor<32768x4096xf32>) outs(%2 : tensor<32768x4096xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %8 = arith.mulf %in, %in_0 : f32
      linalg.yield %8 : f32
    } -> tensor<32768x4096xf32>
    %6 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%5 : tensor<32768x4096xf32>) outs(%0 : tensor<32768x4096xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %8 = arith.truncf %in : f32 to bf16
      linalg.yield %8 : bf16
    } -> tensor<32768x4096xbf16>
    %7 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel"]} ins(%6, %arg1 : tensor<32768x4096xbf16>, tensor<32768x4096xbf16>) outs(%0 : tensor<32768x4096xbf16>) {
    ^bb0(%in: bf16, %in_0: bf16, %out: bf16):
      %8 = arith.mulf %in, %in_0 : bf16
      linalg.yield %8 : bf16
    } -> tensor<32768x4096xbf16>
    return %7 : tensor<32768x4096xbf16>
  }
}

#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map2 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d1, 0, 0)>
module {
  func.func @forward(%arg0: tensor<16x512x64x64xbf16>, %arg1: tensor<512xbf16>, %arg2: tensor<512xbf16>) -> tensor<16x512x64x64xbf16> {
    %cst = arith.constant 0.000000e+00 : bf16
    %cst_0 = arith.constant 0.000000e+00 : f64
    %cst_1 = arith.constant 1.000000e+00 : f32
    %cst_2 = arith.constant 1.000000e-05 : f64
    %cst_3 = arith.constant 6.553600e+04 : bf16
    %cst_4 = arith.constant 6.553600e+04 : f64
    %collapsed = tensor.collapse_shape %arg0 [[0], [1, 2, 3]] : tensor<16x512x64x64xbf16> into tensor<16x2097152xbf16>
    %expanded = tensor.expand_shape %collapsed [[0], [1, 2]] output_shape [16, 32, 65536] : tensor<16x2097152xbf16> into tensor<16x32x65536xbf16>
    %0 = tensor.empty() : tensor<16x32x1xbf16>
    %1 = linalg.fill ins(%cst : bf16) outs(%0 : tensor<16x32x1xbf16>) -> tensor<16x32x1xbf16>
    %2 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%expanded : tensor<16x32x65536xbf16>) outs(%1 : tensor<16x32x1xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %28 = arith.addf %in, %out : bf16
      linalg.yield %28 : bf16
    } -> tensor<16x32x1xbf16>
    %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%2 : tensor<16x32x1xbf16>) outs(%0 : tensor<16x32x1xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %28 = arith.divf %in, %cst_3 : bf16
      linalg.yield %28 : bf16
    } -> tensor<16x32x1xbf16>
    %4 = tensor.empty() : tensor<16x32x65536xf64>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded : tensor<16x32x65536xbf16>) outs(%4 : tensor<16x32x65536xf64>) {
    ^bb0(%in: bf16, %out: f64):
      %28 = arith.extf %in : bf16 to f64
      linalg.yield %28 : f64
    } -> tensor<16x32x65536xf64>
    %6 = tensor.empty() : tensor<16x32x1xf64>
    %7 = linalg.fill ins(%cst_0 : f64) outs(%6 : tensor<16x32x1xf64>) -> tensor<16x32x1xf64>
    %8 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%5 : tensor<16x32x65536xf64>) outs(%7 : tensor<16x32x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %28 = arith.addf %in, %out : f64
      linalg.yield %28 : f64
    } -> tensor<16x32x1xf64>
    %9 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%8 : tensor<16x32x1xf64>) outs(%6 : tensor<16x32x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %28 = arith.divf %in, %cst_4 : f64
      linalg.yield %28 : f64
    } -> tensor<16x32x1xf64>
    %10 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%5, %9 : tensor<16x32x65536xf64>, tensor<16x32x1xf64>) outs(%4 : tensor<16x32x65536xf64>) {
    ^bb0(%in: f64, %in_9: f64, %out: f64):
      %28 = arith.subf %in, %in_9 : f64
      linalg.yield %28 : f64
    } -> tensor<16x32x65536xf64>
    %11 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%10, %10 : tensor<16x32x65536xf64>, tensor<16x32x65536xf64>) outs(%4 : tensor<16x32x65536xf64>) {
    ^bb0(%in: f64, %in_9: f64, %out: f64):
      %28 = arith.mulf %in, %in_9 : f64
      linalg.yield %28 : f64
    } -> tensor<16x32x65536xf64>
    %12 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%11 : tensor<16x32x65536xf64>) outs(%7 : tensor<16x32x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %28 = arith.addf %in, %out : f64
      linalg.yield %28 : f64
    } -> tensor<16x32x1xf64>
    %13 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%12 : tensor<16x32x1xf64>) outs(%6 : tensor<16x32x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %28 = arith.divf %in, %cst_4 : f64
      linalg.yield %28 : f64
    } -> tensor<16x32x1xf64>
    %14 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%13 : tensor<16x32x1xf64>) outs(%0 : tensor<16x32x1xbf16>) {
    ^bb0(%in: f64, %out: bf16):
      %28 = arith.truncf %in : f64 to bf16
      linalg.yield %28 : bf16
    } -> tensor<16x32x1xbf16>
    %15 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%14 : tensor<16x32x1xbf16>) outs(%0 : tensor<16x32x1xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %28 = arith.truncf %cst_2 : f64 to bf16
      %29 = arith.addf %in, %28 : bf16
      linalg.yield %29 : bf16
    } -> tensor<16x32x1xbf16>
    %16 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%15 : tensor<16x32x1xbf16>) outs(%0 : tensor<16x32x1xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %28 = math.rsqrt %in : bf16
      linalg.yield %28 : bf16
    } -> tensor<16x32x1xbf16>
    %17 = tensor.empty() : tensor<16x32x65536xbf16>
    %18 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded, %3 : tensor<16x32x65536xbf16>, tensor<16x32x1xbf16>) outs(%17 : tensor<16x32x65536xbf16>) {
    ^bb0(%in: bf16, %in_9: bf16, %out: bf16):
      %28 = arith.subf %in, %in_9 : bf16
      linalg.yield %28 : bf16
    } -> tensor<16x32x65536xbf16>
    %19 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%18, %16 : tensor<16x32x65536xbf16>, tensor<16x32x1xbf16>) outs(%17 : tensor<16x32x65536xbf16>) {
    ^bb0(%in: bf16, %in_9: bf16, %out: bf16):
      %28 = arith.mulf %in, %in_9 : bf16
      linalg.yield %28 : bf16
    } -> tensor<16x32x65536xbf16>
    %collapsed_5 = tensor.collapse_shape %19 [[0], [1, 2]] : tensor<16x32x65536xbf16> into tensor<16x2097152xbf16>
    %expanded_6 = tensor.expand_shape %collapsed_5 [[0], [1, 2, 3]] output_shape [16, 512, 64, 64] : tensor<16x2097152xbf16> into tensor<16x512x64x64xbf16>
    %expanded_7 = tensor.expand_shape %arg1 [[0, 1, 2]] output_shape [512, 1, 1] : tensor<512xbf16> into tensor<512x1x1xbf16>
    %20 = tensor.empty() : tensor<16x512x64x64xbf16>
    %21 = linalg.generic {indexing_maps = [#map2, #map3, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_6, %expanded_7 : tensor<16x512x64x64xbf16>, tensor<512x1x1xbf16>) outs(%20 : tensor<16x512x64x64xbf16>) {
    ^bb0(%in: bf16, %in_9: bf16, %out: bf16):
      %28 = arith.mulf %in, %in_9 : bf16
      linalg.yield %28 : bf16
    } -> tensor<16x512x64x64xbf16>
    %expanded_8 = tensor.expand_shape %arg2 [[0, 1, 2]] output_shape [512, 1, 1] : tensor<512xbf16> into tensor<512x1x1xbf16>
    %22 = linalg.generic {indexing_maps = [#map2, #map3, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%21, %expanded_8 : tensor<16x512x64x64xbf16>, tensor<512x1x1xbf16>) outs(%20 : tensor<16x512x64x64xbf16>) {
    ^bb0(%in: bf16, %in_9: bf16, %out: bf16):
      %28 = arith.addf %in, %in_9 : bf16
      linalg.yield %28 : bf16
    } -> tensor<16x512x64x64xbf16>
    %23 = tensor.empty() : tensor<16x512x64x64xf32>
    %24 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%22 : tensor<16x512x64x64xbf16>) outs(%23 : tensor<16x512x64x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %28 = arith.extf %in : bf16 to f32
      linalg.yield %28 : f32
    } -> tensor<16x512x64x64xf32>
    %25 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%24 : tensor<16x512x64x64xf32>) outs(%23 : tensor<16x512x64x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %28 = arith.negf %in : f32
      %29 = math.exp %28 : f32
      %30 = arith.addf %29, %cst_1 : f32
      %31 = arith.divf %cst_1, %30 : f32
      linalg.yield %31 : f32
    } -> tensor<16x512x64x64xf32>
    %26 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%24, %25 : tensor<16x512x64x64xf32>, tensor<16x512x64x64xf32>) outs(%23 : tensor<16x512x64x64xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %28 = arith.mulf %in, %in_9 : f32
      linalg.yield %28 : f32
    } -> tensor<16x512x64x64xf32>
    %27 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%26 : tensor<16x512x64x64xf32>) outs(%20 : tensor<16x512x64x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %28 = arith.truncf %in : f32 to bf16
      linalg.yield %28 : bf16
    } -> tensor<16x512x64x64xbf16>
    return %27 : tensor<16x512x64x64xbf16>
  }
}

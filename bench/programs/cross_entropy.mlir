#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
#map2 = affine_map<(d0, d1) -> (d0, 0)>
#map3 = affine_map<(d0) -> (d0)>
#map4 = affine_map<(d0) -> ()>
#map5 = affine_map<() -> ()>
module {
  func.func @forward(%arg0: tensor<4096x4096xbf16>, %arg1: tensor<128256x4096xbf16>, %arg2: tensor<4096xi64>) -> tensor<f32> {
    %c-100_i64 = arith.constant -100 : i64
    %c128256 = arith.constant 128256 : index
    %cst = arith.constant 0.000000e+00 : f32
    %c0_i64 = arith.constant 0 : i64
    %cst_0 = arith.constant 0xFF800000 : f32
    %cst_1 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_2 = arith.constant 4.096000e+03 : f32
    %cst_3 = arith.constant dense<0> : tensor<i64>
    %0 = tensor.empty() : tensor<4096x128256xbf16>
    %transposed = linalg.transpose ins(%arg1 : tensor<128256x4096xbf16>) outs(%0 : tensor<4096x128256xbf16>) permutation = [1, 0] 
    %1 = tensor.empty() : tensor<4096x128256xf32>
    %2 = linalg.fill ins(%cst : f32) outs(%1 : tensor<4096x128256xf32>) -> tensor<4096x128256xf32>
    %3 = linalg.matmul ins(%arg0, %transposed : tensor<4096x4096xbf16>, tensor<4096x128256xbf16>) outs(%2 : tensor<4096x128256xf32>) -> tensor<4096x128256xf32>
    %4 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%3 : tensor<4096x128256xf32>) outs(%0 : tensor<4096x128256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %28 = arith.truncf %in : f32 to bf16
      linalg.yield %28 : bf16
    } -> tensor<4096x128256xbf16>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%4 : tensor<4096x128256xbf16>) outs(%1 : tensor<4096x128256xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %28 = arith.extf %in : bf16 to f32
      linalg.yield %28 : f32
    } -> tensor<4096x128256xf32>
    %6 = tensor.empty() : tensor<4096xi64>
    %7 = linalg.fill ins(%c0_i64 : i64) outs(%6 : tensor<4096xi64>) -> tensor<4096xi64>
    %8 = tensor.empty() : tensor<4096xf32>
    %9 = linalg.fill ins(%cst_0 : f32) outs(%8 : tensor<4096xf32>) -> tensor<4096xf32>
    %10:2 = linalg.generic {indexing_maps = [#map, #map1, #map1], iterator_types = ["parallel", "reduction"]} ins(%5 : tensor<4096x128256xf32>) outs(%9, %7 : tensor<4096xf32>, tensor<4096xi64>) {
    ^bb0(%in: f32, %out: f32, %out_5: i64):
      %28 = linalg.index 1 : index
      %29 = arith.index_cast %28 : index to i64
      %30 = arith.maximumf %in, %out : f32
      %31 = arith.cmpf ogt, %in, %out : f32
      %32 = arith.select %31, %29, %out_5 : i64
      linalg.yield %30, %32 : f32, i64
    } -> (tensor<4096xf32>, tensor<4096xi64>)
    %expanded = tensor.expand_shape %10#0 [[0, 1]] output_shape [4096, 1] : tensor<4096xf32> into tensor<4096x1xf32>
    %11 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel"]} ins(%5, %expanded : tensor<4096x128256xf32>, tensor<4096x1xf32>) outs(%1 : tensor<4096x128256xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %28 = arith.subf %in, %in_5 : f32
      linalg.yield %28 : f32
    } -> tensor<4096x128256xf32>
    %12 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%11 : tensor<4096x128256xf32>) outs(%1 : tensor<4096x128256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %28 = math.exp %in : f32
      linalg.yield %28 : f32
    } -> tensor<4096x128256xf32>
    %13 = tensor.empty() : tensor<4096x1xf32>
    %14 = linalg.fill ins(%cst : f32) outs(%13 : tensor<4096x1xf32>) -> tensor<4096x1xf32>
    %15 = linalg.generic {indexing_maps = [#map, #map2], iterator_types = ["parallel", "reduction"]} ins(%12 : tensor<4096x128256xf32>) outs(%14 : tensor<4096x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %28 = arith.addf %in, %out : f32
      linalg.yield %28 : f32
    } -> tensor<4096x1xf32>
    %16 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%15 : tensor<4096x1xf32>) outs(%13 : tensor<4096x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %28 = math.log %in : f32
      linalg.yield %28 : f32
    } -> tensor<4096x1xf32>
    %17 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel"]} ins(%11, %16 : tensor<4096x128256xf32>, tensor<4096x1xf32>) outs(%1 : tensor<4096x128256xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %28 = arith.subf %in, %in_5 : f32
      linalg.yield %28 : f32
    } -> tensor<4096x128256xf32>
    %18 = tensor.empty() : tensor<4096xi1>
    %19 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel"]} ins(%arg2 : tensor<4096xi64>) outs(%18 : tensor<4096xi1>) {
    ^bb0(%in: i64, %out: i1):
      %28 = arith.cmpi ne, %in, %c-100_i64 : i64
      linalg.yield %28 : i1
    } -> tensor<4096xi1>
    %20 = linalg.generic {indexing_maps = [#map3, #map3, #map4, #map3], iterator_types = ["parallel"]} ins(%19, %arg2, %cst_3 : tensor<4096xi1>, tensor<4096xi64>, tensor<i64>) outs(%6 : tensor<4096xi64>) {
    ^bb0(%in: i1, %in_5: i64, %in_6: i64, %out: i64):
      %28 = arith.select %in, %in_5, %in_6 : i64
      linalg.yield %28 : i64
    } -> tensor<4096xi64>
    %expanded_4 = tensor.expand_shape %20 [[0, 1]] output_shape [4096, 1] : tensor<4096xi64> into tensor<4096x1xi64>
    %21 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%expanded_4 : tensor<4096x1xi64>) outs(%14 : tensor<4096x1xf32>) {
    ^bb0(%in: i64, %out: f32):
      %28 = linalg.index 0 : index
      %29 = arith.index_cast %in : i64 to index
      %30 = arith.cmpi slt, %29, %c128256 : index
      cf.assert %30, "index must be smaller than dim size"
      %31 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %31, "index must be larger or equal to 0"
      %extracted = tensor.extract %17[%28, %29] : tensor<4096x128256xf32>
      linalg.yield %extracted : f32
    } -> tensor<4096x1xf32>
    %collapsed = tensor.collapse_shape %21 [[0, 1]] : tensor<4096x1xf32> into tensor<4096xf32>
    %22 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel"]} ins(%collapsed : tensor<4096xf32>) outs(%8 : tensor<4096xf32>) {
    ^bb0(%in: f32, %out: f32):
      %28 = arith.negf %in : f32
      linalg.yield %28 : f32
    } -> tensor<4096xf32>
    %23 = linalg.generic {indexing_maps = [#map3, #map3, #map4, #map3], iterator_types = ["parallel"]} ins(%19, %22, %cst_1 : tensor<4096xi1>, tensor<4096xf32>, tensor<f32>) outs(%8 : tensor<4096xf32>) {
    ^bb0(%in: i1, %in_5: f32, %in_6: f32, %out: f32):
      %28 = arith.select %in, %in_5, %in_6 : f32
      linalg.yield %28 : f32
    } -> tensor<4096xf32>
    %24 = tensor.empty() : tensor<f32>
    %25 = linalg.fill ins(%cst : f32) outs(%24 : tensor<f32>) -> tensor<f32>
    %26 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["reduction"]} ins(%23 : tensor<4096xf32>) outs(%25 : tensor<f32>) {
    ^bb0(%in: f32, %out: f32):
      %28 = arith.addf %in, %out : f32
      linalg.yield %28 : f32
    } -> tensor<f32>
    %27 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = []} ins(%26 : tensor<f32>) outs(%24 : tensor<f32>) {
    ^bb0(%in: f32, %out: f32):
      %28 = arith.divf %in, %cst_2 : f32
      linalg.yield %28 : f32
    } -> tensor<f32>
    return %27 : tensor<f32>
  }
}

// remark: memory-bound kernel
// Each consumer of the product waits for a reduction of its own.
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
func.func @two_consumers_wait(%arg0: tensor<64x32xf16>, %arg1: tensor<32x64xf16>) -> (tensor<64x64xf32>, tensor<64x64xf32>) {
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty() : tensor<64x64xf32>
  %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<64x64xf32>) -> tensor<64x64xf32>
  %2 = linalg.matmul ins(%arg0, %arg1 : tensor<64x32xf16>, tensor<32x64xf16>) outs(%1 : tensor<64x64xf32>) -> tensor<64x64xf32>
  %cst_0 = arith.constant 0.000000e+00 : f32
  %3 = tensor.empty() : tensor<64xf32>
  %4 = linalg.fill ins(%cst_0 : f32) outs(%3 : tensor<64xf32>) -> tensor<64xf32>
  %5 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction"]} ins(%2 : tensor<64x64xf32>) outs(%4 : tensor<64xf32>) {
  ^bb0(%in: f32, %out: f32):
    %13 = arith.addf %in, %out : f32
    linalg.yield %13 : f32
  } -> tensor<64xf32>
  %6 = tensor.empty() : tensor<64x64xf32>
  %7 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%2, %5 : tensor<64x64xf32>, tensor<64xf32>) outs(%6 : tensor<64x64xf32>) {
  ^bb0(%in: f32, %in_2: f32, %out: f32):
    %13 = arith.subf %in, %in_2 : f32
    linalg.yield %13 : f32
  } -> tensor<64x64xf32>
  %cst_1 = arith.constant 0.000000e+00 : f32
  %8 = tensor.empty() : tensor<64xf32>
  %9 = linalg.fill ins(%cst_1 : f32) outs(%8 : tensor<64xf32>) -> tensor<64xf32>
  %10 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction"]} ins(%2 : tensor<64x64xf32>) outs(%9 : tensor<64xf32>) {
  ^bb0(%in: f32, %out: f32):
    %13 = arith.maximumf %in, %out : f32
    linalg.yield %13 : f32
  } -> tensor<64xf32>
  %11 = tensor.empty() : tensor<64x64xf32>
  %12 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%2, %10 : tensor<64x64xf32>, tensor<64xf32>) outs(%11 : tensor<64x64xf32>) {
  ^bb0(%in: f32, %in_2: f32, %out: f32):
    %13 = arith.divf %in, %in_2 : f32
    linalg.yield %13 : f32
  } -> tensor<64x64xf32>
  return %7, %12 : tensor<64x64xf32>, tensor<64x64xf32>
}

// -----
// remark: memory-bound kernel
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
func.func @two_normalised_projections(%arg0: tensor<64x32xf16>, %arg1: tensor<32x64xf16>, %arg2: tensor<32x64xf16>) -> (tensor<64x64xf32>, tensor<64x64xf32>) {
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty() : tensor<64x64xf32>
  %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<64x64xf32>) -> tensor<64x64xf32>
  %2 = linalg.matmul ins(%arg0, %arg1 : tensor<64x32xf16>, tensor<32x64xf16>) outs(%1 : tensor<64x64xf32>) -> tensor<64x64xf32>
  %cst_0 = arith.constant 0.000000e+00 : f32
  %3 = tensor.empty() : tensor<64xf32>
  %4 = linalg.fill ins(%cst_0 : f32) outs(%3 : tensor<64xf32>) -> tensor<64xf32>
  %5 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction"]} ins(%2 : tensor<64x64xf32>) outs(%4 : tensor<64xf32>) {
  ^bb0(%in: f32, %out: f32):
    %16 = arith.addf %in, %out : f32
    linalg.yield %16 : f32
  } -> tensor<64xf32>
  %6 = tensor.empty() : tensor<64x64xf32>
  %7 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%2, %5 : tensor<64x64xf32>, tensor<64xf32>) outs(%6 : tensor<64x64xf32>) {
  ^bb0(%in: f32, %in_3: f32, %out: f32):
    %16 = arith.subf %in, %in_3 : f32
    linalg.yield %16 : f32
  } -> tensor<64x64xf32>
  %cst_1 = arith.constant 0.000000e+00 : f32
  %8 = tensor.empty() : tensor<64x64xf32>
  %9 = linalg.fill ins(%cst_1 : f32) outs(%8 : tensor<64x64xf32>) -> tensor<64x64xf32>
  %10 = linalg.matmul ins(%arg0, %arg2 : tensor<64x32xf16>, tensor<32x64xf16>) outs(%9 : tensor<64x64xf32>) -> tensor<64x64xf32>
  %cst_2 = arith.constant 0.000000e+00 : f32
  %11 = tensor.empty() : tensor<64xf32>
  %12 = linalg.fill ins(%cst_2 : f32) outs(%11 : tensor<64xf32>) -> tensor<64xf32>
  %13 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction"]} ins(%10 : tensor<64x64xf32>) outs(%12 : tensor<64xf32>) {
  ^bb0(%in: f32, %out: f32):
    %16 = arith.addf %in, %out : f32
    linalg.yield %16 : f32
  } -> tensor<64xf32>
  %14 = tensor.empty() : tensor<64x64xf32>
  %15 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%10, %13 : tensor<64x64xf32>, tensor<64xf32>) outs(%14 : tensor<64x64xf32>) {
  ^bb0(%in: f32, %in_3: f32, %out: f32):
    %16 = arith.subf %in, %in_3 : f32
    linalg.yield %16 : f32
  } -> tensor<64x64xf32>
  return %7, %15 : tensor<64x64xf32>, tensor<64x64xf32>
}

// -----
// kernels: 1
// A has a batch of 2x3, and B one of 1x6.
#map = affine_map<(d0, d1, d2, d3) -> (d0, d2, d1, d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
func.func @batch_split_two_ways(%arg0: tensor<2x16x3x32xf16>, %arg1: tensor<1x32x6x16xf16>) -> tensor<6x16x16xf32> {
  %0 = tensor.empty() : tensor<2x3x16x32xf16>
  %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg0 : tensor<2x16x3x32xf16>) outs(%0 : tensor<2x3x16x32xf16>) {
  ^bb0(%in: f16, %out: f16):
    linalg.yield %in : f16
  } -> tensor<2x3x16x32xf16>
  %collapsed = tensor.collapse_shape %1 [[0, 1], [2], [3]] : tensor<2x3x16x32xf16> into tensor<6x16x32xf16>
  %2 = tensor.empty() : tensor<1x6x32x16xf16>
  %3 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg1 : tensor<1x32x6x16xf16>) outs(%2 : tensor<1x6x32x16xf16>) {
  ^bb0(%in: f16, %out: f16):
    linalg.yield %in : f16
  } -> tensor<1x6x32x16xf16>
  %collapsed_0 = tensor.collapse_shape %3 [[0, 1], [2], [3]] : tensor<1x6x32x16xf16> into tensor<6x32x16xf16>
  %cst = arith.constant 0.000000e+00 : f32
  %4 = tensor.empty() : tensor<6x16x16xf32>
  %5 = linalg.fill ins(%cst : f32) outs(%4 : tensor<6x16x16xf32>) -> tensor<6x16x16xf32>
  %6 = linalg.batch_matmul ins(%collapsed, %collapsed_0 : tensor<6x16x32xf16>, tensor<6x32x16xf16>) outs(%5 : tensor<6x16x16xf32>) -> tensor<6x16x16xf32>
  return %6 : tensor<6x16x16xf32>
}

// -----
// remark: memory-bound kernel
#map = affine_map<(d0, d1) -> (0, d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0, d1)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1)>
func.func @result_drops_unit_batch(%arg0: tensor<1x128x32xf16>, %arg1: tensor<1x32x128xf16>) -> (tensor<128x128xf32>, tensor<1x128x128xf16>, tensor<1x128xf16>) {
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty() : tensor<1x128x128xf32>
  %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<1x128x128xf32>) -> tensor<1x128x128xf32>
  %2 = linalg.batch_matmul ins(%arg0, %arg1 : tensor<1x128x32xf16>, tensor<1x32x128xf16>) outs(%1 : tensor<1x128x128xf32>) -> tensor<1x128x128xf32>
  %3 = tensor.empty() : tensor<128x128xf32>
  %4 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel"]} ins(%2 : tensor<1x128x128xf32>) outs(%3 : tensor<128x128xf32>) {
  ^bb0(%in: f32, %out: f32):
    %10 = arith.negf %in : f32
    linalg.yield %10 : f32
  } -> tensor<128x128xf32>
  %5 = tensor.empty() : tensor<1x128x128xf16>
  %6 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%2 : tensor<1x128x128xf32>) outs(%5 : tensor<1x128x128xf16>) {
  ^bb0(%in: f32, %out: f16):
    %10 = arith.truncf %in : f32 to f16
    linalg.yield %10 : f16
  } -> tensor<1x128x128xf16>
  %cst_0 = arith.constant 0.000000e+00 : f16
  %7 = tensor.empty() : tensor<1x128xf16>
  %8 = linalg.fill ins(%cst_0 : f16) outs(%7 : tensor<1x128xf16>) -> tensor<1x128xf16>
  %9 = linalg.generic {indexing_maps = [#map2, #map3], iterator_types = ["parallel", "parallel", "reduction"]} ins(%6 : tensor<1x128x128xf16>) outs(%8 : tensor<1x128xf16>) {
  ^bb0(%in: f16, %out: f16):
    %10 = arith.maximumf %in, %out : f16
    linalg.yield %10 : f16
  } -> tensor<1x128xf16>
  return %4, %6, %9 : tensor<128x128xf32>, tensor<1x128x128xf16>, tensor<1x128xf16>
}

// -----
// remark: memory-bound kernel
// A row of NaNs has the maxnum NaN, although the last part is padded.
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
#map2 = affine_map<(d0) -> (d0)>
func.func @maxnum_of_nans(%arg0: tensor<128x32xf16>, %arg1: tensor<32x72xf16>) -> (tensor<128xf32>, tensor<128xf32>) {
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty() : tensor<128x72xf32>
  %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<128x72xf32>) -> tensor<128x72xf32>
  %2 = linalg.matmul ins(%arg0, %arg1 : tensor<128x32xf16>, tensor<32x72xf16>) outs(%1 : tensor<128x72xf32>) -> tensor<128x72xf32>
  %3 = tensor.empty() : tensor<128x72xf32>
  %4 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%2 : tensor<128x72xf32>) outs(%3 : tensor<128x72xf32>) {
  ^bb0(%in: f32, %out: f32):
    %13 = arith.subf %in, %in : f32
    %14 = arith.divf %13, %13 : f32
    linalg.yield %14 : f32
  } -> tensor<128x72xf32>
  %cst_0 = arith.constant 0x7FC00000 : f32
  %5 = tensor.empty() : tensor<128xf32>
  %6 = linalg.fill ins(%cst_0 : f32) outs(%5 : tensor<128xf32>) -> tensor<128xf32>
  %7 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction"]} ins(%4 : tensor<128x72xf32>) outs(%6 : tensor<128xf32>) {
  ^bb0(%in: f32, %out: f32):
    %13 = arith.maxnumf %in, %out : f32
    linalg.yield %13 : f32
  } -> tensor<128xf32>
  %8 = tensor.empty() : tensor<128xf32>
  %9 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%7 : tensor<128xf32>) outs(%8 : tensor<128xf32>) {
  ^bb0(%in: f32, %out: f32):
    %13 = arith.negf %in : f32
    linalg.yield %13 : f32
  } -> tensor<128xf32>
  %cst_1 = arith.constant 0.000000e+00 : f32
  %10 = tensor.empty() : tensor<128xf32>
  %11 = linalg.fill ins(%cst_1 : f32) outs(%10 : tensor<128xf32>) -> tensor<128xf32>
  %12 = linalg.generic {indexing_maps = [#map, #map1, #map1], iterator_types = ["parallel", "reduction"]} ins(%4, %9 : tensor<128x72xf32>, tensor<128xf32>) outs(%11 : tensor<128xf32>) {
  ^bb0(%in: f32, %in_2: f32, %out: f32):
    %13 = arith.subf %in, %in_2 : f32
    %14 = math.exp %13 : f32
    %15 = arith.addf %14, %out : f32
    linalg.yield %15 : f32
  } -> tensor<128xf32>
  return %7, %12 : tensor<128xf32>, tensor<128xf32>
}

// -----
// remark: memory-bound kernel
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
func.func @shift_is_the_maximum(%arg0: tensor<128x32xf16>, %arg1: tensor<32x200xf16>) -> (tensor<128xf32>, tensor<128xf32>) {
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty() : tensor<128x200xf32>
  %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<128x200xf32>) -> tensor<128x200xf32>
  %2 = linalg.matmul ins(%arg0, %arg1 : tensor<128x32xf16>, tensor<32x200xf16>) outs(%1 : tensor<128x200xf32>) -> tensor<128x200xf32>
  %cst_0 = arith.constant 0xFF800000 : f32
  %3 = tensor.empty() : tensor<128xf32>
  %4 = linalg.fill ins(%cst_0 : f32) outs(%3 : tensor<128xf32>) -> tensor<128xf32>
  %5 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction"]} ins(%2 : tensor<128x200xf32>) outs(%4 : tensor<128xf32>) {
  ^bb0(%in: f32, %out: f32):
    %9 = arith.maximumf %in, %out : f32
    linalg.yield %9 : f32
  } -> tensor<128xf32>
  %cst_1 = arith.constant 0.000000e+00 : f32
  %6 = tensor.empty() : tensor<128xf32>
  %7 = linalg.fill ins(%cst_1 : f32) outs(%6 : tensor<128xf32>) -> tensor<128xf32>
  %8 = linalg.generic {indexing_maps = [#map, #map1, #map1], iterator_types = ["parallel", "reduction"]} ins(%2, %5 : tensor<128x200xf32>, tensor<128xf32>) outs(%7 : tensor<128xf32>) {
  ^bb0(%in: f32, %in_2: f32, %out: f32):
    %9 = arith.subf %in, %in_2 : f32
    %10 = math.exp %9 : f32
    %11 = arith.addf %10, %out : f32
    linalg.yield %11 : f32
  } -> tensor<128xf32>
  return %5, %8 : tensor<128xf32>, tensor<128xf32>
}

// -----
// kernels: 1
#map = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d4)>
#map1 = affine_map<(d0, d1, d2, d3, d4) -> (d4, d3)>
#map2 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3)>
func.func @two_batch_loops_share_weights(%arg0: tensor<2x3x5x32xf16>, %arg1: tensor<32x64xf16>) -> tensor<2x3x5x64xf32> {
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty() : tensor<2x3x5x64xf32>
  %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<2x3x5x64xf32>) -> tensor<2x3x5x64xf32>
  %2 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : tensor<2x3x5x32xf16>, tensor<32x64xf16>) outs(%1 : tensor<2x3x5x64xf32>) {
  ^bb0(%in: f16, %in_0: f16, %out: f32):
    %3 = arith.extf %in : f16 to f32
    %4 = arith.extf %in_0 : f16 to f32
    %5 = arith.mulf %3, %4 : f32
    %6 = arith.addf %out, %5 : f32
    linalg.yield %6 : f32
  } -> tensor<2x3x5x64xf32>
  return %2 : tensor<2x3x5x64xf32>
}

// -----
// kernels: 2
// flags: --input=16x32xf16 --input=32x64xf16 --input=32x16xf16
func.func @same_a_but_other_n(%arg0: tensor<16x32xf16>, %arg1: tensor<32x?xf16>, %arg2: tensor<32x?xf16>) -> (tensor<16x?xf32>, tensor<16x?xf32>) {
  %c1 = arith.constant 1 : index
  %dim = tensor.dim %arg1, %c1 : tensor<32x?xf16>
  %c1_0 = arith.constant 1 : index
  %dim_1 = tensor.dim %arg2, %c1_0 : tensor<32x?xf16>
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty(%dim) : tensor<16x?xf32>
  %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<16x?xf32>) -> tensor<16x?xf32>
  %2 = linalg.matmul ins(%arg0, %arg1 : tensor<16x32xf16>, tensor<32x?xf16>) outs(%1 : tensor<16x?xf32>) -> tensor<16x?xf32>
  %cst_2 = arith.constant 0.000000e+00 : f32
  %3 = tensor.empty(%dim_1) : tensor<16x?xf32>
  %4 = linalg.fill ins(%cst_2 : f32) outs(%3 : tensor<16x?xf32>) -> tensor<16x?xf32>
  %5 = linalg.matmul ins(%arg0, %arg2 : tensor<16x32xf16>, tensor<32x?xf16>) outs(%4 : tensor<16x?xf32>) -> tensor<16x?xf32>
  return %2, %5 : tensor<16x?xf32>, tensor<16x?xf32>
}

// -----
// remark: memory-bound kernel
// flags: --input=100x32xf16 --input=32x128xf16 --input=40xi32
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
#map2 = affine_map<(d0) -> (d0)>
func.func @lookup_in_first_rows(%arg0: tensor<?x32xf16>, %arg1: tensor<32x128xf16>, %arg2: tensor<?xi32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?x32xf16>
  %c0_0 = arith.constant 0 : index
  %dim_1 = tensor.dim %arg2, %c0_0 : tensor<?xi32>
  %0 = tensor.empty(%dim_1) : tensor<?xf32>
  %cst = arith.constant 0.000000e+00 : f32
  %1 = tensor.empty(%dim) : tensor<?x128xf32>
  %2 = linalg.fill ins(%cst : f32) outs(%1 : tensor<?x128xf32>) -> tensor<?x128xf32>
  %3 = linalg.matmul ins(%arg0, %arg1 : tensor<?x32xf16>, tensor<32x128xf16>) outs(%2 : tensor<?x128xf32>) -> tensor<?x128xf32>
  %cst_2 = arith.constant 0.000000e+00 : f32
  %4 = tensor.empty(%dim) : tensor<?xf32>
  %5 = linalg.fill ins(%cst_2 : f32) outs(%4 : tensor<?xf32>) -> tensor<?xf32>
  %6 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction"]} ins(%3 : tensor<?x128xf32>) outs(%5 : tensor<?xf32>) {
  ^bb0(%in: f32, %out: f32):
    %8 = arith.maximumf %in, %out : f32
    linalg.yield %8 : f32
  } -> tensor<?xf32>
  %7 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%arg2 : tensor<?xi32>) outs(%0 : tensor<?xf32>) {
  ^bb0(%in: i32, %out: f32):
    %8 = linalg.index 0 : index
    %c127_i32 = arith.constant 127 : i32
    %9 = arith.andi %in, %c127_i32 : i32
    %10 = arith.index_cast %9 : i32 to index
    %extracted = tensor.extract %3[%8, %10] : tensor<?x128xf32>
    linalg.yield %extracted : f32
  } -> tensor<?xf32>
  return %6, %7 : tensor<?xf32>, tensor<?xf32>
}

// -----
// remark: memory-bound kernel
// The tensor is read before its buffer is overwritten, and fusion must keep it so.
#map = affine_map<(d0) -> (d0)>
func.func @read_before_write(%arg0: memref<8xf32>) -> tensor<8xf32> {
  %0 = bufferization.to_tensor %arg0 restrict : memref<8xf32> to tensor<8xf32>
  %1 = tensor.empty() : tensor<8xf32>
  %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%0 : tensor<8xf32>) outs(%1 : tensor<8xf32>) {
  ^bb0(%in: f32, %out: f32):
    %4 = arith.mulf %in, %in : f32
    linalg.yield %4 : f32
  } -> tensor<8xf32>
  %cst = arith.constant 7.000000e+00 : f32
  linalg.fill ins(%cst : f32) outs(%arg0 : memref<8xf32>)
  %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%2 : tensor<8xf32>) outs(%1 : tensor<8xf32>) {
  ^bb0(%in: f32, %out: f32):
    %4 = arith.mulf %in, %in : f32
    linalg.yield %4 : f32
  } -> tensor<8xf32>
  return %3 : tensor<8xf32>
}

// -----
// remark: memory-bound kernel
#map = affine_map<(d0) -> (d0)>
func.func @read_before_update(%arg0: memref<8xf32>, %arg1: tensor<8xf32>) -> tensor<8xf32> {
  %0 = bufferization.to_tensor %arg0 restrict writable : memref<8xf32> to tensor<8xf32>
  %1 = tensor.empty() : tensor<8xf32>
  %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%0 : tensor<8xf32>) outs(%1 : tensor<8xf32>) {
  ^bb0(%in: f32, %out: f32):
    %4 = arith.mulf %in, %in : f32
    linalg.yield %4 : f32
  } -> tensor<8xf32>
  bufferization.materialize_in_destination %arg1 in writable %arg0 : (tensor<8xf32>, memref<8xf32>) -> ()
  %3 = linalg.add ins(%2, %arg1 : tensor<8xf32>, tensor<8xf32>) outs(%1 : tensor<8xf32>) -> tensor<8xf32>
  return %3 : tensor<8xf32>
}

// -----
// remark: memory-bound kernel
func.func @element_read_before_write(%arg0: memref<8xf32>) -> tensor<8xf32> {
  %0 = bufferization.to_tensor %arg0 restrict : memref<8xf32> to tensor<8xf32>
  %1 = tensor.empty() : tensor<8xf32>
  %c0 = arith.constant 0 : index
  %extracted = tensor.extract %0[%c0] : tensor<8xf32>
  %cst = arith.constant 7.000000e+00 : f32
  linalg.fill ins(%cst : f32) outs(%arg0 : memref<8xf32>)
  %2 = linalg.fill ins(%extracted : f32) outs(%1 : tensor<8xf32>) -> tensor<8xf32>
  return %2 : tensor<8xf32>
}

// -----
// remark: memory-bound kernel
#map = affine_map<(d0) -> (d0, d0)>
#map1 = affine_map<(d0) -> ()>
func.func @trace(%arg0: tensor<4x4xf32>, %arg1: tensor<f32>) -> tensor<f32> {
  %0 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["reduction"]} ins(%arg0 : tensor<4x4xf32>) outs(%arg1 : tensor<f32>) {
  ^bb0(%in: f32, %out: f32):
    %1 = arith.addf %in, %out : f32
    linalg.yield %1 : f32
  } -> tensor<f32>
  return %0 : tensor<f32>
}

// -----
// remark: memory-bound kernel
#map = affine_map<(d0, d1) -> (0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
func.func @arg_max_of_one_row(%arg0: tensor<1x8xf32>) -> tensor<1xi64> {
  %cst = arith.constant dense<0xFF800000> : tensor<1xf32>
  %cst_0 = arith.constant dense<0> : tensor<1xi64>
  %0:2 = linalg.generic {indexing_maps = [#map, #map1, #map1], iterator_types = ["parallel", "reduction"]} ins(%arg0 : tensor<1x8xf32>) outs(%cst, %cst_0 : tensor<1xf32>, tensor<1xi64>) {
  ^bb0(%in: f32, %out: f32, %out_1: i64):
    %1 = linalg.index 1 : index
    %2 = arith.index_cast %1 : index to i64
    %3 = arith.maximumf %in, %out : f32
    %4 = arith.cmpf ogt, %in, %out : f32
    %5 = arith.select %4, %2, %out_1 : i64
    linalg.yield %3, %5 : f32, i64
  } -> (tensor<1xf32>, tensor<1xi64>)
  return %0#1 : tensor<1xi64>
}

// -----
// remark: memory-bound kernel
// A thread past the end must not look up a value that is already replaced.
#map = affine_map<(d0) -> (d0)>
func.func @lookup_in_place(%arg0: memref<5xi32>, %arg1: memref<4xi32>) {
  %c1_i32 = arith.constant 1 : i32
  %c100000000_i32 = arith.constant 100000000 : i32
  linalg.fill ins(%c1_i32 : i32) outs(%arg0 : memref<5xi32>)
  linalg.fill ins(%c100000000_i32 : i32) outs(%arg1 : memref<4xi32>)
  linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%arg0 : memref<5xi32>) {
  ^bb0(%out: i32):
    %0 = arith.index_cast %out : i32 to index
    %1 = memref.load %arg1[%0] : memref<4xi32>
    linalg.yield %1 : i32
  }
  return
}

// -----
// remark: memory-bound kernel
func.func @unsigned_empty(%arg0: tensor<4xui8>) -> tensor<4xui8> {
  %0 = tensor.empty() : tensor<8xui8>
  %inserted_slice = tensor.insert_slice %arg0 into %0[0] [4] [1] : tensor<4xui8> into tensor<8xui8>
  %inserted_slice_0 = tensor.insert_slice %arg0 into %inserted_slice[4] [4] [1] : tensor<4xui8> into tensor<8xui8>
  %extracted_slice = tensor.extract_slice %inserted_slice_0[2] [4] [1] : tensor<8xui8> to tensor<4xui8>
  return %extracted_slice : tensor<4xui8>
}

// -----
// remark: plain kernel
#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0) -> ()>
func.func @assertion_on_accumulator(%arg0: tensor<8xf32>) -> tensor<f32> {
  %cst = arith.constant dense<0.000000e+00> : tensor<f32>
  %cst_0 = arith.constant 0.000000e+00 : f32
  %0 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["reduction"]} ins(%arg0 : tensor<8xf32>) outs(%cst : tensor<f32>) {
  ^bb0(%in: f32, %out: f32):
    %1 = linalg.index 0 : index
    %c0 = arith.constant 0 : index
    %2 = arith.cmpi eq, %1, %c0 : index
    %3 = arith.cmpf ogt, %out, %cst_0 : f32
    %4 = arith.ori %2, %3 : i1
    cf.assert %4, "sum so far is positive"
    %5 = math.absf %in : f32
    %6 = arith.addf %5, %out : f32
    linalg.yield %6 : f32
  } -> tensor<f32>
  return %0 : tensor<f32>
}

// -----
// remark: plain kernel
// The indices wrap around in i8, so this is no arg-max.
#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0) -> ()>
func.func @index_that_wraps(%arg0: tensor<1xf32>) -> tensor<i32> {
  %0 = tensor.empty() : tensor<200xi8>
  %1 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%0 : tensor<200xi8>) {
  ^bb0(%out: i8):
    %4 = linalg.index 0 : index
    %5 = arith.index_cast %4 : index to i8
    linalg.yield %5 : i8
  } -> tensor<200xi8>
  %cst = arith.constant dense<0> : tensor<i32>
  %cst_0 = arith.constant dense<0> : tensor<index>
  %2:2 = linalg.generic {indexing_maps = [#map, #map1, #map1], iterator_types = ["reduction"]} ins(%1 : tensor<200xi8>) outs(%cst, %cst_0 : tensor<i32>, tensor<index>) {
  ^bb0(%in: i8, %out: i32, %out_1: index):
    %4 = arith.index_cast %in : i8 to index
    %5 = arith.extui %in : i8 to i32
    %6 = arith.cmpi sgt, %5, %out : i32
    %7 = arith.select %6, %5, %out : i32
    %8 = arith.select %6, %4, %out_1 : index
    linalg.yield %7, %8 : i32, index
  } -> (tensor<i32>, tensor<index>)
  %3 = arith.index_cast %2#1 : tensor<index> to tensor<i32>
  return %3 : tensor<i32>
}

// -----
// remark: memory-bound kernel
#map = affine_map<(d0) -> (d0)>
func.func @affine_loop_on_tensors(%arg0: tensor<8xf32>) -> tensor<8xf32> {
  %0 = affine.for %arg1 = 0 to 3 iter_args(%arg2 = %arg0) -> (tensor<8xf32>) {
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%arg2 : tensor<8xf32>) outs(%arg2 : tensor<8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %2 = arith.mulf %in, %in : f32
      linalg.yield %2 : f32
    } -> tensor<8xf32>
    affine.yield %1 : tensor<8xf32>
  }
  return %0 : tensor<8xf32>
}

// -----
// remark: memory-bound kernel
#map = affine_map<(d0) -> (d0)>
func.func @integers_to_fp8(%arg0: tensor<8xi32>) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %0 = tensor.empty() : tensor<8xf8E4M3FN>
  %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%arg0 : tensor<8xi32>) outs(%0 : tensor<8xf8E4M3FN>) {
  ^bb0(%in: i32, %out: f8E4M3FN):
    %5 = arith.sitofp %in : i32 to f32
    %6 = arith.truncf %5 : f32 to f8E4M3FN
    linalg.yield %6 : f8E4M3FN
  } -> tensor<8xf8E4M3FN>
  %2:2 = scf.for %arg1 = %c0 to %c3 step %c1 iter_args(%arg2 = %1, %arg3 = %c0) -> (tensor<8xf8E4M3FN>, index) {
    %extracted = tensor.extract %arg2[%arg1] : tensor<8xf8E4M3FN>
    %5 = arith.extf %extracted : f8E4M3FN to f32
    %cst = arith.constant 0.000000e+00 : f32
    %6 = arith.cmpf ogt, %5, %cst : f32
    %7 = arith.select %6, %c1, %arg3 : index
    %extracted_slice = tensor.extract_slice %arg2[%7] [4] [1] : tensor<8xf8E4M3FN> to tensor<4xf8E4M3FN>
    %inserted_slice = tensor.insert_slice %extracted_slice into %arg2[%arg1] [4] [1] : tensor<4xf8E4M3FN> into tensor<8xf8E4M3FN>
    scf.yield %inserted_slice, %7 : tensor<8xf8E4M3FN>, index
  }
  %3 = tensor.empty() : tensor<8xf32>
  %4 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%2#0 : tensor<8xf8E4M3FN>) outs(%3 : tensor<8xf32>) {
  ^bb0(%in: f8E4M3FN, %out: f32):
    %5 = arith.extf %in : f8E4M3FN to f32
    linalg.yield %5 : f32
  } -> tensor<8xf32>
  return %4 : tensor<8xf32>
}

// -----
// remark: memory-bound kernel
// flags: --input=9xf32 --input=1xf32 --input=4xf32
// The pooling and the square read one tensor, but their loops differ in size.
#map = affine_map<(d0, d1) -> (d0 + d1)>
#map1 = affine_map<(d0, d1) -> (d1)>
#map2 = affine_map<(d0, d1) -> (d0)>
#map3 = affine_map<(d0) -> (d0)>
func.func @window_of_one(%arg0: tensor<?xf32>, %arg1: tensor<1xf32>, %arg2: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %0 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "reduction"]} ins(%arg0, %arg1 : tensor<?xf32>, tensor<1xf32>) outs(%arg2 : tensor<?xf32>) {
  ^bb0(%in: f32, %in_0: f32, %out: f32):
    %2 = arith.maximumf %in, %out : f32
    linalg.yield %2 : f32
  } -> tensor<?xf32>
  %1 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel"]} ins(%arg0 : tensor<?xf32>) outs(%arg0 : tensor<?xf32>) {
  ^bb0(%in: f32, %out: f32):
    %2 = arith.mulf %in, %in : f32
    linalg.yield %2 : f32
  } -> tensor<?xf32>
  return %0, %1 : tensor<?xf32>, tensor<?xf32>
}

// -----
// remark: memory-bound kernel
// flags: --input=3xf32 --input=5xf32
#map = affine_map<(d0) -> (d0)>
func.func @while_with_two_sizes(%arg0: tensor<?xf32>, %arg1: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0:3 = scf.while (%arg2 = %c0, %arg3 = %arg0, %arg4 = %arg1) : (index, tensor<?xf32>, tensor<?xf32>) -> (index, tensor<?xf32>, tensor<?xf32>) {
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%arg3 : tensor<?xf32>) outs(%arg3 : tensor<?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %4 = arith.mulf %in, %in : f32
      linalg.yield %4 : f32
    } -> tensor<?xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%arg4 : tensor<?xf32>) outs(%arg4 : tensor<?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %4 = arith.mulf %in, %in : f32
      linalg.yield %4 : f32
    } -> tensor<?xf32>
    %3 = arith.cmpi slt, %arg2, %c1 : index
    scf.condition(%3) %arg2, %1, %2 : index, tensor<?xf32>, tensor<?xf32>
  } do {
  ^bb0(%arg2: index, %arg3: tensor<?xf32>, %arg4: tensor<?xf32>):
    %1 = arith.addi %arg2, %c1 : index
    scf.yield %1, %arg3, %arg4 : index, tensor<?xf32>, tensor<?xf32>
  }
  return %0#1, %0#2 : tensor<?xf32>, tensor<?xf32>
}

// -----
// remark: memory-bound kernel
// flags: --input=3x4xf32 --input=1xf32
#map = affine_map<(d0) -> (d0)>
func.func @negative_stride(%arg0: tensor<3x4xf32>, %arg1: tensor<?xf32>) -> tensor<5xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %dim = tensor.dim %arg1, %c0 : tensor<?xf32>
  %0 = arith.subi %c0, %dim : index
  %1 = tensor.empty() : tensor<4x3xf32>
  %transposed = linalg.transpose ins(%arg0 : tensor<3x4xf32>) outs(%1 : tensor<4x3xf32>) permutation = [1, 0] 
  %collapsed = tensor.collapse_shape %transposed [[0, 1]] : tensor<4x3xf32> into tensor<12xf32>
  %extracted_slice = tensor.extract_slice %collapsed[9] [5] [%0] : tensor<12xf32> to tensor<5xf32>
  %2 = tensor.empty() : tensor<5xf32>
  %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%extracted_slice : tensor<5xf32>) outs(%2 : tensor<5xf32>) {
  ^bb0(%in: f32, %out: f32):
    %4 = arith.mulf %in, %in : f32
    linalg.yield %4 : f32
  } -> tensor<5xf32>
  return %3 : tensor<5xf32>
}

// -----
// kernels: 3
// Neither operand depends on m or n.
// Batch-invariant mode keeps this small product on the tensor cores.
func.func @both_broadcast(%x: tensor<33xf32>, %c: tensor<3x3xf32>) -> tensor<3x3xf32> attributes {gemm.batch_invariant} {
  %empty = tensor.empty() : tensor<33x3xf32>
  %a = linalg.broadcast ins(%x : tensor<33xf32>) outs(%empty : tensor<33x3xf32>) dimensions = [1]
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %a : tensor<33x3xf32>, tensor<33x3xf32>) outs(%c : tensor<3x3xf32>) -> tensor<3x3xf32>
  return %y : tensor<3x3xf32>
}

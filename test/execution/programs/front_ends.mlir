// remark: memory-bound kernel
// flags: --input=3x64xbf16
// torch-mlir writes this for a view with a dynamic batch.
func.func @reshape_dynamic(%x: tensor<?x64xbf16>) -> tensor<?x4x16xbf16> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  %b = tensor.dim %x, %c0 : tensor<?x64xbf16>
  %s = tensor.from_elements %b, %c4, %c16 : tensor<3xindex>
  %r = tensor.reshape %x(%s) : (tensor<?x64xbf16>, tensor<3xindex>) -> tensor<?x4x16xbf16>
  return %r : tensor<?x4x16xbf16>
}

// -----
// kernels: 2
// One kernel copies the state, before the loop and in it.
func.func @scan_loop(%h0: tensor<8x64xbf16>, %w: tensor<64x64xbf16>) -> tensor<8x64xbf16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %z = arith.constant 0.0 : bf16
  %r = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %h0) -> tensor<8x64xbf16> {
    %e = tensor.empty() : tensor<8x64xbf16>
    %f = linalg.fill ins(%z : bf16) outs(%e : tensor<8x64xbf16>) -> tensor<8x64xbf16>
    %y = linalg.matmul ins(%h, %w : tensor<8x64xbf16>, tensor<64x64xbf16>) outs(%f : tensor<8x64xbf16>) -> tensor<8x64xbf16>
    scf.yield %y : tensor<8x64xbf16>
  }
  return %r : tensor<8x64xbf16>
}

// -----
// remark: memory-bound kernel
// flags: --input=32x32xbf16 --input=32x32xbf16 --input=0
func.func @bool_argument(%arg0: tensor<32x32xbf16>, %arg1: tensor<32x32xbf16>, %arg2: i1) -> tensor<32x32xf32> {
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty() : tensor<32x32xf32>
  %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %2 = linalg.matmul ins(%arg0, %arg1 : tensor<32x32xbf16>, tensor<32x32xbf16>) outs(%1 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %3 = scf.if %arg2 -> (tensor<32x32xf32>) {
    scf.yield %2 : tensor<32x32xf32>
  } else {
    scf.yield %1 : tensor<32x32xf32>
  }
  return %3 : tensor<32x32xf32>
}

// -----
// remark: memory-bound kernel
// flags: --input=1x64xbf16 --input=16x64xbf16 --input=5
func.func @cache_update(%row: tensor<1x64xbf16>, %cache: tensor<16x64xbf16>, %pos: tensor<i32>) -> tensor<16x64xbf16> {
  %p = tensor.extract %pos[] : tensor<i32>
  %i = arith.index_cast %p : i32 to index
  %r = tensor.insert_slice %row into %cache[%i, 0] [1, 64] [1, 1] : tensor<1x64xbf16> into tensor<16x64xbf16>
  return %r : tensor<16x64xbf16>
}

// -----
// remark: memory-bound kernel
func.func @tensor_insert(%arg0: tensor<32x32xbf16>, %arg1: tensor<32x32xbf16>) -> tensor<32x32xf32> {
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty() : tensor<32x32xf32>
  %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %2 = linalg.matmul ins(%arg0, %arg1 : tensor<32x32xbf16>, tensor<32x32xbf16>) outs(%1 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %c3 = arith.constant 3 : index
  %inserted = tensor.insert %cst into %2[%c3, %c3] : tensor<32x32xf32>
  return %inserted : tensor<32x32xf32>
}

// -----
// remark: memory-bound kernel
func.func @pack(%arg0: tensor<32x32xbf16>, %arg1: tensor<32x32xbf16>) -> tensor<4x2x8x16xf32> {
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty() : tensor<32x32xf32>
  %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %2 = linalg.matmul ins(%arg0, %arg1 : tensor<32x32xbf16>, tensor<32x32xbf16>) outs(%1 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %3 = tensor.empty() : tensor<4x2x8x16xf32>
  %pack = linalg.pack %2 inner_dims_pos = [0, 1] inner_tiles = [8, 16] into %3 : tensor<32x32xf32> -> tensor<4x2x8x16xf32>
  return %pack : tensor<4x2x8x16xf32>
}

// -----
// remark: memory-bound kernel
func.func @complex_product(%x: memref<8xf32>, %y: memref<8xf32>, %o: memref<8xf32>) {
  linalg.map ins(%x, %y : memref<8xf32>, memref<8xf32>) outs(%o : memref<8xf32>) (%a: f32, %b: f32, %i: f32) {
    %c = complex.create %a, %b : complex<f32>
    %m = complex.mul %c, %c : complex<f32>
    %r = complex.re %m : complex<f32>
    linalg.yield %r : f32
  }
  return
}

// -----
// kernels: 1
ml_program.global private @w(dense<1.500000e+00> : tensor<32x32xbf16>) : tensor<32x32xbf16>
func.func @ml_program_weight(%arg0: tensor<32x32xbf16>) -> tensor<32x32xf32> {
  %w = ml_program.global_load_const @w : tensor<32x32xbf16>
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty() : tensor<32x32xf32>
  %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %2 = linalg.matmul ins(%arg0, %w : tensor<32x32xbf16>, tensor<32x32xbf16>) outs(%1 : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %2 : tensor<32x32xf32>
}

// -----
// remark: without tensor cores
func.func @f64_matmul(%a: memref<4x4xf64>, %b: memref<4x4xf64>, %c: memref<4x4xf64>) {
  linalg.matmul ins(%a, %b : memref<4x4xf64>, memref<4x4xf64>) outs(%c : memref<4x4xf64>)
  return
}

// -----
// remark: without tensor cores
#map = affine_map<(d0, d1, d2) -> (d0, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d1, d2)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1)>
func.func @squared_distance(%arg0: tensor<32x32xf32>, %arg1: tensor<32x32xf32>, %arg2: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %0 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : tensor<32x32xf32>, tensor<32x32xf32>) outs(%arg2 : tensor<32x32xf32>) {
  ^bb0(%in: f32, %in_0: f32, %out: f32):
    %1 = arith.subf %in, %in_0 : f32
    %2 = arith.mulf %1, %1 : f32
    %3 = arith.addf %2, %out : f32
    linalg.yield %3 : f32
  } -> tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}

// -----
// kernels: 2
// B is repacked, because bytes must be contiguous along k.
func.func @unsigned_matmul(%arg0: tensor<32x32xi8>, %arg1: tensor<32x32xi8>) -> tensor<32x32xi32> {
  %c0_i32 = arith.constant 0 : i32
  %0 = tensor.empty() : tensor<32x32xi32>
  %1 = linalg.fill ins(%c0_i32 : i32) outs(%0 : tensor<32x32xi32>) -> tensor<32x32xi32>
  %2 = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>} ins(%arg0, %arg1 : tensor<32x32xi8>, tensor<32x32xi8>) outs(%1 : tensor<32x32xi32>) -> tensor<32x32xi32>
  return %2 : tensor<32x32xi32>
}

// -----
// kernels: 1
func.func @widened_chain(%arg0: tensor<32x32xbf16>, %arg1: tensor<32x32xbf16>) -> tensor<32x32xf32> {
  %cst = arith.constant 0.000000e+00 : bf16
  %0 = tensor.empty() : tensor<32x32xbf16>
  %1 = linalg.fill ins(%cst : bf16) outs(%0 : tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %2 = linalg.matmul ins(%arg0, %arg1 : tensor<32x32xbf16>, tensor<32x32xbf16>) outs(%1 : tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %3 = arith.extf %2 : tensor<32x32xbf16> to tensor<32x32xf32>
  %4 = arith.extf %arg1 : tensor<32x32xbf16> to tensor<32x32xf32>
  %cst_0 = arith.constant 0.000000e+00 : f32
  %5 = tensor.empty() : tensor<32x32xf32>
  %6 = linalg.fill ins(%cst_0 : f32) outs(%5 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %7 = linalg.matmul ins(%3, %4 : tensor<32x32xf32>, tensor<32x32xf32>) outs(%6 : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %7 : tensor<32x32xf32>
}

// -----
// remark: memory-bound kernel
func.func @row_sum(%x: tensor<24x4096xf32>) -> tensor<24xf32> {
  %z = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<24xf32>
  %f = linalg.fill ins(%z : f32) outs(%e : tensor<24xf32>) -> tensor<24xf32>
  %r = linalg.reduce { arith.addf } ins(%x : tensor<24x4096xf32>) outs(%f : tensor<24xf32>) dimensions = [1]
  return %r : tensor<24xf32>
}

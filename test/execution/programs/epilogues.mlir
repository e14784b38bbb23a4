// kernels: 1
#id = affine_map<(m, n) -> (m, n)>
!t = tensor<136x72xf32>
func.func @scales_bias_and_residual(%a: tensor<136x40xbf16>, %b: tensor<40x72xbf16>, %rows: tensor<136xf32>, %bias: tensor<72xf32>,
                                    %scale: tensor<f32>, %residual: tensor<136x72xbf16>) -> tensor<136x72xbf16> {
  %e = tensor.empty() : !t
  %init = linalg.broadcast ins(%bias : tensor<72xf32>) outs(%e : !t) dimensions = [0]
  %y = linalg.matmul ins(%a, %b : tensor<136x40xbf16>, tensor<40x72xbf16>) outs(%init : !t) -> !t
  %z = linalg.generic {indexing_maps = [#id, affine_map<(m, n) -> (m)>, affine_map<(m, n) -> ()>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%y, %rows, %scale : !t, tensor<136xf32>, tensor<f32>) outs(%e : !t) {
  ^bb0(%v: f32, %r: f32, %s: f32, %unused: f32):
    %p = arith.mulf %v, %r : f32
    %q = arith.mulf %p, %s : f32
    linalg.yield %q : f32
  } -> !t
  %narrow = arith.truncf %z : !t to tensor<136x72xbf16>
  %sum = arith.addf %narrow, %residual : tensor<136x72xbf16>
  return %sum : tensor<136x72xbf16>
}

// -----
// kernels: 1
!t = tensor<70x72xf32>
func.func @activations(%a: tensor<70x16xf16>, %b: tensor<16x72xf16>) -> (!t, !t, !t, !t) {
  %zero = arith.constant dense<0.0> : !t
  %one = arith.constant dense<1.0> : !t
  %five = arith.constant dense<5.0> : !t
  %x = linalg.matmul ins(%a, %b : tensor<70x16xf16>, tensor<16x72xf16>) outs(%zero : !t) -> !t
  %tanh = math.tanh %x : !t
  %erf = math.erf %x : !t
  %minus = arith.negf %x : !t
  %exp = math.exp %minus : !t
  %denominator = arith.addf %exp, %one : !t
  %silu = arith.divf %x, %denominator : !t
  %power = math.powf %x, %five : !t
  return %tanh, %erf, %silu, %power : !t, !t, !t, !t
}

// -----
// kernels: 1
!t = tensor<70x72xbf16>
func.func @narrow_activations(%a: tensor<70x16xbf16>, %b: tensor<16x72xbf16>) -> !t {
  %zero = arith.constant dense<0.0> : !t
  %three = arith.constant dense<3.0> : !t
  %x = linalg.matmul ins(%a, %b : tensor<70x16xbf16>, tensor<16x72xbf16>) outs(%zero : !t) -> !t
  %tanh = math.tanh %x : !t
  %y = arith.divf %tanh, %three : !t
  return %y : !t
}

// -----
// kernels: 1
#id = affine_map<(b, m, n) -> (b, m, n)>
!t = tensor<2x136x136xf32>
!mask = tensor<2x136x136xi1>
func.func @causal_mask(%q: tensor<2x136x16xf16>, %k: tensor<2x16x136xf16>, %c: !t) -> (!t, !mask) {
  %s = linalg.batch_matmul ins(%q, %k : tensor<2x136x16xf16>, tensor<2x16x136xf16>) outs(%c : !t) -> !t
  %e = tensor.empty() : !mask
  %y:2 = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel", "parallel"]} outs(%s, %e : !t, !mask) {
  ^bb0(%v: f32, %unused: i1):
    %b = linalg.index 0 : index
    %m = linalg.index 1 : index
    %n = linalg.index 2 : index
    %last = arith.addi %m, %b : index
    %seen = arith.cmpi ule, %n, %last : index
    %low = arith.constant -9.0 : f32
    %masked = arith.select %seen, %v, %low : f32
    linalg.yield %masked, %seen : f32, i1
  } -> (!t, !mask)
  return %y#0, %y#1 : !t, !mask
}

// -----
// kernels: 1
func.func @transposed_afterwards(%a: tensor<70x16xf16>, %b: tensor<16x40xf16>, %c: tensor<70x40xf16>) -> tensor<40x70xf16> {
  %y = linalg.matmul ins(%a, %b : tensor<70x16xf16>, tensor<16x40xf16>) outs(%c : tensor<70x40xf16>) -> tensor<70x40xf16>
  %e = tensor.empty() : tensor<40x70xf16>
  %t = linalg.transpose ins(%y : tensor<70x40xf16>) outs(%e : tensor<40x70xf16>) permutation = [1, 0]
  return %t : tensor<40x70xf16>
}

// -----
// kernels: 1
!t = tensor<2x35x40xf32>
func.func @reshape_before_bias(%a: tensor<70x16xf16>, %b: tensor<16x40xf16>, %bias: tensor<40xf32>) -> !t {
  %zero = arith.constant dense<0.0> : tensor<70x40xf32>
  %y = linalg.matmul ins(%a, %b : tensor<70x16xf16>, tensor<16x40xf16>) outs(%zero : tensor<70x40xf32>) -> tensor<70x40xf32>
  %z = tensor.expand_shape %y [[0, 1], [2]] output_shape [2, 35, 40] : tensor<70x40xf32> into !t
  %e = tensor.empty() : !t
  %rows = linalg.broadcast ins(%bias : tensor<40xf32>) outs(%e : !t) dimensions = [0, 1]
  %sum = linalg.add ins(%z, %rows : !t, !t) outs(%e : !t) -> !t
  %size = linalg.abs ins(%sum : !t) outs(%e : !t) -> !t
  return %size : !t
}

// -----
// kernels: 1
!m = memref<70x40xf32>
func.func @chain_on_buffers(%a: memref<70x16xf16>, %b: memref<16x40xf16>, %r: !m, %d: !m) {
  %zero = arith.constant 0.0 : f32
  %c = memref.alloc() : !m
  linalg.fill ins(%zero : f32) outs(%c : !m)
  linalg.matmul ins(%a, %b : memref<70x16xf16>, memref<16x40xf16>) outs(%c : !m)
  linalg.add ins(%c, %r : !m, !m) outs(%c : !m)
  linalg.abs ins(%c : !m) outs(%d : !m)
  memref.dealloc %c : !m
  return
}

// -----
// kernels: 1
func.func @scatter_rows(%a: tensor<6x16xf16>, %b: tensor<16x40xf16>, %out: memref<9x40xf32>) {
  %rows = arith.constant dense<[8, 0, 3, 5, 1, 7]> : tensor<6xi32>
  %zero = arith.constant dense<0.0> : tensor<6x40xf32>
  %y = linalg.matmul ins(%a, %b : tensor<6x16xf16>, tensor<16x40xf16>) outs(%zero : tensor<6x40xf32>) -> tensor<6x40xf32>
  linalg.generic {indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m)>], iterator_types = ["parallel", "parallel"]}
      ins(%y, %rows : tensor<6x40xf32>, tensor<6xi32>) {
  ^bb0(%v: f32, %to: i32):
    %row = arith.index_cast %to : i32 to index
    %column = linalg.index 1 : index
    memref.store %v, %out[%row, %column] : memref<9x40xf32>
    linalg.yield
  }
  return
}

// -----
// kernels: 1
!t = tensor<70x48xf32>
func.func @dequantise(%a: tensor<70x80xi8>, %w: tensor<48x80xi8>, %scales: !t) -> !t {
  %zero = arith.constant dense<0> : tensor<70x48xi32>
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %w : tensor<70x80xi8>, tensor<48x80xi8>) outs(%zero : tensor<70x48xi32>) -> tensor<70x48xi32>
  %real = arith.sitofp %y : tensor<70x48xi32> to !t
  %scaled = arith.mulf %real, %scales : !t
  return %scaled : !t
}

// -----
// kernels: 1
!t = tensor<136x200xf32>
func.func @swiglu(%x: tensor<136x72xbf16>, %wg: tensor<72x200xbf16>, %wu: tensor<72x200xbf16>) -> tensor<136x200xbf16> {
  %zero = arith.constant dense<0.0> : !t
  %one = arith.constant dense<1.0> : !t
  %gate = linalg.matmul ins(%x, %wg : tensor<136x72xbf16>, tensor<72x200xbf16>) outs(%zero : !t) -> !t
  %minus = arith.negf %gate : !t
  %exp = math.exp %minus : !t
  %denominator = arith.addf %exp, %one : !t
  %silu = arith.divf %gate, %denominator : !t
  %up = linalg.matmul ins(%x, %wu : tensor<136x72xbf16>, tensor<72x200xbf16>) outs(%zero : !t) -> !t
  %gated = arith.mulf %silu, %up : !t
  %y = arith.truncf %gated : !t to tensor<136x200xbf16>
  return %y : tensor<136x200xbf16>
}

// -----
// kernels: 1
// flags: --input=3x23x64xf16 --input=64x64xf16 --input=64x64xf16 --input=3x23x64xf16
!t = tensor<?x?x64xf16>
!flat = tensor<?x64xf16>
func.func @gate_between_dynamic_reshapes(%x: !t, %wg: tensor<64x64xf16>, %wu: tensor<64x64xf16>) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f16
  %b = tensor.dim %x, %c0 : !t
  %s = tensor.dim %x, %c1 : !t
  %m = arith.muli %b, %s : index
  %e = tensor.empty(%m) : !flat
  %init = linalg.fill ins(%zero : f16) outs(%e : !flat) -> !flat
  %x0 = tensor.collapse_shape %x [[0, 1], [2]] : !t into !flat
  %g = linalg.matmul ins(%x0, %wg : !flat, tensor<64x64xf16>) outs(%init : !flat) -> !flat
  %gate = tensor.expand_shape %g [[0, 1], [2]] output_shape [%b, %s, 64] : !flat into !t
  %tanh = math.tanh %gate : !t
  %active = arith.mulf %gate, %tanh : !t
  %x1 = tensor.collapse_shape %x [[0, 1], [2]] : !t into !flat
  %u = linalg.matmul ins(%x1, %wu : !flat, tensor<64x64xf16>) outs(%init : !flat) -> !flat
  %up = tensor.expand_shape %u [[0, 1], [2]] output_shape [%b, %s, 64] : !flat into !t
  %y = arith.addf %active, %up : !t
  return %y : !t
}

// -----
// kernels: 2
// Nothing uses the first layer.
!t = tensor<72x72xf16>
func.func @unused_layer(%x: !t, %w: !t, %bias: !t) -> !t {
  %dead = linalg.matmul ins(%w, %x : !t, !t) outs(%bias : !t) -> !t
  %first = arith.negf %dead : !t
  %second = math.tanh %first : !t
  %y = linalg.matmul ins(%x, %w : !t, !t) outs(%bias : !t) -> !t
  return %y : !t
}

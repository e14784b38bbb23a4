// RUN: gemm-opt %s --split-input-file --gemm-normalize=everything --verify-diagnostics

func.func @f(%x: tensor<8xf32>) {
  // expected-error@+1 {{'iree_linalg_ext.fft' is not supported; decompose it}}
  iree_linalg_ext.fft ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) : tensor<8xf32>
  return
}

// -----
func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error@+1 {{'iree_linalg_ext.attention' is not supported}}
  %y = "iree_linalg_ext.attention"(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----
func.func @f(%x: memref<8xf32>) {
  // expected-error@+1 {{needs ranked tensors}}
  tm_tensor.sort dimension(0) outs(%x : memref<8xf32>)
  return
}

// -----
func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error@+1 {{needs a dimension of 'tensor<8xf32>'}}
  %y = tm_tensor.sort dimension(-1) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----
func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error@+1 {{needs a body of scalar arithmetic, of type '(f32, f32) -> i1'}}
  %y = tm_tensor.sort dimension(0) outs(%x : tensor<8xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----
func.func @f(%x: tensor<8xf32>, %zero: tensor<f32>) -> tensor<8xf32> {
  // expected-error@+1 {{must be an inclusive scan}}
  %y:2 = tm_tensor.scan dimension(0) inclusive(false) ins(%x : tensor<8xf32>)
      outs(%x, %zero : tensor<8xf32>, tensor<f32>) -> tensor<8xf32>, tensor<f32>
  return %y#0 : tensor<8xf32>
}

// -----
func.func @f(%new: tensor<2x3x8xf32>, %at: tensor<2x1xi32>, %old: tensor<9x8xf32>) -> tensor<9x8xf32> {
  // expected-error@+1 {{has an operand of 'tensor<2x3x8xf32>', whose shape does not fit}}
  %y = tm_tensor.scatter <dimension_map = [0]> unique_indices(true)
      ins(%new, %at : tensor<2x3x8xf32>, tensor<2x1xi32>) outs(%old : tensor<9x8xf32>) -> tensor<9x8xf32>
  return %y : tensor<9x8xf32>
}

// -----
func.func @f(%new: tensor<2x8xf32>, %at: tensor<2x1xi32>, %old: tensor<9x8xf32>) -> tensor<9x8xf32> {
  // expected-error@+1 {{needs a dimension_map that orders the first dimensions}}
  %y = iree_linalg_ext.scatter dimension_map = [1] unique_indices(true)
      ins(%new, %at : tensor<2x8xf32>, tensor<2x1xi32>) outs(%old : tensor<9x8xf32>) -> tensor<9x8xf32>
  return %y : tensor<9x8xf32>
}

// -----
func.func @f(%q: tensor<2x4x8xf16>, %k: tensor<2x4x8xf32>) -> tensor<2x4x8xf16> {
  // expected-error@+1 {{must take Q, K and V of rank 3 and of the result's float type}}
  %y = tm_tensor.attention ins(%q, %k, %q : tensor<2x4x8xf16>, tensor<2x4x8xf32>, tensor<2x4x8xf16>)
      outs(%q : tensor<2x4x8xf16>) -> tensor<2x4x8xf16>
  return %y : tensor<2x4x8xf16>
}

// -----
func.func @f(%q: tensor<2x4x8xf16>) -> tensor<2x4x8xf16> {
  // expected-error@+1 {{has the unknown setting 'is_causal'}}
  %y = tm_tensor.attention <is_causal = true>
      ins(%q, %q, %q : tensor<2x4x8xf16>, tensor<2x4x8xf16>, tensor<2x4x8xf16>)
      outs(%q : tensor<2x4x8xf16>) -> tensor<2x4x8xf16>
  return %y : tensor<2x4x8xf16>
}

// -----
func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error@+1 {{has the unknown setting 'reverse'}}
  %y = "tm_tensor.sort"(%x) <{dimension = 0 : i64, reverse}> : (tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----
func.func @f(%x: tensor<8xi1>) -> tensor<8xi1> {
  // expected-error@+1 {{needs a body of scalar arithmetic}}
  %y = tm_tensor.sort dimension(0) outs(%x : tensor<8xi1>) {
  ^bb0(%a: i1, %b: i1):
    %cycle = arith.andi %a, %cycle : i1
    tm_tensor.yield %cycle : i1
  } -> tensor<8xi1>
  return %y : tensor<8xi1>
}

// -----
func.func @f(%x: tensor<8xf32>, %zero: tensor<f32>) -> tensor<8xf32> {
  // expected-error@+1 {{needs an associative body}}
  %y:2 = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%x : tensor<8xf32>)
      outs(%x, %zero : tensor<8xf32>, tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    %difference = arith.subf %a, %b : f32
    iree_linalg_ext.yield %difference : f32
  } -> tensor<8xf32>, tensor<f32>
  return %y#0 : tensor<8xf32>
}

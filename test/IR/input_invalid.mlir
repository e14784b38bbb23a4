// RUN: gemm-opt %s --split-input-file --verify-diagnostics

func.func @f(%w: tensor<4x8x8xf16>, %offsets: tensor<3xi32>, %ids: tensor<2xi32>) {
  // expected-error@+1 {{needs as many experts as offsets}}
  %0 = gemm.by_group %w, %offsets experts(%ids : tensor<2xi32>) : tensor<4x8x8xf16>, tensor<3xi32> to tensor<16x8x8xf16>
  return
}

// -----
func.func @f(%w: tensor<4x8x8xf16>, %offsets: tensor<4xi32>) {
  // expected-error@+1 {{takes rows(...) if, and only if, their number is dynamic}}
  %0 = gemm.by_group %w, %offsets : tensor<4x8x8xf16>, tensor<4xi32> to tensor<?x8x8xf16>
  return
}

// -----
func.func @f(%a: tensor<16x8xf16>, %offsets: tensor<4xi32>) {
  // expected-error@+1 {{must return 'tensor<4x16x8xf16>'}}
  %0 = gemm.split_groups %a, %offsets : tensor<16x8xf16>, tensor<4xi32> to tensor<3x16x8xf16>
  return
}

// -----
func.func @f(%a: tensor<16x8xf16>, %rows: tensor<5xi32>) {
  // expected-error@+1 {{must return 'tensor<5x8xf16>'}}
  %0 = gemm.gather %a, %rows : tensor<16x8xf16>, tensor<5xi32> to tensor<16x8xf16>
  return
}

// -----
func.func @f(%new: tensor<2x4xf16>, %rows: tensor<2xindex>, %old: tensor<9x8xf16>) {
  // expected-error@+1 {{needs a source of 'tensor<2x8xf16>'}}
  %0 = gemm.put %new, %rows into %old : tensor<2x4xf16>, tensor<2xindex> into tensor<9x8xf16>
  return
}

// -----
func.func @f(%a: tensor<8x300xf8E5M2>, %scales: tensor<8x2xf32>) {
  // expected-error@+1 {{needs scales of 'tensor<8x3xf32>'}}
  %0 = gemm.scale %a, %scales block [1, 128] : tensor<8x300xf8E5M2>, tensor<8x2xf32> to tensor<8x300xf32>
  return
}

// -----
func.func @f(%a: tensor<8x256xf8E5M2>, %scales: tensor<8x2xf32>) {
  // expected-error@+1 {{needs a block of 2 dimensions, not 1}}
  %0 = gemm.scale %a, %scales block [128] : tensor<8x256xf8E5M2>, tensor<8x2xf32> to tensor<8x256xf32>
  return
}

// -----
func.func @f(%a: tensor<8x256xf8E5M2>, %scales: tensor<8x2xf32>) {
  // expected-error@+1 {{attribute 'block' failed to satisfy constraint}}
  %0 = gemm.scale %a, %scales block [1, 0] : tensor<8x256xf8E5M2>, tensor<8x2xf32> to tensor<8x256xf32>
  return
}

// -----
func.func @f(%bytes: tensor<8x24xi8>) {
  // expected-error@+1 {{needs rows in multiples of 16 bytes to interleave}}
  %0 = gemm.unpack %bytes interleaved : tensor<8x24xi8> to tensor<8x48xi4>
  return
}

// RUN: gemm-opt %s --gemm-to-nvvm --split-input-file --verify-diagnostics=only-expected

func.func @f(%a: memref<8x8xf64>, %c: memref<8x8xf64>) {
  // expected-error @below {{unsupported types 'f64' * 'f64' -> 'f64'}}
  linalg.matmul ins(%a, %a : memref<8x8xf64>, memref<8x8xf64>) outs(%c : memref<8x8xf64>)
  return
}

// -----

!a = memref<16x16xf8E4M3FNUZ>
func.func @f(%a: !a, %c: memref<16x16xf32>) {
  // expected-error @below {{unsupported types 'f8E4M3FNUZ'}}
  linalg.matmul ins(%a, %a : !a, !a) outs(%c : memref<16x16xf32>)
  return
}

// -----

func.func @max_plus(%a: memref<8x8xf16>, %c: memref<8x8xf16>) {
  // expected-error @below {{its body must add the product of its operands}}
  linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                                   affine_map<(m, n, k) -> (m, n)>],
                  iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %a : memref<8x8xf16>, memref<8x8xf16>) outs(%c : memref<8x8xf16>) {
  ^bb0(%x: f16, %y: f16, %best: f16):
    %sum = arith.addf %x, %y : f16
    %max = arith.maximumf %best, %sum : f16
    linalg.yield %max : f16
  }
  return
}

// -----

func.func @f(%a: memref<8x8xf16>) {
  // expected-error @below {{the result must not overwrite an operand}}
  linalg.matmul ins(%a, %a : memref<8x8xf16>, memref<8x8xf16>) outs(%a : memref<8x8xf16>)
  return
}

// -----

func.func @f(%a: memref<4294967296x8xf16>, %b: memref<8x8xf16>, %c: memref<4294967296x8xf16>) {
  // expected-error @below {{a dimension of 4294967296 is over the limit of 1073741824}}
  linalg.matmul ins(%a, %b : memref<4294967296x8xf16>, memref<8x8xf16>) outs(%c : memref<4294967296x8xf16>)
  return
}

// -----

func.func @f(%a: memref<8xf32>, %i: index, %x: f32) {
  // expected-error @below {{unsupported op 'memref.store'}}
  // expected-note @below {{buffers live on the GPU}}
  memref.store %x, %a[%i] : memref<8xf32>
  return
}

// -----

!columns = memref<8x8xf16, strided<[1, 8]>>
func.func @f(%a: memref<8x8xf16>) -> !columns {
  // expected-error @below {{a temporary must hold numbers, with the default layout}}
  %c = memref.alloc() : !columns
  linalg.matmul ins(%a, %a : memref<8x8xf16>, memref<8x8xf16>) outs(%c : !columns)
  return %c : !columns
}

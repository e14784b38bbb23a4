// RUN: gemm-opt %s --gemm-to-nvvm --split-input-file --verify-diagnostics=only-expected

!a = memref<16x16xf8E4M3FNUZ>
func.func @f(%a: !a, %c: memref<16x16xf32>) {
  // expected-error @below {{unsupported type 'f8E4M3FNUZ'}}
  linalg.matmul ins(%a, %a : !a, !a) outs(%c : memref<16x16xf32>)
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

!columns = memref<8x8xf16, strided<[1, 8]>>
func.func @f(%a: memref<8x8xf16>) -> !columns {
  // expected-error @below {{a temporary must hold numbers, with the default layout}}
  %c = memref.alloc() : !columns
  linalg.matmul ins(%a, %a : memref<8x8xf16>, memref<8x8xf16>) outs(%c : !columns)
  return %c : !columns
}

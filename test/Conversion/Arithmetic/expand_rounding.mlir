// RUN: gemm-opt %s --gemm-expand-rounding --canonicalize | FileCheck %s

// Round to the nearest, and step back by one unit if the magnitude grew.
// CHECK-LABEL: func @toward_zero(
// CHECK:         %[[NEAREST:.*]] = arith.truncf %arg0 : f32 to bf16
// CHECK:         %[[BITS:.*]] = arith.bitcast %[[NEAREST]] : bf16 to i16
// CHECK:         %[[LESS:.*]] = arith.subi %[[BITS]]
// CHECK:         %[[SMALLER:.*]] = arith.bitcast %[[LESS]] : i16 to bf16
// CHECK:         %[[GREW:.*]] = arith.cmpf ogt
// CHECK:         arith.select %[[GREW]], %[[SMALLER]], %[[NEAREST]]
func.func @toward_zero(%x: f32) -> bf16 {
  %y = arith.truncf %x toward_zero : f32 to bf16
  return %y : bf16
}

// CHECK-LABEL: func @default_mode(
// CHECK-NEXT:    %[[Y:.*]] = arith.truncf %arg0 : f32 to bf16
// CHECK-NEXT:    return %[[Y]]
func.func @default_mode(%x: f32) -> bf16 {
  %y = arith.truncf %x : f32 to bf16
  return %y : bf16
}

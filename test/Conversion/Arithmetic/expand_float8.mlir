// RUN: gemm-opt %s --gemm-expand-float8 --split-input-file --verify-diagnostics | FileCheck %s

// An e5m2 is the high byte of an f16.
// CHECK-LABEL: func @widen(
// CHECK:         arith.bitcast %arg0 : f8E5M2 to i8
// CHECK:         %[[SHIFTED:.*]] = arith.shli %{{.*}}, %c8_i32
// CHECK:         %[[BITS:.*]] = arith.trunci %[[SHIFTED]] : i32 to i16
// CHECK:         %[[HALF:.*]] = arith.bitcast %[[BITS]] : i16 to f16
// CHECK:         %[[WIDE:.*]] = arith.extf %[[HALF]] : f16 to f32
// CHECK:         return %[[WIDE]]
func.func @widen(%x: f8E5M2) -> f32 {
  %y = arith.extf %x : f8E5M2 to f32
  return %y : f32
}

// The magnitude saturates at 448, the largest e4m3, whose f32 bits are 1138753536.
// Only a NaN gets the code 127.
// CHECK-LABEL: func @round(
// CHECK:         %[[MAGNITUDE:.*]] = arith.andi %{{.*}}, %c2147483647_i32
// CHECK:         %[[IS_NUMBER:.*]] = arith.cmpi ult, %[[MAGNITUDE]]
// CHECK:         arith.minui %[[MAGNITUDE]], %c1138753536_i32
// CHECK:         arith.select %[[IS_NUMBER]], %{{.*}}, %c127_i32
// CHECK:         %[[NARROW:.*]] = arith.bitcast %{{.*}} : i8 to f8E4M3FN
// CHECK:         return %[[NARROW]]
func.func @round(%x: f32) -> f8E4M3FN {
  %y = arith.truncf %x : f32 to f8E4M3FN
  return %y : f8E4M3FN
}

// CHECK-LABEL: func @leaves_bf16(
// CHECK-NEXT:    arith.truncf %arg0 : f32 to bf16
func.func @leaves_bf16(%x: f32) -> bf16 {
  %y = arith.truncf %x : f32 to bf16
  return %y : bf16
}

// -----

func.func @adds(%x: f8E5M2) -> f8E5M2 {
  // expected-error @below {{'arith.addf' on fp8 is not supported; widen with arith.extf first}}
  %y = arith.addf %x, %x : f8E5M2
  return %y : f8E5M2
}

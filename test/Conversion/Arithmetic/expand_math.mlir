// RUN: gemm-opt %s --gemm-expand-math | FileCheck %s

// CHECK-LABEL: func @square(
// CHECK-SAME:    %[[X:.*]]: f32
// CHECK:         %[[Y:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK:         return %[[Y]]
func.func @square(%x: f32) -> f32 {
  %two = arith.constant 2.0 : f32
  %y = math.powf %x, %two : f32
  return %y : f32
}

// powf(x, 0.5) stays, because sqrt(x) gives other results at -0 and at -infinity.
// CHECK-LABEL: func @half_power(
// CHECK:         math.powf
func.func @half_power(%x: f32) -> f32 {
  %half = arith.constant 0.5 : f32
  %y = math.powf %x, %half : f32
  return %y : f32
}

// CHECK-LABEL: func @integer_power(
// CHECK:         math.powf %{{.*}} : f64
// CHECK:         math.copysign
func.func @integer_power(%x: f32, %n: i32) -> f32 {
  %y = math.fpowi %x, %n : f32, i32
  return %y : f32
}

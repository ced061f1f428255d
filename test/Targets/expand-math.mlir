// Rewrites math and bf16 ops into arithmetic that vectorises.
// RUN: baton-opt %s --baton-expand-math | FileCheck %s

// CHECK-LABEL: @polynomials
// CHECK-NOT: math.{{exp|tanh|erf|log}}
// CHECK: math.fma
// CHECK-NOT: math.{{exp|tanh|erf|log}}
func.func @polynomials(%x: f32) -> f32 {
  %a = math.exp %x : f32
  %b = math.tanh %a : f32
  %c = math.erf %b : f32
  %d = math.log %c : f32
  return %d : f32
}

// CHECK-LABEL: @left_to_the_library
// CHECK-NEXT: math.sin %arg0
// CHECK-NEXT: math.exp %arg1
func.func @left_to_the_library(%x: f32, %y: f64) -> (f32, f64) {
  %a = math.sin %x : f32
  %b = math.exp %y : f64
  return %a, %b : f32, f64
}

// CHECK-LABEL: @powers
// CHECK: arith.mulf %arg0, %arg0
// CHECK: %[[EXPONENT:.*]] = arith.sitofp %arg1
// CHECK: %[[SIZE:.*]] = math.absf %arg0
// CHECK: math.powf %[[SIZE]], %[[EXPONENT]]
// CHECK: math.copysign
func.func @powers(%x: f32, %n: i64) -> (f32, f32) {
  %two = arith.constant 2.0 : f32
  %square = math.powf %x, %two : f32
  %power = math.fpowi %x, %n : f32, i64
  return %square, %power : f32, f32
}

// CHECK-LABEL: @widen_bf16
// CHECK: arith.shli
// CHECK: arith.extf %{{.*}} : f32 to f64
func.func @widen_bf16(%x: bf16) -> f64 {
  %y = arith.extf %x : bf16 to f64
  return %y : f64
}

// CHECK-LABEL: @narrow_to_bf16
// CHECK: arith.truncf %arg0 : f64 to f32
// CHECK-NOT: arith.truncf
// CHECK: arith.bitcast %{{.*}} : i16 to bf16
func.func @narrow_to_bf16(%x: f64) -> bf16 {
  %y = arith.truncf %x : f64 to bf16
  return %y : bf16
}

// Sums and products of narrow floats accumulate in f32.
// RUN: baton-opt %s --split-input-file --baton-widen-sums=device=cuda --canonicalize | FileCheck %s

// The product is not rounded either, as in a GEMM.
// CHECK-LABEL: @dot
// CHECK: ^bb0(%{{.*}}: f16, %{{.*}}: f16, %[[TOTAL:.*]]: f32):
// CHECK: %[[PRODUCT:.*]] = arith.mulf {{.*}} : f32
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[TOTAL]], %[[PRODUCT]] : f32
// CHECK-NEXT: linalg.yield %[[SUM]]
// CHECK: arith.truncf {{.*}} : f32 to f16
func.func @dot(%x: tensor<?xf16>, %start: tensor<f16>) -> tensor<f16> {
  %y = linalg.dot ins(%x, %x : tensor<?xf16>, tensor<?xf16>) outs(%start : tensor<f16>) -> tensor<f16>
  return %y : tensor<f16>
}

// -----

// CHECK-LABEL: @a_maximum_is_exact
// CHECK-NOT: f32
// CHECK: return
func.func @a_maximum_is_exact(%x: tensor<8xbf16>, %start: tensor<bf16>) -> tensor<bf16> {
  %y = linalg.reduce { arith.maximumf } ins(%x : tensor<8xbf16>) outs(%start : tensor<bf16>) dimensions = [0]
  return %y : tensor<bf16>
}

// -----

// CHECK-LABEL: @collective
// CHECK: arith.extf
// CHECK: baton.all_reduce sum %{{.*}} : tensor<8xf32>
// CHECK: baton.wait
// CHECK: arith.truncf
module attributes {baton.mesh = {stages = 1, width = 3}} {
  func.func @collective(%x: tensor<8xbf16>) -> tensor<8xbf16> {
    %ticket = baton.all_reduce sum %x : tensor<8xbf16>
    %y = baton.wait %ticket : !baton.ticket<tensor<8xbf16>>
    return %y : tensor<8xbf16>
  }
}

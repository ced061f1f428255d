// Gives products their prologues and epilogues, and rows their reductions.
// RUN: baton-opt %s --baton-select-gemms --canonicalize --baton-fuse --baton-group-kernels --canonicalize \
// RUN:   | FileCheck %s --check-prefixes=CHECK,HOST
// RUN: baton-opt %s --baton-select-gemms=device=cuda --canonicalize --baton-fuse \
// RUN:   --baton-group-kernels --canonicalize | FileCheck %s --implicit-check-not=using

!t = tensor<4x4xf32>

// CHECK-LABEL: @epilogue
// HOST: baton.internal.gemm {{.*}} with(%{{.*}} : tensor<1x4x4xf32>) {{.*}} using {
// HOST-NEXT: ^bb0(%[[SUM:.*]]: f32, %[[BIAS:.*]]: f32):
// HOST-NEXT: %[[BIASED:.*]] = arith.addf %[[SUM]], %[[BIAS]]
// HOST-NEXT: %[[Y:.*]] = math.tanh %[[BIASED]]
// HOST-NEXT: baton.internal.yield %[[Y]]
// HOST-NOT: linalg.generic
func.func @epilogue(%x: !t, %w: !t, %bias: !t) -> !t {
  %empty = tensor.empty() : !t
  %sums = linalg.matmul ins(%x, %w : !t, !t) outs(%bias : !t) -> !t
  %y = linalg.tanh ins(%sums : !t) outs(%empty : !t) -> !t
  return %y : !t
}

// CHECK-LABEL: @prologue
// HOST-NOT: linalg.generic
// HOST: baton.internal.gemm {{.*}} {prologue} {{.*}} using {
// HOST-NEXT: ^bb0(%[[X:.*]]: f32, %[[GATE:.*]]: f32):
// HOST-NEXT: %[[FACTOR:.*]] = arith.mulf %{{.*}}, %
// HOST-NEXT: baton.internal.yield %[[FACTOR]]
func.func @prologue(%x: !t, %gate: !t, %w: !t) -> !t {
  %zero = arith.constant dense<0.0> : !t
  %empty = tensor.empty() : !t
  %gated = linalg.mul ins(%x, %gate : !t, !t) outs(%empty : !t) -> !t
  %y = linalg.matmul ins(%gated, %w : !t, !t) outs(%zero : !t) -> !t
  return %y : !t
}

// A row kernel is the same on both devices.
// CHECK-LABEL: @row
// CHECK: linalg.generic {{.*}}["parallel", "parallel"]} ins(%arg0 :
// CHECK: baton.internal.across add %in loops 1
// CHECK-NOT: linalg.generic
func.func @row(%x: !t) -> !t {
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %empty = tensor.empty() : !t
  %sum = linalg.reduce { arith.addf } ins(%x : !t) outs(%zero : tensor<4xf32>) dimensions = [1]
  %sums = linalg.broadcast ins(%sum : tensor<4xf32>) outs(%empty : !t) dimensions = [1]
  %y = linalg.div ins(%x, %sums : !t, !t) outs(%empty : !t) -> !t
  return %y : !t
}

// CHECK-LABEL: @total_is_wanted_too
// CHECK-NOT: baton.internal.across
func.func @total_is_wanted_too(%x: !t) -> (!t, tensor<4xf32>) {
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %empty = tensor.empty() : !t
  %sum = linalg.reduce { arith.addf } ins(%x : !t) outs(%zero : tensor<4xf32>) dimensions = [1]
  %sums = linalg.broadcast ins(%sum : tensor<4xf32>) outs(%empty : !t) dimensions = [1]
  %y = linalg.div ins(%x, %sums : !t, !t) outs(%empty : !t) -> !t
  return %y, %sum : !t, tensor<4xf32>
}

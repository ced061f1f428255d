// Products are split by what their axes allow, and sums are added up where they are smallest.
// RUN: baton-opt %s --baton-shard=width=2 --split-input-file | FileCheck %s

// The two stretches of a fused projection come apart, and an odd number of columns is padded.
// CHECK-LABEL: @gated
// CHECK-DAG: tensor<32x33xf32> {baton.param = "up", baton.part = #baton.part<dim = 1, outer = 1, extent = 130, first = 0, used = 65, each = 33>}
// CHECK-DAG: tensor<32x33xf32> {baton.param = "up", baton.part = #baton.part<dim = 1, outer = 1, extent = 130, first = 65, used = 65, each = 33>}
// CHECK-DAG: tensor<33x32xf32> {baton.param = "down", baton.part = #baton.part<dim = 0, outer = 1, extent = 65, first = 0, used = 65, each = 33>}
// CHECK-NOT: baton.all_
// CHECK: arith.select
// CHECK: baton.all_reduce sum
// CHECK-NOT: baton.all_
!x = tensor<8x32xf32>
func.func @gated(%x: !x, %up: tensor<32x130xf32> {baton.param = "up"}, %down: tensor<65x32xf32> {baton.param = "down"}) -> !x {
  %h0 = arith.constant dense<0.0> : tensor<8x130xf32>
  %y0 = arith.constant dense<0.0> : !x
  %h = linalg.matmul ins(%x, %up : !x, tensor<32x130xf32>) outs(%h0 : tensor<8x130xf32>) -> tensor<8x130xf32>
  %a = tensor.extract_slice %h[0, 0] [8, 65] [1, 1] : tensor<8x130xf32> to tensor<8x65xf32>
  %b = tensor.extract_slice %h[0, 65] [8, 65] [1, 1] : tensor<8x130xf32> to tensor<8x65xf32>
  %g = arith.mulf %a, %b : tensor<8x65xf32>
  %y = linalg.matmul ins(%g, %down : tensor<8x65xf32>, tensor<65x32xf32>) outs(%y0 : !x) -> !x
  return %y : !x
}

// -----

// CHECK-LABEL: @two_branches_share_one_sum
// CHECK-NOT: baton.all_
// CHECK: arith.addf
// CHECK: baton.all_reduce sum
// CHECK-NOT: baton.all_
!x = tensor<8x32xf32>
!w = tensor<32x32xf32>
func.func @two_branches_share_one_sum(%x: !x, %w0: !w {baton.param = "0"}, %w1: !w {baton.param = "1"},
                                      %w2: !w {baton.param = "2"}, %w3: !w {baton.param = "3"}) -> !x {
  %zero = arith.constant dense<0.0> : !x
  %a = linalg.matmul ins(%x, %w0 : !x, !w) outs(%zero : !x) -> !x
  %b = linalg.matmul ins(%a, %w1 : !x, !w) outs(%zero : !x) -> !x
  %c = linalg.matmul ins(%x, %w2 : !x, !w) outs(%zero : !x) -> !x
  %d = linalg.matmul ins(%c, %w3 : !x, !w) outs(%zero : !x) -> !x
  %y = arith.addf %b, %d : !x
  return %y : !x
}

// -----

// CHECK-LABEL: @split_by_hand
// CHECK-NOT: baton.part
// CHECK-NOT: baton.all_
!x = tensor<8x32xf32>
func.func @split_by_hand(%x: !x {baton.shard = 0}, %w: tensor<32x32xf32> {baton.param = "w"}) -> (!x {baton.shard = 0}) {
  %y = linalg.matmul ins(%x, %w : !x, tensor<32x32xf32>) outs(%x : !x) -> !x
  return %y : !x
}

// -----

// The rest follows from a weight's own dimension.
// CHECK-LABEL: @asked
// CHECK-DAG: tensor<16x128xf32> {baton.param = "up", baton.part = #baton.part<dim = 0,
// CHECK-DAG: {baton.param = "down", baton.part =
// CHECK: baton.all_reduce sum {{.*}} : tensor<8x128xf32>
!x = tensor<8x32xf32>
!h = tensor<8x128xf32>
func.func @asked(%x: !x, %up: tensor<32x128xf32> {baton.param = "up", baton.shard = 0},
                 %down: tensor<128x32xf32> {baton.param = "down"}) -> !x {
  %h0 = arith.constant dense<0.0> : !h
  %y0 = arith.constant dense<0.0> : !x
  %h = linalg.matmul ins(%x, %up : !x, tensor<32x128xf32>) outs(%h0 : !h) -> !h
  %y = linalg.matmul ins(%h, %down : !h, tensor<128x32xf32>) outs(%y0 : !x) -> !x
  return %y : !x
}

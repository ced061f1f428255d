// The ranks share out the rows between two products, where that pays.
// DEFINE: %{split} = baton-opt %s --split-input-file --baton-shard=width=8 --baton-partition
// RUN: %{split} --baton-split-rows --baton-verify-schedule | FileCheck %s --implicit-check-not=baton.all_
// RUN: %{split} --baton-split-rows=chained | FileCheck %s --check-prefix=CHAINED

// CHECK-LABEL: @norm
// CHECK: baton.reduce_scatter sum {{.*}} dim 0 : tensor<4096x64xf32> -> tensor<512x64xf32>
// CHECK: linalg.generic {{.*}}"reduction"]} ins(%{{.*}} : tensor<512x64xf32>)
// CHECK: baton.all_gather {{.*}} dim 0 : tensor<512x64xf32> -> tensor<4096x64xf32>
// CHAINED-LABEL: @norm
// CHAINED: baton.all_reduce
!x = tensor<4096x64xf32>
!h = tensor<4096x4096xf32>
func.func @norm(%x: !x, %up: tensor<64x4096xf32> {baton.param = "up"}, %down: tensor<4096x64xf32> {baton.param = "down"}) -> !x {
  %h0 = arith.constant dense<0.0> : !h
  %y0 = arith.constant dense<0.0> : !x
  %h = linalg.matmul ins(%x, %up : !x, tensor<64x4096xf32>) outs(%h0 : !h) -> !h
  %y = linalg.matmul ins(%h, %down : !h, tensor<4096x64xf32>) outs(%y0 : !x) -> !x
  %empty = tensor.empty() : !x
  %z = linalg.softmax dimension(1) ins(%y : !x) outs(%empty : !x) -> !x
  return %z : !x
}

// -----

// The counts are gathered, the routes and the rows go out, and the answers come back.
// CHECK-LABEL: @experts
// CHECK: baton.all_gather {{.*}} : tensor<1x8xi64> -> tensor<8x8xi64>
// CHECK-DAG: baton.internal.all_to_all %{{.*}} : tensor<512xi64>, tensor<8x8xi64> -> tensor<4096xi64>
// CHECK-DAG: baton.internal.all_to_all %{{.*}} : tensor<512x256xf32>, tensor<8x8xi64> -> tensor<4096x256xf32>
// CHECK: baton_ext.routed_matmul {{.*}} tensor<2x256x256xf32>
// CHECK: baton.internal.all_to_all back {{.*}} -> tensor<512x256xf32>
// CHECK: math.tanh
// CHECK: baton.all_gather {{.*}} -> tensor<4096x256xf32>
!x = tensor<4096x256xf32>
!w = tensor<16x256x256xf32>
func.func @experts(%x: !x, %routes: tensor<4096xi32>, %w: !w {baton.param = "w"}) -> !x {
  %empty = tensor.empty() : !x
  %y = baton_ext.routed_matmul ins(%x, %w, %routes : !x, !w, tensor<4096xi32>) outs(%empty : !x)
  %z = math.tanh %y : !x
  return %z : !x
}

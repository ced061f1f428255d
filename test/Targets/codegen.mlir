// A layer becomes one launch: its GEMM, with all the rest as the epilogue.
// RUN: baton-opt %s --baton-partition --baton-codegen=device=host \
// RUN:   | FileCheck %s --implicit-check-not=baton.internal.launch --implicit-check-not=linalg. \
// RUN:     --implicit-check-not=math.tanh --implicit-check-not="memref.alloc("

// CHECK: func.func @[[PACK:.*]](%arg0: memref<16x32xf32> {baton.param = "w"}) attributes {baton.prepare
// CHECK: baton.internal.launch
// CHECK: func.func @layer_stage0({{.*}} {baton.prepared = @[[PACK]]})
// CHECK: baton.internal.launch @gemm_1x4x16x32
!t = tensor<4x32xf32>
func.func @layer(%x: tensor<4x16xf32>, %w: tensor<16x32xf32> {baton.param = "w"},
                 %bias: tensor<32xf32> {baton.param = "bias"}) -> !t {
  %empty = tensor.empty() : !t
  %start = linalg.broadcast ins(%bias : tensor<32xf32>) outs(%empty : !t) dimensions = [0]
  %product = linalg.matmul ins(%x, %w : tensor<4x16xf32>, tensor<16x32xf32>) outs(%start : !t) -> !t
  %y = math.tanh %product : !t
  return %y : !t
}

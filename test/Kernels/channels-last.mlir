// RUN: baton-opt %s --baton-channels-last --canonicalize | FileCheck %s

// Nothing is transposed back between the two convolutions.
// CHECK: ins(%arg0, %arg1 : {{.*}}) outs(%{{.*}} : tensor<2x6x6x4xf32>)
// CHECK-NOT: linalg.transpose
// CHECK: arith.maximumf
// CHECK: } -> tensor<2x6x6x4xf32>
// CHECK-NOT: tensor<2x4x6x6xf32>
// CHECK: %arg2 : tensor<2x6x6x4xf32>, tensor<5x4x3x3xf32>) outs(%{{.*}} : tensor<2x4x4x5xf32>)
// CHECK: %[[BACK:.*]] = linalg.transpose
// CHECK: return %[[BACK]] : tensor<2x5x4x4xf32>
!middle = tensor<2x4x6x6xf32>
!out = tensor<2x5x4x4xf32>
#same = affine_map<(n, c, h, w) -> (n, c, h, w)>
func.func @main(%x: tensor<2x3x8x8xf32>, %v: tensor<4x3x3x3xf32> {baton.param = "v"},
                %w: tensor<5x4x3x3xf32> {baton.param = "w"}, %a0: !middle, %y0: !out) -> !out {
  %zero = arith.constant 0.0 : f32
  %a = linalg.conv_2d_nchw_fchw ins(%x, %v : tensor<2x3x8x8xf32>, tensor<4x3x3x3xf32>)
      outs(%a0 : !middle) -> !middle
  %empty = tensor.empty() : !middle
  %b = linalg.generic {indexing_maps = [#same, #same],
                       iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%a : !middle) outs(%empty : !middle) {
  ^bb0(%in: f32, %unused: f32):
    %positive = arith.maximumf %in, %zero : f32
    linalg.yield %positive : f32
  } -> !middle
  %y = linalg.conv_2d_nchw_fchw ins(%b, %w : !middle, tensor<5x4x3x3xf32>) outs(%y0 : !out) -> !out
  return %y : !out
}

// Convolutions of floats are kept whole for a GPU's library.
// RUN: baton-opt %s --baton-select-convolutions --canonicalize | FileCheck %s

!image = tensor<2x6x6x8xf32>
!padded = tensor<2x8x10x8xf32>
!filter = tensor<3x3x8x16xf32>
!result = tensor<2x3x4x16xf32>

// CHECK-LABEL: @even_padding
// CHECK-NOT: tensor.pad
// CHECK: %[[FILTER:.*]] = linalg.transpose ins(%arg1 {{.*}} permutation = [3, 0, 1, 2]
// CHECK: baton.internal.convolution %arg0, %[[FILTER]] {{.*}} padding = array<i64: 1, 2>
// CHECK-SAME: roles = array<i64: 0, 2, 3, 1, 0, 2, 3, 1, 0, 2, 3, 1>, strides = array<i64: 2, 2>
func.func @even_padding(%x: !image, %w: !filter, %start: !result) -> !result {
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %x low[0, 1, 2, 0] high[0, 1, 2, 0] {
  ^bb0(%b: index, %i: index, %j: index, %c: index):
    tensor.yield %zero : f32
  } : !image to !padded
  %y = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>}
      ins(%padded, %w : !padded, !filter) outs(%start : !result) -> !result
  return %y : !result
}

// CHECK-LABEL: @uneven_padding
// CHECK: %[[PADDED:.*]] = tensor.pad
// CHECK: baton.internal.convolution %[[PADDED]], {{.*}} padding = array<i64: 0, 0>
func.func @uneven_padding(%x: !image, %w: !filter, %start: !result) -> !result {
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %x low[0, 0, 2, 0] high[0, 2, 2, 0] {
  ^bb0(%b: index, %i: index, %j: index, %c: index):
    tensor.yield %zero : f32
  } : !image to !padded
  %y = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>}
      ins(%padded, %w : !padded, !filter) outs(%start : !result) -> !result
  return %y : !result
}

// CHECK-LABEL: @window_of_one
// CHECK-NOT: baton.internal.convolution
func.func @window_of_one(%x: !image, %w: tensor<1x1x8x8xf32>, %start: !image) -> !image {
  %y = linalg.conv_2d_nhwc_hwcf ins(%x, %w : !image, tensor<1x1x8x8xf32>) outs(%start : !image) -> !image
  return %y : !image
}

// RUN: %python -m compare %s

// CASE strided_and_dilated
!x = tensor<?x11x9x3xf32>
!w = tensor<3x2x3x10xf32>
!y = tensor<?x5x7x10xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.conv_2d_nhwc_hwcf {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE channels_first
!x = tensor<?x3x8x9xf32>
!w = tensor<5x3x3x3xf32>
!y = tensor<?x5x6x7xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.conv_2d_nchw_fchw
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE pointwise_that_skips_columns
!x = tensor<5x4x8x8xf32>
!w = tensor<6x4x1x1xf32>
!y = tensor<5x6x4x4xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.conv_2d_nchw_fchw {strides = dense<2> : tensor<2xi64>}
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE output_smaller_than_it_could_be
!x = tensor<5x4x4x3xf32>
!w = tensor<2x1x1x3xf32>
!y = tensor<5x3x3x2xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.conv_2d_nhwc_fhwc
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE window_as_large_as_the_image
!x = tensor<?x3x3x2xf32>
!w = tensor<7x3x3x2xf32>
!y = tensor<?x1x1x7xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.conv_2d_nhwc_fhwc
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE one_dimension
!x = tensor<?x1x12xf32>
!w = tensor<1x1x4xf32>
!y = tensor<?x1x9xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.conv_1d_ncw_fcw
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE three_dimensions
!x = tensor<?x4x4x5x2xf32>
!w = tensor<2x3x2x2x3xf32>
!y = tensor<?x3x2x4x3xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.conv_3d_ndhwc_dhwcf
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE grouped
!x = tensor<?x2x3x6x6xf32>
!w = tensor<2x4x3x3x3xf32>
!y = tensor<?x2x4x4x4xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.conv_2d_ngchw_gfchw
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE grouped_channels_last
!x = tensor<5x6x6x2x3xf32>
!w = tensor<2x4x3x3x3xf32>
!y = tensor<5x4x4x2x4xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.conv_2d_nhwgc_gfhwc
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE depthwise
!x = tensor<?x4x9x21xf32>
!w = tensor<4x3x3xf32>
!y = tensor<?x4x4x10xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.depthwise_conv_2d_nchw_chw {strides = dense<2> : tensor<2xi64>}
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE depthwise_with_a_multiplier
!x = tensor<?x6x6x3xf32>
!w = tensor<3x3x3x2xf32>
!y = tensor<?x4x4x3x2xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.depthwise_conv_2d_nhwc_hwcm
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE max_pooling
!x = tensor<?x3x9x9xf32>
!w = tensor<3x3xf32>
!y = tensor<?x3x4x4xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.pooling_nchw_max {strides = dense<2> : tensor<2xi64>}
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE sum_pooling
!x = tensor<?x6x6x9xf32>
!w = tensor<2x2xf32>
!y = tensor<?x5x5x9xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.pooling_nhwc_sum
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CASE image_of_any_size
!x = tensor<?x?x?x3xf32>
!w = tensor<1x1x3x4xf32>
!y = tensor<?x?x?x4xf32>
func.func @main(%x: !x, %w: !w {baton.param = "w"}, %start: !y) -> !y {
  %y = linalg.conv_2d_nhwc_hwcf
      ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

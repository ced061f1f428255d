// Turns contractions and convolutions into GEMMs, on any CPU.
// RUN: baton-opt %s --baton-select-gemms --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=baton.internal.gemm

// The product starts from nothing, and the initial value is added afterwards.
// CHECK-LABEL: @matmul
// CHECK: %[[LHS:.*]] = tensor.expand_shape %arg0
// CHECK: %[[RHS:.*]] = tensor.expand_shape %arg1
// CHECK: baton.internal.gemm %[[LHS]], %[[RHS]] into {{.*}} : tensor<1x?x3xf32>, tensor<1x3x5xf32>, tensor<1x?x5xf32>
// CHECK: linalg.generic {{.*}} ins(%{{.*}}, %arg2 :
// CHECK: arith.addf
func.func @matmul(%a: tensor<?x3xf32>, %b: tensor<3x5xf32>, %c: tensor<?x5xf32>) -> tensor<?x5xf32> {
  %y = linalg.matmul ins(%a, %b : tensor<?x3xf32>, tensor<3x5xf32>) outs(%c : tensor<?x5xf32>) -> tensor<?x5xf32>
  return %y : tensor<?x5xf32>
}

// CHECK-LABEL: @batch_from_zero
// CHECK: %[[Y:.*]] = baton.internal.gemm %arg0, %arg1 into
// CHECK-NEXT: return %[[Y]]
func.func @batch_from_zero(%a: tensor<2x4x3xi32>, %b: tensor<2x3x5xi32>) -> tensor<2x4x5xi32> {
  %zero = arith.constant dense<0> : tensor<2x4x5xi32>
  %y = linalg.batch_matmul ins(%a, %b : tensor<2x4x3xi32>, tensor<2x3x5xi32>)
                           outs(%zero : tensor<2x4x5xi32>) -> tensor<2x4x5xi32>
  return %y : tensor<2x4x5xi32>
}

// A linear layer as exporters write it is one GEMM, packed from the weight itself.
// CHECK-LABEL: @linear
// CHECK: %[[BLOCKS:.*]] = linalg.generic
// CHECK: tensor.extract %arg1
// CHECK: %[[PANELS:.*]] = tensor.collapse_shape %[[BLOCKS]]
// CHECK: baton.internal.gemm %{{.*}}, %[[PANELS]] into {{.*}} : tensor<1x8x3xf32>, tensor<1x{{[0-9]+}}x3x{{[0-9]+}}xf32>, tensor<1x8x5xf32>
func.func @linear(%x: tensor<2x4x3xf32>, %w: tensor<5x3xf32> {baton.param = "w"},
                  %out: tensor<2x4x5xf32>) -> tensor<2x4x5xf32> {
  %matrix = tensor.empty() : tensor<3x5xf32>
  %transposed = linalg.transpose ins(%w : tensor<5x3xf32>) outs(%matrix : tensor<3x5xf32>) permutation = [1, 0]
  %batch = tensor.empty() : tensor<2x3x5xf32>
  %repeated = linalg.broadcast ins(%transposed : tensor<3x5xf32>) outs(%batch : tensor<2x3x5xf32>) dimensions = [0]
  %y = linalg.batch_matmul ins(%x, %repeated : tensor<2x4x3xf32>, tensor<2x3x5xf32>)
                           outs(%out : tensor<2x4x5xf32>) -> tensor<2x4x5xf32>
  return %y : tensor<2x4x5xf32>
}

// The weight stays narrow, and the sum is kept in f32.
// CHECK-LABEL: @half
// CHECK: baton.internal.gemm {{.*}} : tensor<1x4x3xf32>, tensor<{{.*}}xf16>, tensor<1x4x5xf32>
// CHECK: arith.truncf
func.func @half(%x: tensor<4x3xf16>, %w: tensor<3x5xf16> {baton.param = "w"}, %out: tensor<4x5xf16>) -> tensor<4x5xf16> {
  %y = linalg.matmul ins(%x, %w : tensor<4x3xf16>, tensor<3x5xf16>) outs(%out : tensor<4x5xf16>) -> tensor<4x5xf16>
  return %y : tensor<4x5xf16>
}

// 2 x 4 x 4 windows of 3 x 3 x 2 elements.
// CHECK-LABEL: @convolution
// CHECK: baton.internal.gemm {{.*}} : tensor<1x32x18xf32>, tensor<1x18x7xf32>, tensor<1x32x7xf32>
func.func @convolution(%x: tensor<2x6x6x2xf32>, %w: tensor<3x3x2x7xf32>, %out: tensor<2x4x4x7xf32>) -> tensor<2x4x4x7xf32> {
  %y = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<2x6x6x2xf32>, tensor<3x3x2x7xf32>)
                                outs(%out : tensor<2x4x4x7xf32>) -> tensor<2x4x4x7xf32>
  return %y : tensor<2x4x4x7xf32>
}

// CHECK-LABEL: @matrix_used_once
// CHECK: linalg.generic {{.*}}"reduction"
func.func @matrix_used_once(%a: tensor<4x3xf32>, %x: tensor<3xf32>, %out: tensor<4xf32>) -> tensor<4xf32> {
  %y = linalg.matvec ins(%a, %x : tensor<4x3xf32>, tensor<3xf32>) outs(%out : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

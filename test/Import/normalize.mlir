// Rewrites the many ways to spell a tensor op into a few.
// RUN: baton-opt %s --baton-normalize | FileCheck %s

// CHECK-LABEL: @elementwise
// CHECK: %[[EMPTY:.*]] = tensor.empty(%{{.*}}) : tensor<?xf32>
// CHECK: linalg.generic {{.*}} ins(%arg0, %arg1 : {{.*}}) outs(%[[EMPTY]] :
// CHECK: arith.addf {{.*}} : f32
func.func @elementwise(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %sum = arith.addf %x, %y : tensor<?xf32>
  return %sum : tensor<?xf32>
}

// CHECK-LABEL: @destination_that_is_read
// CHECK-NEXT: linalg.reduce {{.*}} outs(%arg1 :
func.func @destination_that_is_read(%x: tensor<2x4xf32>, %start: tensor<2xf32>) -> tensor<2xf32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<2x4xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
  return %sum : tensor<2xf32>
}

// CHECK-LABEL: @softmax
// CHECK: arith.max{{.*}}f
// CHECK: math.exp
// CHECK: arith.divf
func.func @softmax(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<2x4xf32>) outs(%x : tensor<2x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @pack
// CHECK: tensor.expand_shape %arg0 {{.*}} into tensor<2x4x3xf32>
// CHECK: linalg.transpose {{.*}} permutation = [0, 2, 1]
func.func @pack(%x: tensor<8x3xf32>, %out: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %y = linalg.pack %x inner_dims_pos = [0] inner_tiles = [4] into %out : tensor<8x3xf32> -> tensor<2x3x4xf32>
  return %y : tensor<2x3x4xf32>
}

// CHECK-LABEL: @splat
// CHECK: linalg.fill ins(%arg0 : f32)
func.func @splat(%x: f32) -> tensor<4xf32> {
  %y = tensor.splat %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @generate
// CHECK: linalg.generic
// CHECK: %[[I:.*]] = linalg.index 0
// CHECK: linalg.yield %[[I]]
func.func @generate() -> tensor<4xindex> {
  %y = tensor.generate {
  ^bb0(%i: index):
    tensor.yield %i : index
  } : tensor<4xindex>
  return %y : tensor<4xindex>
}

// CHECK-LABEL: @pads
// CHECK: tensor.pad
// CHECK-NOT: tensor.pad
// CHECK: linalg.index 0
// CHECK: tensor.insert_slice %arg0 into %{{.*}}[1] [2] [1]
func.func @pads(%x: tensor<2xindex>, %value: index) -> (tensor<3xindex>, tensor<3xindex>) {
  %constant = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %value : index
  } : tensor<2xindex> to tensor<3xindex>
  %computed = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %i : index
  } : tensor<2xindex> to tensor<3xindex>
  return %constant, %computed : tensor<3xindex>, tensor<3xindex>
}

// CHECK-LABEL: @affine_loop
// CHECK: scf.for {{.*}} iter_args(%{{.*}} = %arg0)
func.func @affine_loop(%x: f32) -> f32 {
  %y = affine.for %i = 0 to 3 iter_args(%value = %x) -> f32 {
    %next = arith.mulf %value, %x : f32
    affine.yield %next : f32
  }
  return %y : f32
}

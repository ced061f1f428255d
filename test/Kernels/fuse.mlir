// Fuses elementwise ops into their consumers where no work is repeated.
// RUN: baton-opt %s --baton-normalize --linalg-generalize-named-ops --baton-fuse \
// RUN:   | FileCheck %s --implicit-check-not=linalg.generic

// CHECK-LABEL: @into_a_reduction
// CHECK: linalg.generic {{.*}}"reduction"
// CHECK: math.exp
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
func.func @into_a_reduction(%x: tensor<4x8xf32>, %start: tensor<4xf32>) -> tensor<4xf32> {
  %a = math.exp %x : tensor<4x8xf32>
  %b = arith.mulf %a, %x : tensor<4x8xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                       iterator_types = ["parallel", "reduction"]}
      ins(%b : tensor<4x8xf32>) outs(%start : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    %sum = arith.addf %in, %out : f32
    linalg.yield %sum : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @across_a_reshape
// CHECK: linalg.generic
// CHECK: math.exp
// CHECK-NEXT: math.tanh
func.func @across_a_reshape(%x: tensor<4x8xf32>) -> tensor<32xf32> {
  %a = math.exp %x : tensor<4x8xf32>
  %flat = tensor.collapse_shape %a [[0, 1]] : tensor<4x8xf32> into tensor<32xf32>
  %y = math.tanh %flat : tensor<32xf32>
  return %y : tensor<32xf32>
}

// The broadcast goes, but the exp is not repeated for each row.
// CHECK-LABEL: @broadcast
// CHECK: %[[EXP:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<8xf32>)
// CHECK: math.exp
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[EXP]] :
// CHECK-NOT: math.exp
func.func @broadcast(%x: tensor<4x8xf32>, %row: tensor<8xf32>) -> tensor<4x8xf32> {
  %a = math.exp %row : tensor<8xf32>
  %rows = linalg.broadcast ins(%a : tensor<8xf32>) outs(%x : tensor<4x8xf32>) dimensions = [0]
  %y = arith.addf %x, %rows : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @two_users
// CHECK: %[[EXP:.*]] = linalg.generic
// CHECK-COUNT-2: linalg.generic {{.*}} ins(%[[EXP]] :
func.func @two_users(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %a = math.exp %x : tensor<8xf32>
  %y = math.tanh %a : tensor<8xf32>
  %z = math.erf %a : tensor<8xf32>
  return %y, %z : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @work_on_weights
// CHECK: %[[EXP:.*]] = linalg.generic {{.*}} ins(%arg1 :
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[EXP]] :
func.func @work_on_weights(%x: tensor<8xf32>, %w: tensor<8xf32> {baton.param = "w"}) -> tensor<8xf32> {
  %a = math.exp %w : tensor<8xf32>
  %y = arith.mulf %x, %a : tensor<8xf32>
  return %y : tensor<8xf32>
}

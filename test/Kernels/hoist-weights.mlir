// Moves work on weights alone into functions that run at load.
// RUN: baton-opt %s --split-input-file --baton-hoist-weights \
// RUN:   | FileCheck %s --implicit-check-not=func.func --implicit-check-not=linalg.

// Only the last step's result is kept, and the stage no longer takes the weight.
// CHECK: func.func @[[PREPARE:.*]](%arg0: tensor<8xf32> {baton.param = "w"}) -> tensor<8xf32> attributes {baton.prepare}
// CHECK: linalg.exp
// CHECK: linalg.sqrt
// CHECK: func.func @chain(%arg0: tensor<8xf32>, %arg1: tensor<8xf32> {baton.prepared = @[[PREPARE]]})
// CHECK: linalg.mul ins(%arg0, %arg1 :
!t = tensor<8xf32>
func.func @chain(%x: !t, %w: !t {baton.param = "w"}) -> !t attributes {baton.stage = 0} {
  %empty = tensor.empty() : !t
  %a = linalg.exp ins(%w : !t) outs(%empty : !t) -> !t
  %b = linalg.sqrt ins(%a : !t) outs(%empty : !t) -> !t
  %y = linalg.mul ins(%x, %b : !t, !t) outs(%empty : !t) -> !t
  return %y : !t
}

// -----

// CHECK: func.func @not_worth_keeping(%arg0: tensor<8xf32> {baton.param = "w"})
// CHECK: linalg.broadcast
// CHECK: linalg.fill
!t = tensor<4x8xf32>
func.func @not_worth_keeping(%w: tensor<8xf32> {baton.param = "w"}) -> (!t, !t) attributes {baton.stage = 0} {
  %empty = tensor.empty() : !t
  %one = arith.constant 1.0 : f32
  %rows = linalg.broadcast ins(%w : tensor<8xf32>) outs(%empty : !t) dimensions = [0]
  %ones = linalg.fill ins(%one : f32) outs(%empty : !t) -> !t
  return %rows, %ones : !t, !t
}

// -----

// CHECK: func.func @differs_by_microbatch
// CHECK: linalg.exp
!t = tensor<2xf32>
func.func @differs_by_microbatch(%w: tensor<8xf32> {baton.param = "w"}) -> !t attributes {baton.stage = 0} {
  %offset, %rows = baton.internal.microbatch
  %part = tensor.extract_slice %w[%offset] [2] [1] : tensor<8xf32> to !t
  %y = linalg.exp ins(%part : !t) outs(%part : !t) -> !t
  return %y : !t
}

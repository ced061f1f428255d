// Finds the entry, inlines what it calls, and records its signature.
// RUN: baton-opt %s --split-input-file --baton-select-entry | FileCheck %s \
// RUN:   --implicit-check-not=func.func --implicit-check-not=call --implicit-check-not=other.

// Weights are not counted among the inputs.
// CHECK: baton.inputs = [tensor<2xf32>, tensor<?xi64>], baton.outputs = [tensor<?xi64>, tensor<2xf32>]
// CHECK: func.func @only_public(
// CHECK-SAME: %arg0: tensor<2xf32> {baton.input = 0 : i64},
// CHECK-SAME: %arg1: tensor<2xf32> {baton.param = "w"},
// CHECK-SAME: %arg2: tensor<?xi64> {baton.input = 1 : i64})
// CHECK-SAME: -> (tensor<?xi64> {baton.output = 0 : i64}, tensor<2xf32> {baton.output = 1 : i64})
// CHECK-SAME: attributes {baton.entry}
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %arg0, %arg1
// CHECK-NEXT: %[[EXP:.*]] = math.exp %[[SUM]]
// CHECK-NEXT: return %arg2, %[[EXP]]
module attributes {other.version = 1} {
  func.func private @main(%x: memref<2xf32>) { return }
  func.func private @inner(%x: tensor<2xf32>) -> tensor<2xf32> {
    %y = math.exp %x {other.hint} : tensor<2xf32>
    return %y : tensor<2xf32>
  }
  func.func private @outer(%x: tensor<2xf32>, %w: tensor<2xf32>) -> tensor<2xf32> {
    %sum = arith.addf %x, %w : tensor<2xf32>
    %y = call @inner(%sum) : (tensor<2xf32>) -> tensor<2xf32>
    return %y : tensor<2xf32>
  }
  func.func @only_public(%x: tensor<2xf32> {other.name = "x"}, %w: tensor<2xf32> {baton.param = "w"},
                         %ids: tensor<?xi64>) -> (tensor<?xi64> {other.name = "y"}, tensor<2xf32>) {
    %y = call @outer(%x, %w) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    return %ids, %y : tensor<?xi64>, tensor<2xf32>
  }
}

// -----

// CHECK: func.func @main() attributes {baton.entry}
func.func @forward() { return }
func.func @main() { return }

// -----

// CHECK: func.func @forward() attributes {baton.entry}
func.func @backward() { return }
func.func @forward() { return }

// -----

// CHECK: func.func @scalars(%arg0: tensor<f32> {{.*}}) -> (tensor<f32>
// CHECK-NEXT: %[[X:.*]] = tensor.extract %arg0[]
// CHECK-NEXT: %[[Y:.*]] = tensor.from_elements %[[X]]
// CHECK-NEXT: return %[[Y]]
func.func @scalars(%x: f32) -> f32 {
  return %x : f32
}

// -----

// CHECK: func.func private @rows
// CHECK: func.func @keeps_rowwise
// CHECK-NEXT: call @rows
func.func private @rows(%x: tensor<?xf32>) -> tensor<?xf32> attributes {baton.rowwise} {
  return %x : tensor<?xf32>
}
func.func @keeps_rowwise(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = call @rows(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// Inputs are numbered in the order of the stages, not of the file.
// CHECK: baton.inputs = [tensor<2xf32>, tensor<3xf32>]
// CHECK: func.func @second(%arg0: tensor<3xf32> {baton.input = 1 : i64})
// CHECK: func.func @first(%arg0: tensor<2xf32> {baton.input = 0 : i64})
func.func private @second(%x: tensor<3xf32>) attributes {baton.stage = 1} { return }
func.func @first(%x: tensor<2xf32>) attributes {baton.stage = 0} { return }
func.func @main() { return }

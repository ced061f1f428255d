// Computes each '?' from the shapes of the inputs.
// RUN: baton-opt %s --split-input-file --baton-select-entry --baton-resolve-sizes \
// RUN:   | FileCheck %s --implicit-check-not=cf.assert --implicit-check-not=baton.equal_sizes

// CHECK-LABEL: @through_ops
// CHECK: %[[ROWS:.*]] = baton.internal.input_size 0 dim 0
// CHECK: %[[SIZE:.*]] = arith.muli %[[ROWS]], %c8
// CHECK: tensor.from_elements %[[SIZE]]
func.func @through_ops(%x: tensor<?x4xf32>) -> index {
  %zero = arith.constant 0 : index
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  %twice = tensor.concat dim(0) %flat, %flat : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %size = tensor.dim %twice, %zero : tensor<?xf32>
  return %size : index
}

// -----

// What an op needs of the inputs becomes part of the signature.
// CHECK: baton.equal_sizes = [#baton.equal_size<input = 1, dim = 0, other_input = 0, other_dim = 1>]
// CHECK-SAME: baton.inputs = [tensor<2x?xf32>, tensor<?x3xf32>, tensor<2x3xf32>]
// CHECK-LABEL: @required_of_inputs
func.func @required_of_inputs(%a: tensor<?x?xf32>, %b: tensor<?x3xf32>, %c: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x3xf32>) outs(%c : tensor<2x3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// -----

// CHECK-LABEL: @required_in_one_branch
// CHECK: scf.if
// CHECK: cf.assert %{{.*}}, "the sizes of this op's operands do not agree"
// CHECK: linalg.add
func.func @required_in_one_branch(%x: tensor<?xf32>, %y: tensor<?xf32>, %wanted: i1) -> tensor<?xf32> {
  %z = scf.if %wanted -> tensor<?xf32> {
    %sum = linalg.add ins(%x, %y : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
    scf.yield %sum : tensor<?xf32>
  } else {
    scf.yield %x : tensor<?xf32>
  }
  return %z : tensor<?xf32>
}

// -----

// CHECK-LABEL: @loop_that_changes_one_size
// CHECK: %[[GROWN:.*]] = scf.for
// CHECK-DAG: %[[ROWS:.*]] = baton.internal.input_size 0 dim 0
// CHECK-DAG: %[[COLUMNS:.*]] = tensor.dim %[[GROWN]], %c1
// CHECK: tensor.from_elements %[[ROWS]], %[[COLUMNS]]
func.func @loop_that_changes_one_size(%x: tensor<?x?xf32>, %n: index) -> tensor<2xindex> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %grown = scf.for %i = %zero to %n step %one iter_args(%y = %x) -> tensor<?x?xf32> {
    %next = tensor.concat dim(1) %y, %x : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
    scf.yield %next : tensor<?x?xf32>
  }
  %rows = tensor.dim %grown, %zero : tensor<?x?xf32>
  %columns = tensor.dim %grown, %one : tensor<?x?xf32>
  %shape = tensor.from_elements %rows, %columns : tensor<2xindex>
  return %shape : tensor<2xindex>
}

// -----

// A reshape becomes ops that the batch can be followed through.
// CHECK-LABEL: @reshape
// CHECK: %[[ROWS:.*]] = baton.internal.input_size 0 dim 0
// CHECK: %[[FLAT:.*]] = tensor.collapse_shape %arg0 {{\[}}[0], [1, 2]]
// CHECK: tensor.expand_shape %[[FLAT]] {{\[}}[0], [1, 2]] output_shape [%[[ROWS]], 3, 2]
func.func @reshape(%x: tensor<?x2x3xf32>) -> tensor<?x3x2xf32> {
  %zero = arith.constant 0 : index
  %two = arith.constant 2 : index
  %three = arith.constant 3 : index
  %rows = tensor.dim %x, %zero : tensor<?x2x3xf32>
  %shape = tensor.from_elements %rows, %three, %two : tensor<3xindex>
  %y = tensor.reshape %x(%shape) : (tensor<?x2x3xf32>, tensor<3xindex>) -> tensor<?x3x2xf32>
  return %y : tensor<?x3x2xf32>
}

// -----

// A receive gets its sizes from its send, through any number of stages.
func.func @source(%x: tensor<4x?xf32>) attributes {baton.stage = 0} {
  %sent = baton.send %x to next : tensor<4x?xf32>
  return
}
func.func @relay() attributes {baton.stage = 1} {
  %ticket = baton.recv from prev : tensor<4x?xf32>
  %x = baton.wait %ticket : !baton.ticket<tensor<4x?xf32>>
  %sent = baton.send %x to next : tensor<4x?xf32>
  return
}
// CHECK-LABEL: @sink
// CHECK-NEXT: %[[COLUMNS:.*]] = baton.internal.input_size 0 dim 1
// CHECK-NEXT: baton.recv from prev sizes(%[[COLUMNS]])
func.func @sink() attributes {baton.stage = 2} {
  %ticket = baton.recv from prev : tensor<4x?xf32>
  return
}

// -----

// CHECK-LABEL: @sends_any_size
// CHECK: %[[SAME:.*]] = arith.cmpi eq, %{{.*}}, %c4
// CHECK-NEXT: cf.assert %[[SAME]], "this tensor does not have the shape that its receive expects, with a size of 4"
// CHECK-NEXT: baton.send
func.func @sends_any_size(%x: tensor<?xf32>) attributes {baton.stage = 0} {
  %sent = baton.send %x to next : tensor<?xf32>
  return
}
func.func @expects_four() attributes {baton.stage = 1} {
  %ticket = baton.recv from prev : tensor<4xf32>
  return
}

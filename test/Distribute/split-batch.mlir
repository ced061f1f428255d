// Follows the batch through a program, and makes it work on one micro-batch.
// RUN: baton-opt %s --split-input-file --baton-split-batch=microbatches=4 | FileCheck %s

// The batch is found by where it flows: every size here is 8.
// CHECK: baton.inputs = [tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>]
// CHECK-SAME: baton.microbatches = #baton.microbatches<count = 4, input = 0, dim = 0>
// CHECK-LABEL: @not_by_size_stage0(
// CHECK-SAME: %arg0: tensor<2x8xf32> {baton.batch = #baton.batch<dim = 0, outer = 1>, baton.input = 0 : i64},
// CHECK-SAME: %arg1: tensor<8x8xf32> {baton.input = 1 : i64},
// CHECK-SAME: %arg2: tensor<8x2xf32> {baton.batch = #baton.batch<dim = 1, outer = 1>, baton.input = 2 : i64})
// CHECK-SAME: -> (tensor<2x8xf32> {baton.batch = #baton.batch<dim = 0, outer = 1>, baton.output = 0 : i64})
!t = tensor<8x8xf32>
func.func @not_by_size(%x: !t, %w: !t, %bias: !t) -> !t {
  %start = linalg.transpose ins(%bias : !t) outs(%x : !t) permutation = [1, 0]
  %y = linalg.matmul ins(%x, %w : !t, !t) outs(%start : !t) -> !t
  return %y : !t
}

// -----

// CHECK-LABEL: @uneven_stage0(%arg0: tensor<?x3xf32>
// CHECK: baton.send %{{.*}} : tensor<?x3xf32>
// CHECK-LABEL: @uneven_stage1()
// CHECK: %{{.*}}, %[[ROWS:.*]] = baton.internal.microbatch
// CHECK: baton.recv from prev sizes(%[[ROWS]]) : tensor<?x3xf32>
func.func @uneven(%x: tensor<7x3xf32>) -> tensor<7x3xf32> {
  %a = math.exp %x : tensor<7x3xf32>
  %b = baton.cut %a : tensor<7x3xf32>
  %y = math.tanh %b : tensor<7x3xf32>
  return %y : tensor<7x3xf32>
}

// -----

// CHECK: baton.microbatches = #baton.microbatches<count = 3, input = 0, dim = 0>
// CHECK-LABEL: @fewer_rows_stage0(%arg0: tensor<1xf32>
func.func @fewer_rows(%x: tensor<3xf32>) -> tensor<3xf32> {
  return %x : tensor<3xf32>
}

// -----

// CHECK-LABEL: @merged_stage0
// CHECK-SAME: -> (tensor<30xf32> {baton.batch = #baton.batch<dim = 0, outer = 3>
// CHECK: tensor.collapse_shape {{.*}} : tensor<3x2x5xf32> into tensor<30xf32>
func.func @merged(%x: tensor<8x3x5xf32>) -> tensor<120xf32> {
  %empty = tensor.empty() : tensor<3x8x5xf32>
  %heads = linalg.transpose ins(%x : tensor<8x3x5xf32>) outs(%empty : tensor<3x8x5xf32>) permutation = [1, 0, 2]
  %flat = tensor.collapse_shape %heads [[0, 1, 2]] : tensor<3x8x5xf32> into tensor<120xf32>
  return %flat : tensor<120xf32>
}

// -----

// CHECK-LABEL: @other_dimensions_stage0
// CHECK: tensor.extract_slice %arg0[0, 1] [2, 2] [1, 1]
// CHECK: tensor.concat dim(1) {{.*}} -> tensor<2x6xf32>
// CHECK: tensor<2x6xf32> to tensor<2x7xf32>
func.func @other_dimensions(%x: tensor<8x4xf32>, %value: f32) -> tensor<8x7xf32> {
  %part = tensor.extract_slice %x[0, 1] [8, 2] [1, 1] : tensor<8x4xf32> to tensor<8x2xf32>
  %joined = tensor.concat dim(1) %x, %part : (tensor<8x4xf32>, tensor<8x2xf32>) -> tensor<8x6xf32>
  %y = tensor.pad %joined low[0, 1] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %value : f32
  } : tensor<8x6xf32> to tensor<8x7xf32>
  return %y : tensor<8x7xf32>
}

// -----

// A row's position, and the batch's size as data, are those of the whole batch.
// CHECK-LABEL: @position_stage0
// CHECK-DAG: %[[BATCH:.*]] = baton.internal.input_size 0 dim 0
// CHECK-DAG: %[[OFFSET:.*]], %{{.*}} = baton.internal.microbatch
// CHECK: %[[LOCAL:.*]] = linalg.index 0
// CHECK: %[[ROW:.*]] = arith.addi %[[LOCAL]], %[[OFFSET]]
// CHECK: arith.subi %[[BATCH]], %[[ROW]]
func.func @position(%x: tensor<?xindex>) -> tensor<?xindex> {
  %zero = arith.constant 0 : index
  %batch = tensor.dim %x, %zero : tensor<?xindex>
  %y = linalg.map ins(%x : tensor<?xindex>) outs(%x : tensor<?xindex>) (%in: index, %out: index) {
    %row = linalg.index 0 : index
    %left = arith.subi %batch, %row : index
    %scaled = arith.muli %in, %left : index
    linalg.yield %scaled : index
  }
  return %y : tensor<?xindex>
}

// -----

// A weight as long as the batch stays whole, and is sliced.
// CHECK-LABEL: @long_weight_stage0({{.*}} %arg1: tensor<8xf32> {baton.param = "w"})
// CHECK: %[[OFFSET:.*]], %{{.*}} = baton.internal.microbatch
// CHECK: %[[ROW:.*]] = arith.addi %{{.*}}, %[[OFFSET]]
// CHECK: tensor.extract %arg1[%[[ROW]]]
func.func @long_weight(%x: tensor<8xf32>, %w: tensor<8xf32> {baton.param = "w"}) -> tensor<8xf32> {
  %y = arith.mulf %x, %w : tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

// Each row reads from its own row, which is now a local one.
// CHECK-LABEL: @gather_stage0(%arg0: tensor<2x4xf32>
// CHECK-SAME: %arg1: tensor<2xindex> {baton.batch
// CHECK: %[[ROW:.*]] = linalg.index 0
// CHECK-NEXT: tensor.extract %arg0[%[[ROW]], %{{.*}}]
func.func @gather(%x: tensor<8x4xf32>, %columns: tensor<8xindex>) -> tensor<8xf32> {
  %empty = tensor.empty() : tensor<8xf32>
  %y = linalg.map ins(%columns : tensor<8xindex>) outs(%empty : tensor<8xf32>) (%column: index, %out: f32) {
    %row = linalg.index 0 : index
    %picked = tensor.extract %x[%row, %column] : tensor<8x4xf32>
    linalg.yield %picked : f32
  }
  return %y : tensor<8xf32>
}

// -----

// The batch flows backwards into a loop's initial value.
// CHECK-LABEL: @loop_stage0
// CHECK: %[[START:.*]] = linalg.fill {{.*}} -> tensor<2xf32>
// CHECK: scf.for {{.*}} iter_args(%{{.*}} = %[[START]]) -> (tensor<2xf32>)
func.func @loop(%x: tensor<8xf32>, %n: index) -> tensor<8xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %ones = arith.constant dense<1.0> : tensor<8xf32>
  %power = scf.for %i = %zero to %n step %one iter_args(%y = %ones) -> tensor<8xf32> {
    %next = arith.mulf %y, %x : tensor<8xf32>
    scf.yield %next : tensor<8xf32>
  }
  return %power : tensor<8xf32>
}

// -----

// A rowwise function is believed, and inlined afterwards.
// CHECK-NOT: @overwrite_first
// CHECK-LABEL: @promised_stage0(%arg0: tensor<?xf32> {baton.batch
// CHECK: tensor.insert
func.func private @overwrite_first(%x: tensor<?xf32>) -> tensor<?xf32> attributes {baton.rowwise} {
  %zero = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  %y = tensor.insert %one into %x[%zero] : tensor<?xf32>
  return %y : tensor<?xf32>
}
func.func @promised(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = call @overwrite_first(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// The batch crosses hand-written stages, and other messages stay whole.
func.func @first(%x: tensor<8xf32>, %table: tensor<8xf32>) attributes {baton.stage = 0} {
  %a = baton.send %table to next : tensor<8xf32>
  %b = baton.send %x to next : tensor<8xf32>
  return
}
// CHECK-LABEL: @second
// CHECK-NEXT: baton.recv from prev : tensor<8xf32>
// CHECK-NEXT: baton.recv from prev : tensor<2xf32>
func.func @second() attributes {baton.stage = 1} {
  %table = baton.recv from prev : tensor<8xf32>
  %x = baton.recv from prev : tensor<8xf32>
  return
}

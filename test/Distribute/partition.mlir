// Cuts the entry into one function per stage at its marks.
// RUN: baton-opt %s --split-input-file --baton-partition | FileCheck %s \
// RUN:   --implicit-check-not=baton.cut --implicit-check-not=baton.send --implicit-check-not=baton.recv

// CHECK: baton.mesh = #baton.mesh<stages = 2, width = 1>
// CHECK-LABEL: @simple_stage0(%arg0: tensor<4xf32> {baton.input = 0 : i64}) attributes {baton.stage = 0 : i64}
// CHECK: %[[A:.*]] = linalg.generic
// CHECK: math.exp
// CHECK: baton.send %[[A]] to next : tensor<4xf32>
// CHECK-LABEL: @simple_stage1() -> (tensor<4xf32> {baton.output = 0 : i64}) attributes {baton.stage = 1 : i64}
// CHECK: %[[TICKET:.*]] = baton.recv from prev : tensor<4xf32>
// CHECK: %[[B:.*]] = baton.wait %[[TICKET]]
// CHECK: linalg.generic {{.*}} ins(%[[B]] :
// CHECK: math.tanh
func.func @simple(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = math.exp %x : tensor<4xf32>
  %b = baton.cut %a : tensor<4xf32>
  %y = math.tanh %b : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// A value that skips a stage is passed along, before that stage computes.
// CHECK-LABEL: @skip_stage0
// CHECK: baton.send
// CHECK-LABEL: @skip_stage1
// CHECK: baton.recv
// CHECK: %[[A:.*]] = baton.wait
// CHECK-NEXT: baton.send %[[A]]
// CHECK: %[[B:.*]] = linalg.tanh
// CHECK-NEXT: baton.send %[[B]]
// CHECK-LABEL: @skip_stage2
// CHECK: %[[FIRST:.*]] = baton.recv
// CHECK: %[[SECOND:.*]] = baton.recv
// CHECK-DAG: %[[A:.*]] = baton.wait %[[FIRST]]
// CHECK-DAG: %[[B:.*]] = baton.wait %[[SECOND]]
// CHECK: linalg.sub ins(%[[B]], %[[A]] :
!t = tensor<4xf32>
func.func @skip(%x: !t) -> !t {
  %a = linalg.exp ins(%x : !t) outs(%x : !t) -> !t
  %cut0 = baton.cut %a : !t
  %b = linalg.tanh ins(%cut0 : !t) outs(%x : !t) -> !t
  %cut1 = baton.cut %b : !t
  %y = linalg.sub ins(%cut1, %a : !t, !t) outs(%x : !t) -> !t
  return %y : !t
}

// -----

// Inputs, tied weights and work on weights are not sent. A result leaves from
// the stage that makes it.
// CHECK-LABEL: @shared_stage0(%arg0: {{.*}}baton.input = 0{{.*}}, %arg1: {{[^,]*}}"tied"}) -> ({{.*}}baton.output = 1
// CHECK: linalg.exp ins(%arg1 :
// CHECK: baton.send
// CHECK-LABEL: @shared_stage1(%arg0: {{.*}}baton.input = 0{{.*}}, %arg1: {{.*}}"tied"}, %arg2: {{.*}}"late"}) -> ({{.*}}baton.output = 0
// CHECK: baton.recv
// CHECK: linalg.exp ins(%arg1 :
!t = tensor<4xf32>
func.func @shared(%x: !t, %tied: !t {baton.param = "tied"}, %late: !t {baton.param = "late"}) -> (!t, !t) {
  %w = linalg.exp ins(%tied : !t) outs(%x : !t) -> !t
  %a = arith.mulf %x, %w : !t
  %cut = baton.cut %a : !t
  %b = math.fma %cut, %w, %x : !t
  %y = arith.addf %b, %late : !t
  return %y, %a : !t, !t
}

// -----

// A receive knows its sizes without the input, and a scalar travels as a tensor.
// CHECK-LABEL: @dynamic_stage0
// CHECK: baton.send %{{.*}} : tensor<?xf32>
// CHECK: baton.send %{{.*}} : tensor<f32>
// CHECK-LABEL: @dynamic_stage1()
// CHECK: %[[ROWS:.*]] = baton.internal.input_size 0 dim 0
// CHECK: baton.recv from prev sizes(%[[ROWS]]) : tensor<?xf32>
// CHECK: baton.recv from prev : tensor<f32>
// CHECK: tensor.extract %{{.*}}[]
func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %a = math.exp %x : tensor<?xf32>
  %first = tensor.extract %x[%zero] : tensor<?xf32>
  %cut = baton.cut %a : tensor<?xf32>
  %y = tensor.insert %first into %cut[%one] : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// With one stage, it does not matter where a cut stands.
// CHECK-LABEL: @one_stage_stage0
// CHECK: scf.if
module attributes {baton.mesh = {stages = 1, width = 1}} {
  func.func @one_stage(%x: tensor<4xf32>, %wanted: i1) -> tensor<4xf32> {
    %y = scf.if %wanted -> tensor<4xf32> {
      %cut = baton.cut %x : tensor<4xf32>
      %a = math.exp %cut : tensor<4xf32>
      scf.yield %a : tensor<4xf32>
    } else {
      scf.yield %x : tensor<4xf32>
    }
    return %y : tensor<4xf32>
  }
}

// -----

// CHECK: baton.mesh = #baton.mesh<stages = 2, width = 1>
// CHECK: @by_hand()
// CHECK: @also_by_hand()
func.func @by_hand() attributes {baton.stage = 0} { return }
func.func @also_by_hand() attributes {baton.stage = 1} { return }

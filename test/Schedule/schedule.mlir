// Puts transfers in one global order, and posts receives early.
// RUN: baton-opt %s --split-input-file --baton-schedule --baton-verify-schedule \
// RUN:   | FileCheck %s --implicit-check-not='prefetch :'
// RUN: baton-opt %s --split-input-file --baton-split-batch=microbatches=2 --baton-schedule \
// RUN:   --baton-verify-schedule | FileCheck %s --check-prefix=SPLIT --implicit-check-not='prefetch :'

// A receive moves above compute, with its sizes, and its wait stays.
// CHECK-LABEL: @late
// CHECK-NEXT: %[[ROWS:.*]] = baton.internal.input_size 0 dim 0
// CHECK-NEXT: baton.recv from prev sizes(%[[ROWS]])
// CHECK: linalg.exp
// CHECK: baton.wait
// SPLIT-LABEL: @late
// SPLIT: baton.recv from prev sizes(%{{.*}}) prefetch
func.func @source(%x: tensor<?xf32>) attributes {baton.stage = 0} {
  %sent = baton.send %x to next : tensor<?xf32>
  return
}
func.func @late(%w: tensor<3xf32>) -> (tensor<3xf32>, tensor<?xf32>) attributes {baton.stage = 1} {
  %a = linalg.exp ins(%w : tensor<3xf32>) outs(%w : tensor<3xf32>) -> tensor<3xf32>
  %ticket = baton.recv from prev : tensor<?xf32>
  %x = baton.wait %ticket : !baton.ticket<tensor<?xf32>>
  return %a, %x : tensor<3xf32>, tensor<?xf32>
}

// -----

// As written, both would send first, which hangs if transfers are serialised.
// CHECK-LABEL: @left
// CHECK-NEXT: baton.send
// CHECK-NEXT: baton.recv
// CHECK-LABEL: @right
// CHECK-NEXT: baton.recv
// CHECK-NEXT: baton.send
func.func @left(%x: tensor<4xf32>) attributes {baton.stage = 0} {
  %sent = baton.send %x to next : tensor<4xf32>
  %ticket = baton.recv from next : tensor<4xf32>
  return
}
func.func @right(%y: tensor<4xf32>) attributes {baton.stage = 1} {
  %sent = baton.send %y to prev : tensor<4xf32>
  %ticket = baton.recv from prev : tensor<4xf32>
  return
}

// -----

// The reply's receive waits for the request. A stage that answers its source
// cannot run a micro-batch ahead of it.
// CHECK-LABEL: @asks
// CHECK-NEXT: baton.send
// CHECK-NEXT: baton.recv
func.func @asks(%x: tensor<4xf32>) attributes {baton.stage = 0} {
  %reply = baton.recv from next : tensor<4xf32>
  %sent = baton.send %x to next : tensor<4xf32>
  return
}
func.func @answers() attributes {baton.stage = 1} {
  %ticket = baton.recv from prev : tensor<4xf32>
  %x = baton.wait %ticket : !baton.ticket<tensor<4xf32>>
  %sent = baton.send %x to prev : tensor<4xf32>
  return
}

// -----

// Transfers under control flow stay where they are.
// CHECK-LABEL: @in_a_loop
// CHECK: scf.for
// CHECK-NEXT: baton.recv
// SPLIT-LABEL: @in_a_loop
func.func @twice(%x: tensor<4xf32>) attributes {baton.stage = 0} {
  %a = baton.send %x to next : tensor<4xf32>
  %b = baton.send %x to next : tensor<4xf32>
  return
}
func.func @in_a_loop() attributes {baton.stage = 1} {
  affine.for %i = 0 to 2 {
    %ticket = baton.recv from prev : tensor<4xf32>
  }
  return
}

// -----

// A model is imported and partitioned first. A stage in the middle of a chain
// can run ahead too.
// CHECK-LABEL: @model_stage2
// SPLIT-LABEL: @model_stage1
// SPLIT-NEXT: baton.recv from prev prefetch
// SPLIT-LABEL: @model_stage2
// SPLIT-NEXT: baton.recv from prev prefetch
func.func @model(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = math.exp %x : tensor<4xf32>
  %cut0 = baton.cut %a : tensor<4xf32>
  %b = math.tanh %cut0 : tensor<4xf32>
  %cut1 = baton.cut %b : tensor<4xf32>
  %y = math.erf %cut1 : tensor<4xf32>
  return %y : tensor<4xf32>
}

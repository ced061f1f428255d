// DEFINE: %{opt} = baton-opt %s --split-input-file --allow-unregistered-dialect
// RUN: %{opt} --baton-outline-segments --baton-verify-schedule | FileCheck %s
// RUN: %{opt} --baton-outline-segments='only-foreign return-temporaries' \
// RUN:   | FileCheck %s --check-prefix=FOREIGN

// A stage keeps Baton's ops. Constants and sizes are made again inside.
// CHECK-LABEL: func @mixed_stage0
// CHECK-NEXT:  %[[Y:.*]] = call @stage0_segment0(%arg0) : (tensor<?xf32>) -> tensor<?xf32>
// CHECK-NEXT:  baton.send %[[Y]]
// CHECK-LABEL: func @mixed_stage1
// CHECK:       %[[X:.*]] = baton.wait
// CHECK-NEXT:  call @stage1_segment0(%[[X]])
// CHECK:       func private @stage0_segment0(%arg0: tensor<?xf32>) -> (tensor<?xf32> {baton.sizes = array<i64: 0, 0>}) attributes {baton.segment}
// CHECK-DAG:   arith.constant 2.0
// CHECK-DAG:   tensor.dim %arg0
// CHECK:       "acme.scale"
// CHECK:       "acme.abs"
// CHECK:       math.exp

// FOREIGN-LABEL: func @mixed_stage0
// FOREIGN:       %[[BOTH:.*]]:2 = call @stage0_segment0(%arg0, %{{.*}}) : (tensor<?xf32>, f32)
// FOREIGN:       linalg.generic {{.*}} ins(%[[BOTH]]#1
// FOREIGN:       func private @stage0_segment0
// FOREIGN-NEXT:  %[[A:.*]] = "acme.scale"
// FOREIGN-NEXT:  %[[B:.*]] = "acme.abs"
// FOREIGN-NEXT:  return %[[A]], %[[B]]
!t = tensor<?xf32>
func.func @mixed(%x: !t) -> !t {
  %two = arith.constant 2.0 : f32
  %a = "acme.scale"(%x, %two) {baton.axes = "b,->b"} : (!t, f32) -> !t
  %b = "acme.abs"(%a) {baton.axes = "b->b"} : (!t) -> !t
  %c = math.exp %b : !t
  %cut = baton.cut %c : !t
  %d = "acme.abs"(%cut) {baton.axes = "b->b"} : (!t) -> !t
  return %d : !t
}

// -----

// A loop stays in the stage if it has a transfer, and otherwise moves whole.
// CHECK-LABEL: func @loops_stage0
// CHECK:       scf.for
// CHECK-NEXT:  call @stage0_segment0
// CHECK-NEXT:  baton.all_reduce
// CHECK:       call @stage0_segment1
// CHECK:       func private @stage0_segment1
// CHECK:       scf.for

// FOREIGN-LABEL: func @loops_stage0
// FOREIGN:       scf.for
// FOREIGN-NEXT:  call @stage0_segment0
// FOREIGN:       scf.for
// FOREIGN-NEXT:  call @stage0_segment1
!t = tensor<4xf32>
module attributes {baton.mesh = {stages = 1, width = 2}} {
  func.func @loops(%x: !t {baton.shard = 0}) -> !t {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %x) -> !t {
      %a = "acme.abs"(%h) : (!t) -> !t
      %ticket = baton.all_reduce sum %a : !t
      %sum = baton.wait %ticket : !baton.ticket<!t>
      scf.yield %sum : !t
    }
    %z = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %y) -> !t {
      %a = "acme.abs"(%h) : (!t) -> !t
      scf.yield %a : !t
    }
    return %z : !t
  }
}

// -----

// A size that no argument has is passed.
// CHECK-LABEL: func @grows_stage0
// CHECK:       %[[SIZE:.*]] = arith.muli
// CHECK:       call @stage0_segment0(%arg0, %[[SIZE]])
// CHECK:       func private @stage0_segment0({{.*}}: index) -> (tensor<?xf32> {baton.sizes = array<i64: 1, -1>})
!t = tensor<?xf32>
func.func @grows(%x: !t) -> !t {
  %y = tensor.concat dim(0) %x, %x : (!t, !t) -> !t
  return %y : !t
}

// Generic passes never remove, merge or reorder transfers and cuts.
// RUN: baton-opt %s --canonicalize | FileCheck %s
// RUN: baton-opt %s --cse | FileCheck %s
// RUN: baton-opt %s --loop-invariant-code-motion | FileCheck %s
// RUN: baton-opt %s --control-flow-sink --remove-dead-values --sccp | FileCheck %s

// CHECK-LABEL: @unused
// CHECK-NEXT: %[[TICKET:.*]] = baton.recv from prev
// CHECK-NEXT: baton.send %arg0 to next
// CHECK-NEXT: baton.recv from next
// CHECK-NEXT: baton.wait %[[TICKET]]
// CHECK-NEXT: baton.cut %arg0
func.func @unused(%x: tensor<2xf32>) {
  %a = baton.recv from prev : tensor<2xf32>
  %sent = baton.send %x to next : tensor<2xf32>
  %b = baton.recv from next : tensor<2xf32>
  %y = baton.wait %a : !baton.ticket<tensor<2xf32>>
  %z = baton.cut %x : tensor<2xf32>
  return
}

// CHECK-LABEL: @identical
// CHECK-NEXT: %[[FIRST:.*]] = baton.recv from prev
// CHECK-NEXT: %[[SECOND:.*]] = baton.recv from prev
// CHECK-NEXT: baton.send %arg0 to next
// CHECK-NEXT: baton.send %arg0 to next
// CHECK-NEXT: baton.wait %[[SECOND]]
// CHECK-NEXT: baton.wait %[[FIRST]]
func.func @identical(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %a = baton.recv from prev : tensor<2xf32>
  %b = baton.recv from prev : tensor<2xf32>
  %c = baton.send %x to next : tensor<2xf32>
  %d = baton.send %x to next : tensor<2xf32>
  %second = baton.wait %b : !baton.ticket<tensor<2xf32>>
  %first = baton.wait %a : !baton.ticket<tensor<2xf32>>
  return %first, %second : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @loop_invariant
// CHECK-NEXT: scf.for
// CHECK-NEXT: baton.send %arg0 to next
// CHECK-NEXT: baton.recv from prev
// CHECK-NEXT: baton.wait %arg1
// CHECK-NEXT: }
func.func @loop_invariant(%x: tensor<2xf32>, %earlier: !baton.ticket<>,
                          %begin: index, %end: index, %step: index) {
  scf.for %i = %begin to %end step %step {
    %sent = baton.send %x to next : tensor<2xf32>
    %ticket = baton.recv from prev : tensor<2xf32>
    baton.wait %earlier : !baton.ticket<>
  }
  return
}

// CHECK-LABEL: @used_in_one_branch
// CHECK-NEXT: baton.recv from prev
// CHECK-NEXT: scf.if
// CHECK-NEXT: baton.wait
func.func @used_in_one_branch(%wanted: i1) {
  %ticket = baton.recv from prev : tensor<2xf32>
  scf.if %wanted {
    %x = baton.wait %ticket : !baton.ticket<tensor<2xf32>>
  }
  return
}

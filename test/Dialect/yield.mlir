// Generic passes keep yields, in number and in order.
// RUN: baton-opt %s | baton-opt --inline --canonicalize --cse --loop-invariant-code-motion \
// RUN:   --canonicalize | FileCheck %s --implicit-check-not=baton.yield

func.func private @called(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = baton.yield(%x) {schedule = "called"} : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @main
// CHECK-NEXT: arith.constant
// CHECK-NEXT: arith.constant
// CHECK-NEXT: baton.yield()
// CHECK-NEXT: baton.yield()
// CHECK-NEXT: baton.yield(%arg0) : tensor<4xf32>
// CHECK-NEXT: baton.yield(%arg0) : tensor<4xf32>
// CHECK-NEXT: scf.for
// CHECK-NEXT: baton.yield(%arg0, %arg1) {schedule = "loop"} : tensor<4xf32>, index
// CHECK-NEXT: baton.yield(%arg0) {schedule = "called"}
func.func @main(%x: tensor<4xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  baton.yield()
  baton.yield()
  %a = baton.yield(%x) : tensor<4xf32>
  %b = baton.yield(%x) : tensor<4xf32>
  scf.for %i = %c0 to %n step %c1 {
    %c:2 = baton.yield(%x, %n) {schedule = "loop"} : tensor<4xf32>, index
    %d = func.call @called(%x) : (tensor<4xf32>) -> tensor<4xf32>
  }
  return
}

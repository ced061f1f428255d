// Takes a model to planned buffers, and leaves its own output alone.
// RUN: baton-opt %s --split-input-file --baton-bufferize -o %t.mlir
// RUN: baton-opt %t.mlir --split-input-file --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not="func.func private"
// RUN: baton-opt %t.mlir --split-input-file --baton-bufferize --baton-verify-schedule | diff - %t.mlir

// Nothing is allocated or copied on the way through.
// CHECK-LABEL: @model_stage0
// CHECK-NEXT: %[[MESSAGE:.*]] = baton.internal.message_buffer
// CHECK-NEXT: linalg.exp ins(%arg0 : {{.*}}) outs(%[[MESSAGE]] :
// CHECK-NEXT: baton.internal.send_buffer %[[MESSAGE]] to next
// CHECK-LABEL: @model_stage1
// CHECK: %[[RECEIVED:.*]] = baton.internal.wait_buffer
// CHECK-NEXT: %[[RESULT:.*]] = baton.internal.result_buffer 0
// CHECK-NEXT: linalg.tanh ins(%[[RECEIVED]] : {{.*}}) outs(%[[RESULT]] :
// CHECK-NEXT: return
!t = tensor<8xf32>
func.func @model(%x: !t) -> !t {
  %a = linalg.exp ins(%x : !t) outs(%x : !t) -> !t
  %cut = baton.cut %a : !t
  %y = linalg.tanh ins(%cut : !t) outs(%x : !t) -> !t
  return %y : !t
}

// -----

// A buffer that goes on to the next iteration comes from the pool, and returns.
// CHECK-LABEL: @growing_stage0
// CHECK: scf.for
// CHECK: memref.alloc
// CHECK: memref.dealloc
// CHECK: scf.yield
// CHECK: baton.internal.result_buffer
// CHECK: memref.dealloc
func.func @growing(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %y = scf.for %i = %zero to %n step %one iter_args(%value = %x) -> tensor<?xf32> {
    %next = tensor.concat dim(0) %value, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %next : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}

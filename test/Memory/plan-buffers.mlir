// Places buffers in one arena, or where they would only be copied to.
// RUN: baton-opt %s --baton-plan-buffers --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=memref.alloc --implicit-check-not=memref.copy \
// RUN:     --implicit-check-not=baton.internal.release

!m = memref<25xf32>

// Three buffers of 100 bytes take two slots of 128.
// CHECK-LABEL: @reuse
// CHECK: %[[ARENA:.*]] = baton.internal.arena(%c256)
// CHECK: memref.view %[[ARENA]][%c0]
// CHECK: memref.view %[[ARENA]][%c128]
// CHECK: memref.view %[[ARENA]][%c0]
func.func @reuse(%x: !m) attributes {baton.results = []} {
  %a = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  %b = memref.alloc() : !m
  linalg.exp ins(%a : !m) outs(%b : !m)
  %c = memref.alloc() : !m
  linalg.exp ins(%b : !m) outs(%c : !m)
  return
}

// A view keeps its buffer alive, and so does the next iteration of a loop.
// CHECK-LABEL: @alive
// CHECK: %[[ARENA:.*]] = baton.internal.arena(%c256)
// CHECK: memref.view %[[ARENA]][%c0]
// CHECK: memref.view %[[ARENA]][%c128]
func.func @alive(%x: !m, %begin: index, %end: index, %step: index) attributes {baton.results = []} {
  %a = memref.alloc() : !m
  %square = memref.expand_shape %a [[0, 1]] output_shape [5, 5] : !m into memref<5x5xf32>
  scf.for %i = %begin to %end step %step {
    linalg.exp ins(%square : memref<5x5xf32>) outs(%square : memref<5x5xf32>)
    %b = memref.alloc() : !m
    linalg.exp ins(%x : !m) outs(%b : !m)
  }
  return
}

// Only a size that is known at the start has a place in the arena.
// CHECK-LABEL: @dynamic
// CHECK: %[[ROWS:.*]] = baton.internal.input_size
// CHECK: %[[ARENA:.*]] = baton.internal.arena
// CHECK: memref.view %[[ARENA]][%c0][%[[ROWS]]]
// CHECK: %[[COUNT:.*]] = memref.load
// CHECK: memref.alloc(%[[COUNT]])
func.func @dynamic(%data: memref<index>) attributes {baton.results = []} {
  %rows = baton.internal.input_size 0 dim 0
  %a = memref.alloc(%rows) : memref<?xf32>
  linalg.exp ins(%a : memref<?xf32>) outs(%a : memref<?xf32>)
  %count = memref.load %data[] : memref<index>
  %b = memref.alloc(%count) : memref<?xf32>
  linalg.exp ins(%b : memref<?xf32>) outs(%b : memref<?xf32>)
  return
}

// CHECK-LABEL: @computed_in_place
// CHECK-NEXT: %[[RESULT:.*]] = baton.internal.result_buffer
// CHECK-NEXT: linalg.exp {{.*}} outs(%[[RESULT]] :
func.func @computed_in_place(%x: !m) attributes {baton.results = []} {
  %a = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  %result = baton.internal.result_buffer 0() : !m
  memref.copy %a, %result : !m to !m
  return
}

// CHECK-LABEL: @written_while_in_flight
// CHECK: %[[SCRATCH:.*]] = memref.view
// CHECK: %[[MESSAGE:.*]] = baton.internal.message_buffer
// CHECK-NEXT: memref.copy %[[SCRATCH]], %[[MESSAGE]]
// CHECK: linalg.exp {{.*}} outs(%[[SCRATCH]] :
func.func @written_while_in_flight(%x: !m) attributes {baton.results = []} {
  %a = memref.alloc() : !m
  linalg.exp ins(%x : !m) outs(%a : !m)
  %message = baton.internal.message_buffer() : !m
  memref.copy %a, %message : !m to !m
  %sent = baton.internal.send_buffer %message to next : !m
  linalg.exp ins(%a : !m) outs(%a : !m)
  return
}

// CHECK-LABEL: @transfers_in_a_loop
// CHECK: %[[TICKET:.*]] = baton.recv
// CHECK: linalg.exp
// CHECK-NEXT: baton.internal.release %[[TICKET]]
// CHECK-NEXT: %[[SENT:.*]] = baton.internal.send_buffer
// CHECK-NEXT: baton.internal.release %[[SENT]]
func.func @transfers_in_a_loop(%begin: index, %end: index, %step: index) attributes {baton.results = []} {
  scf.for %i = %begin to %end step %step {
    %ticket = baton.recv from prev : tensor<25xf32>
    %x = baton.internal.wait_buffer %ticket : !baton.ticket<tensor<25xf32>> -> !m
    %message = baton.internal.message_buffer() : !m
    linalg.exp ins(%x : !m) outs(%message : !m)
    %sent = baton.internal.send_buffer %message to next : !m
  }
  return
}

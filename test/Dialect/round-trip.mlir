// Every op prints as it is written, also after the generic form and bytecode.
// RUN: baton-opt %s | baton-opt | FileCheck %s
// RUN: baton-opt %s --mlir-print-op-generic | baton-opt | FileCheck %s
// RUN: baton-opt %s --emit-bytecode | baton-opt | FileCheck %s

// CHECK: module attributes {baton.mesh = {stages = 4 : i64, width = 1 : i64}}
module attributes {baton.mesh = {stages = 4, width = 1}} {

// CHECK-LABEL: @cut(%arg0: tensor<?x2xf32> {baton.param = "w"})
// CHECK-SAME: attributes {baton.rowwise}
// CHECK-NEXT: baton.cut %arg0 : tensor<?x2xf32>
func.func @cut(%x: tensor<?x2xf32> {baton.param = "w"}) attributes {baton.rowwise} {
  %y = baton.cut %x : tensor<?x2xf32>
  return
}

// CHECK-LABEL: @send
// CHECK-SAME: attributes {baton.stage = 0 : i64}
// CHECK-NEXT: %[[SENT:.*]] = baton.send %arg0 to next : tensor<2xf32>
// CHECK-NEXT: baton.send %arg0 to prev {note} : tensor<2xf32>
// CHECK-NEXT: baton.send %arg0 to stage 3 : tensor<2xf32>
// CHECK-NEXT: {{^ *}}baton.wait %[[SENT]] : !baton.ticket<>
func.func @send(%x: tensor<2xf32>) attributes {baton.stage = 0} {
  %a = baton.send %x to next : tensor<2xf32>
  %b = baton.send %x to prev {note} : tensor<2xf32>
  %c = baton.send %x to stage 3 : tensor<2xf32>
  baton.wait %a : !baton.ticket<>
  return
}

// CHECK-LABEL: @recv(%arg0: index) -> !baton.ticket<tensor<i1>>
// CHECK-NEXT: %[[TICKET:.*]] = baton.recv from prev : tensor<?xf32>
// CHECK-NEXT: baton.recv from next : tensor<i1>
// CHECK-NEXT: baton.recv from stage 0 sizes(%arg0) prefetch : tensor<?xf32>
// CHECK-NEXT: = baton.wait %[[TICKET]] : !baton.ticket<tensor<?xf32>>
func.func @recv(%n: index) -> !baton.ticket<tensor<i1>> {
  %a = baton.recv from prev : tensor<?xf32>
  %b = baton.recv from next : tensor<i1>
  %c = baton.recv from stage 0 sizes(%n) prefetch : tensor<?xf32>
  %x = baton.wait %a : !baton.ticket<tensor<?xf32>>
  return %b : !baton.ticket<tensor<i1>>
}

// CHECK-LABEL: @gemm
// CHECK-NEXT: = baton.internal.gemm %arg0, %arg1 into %arg0 : tensor<1x2x2xf32>, tensor<1x1x2x8xf16>, tensor<1x2x2xf32> -> tensor<1x2x2xf32>
// CHECK-NEXT: baton.internal.gemm %arg2, %arg2 into %arg2 : memref<1x2x2xf32>, memref<1x2x2xf32>, memref<1x2x2xf32>{{$}}
func.func @gemm(%x: tensor<1x2x2xf32>, %packed: tensor<1x1x2x8xf16>, %m: memref<1x2x2xf32>) {
  %y = baton.internal.gemm %x, %packed into %x
      : tensor<1x2x2xf32>, tensor<1x1x2x8xf16>, tensor<1x2x2xf32> -> tensor<1x2x2xf32>
  baton.internal.gemm %m, %m into %m : memref<1x2x2xf32>, memref<1x2x2xf32>, memref<1x2x2xf32>
  return
}

func.func private @kernel(index, index, memref<?xi8>) attributes {baton.kernel}

// CHECK-LABEL: @buffers
// CHECK-NEXT: %[[N:.*]] = baton.internal.input_size 1 dim 2
// CHECK-NEXT: %{{.*}}, %[[ROWS:.*]] = baton.internal.microbatch
// CHECK-NEXT: %[[ARENA:.*]] = baton.internal.arena(%[[N]]) : memref<?xi8>
// CHECK-NEXT: baton.internal.result_buffer 3(%[[ROWS]]) : memref<?xf32>
// CHECK-NEXT: %[[MESSAGE:.*]] = baton.internal.message_buffer() : memref<2xf32>
// CHECK-NEXT: baton.internal.send_buffer %[[MESSAGE]] to stage 1 : memref<2xf32>
// CHECK-NEXT: baton.internal.wait_buffer %arg0 : !baton.ticket<tensor<2xf32>> -> memref<2xf32>
// CHECK-NEXT: baton.internal.release %arg0 : !baton.ticket<tensor<2xf32>>
// CHECK-NEXT: baton.internal.launch @kernel tasks %[[ROWS]] work %[[N]](%[[ARENA]] : memref<?xi8>)
func.func @buffers(%ticket: !baton.ticket<tensor<2xf32>>) {
  %n = baton.internal.input_size 1 dim 2
  %offset, %rows = baton.internal.microbatch
  %arena = baton.internal.arena(%n) : memref<?xi8>
  %result = baton.internal.result_buffer 3(%rows) : memref<?xf32>
  %message = baton.internal.message_buffer() : memref<2xf32>
  %sent = baton.internal.send_buffer %message to stage 1 : memref<2xf32>
  %received = baton.internal.wait_buffer %ticket : !baton.ticket<tensor<2xf32>> -> memref<2xf32>
  baton.internal.release %ticket : !baton.ticket<tensor<2xf32>>
  baton.internal.launch @kernel tasks %rows work %n(%arena : memref<?xi8>)
  return
}

}

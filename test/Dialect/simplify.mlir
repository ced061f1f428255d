// What generic passes may do to the dialect's ops.
// RUN: baton-opt %s --inline --canonicalize --cse | FileCheck %s

// CHECK-LABEL: @size_of_received
// CHECK: baton.wait
// CHECK-NEXT: return %arg1
func.func @size_of_received(%rows: index, %columns: index) -> index {
  %two = arith.constant 2 : index
  %ticket = baton.recv from prev sizes(%rows, %columns) : tensor<?x4x?xf32>
  %x = baton.wait %ticket : !baton.ticket<tensor<?x4x?xf32>>
  %size = tensor.dim %x, %two : tensor<?x4x?xf32>
  return %size : index
}

// CHECK-LABEL: @size_not_known_yet
// CHECK: tensor.dim
func.func @size_not_known_yet() -> index {
  %zero = arith.constant 0 : index
  %ticket = baton.recv from prev : tensor<?xf32>
  %x = baton.wait %ticket : !baton.ticket<tensor<?xf32>>
  %size = tensor.dim %x, %zero : tensor<?xf32>
  return %size : index
}

// CHECK-LABEL: @pure_ops
// CHECK-NEXT: %[[SIZE:.*]] = baton.internal.input_size 0 dim 1
// CHECK-NEXT: baton.internal.gemm %arg1, %arg1 into %arg1
// CHECK-NEXT: return %[[SIZE]], %[[SIZE]]
func.func @pure_ops(%x: tensor<1x2x2xf32>, %m: memref<1x2x2xf32>) -> (index, index) {
  %a = baton.internal.input_size 0 dim 1
  %b = baton.internal.input_size 0 dim 1
  %offset, %rows = baton.internal.microbatch
  %unused = baton.internal.gemm %x, %x into %x
      : tensor<1x2x2xf32>, tensor<1x2x2xf32>, tensor<1x2x2xf32> -> tensor<1x2x2xf32>
  baton.internal.gemm %m, %m into %m : memref<1x2x2xf32>, memref<1x2x2xf32>, memref<1x2x2xf32>
  return %a, %b : index, index
}

func.func private @post(%x: tensor<2xf32>) -> !baton.ticket<> {
  %sent = baton.send %x to next : tensor<2xf32>
  return %sent : !baton.ticket<>
}

// CHECK-LABEL: @inlined
// CHECK-NEXT: %[[SENT:.*]] = baton.send %arg0 to next
// CHECK-NEXT: baton.wait %[[SENT]]
func.func @inlined(%x: tensor<2xf32>) {
  %sent = call @post(%x) : (tensor<2xf32>) -> !baton.ticket<>
  baton.wait %sent : !baton.ticket<>
  return
}

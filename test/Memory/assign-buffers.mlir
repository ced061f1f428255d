// Gives the tensors at a stage's edges the runtime's buffers.
// RUN: baton-opt %s --baton-assign-buffers | FileCheck %s

!t = tensor<8xf32>
ml_program.global private @weight0(dense<1.0> : !t) : !t

// CHECK-LABEL: @edges(%arg0: memref<8xf32> {baton.inline = "weight0"})
// CHECK-SAME: baton.results = [#baton.result<tensor = tensor<8xf32>, output = 0>]
// CHECK: %[[RESULT:.*]] = baton.internal.result_buffer 0() : memref<8xf32>
// CHECK-NEXT: memref.copy %arg0, %[[RESULT]]
// CHECK-NEXT: return{{$}}
func.func @edges() -> (!t {baton.output = 0}) attributes {baton.stage = 0} {
  %w = ml_program.global_load_const @weight0 : !t
  return %w : !t
}

// CHECK-LABEL: @read_only
// CHECK: %[[RECEIVED:.*]] = baton.internal.wait_buffer
// CHECK: %[[FIRST:.*]] = memref.alloc
// CHECK-NEXT: memref.copy %arg0, %[[FIRST]]
// CHECK-NEXT: memref.store %{{.*}}, %[[FIRST]]
// CHECK: %[[SECOND:.*]] = memref.alloc
// CHECK-NEXT: memref.copy %[[RECEIVED]], %[[SECOND]]
// CHECK-NEXT: memref.store %{{.*}}, %[[SECOND]]
func.func @read_only(%x: !t) -> (!t, !t) attributes {baton.stage = 1} {
  %zero = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  %ticket = baton.recv from prev : !t
  %received = baton.wait %ticket : !baton.ticket<!t>
  %a = tensor.insert %one into %x[%zero] : !t
  %b = tensor.insert %one into %received[%zero] : !t
  return %a, %b : !t, !t
}

// The kernel loads whole vectors from the rows of rhs.
// CHECK-LABEL: @strided_rhs
// CHECK: %[[VIEW:.*]] = memref.subview %arg0
// CHECK: memref.copy %[[VIEW]], %[[DENSE:.*]] : memref
// CHECK-NEXT: baton.internal.gemm %arg0, %[[DENSE]] into
func.func @strided_rhs(%x: tensor<1x4x4xf32>) -> tensor<1x4x2xf32> attributes {baton.stage = 2} {
  %even = tensor.extract_slice %x[0, 0, 0] [1, 4, 2] [1, 1, 2] : tensor<1x4x4xf32> to tensor<1x4x2xf32>
  %out = tensor.empty() : tensor<1x4x2xf32>
  %y = baton.internal.gemm %x, %even into %out
      : tensor<1x4x4xf32>, tensor<1x4x2xf32>, tensor<1x4x2xf32> -> tensor<1x4x2xf32>
  return %y : tensor<1x4x2xf32>
}

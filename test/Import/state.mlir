// A global whose old value is read becomes one load and one store, which stand close together.
// RUN: baton-opt %s --baton-extract-weights --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: ml_program.global private mutable @count(dense<0> : tensor<i32>) : tensor<i32>
// CHECK: %[[SQUARE:.*]] = arith.muli %arg0, %arg0
// CHECK-NEXT: %[[TENSOR:.*]] = ml_program.global_load @count
// CHECK-NEXT: %[[OLD:.*]] = tensor.extract %[[TENSOR]][]
// CHECK-NEXT: %[[FIRST:.*]] = arith.addi %[[OLD]], %[[SQUARE]]
// CHECK-NEXT: %[[SECOND:.*]] = arith.addi %[[FIRST]], %[[FIRST]]
// CHECK: %[[NEW:.*]] = tensor.from_elements %[[SECOND]]
// CHECK-NEXT: ml_program.global_store @count = %[[NEW]]
ml_program.global private mutable @count : i32
func.func @main(%x: i32) -> i32 {
  %square = arith.muli %x, %x : i32
  %old = ml_program.global_load @count : i32
  %first = arith.addi %old, %square : i32
  ml_program.global_store @count = %first : i32
  %again = ml_program.global_load @count : i32
  %second = arith.addi %again, %again : i32
  ml_program.global_store @count = %second : i32
  return %square : i32
}

// -----

// CHECK-NOT: ml_program
// CHECK: @only_written
// CHECK-NEXT: return %arg0
ml_program.global private mutable @scratch : tensor<?xf32>
func.func @only_written(%x: tensor<?xf32>) -> tensor<?xf32> {
  ml_program.global_store @scratch = %x : tensor<?xf32>
  %y = ml_program.global_load @scratch : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// expected-error @below {{state must have a static shape, and hold floats or integers of 1, 8, 16, 32 or 64 bits, but @last is a 'tensor<?xf32>'}}
ml_program.global private mutable @last : tensor<?xf32>
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = ml_program.global_load @last : tensor<?xf32>
  ml_program.global_store @last = %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// expected-error @below {{@last needs an initial value of its type}}
ml_program.global private mutable @last(dense<0> : tensor<2xi32>) : tensor<2xf32>
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = ml_program.global_load @last : tensor<2xf32>
  ml_program.global_store @last = %x : tensor<2xf32>
  return %y : tensor<2xf32>
}

// The members of a chain reach shared state in their order, and one stage holds each global.
// RUN: split-file %s %t
// RUN: baton-opt %t/passing.mlir --baton-split-batch=microbatches=2 --baton-schedule --baton-verify-schedule > %t/ordered.mlir
// RUN: FileCheck %s < %t/ordered.mlir
// RUN: grep -v regroup %t/ordered.mlir | not baton-opt --baton-verify-schedule 2>&1 | FileCheck %s --check-prefix=UNORDERED
// RUN: baton-opt %t/apart.mlir --baton-verify-schedule --verify-diagnostics

// CHECK: scf.for
// CHECK: baton.internal.regroup
// CHECK-NEXT: return
// UNORDERED: error: the members of a chain share state here, but may not arrive in their order; use --chain 1, or --chain-streams shared

//--- passing.mlir
ml_program.global private mutable @s : tensor<f32>
func.func @main(%x: tensor<4xf32>, %turns: index) -> (tensor<4xf32>, tensor<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %old = ml_program.global_load @s : tensor<f32>
  %new = math.exp %old : tensor<f32>
  ml_program.global_store @s = %new : tensor<f32>
  %y = scf.for %i = %c0 to %turns step %c1 iter_args(%h = %x) -> tensor<4xf32> {
    %turned = baton.yield(%h) : tensor<4xf32>
    %next = math.exp %turned : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %y, %old : tensor<4xf32>, tensor<f32>
}

//--- apart.mlir
ml_program.global private mutable @s : tensor<f32>
func.func @first() -> tensor<f32> attributes {baton.stage = 0} {
  // expected-note @below {{it is loaded here}}
  %old = ml_program.global_load @s : tensor<f32>
  return %old : tensor<f32>
}
func.func @second(%x: tensor<f32>) attributes {baton.stage = 1} {
  // expected-error @below {{state lives on one stage, but @s is stored here and loaded in another; send the value there}}
  ml_program.global_store @s = %x : tensor<f32>
  return
}

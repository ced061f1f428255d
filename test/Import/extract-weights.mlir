// Moves large constants into globals, and small globals into constants.
// RUN: baton-opt %s --split-input-file --baton-extract-weights | FileCheck %s

// Equal constants share a global.
// CHECK: ml_program.global private @[[WEIGHT:.*]](dense<[0, 1, 2,
// CHECK-NOT: ml_program.global
// CHECK: @large
// CHECK-COUNT-2: ml_program.global_load_const @[[WEIGHT]] : tensor<65xi8>
// CHECK-NEXT: arith.constant dense<[0, 1, 2, {{.*}} : tensor<64xi8>
// CHECK-NEXT: arith.constant dense<1> : tensor<4096xi8>
func.func @large() {
  %a = arith.constant dense<[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4]> : tensor<65xi8>
  %b = "tosa.const"() <{values = dense<[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4]> : tensor<65xi8>}> : () -> tensor<65xi8>
  %small = arith.constant dense<[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3]> : tensor<64xi8>
  %splat = arith.constant dense<1> : tensor<4096xi8>
  return
}

// -----

// CHECK-LABEL: @readable_by_folders
// CHECK-NEXT: arith.constant dense<[1, 2]> : tensor<2xi16>
// CHECK-NEXT: arith.constant dense<[true, false, true]> : tensor<3xi1>
// CHECK-NEXT: arith.constant dense<[0, 7, 0]> : tensor<3xi32>
func.func @readable_by_folders() {
  %numbers = arith.constant dense_resource<numbers> : tensor<2xi16>
  %flags = arith.constant dense_resource<flags> : tensor<3xi1>
  %sparse = arith.constant sparse<[[1]], [7]> : tensor<3xi32>
  return
}
{-# dialect_resources: {builtin: {numbers: "0x0200000001000200", flags: "0x01000000010001"}} #-}

// -----

// CHECK: ml_program.global private mutable @state(dense<[1, 2]>
// CHECK: @stores_are_forwarded
// CHECK-NEXT: %[[BEFORE:.*]] = ml_program.global_load @state
// CHECK-NEXT: ml_program.global_store @state = %arg0
// CHECK-NEXT: return %[[BEFORE]], %arg0
ml_program.global private mutable @state(dense<[1, 2]> : tensor<2xi32>) : tensor<2xi32>
func.func @stores_are_forwarded(%x: tensor<2xi32>) -> (tensor<2xi32>, tensor<2xi32>) {
  %before = ml_program.global_load @state : tensor<2xi32>
  ml_program.global_store @state = %x : tensor<2xi32>
  %after = ml_program.global_load @state : tensor<2xi32>
  return %before, %after : tensor<2xi32>, tensor<2xi32>
}

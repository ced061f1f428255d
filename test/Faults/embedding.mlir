// A program that embeds the runtime gets an error value, and can run again.
// RUN: baton-compile %s -o %t.baton --microbatches 4
// RUN: baton-embedding-test %t.baton | FileCheck %s --check-prefixes=CHECK,HOST

// CHECK: error: input 0 is not bound; call batonProgramBindInput
// CHECK-NEXT: -30 -20 -10 -10
// CHECK-NEXT: error: {{.*}}embedding.mlir:[[#@LINE+11]]:{{.*}} an index is out of range (rank 0
// HOST-SAME: , micro-batch 3)
// CHECK-NEXT: -30 -20 -10 -20
// CHECK-NEXT: -10 -20 -30 -10
// CHECK-NEXT: error: {{.*}} an index is out of range (rank 0
// CHECK-NEXT: -10 -20 -30 -20
func.func @main(%at: tensor<4xindex>) -> tensor<4xf32> {
  %table = arith.constant dense<[10.0, 20.0, 30.0]> : tensor<3xf32>
  %empty = tensor.empty() : tensor<4xf32>
  %found = linalg.map ins(%at : tensor<4xindex>) outs(%empty : tensor<4xf32>)
      (%i: index, %unused: f32) {
    %v = tensor.extract %table[%i] : tensor<3xf32>
    linalg.yield %v : f32
  }
  %cut = baton.cut %found : tensor<4xf32>
  %y = arith.negf %cut : tensor<4xf32>
  return %y : tensor<4xf32>
}

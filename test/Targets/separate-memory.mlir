// The host's code never touches a GPU's memory.
// RUN: baton-opt %s --split-input-file --baton-separate-memory | FileCheck %s

// CHECK-LABEL: @element
// CHECK: %[[FROM:.*]] = memref.subview %arg0[%arg1] [1] [1]
// CHECK: %[[VALUE:.*]] = baton.internal.read %[[FROM]]
// CHECK: %[[TO:.*]] = memref.subview %arg0[%arg2] [1] [1]
// CHECK: linalg.fill ins(%[[VALUE]] : f32) outs(%[[TO]]
func.func @element(%x: memref<8xf32>, %i: index, %j: index) attributes {baton.results = []} {
  %v = memref.load %x[%i] : memref<8xf32>
  memref.store %v, %x[%j] : memref<8xf32>
  return
}

// -----

// CHECK-LABEL: @constant
// CHECK: %[[HOST:.*]] = memref.get_global @table
// CHECK: %[[GPU:.*]] = baton.internal.mirror %[[HOST]]
// CHECK: memref.load %[[HOST]]
// CHECK: linalg.exp ins(%[[GPU]]
memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 2.0]>
func.func @constant(%y: memref<2xf32>, %i: index) -> f32 attributes {baton.results = []} {
  %table = memref.get_global @table : memref<2xf32>
  %v = memref.load %table[%i] : memref<2xf32>
  linalg.exp ins(%table : memref<2xf32>) outs(%y : memref<2xf32>)
  return %v : f32
}

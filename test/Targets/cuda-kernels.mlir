// For a GPU, each point of the output gets a thread, a warp or a block.
// RUN: baton-opt %s --split-input-file --baton-outline-kernels=device=cuda --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=linalg. --implicit-check-not=gpu.barrier

// CHECK-LABEL: @thread
// CHECK: baton.internal.launch @kernels::@map_40x64 tasks %c2560
// CHECK: module @kernels
// CHECK: %[[COLUMN:.*]] = arith.remui %[[THREAD:.*]], %c64
// CHECK: %[[ROW:.*]] = arith.divui %[[THREAD]], %c64
// CHECK: memref.load %arg0[%[[ROW]], %[[COLUMN]]]
!m = memref<40x64xf32>
func.func @thread(%a: !m, %b: !m) attributes {baton.results = []} {
  linalg.exp ins(%a : !m) outs(%b : !m)
  return
}

// -----

// CHECK-LABEL: @warp
// CHECK: baton.internal.launch @kernels::@reduce_40x64 tasks %c1280
// CHECK: scf.for %{{.*}} to %c64 step %c32
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-NOT: gpu.shuffle
func.func @warp(%a: memref<40x64xf32>, %b: memref<40xf32>) attributes {baton.results = []} {
  linalg.reduce { arith.addf } ins(%a : memref<40x64xf32>) outs(%b : memref<40xf32>) dimensions = [1]
  return
}

// -----

// CHECK-LABEL: @block
// CHECK: baton.internal.launch @kernels::@reduce_2x4096 tasks %c512
// CHECK: scf.for %{{.*}} to %c4096 step %c256
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-COUNT-2: gpu.barrier
// CHECK-COUNT-3: gpu.shuffle xor
func.func @block(%a: memref<2x4096xf32>, %b: memref<2xf32>) attributes {baton.results = []} {
  linalg.reduce { arith.addf } ins(%a : memref<2x4096xf32>) outs(%b : memref<2xf32>) dimensions = [1]
  return
}

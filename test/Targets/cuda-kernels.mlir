// For a GPU, each run of 16 bytes, or each sum, gets a thread, a warp or a block.
// RUN: baton-opt %s --split-input-file --baton-outline-kernels=device=cuda --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=linalg. --implicit-check-not=gpu.barrier

// CHECK-LABEL: @thread
// CHECK: baton.internal.launch @kernels::@map_40x64 tasks %c640
// CHECK: module @kernels
// CHECK: arith.remui %[[THREAD:.*]], %c16_i32
// CHECK: arith.divui %[[THREAD]], %c16_i32
// CHECK: scf.if
// CHECK: vector.load %arg0{{.*}} {alignment = 16 : i64} : memref<40x64xf32>, vector<4xf32>
// CHECK: else
// CHECK-COUNT-4: memref.load %arg0
// CHECK: vector.store {{.*}}, %arg1{{.*}} {alignment = 16 : i64}
!m = memref<40x64xf32>
func.func @thread(%a: !m, %b: !m) attributes {baton.results = []} {
  linalg.exp ins(%a : !m) outs(%b : !m)
  return
}

// -----

// CHECK-LABEL: @warp
// CHECK: baton.internal.launch @kernels::@reduce_40x64 tasks %c1280
// CHECK: scf.for %{{.*}} to %c16 step %c32
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-NOT: gpu.shuffle
func.func @warp(%a: memref<40x64xf32>, %b: memref<40xf32>) attributes {baton.results = []} {
  linalg.reduce { arith.addf } ins(%a : memref<40x64xf32>) outs(%b : memref<40xf32>) dimensions = [1]
  return
}

// -----

// CHECK-LABEL: @block
// CHECK: baton.internal.launch @kernels::@reduce_2x4096 tasks %c512
// CHECK: scf.for %{{.*}} to %c1024 step %c256
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-COUNT-2: gpu.barrier
// CHECK-COUNT-3: gpu.shuffle xor
func.func @block(%a: memref<2x4096xf32>, %b: memref<2xf32>) attributes {baton.results = []} {
  linalg.reduce { arith.addf } ins(%a : memref<2x4096xf32>) outs(%b : memref<2xf32>) dimensions = [1]
  return
}

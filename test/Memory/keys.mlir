// RUN: baton-opt %s --baton-split-batch=microbatches=2 --baton-bufferize | FileCheck %s

// A key is kept only while a reload may follow, and its buffers only while they are used.
// CHECK: baton.internal.offload_buffer ["seen", "kept"] awaited ["kept"]
// CHECK-SAME: baton.batch = [#baton.batch<dim = 0, outer = 1>, #baton.batch<dim = 0, outer = 1>]
// CHECK-NEXT: baton.internal.release
// CHECK: scf.for
// CHECK: baton.internal.reload_buffer "kept" : tensor<2x4xf32>
// CHECK: baton.internal.offload_buffer ["kept"] awaited ["kept"]
// CHECK: }
// CHECK: %[[LAST:.*]] = baton.internal.reload_buffer "kept" last
// CHECK: baton.internal.offload_buffer ["kept"] awaited []
// CHECK: baton.internal.release %[[LAST]]
!t = tensor<4x4xf32>
func.func @main(%x: !t) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %first = baton.offload ["seen", "kept"] %x, %x : !t, !t
  scf.for %i = %c0 to %c9 step %c1 {
    %ticket = baton.reload "kept" : !t
    %old = baton.wait %ticket : !baton.ticket<!t>
    %again = baton.offload ["kept"] %old : !t
  }
  %ticket = baton.reload "kept" : !t
  %y = baton.wait %ticket : !baton.ticket<!t>
  %final = baton.offload ["kept"] %x : !t
  return %y : !t
}

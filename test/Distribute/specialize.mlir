// With a runtime shape, a `?` batch becomes static, and so do the messages.
// DEFINE: %{run} = baton-opt %s --baton-split-batch=microbatches=2 --baton-specialize
// RUN: %{run} --baton-shape=8 | FileCheck %s --implicit-check-not="tensor.cast"
// RUN: %{run} --baton-shape=7 | FileCheck %s --check-prefix=UNEVEN
// RUN: %{run} | FileCheck %s --check-prefix=GENERAL
// RUN: not %{run} --baton-shape=0 2>&1 | FileCheck %s --check-prefix=ZERO
// RUN: not baton-opt %s --baton-specialize=batch=0:1 --baton-shape=8 2>&1 \
// RUN:   | FileCheck %s --check-prefix=STATIC

// CHECK: baton.inputs = [tensor<8x3xf32>, tensor<8x3xf32>]
// CHECK: baton.send %{{.*}} to next : tensor<4x3xf32>
// CHECK: baton.recv from prev : tensor<4x3xf32>
// CHECK: return %{{.*}} : tensor<4x3xf32>
// UNEVEN: baton.inputs = [tensor<7x3xf32>, tensor<7x3xf32>]
// UNEVEN: baton.send %{{.*}} to next : tensor<?x3xf32>
// GENERAL: baton.inputs = [tensor<?x3xf32>, tensor<?x3xf32>]
// ZERO: error: the shape must be at least 1
// STATIC: error: only a '?' batch can be specialised, but this program's is 3; export it with a dynamic batch
!t = tensor<?x3xf32>
func.func @main(%x: !t, %y: !t) -> !t {
  %a = math.exp %x : !t
  %b = baton.cut %a : !t
  %c = arith.addf %b, %y : !t
  return %c : !t
}

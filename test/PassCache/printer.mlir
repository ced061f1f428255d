// The printer pass names its stage and the shape, and is never skipped.
// RUN: rm -rf %t
// DEFINE: %{run} = baton-opt %s --baton-cache-dir=%t --baton-shape=8 -o /dev/null \
// DEFINE:   --baton-print=stage=before --cse --baton-print=stage=after 2>&1 | FileCheck %s
// RUN: %{run}
// RUN: %{run}

// CHECK: stage 'before', shape 8
// CHECK-COUNT-2: arith.addi
// CHECK: stage 'after', shape 8
// CHECK: arith.addi
// CHECK-NOT: arith.addi
func.func @twice(%x: i32) -> (i32, i32) {
  %a = arith.addi %x, %x : i32
  %b = arith.addi %x, %x : i32
  return %a, %b : i32, i32
}

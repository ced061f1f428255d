// Any axis of a baton_ext op is followed by the op's own rule.
// RUN: baton-opt %s --baton-split-batch="microbatches=2 batch=1:1" | FileCheck %s --check-prefix=HEADS
// RUN: baton-opt %s --baton-split-batch="microbatches=2 batch=0:2" | FileCheck %s --check-prefix=QUERIES
// RUN: baton-opt %s --baton-split-batch="microbatches=2 batch=1:2" --verify-diagnostics

// Half of the keys' heads go with half of the queries'.
// HEADS: baton_ext.attention ins({{.*}} : tensor<1x3x4x8xf32>, tensor<1x1x10x8xf32>, tensor<1x1x10x8xf32>) outs({{.*}} : tensor<1x3x4x8xf32>)
// QUERIES: baton_ext.attention ins({{.*}} : tensor<1x6x2x8xf32>, tensor<1x2x10x8xf32>, tensor<1x2x10x8xf32>) outs({{.*}} : tensor<1x6x2x8xf32>)
!q = tensor<1x6x4x8xf32>
!k = tensor<1x2x10x8xf32>
func.func @main(%q: !q, %k: !k, %v: !k) -> !q {
  %room = tensor.empty() : !q
  // expected-error @below {{micro-batches need independent rows, but this op mixes rows of the batch: it attends along the batch}}
  // expected-note @below {{use one micro-batch}}
  %y = baton_ext.attention ins(%q, %k, %v : !q, !k, !k) outs(%room : !q)
  return %y : !q
}

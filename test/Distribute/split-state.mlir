// What micro-batches do to state.
// RUN: baton-opt %s --baton-split-batch=microbatches=2 --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: @rows({{.*}}) : tensor<2x3xf32> {baton.batch = #baton.batch<dim = 0, outer = 1>, baton.rows = #baton.rows<first = 0, total = 4>}
// CHECK-DAG: ml_program.global_store @rows = %arg0 : tensor<2x3xf32>{{$}}
// CHECK-DAG: ml_program.global_store @shared = {{.*}} {baton.once}
ml_program.global private mutable @rows : tensor<4x3xf32>
ml_program.global private mutable @shared : tensor<3xf32>
func.func @main(%x: tensor<4x3xf32>) -> tensor<4x3xf32> {
  %y = ml_program.global_load @rows : tensor<4x3xf32>
  ml_program.global_store @rows = %x : tensor<4x3xf32>
  %old = ml_program.global_load @shared : tensor<3xf32>
  %new = math.exp %old : tensor<3xf32>
  ml_program.global_store @shared = %new : tensor<3xf32>
  return %y : tensor<4x3xf32>
}

// -----

ml_program.global private mutable @flat : tensor<12xf32>
func.func @main(%x: tensor<4x3xf32>) -> tensor<12xf32> {
  %empty = tensor.empty() : tensor<3x4xf32>
  %turned = linalg.transpose ins(%x : tensor<4x3xf32>) outs(%empty : tensor<3x4xf32>) permutation = [1, 0]
  %flat = tensor.collapse_shape %turned [[0, 1]] : tensor<3x4xf32> into tensor<12xf32>
  %y = ml_program.global_load @flat : tensor<12xf32>
  // expected-error @below {{each micro-batch needs its own stretch of @flat, but the batch is merged there with a dimension before it; keep the two apart, or use one micro-batch}}
  ml_program.global_store @flat = %flat : tensor<12xf32>
  return %y : tensor<12xf32>
}

// -----

!t = tensor<2x1x1x1xf32>
!pages = tensor<4x1x2x16xf32>
func.func @main(%x: !t, %at: tensor<2x1xi32>, %table: tensor<4xi32>, %pages: !pages) -> !t {
  // expected-error @below {{micro-batches can share pages only in a mutable global that this op alone uses; use one micro-batch}}
  %new, %y = baton_ext.paged_attention {scale = 1.0} ins(%x, %x, %x : !t, !t, !t)
      at(%at, %at, %table : tensor<2x1xi32>, tensor<2x1xi32>, tensor<4xi32>) outs(%pages, %x : !pages, !t) -> !pages, !t
  return %y : !t
}

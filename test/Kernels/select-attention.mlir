// Makes attention one op that runs in tiles, from the op or from plain linalg.
// RUN: baton-opt %s --baton-select-attention --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=tiled_attention --implicit-check-not=linalg.generic

// The transposes on both sides become maps, and so do the shared heads.
// CHECK-DAG: #[[QUERY:.*]] = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d4)>
// CHECK-DAG: #[[KEY:.*]] = affine_map<(d0, d1, d2, d3, d4) -> (d1 floordiv 2, d3, d4)>
// CHECK-LABEL: @transposed
// CHECK: %[[Y:.*]] = baton.internal.tiled_attention keys %c16 ins(%arg0, %arg1, %arg1 :
// CHECK-SAME: feature_loop = 2 : i64, maps = [#[[QUERY]], #[[KEY]], {{.*}}query_loop = 0 : i64, zero_if_blind
// CHECK: %[[LATER:.*]] = arith.cmpi slt
// CHECK: %[[SCORE:.*]] = arith.select %[[LATER]]
// CHECK: %[[BOUND:.*]] = arith.select %[[LATER]]
// CHECK: baton.internal.yield %[[SCORE]], %[[BOUND]]
// CHECK: return %[[Y]]
!tokens = tensor<16x4x8xf32>
!heads = tensor<4x16x8xf32>
!shared = tensor<2x16x8xf32>
func.func @transposed(%q: !tokens, %k: !shared) -> !tokens {
  %heads = tensor.empty() : !heads
  %tokens = tensor.empty() : !tokens
  %t = linalg.transpose ins(%q : !tokens) outs(%heads : !heads) permutation = [1, 0, 2]
  %a = baton_ext.attention {causal} ins(%t, %k, %k : !heads, !shared, !shared) outs(%heads : !heads)
  %y = linalg.transpose ins(%a : !heads) outs(%tokens : !tokens) permutation = [1, 0, 2]
  return %y : !tokens
}

// A soft cap has no bound that could hide a tile.
// CHECK-LABEL: @plain
// CHECK: baton.internal.tiled_attention keys %c16 ins(%arg0, %arg1, %arg2 :
// CHECK-NEXT: ^bb0(%[[PRODUCT:[^:]*]]: f32,
// CHECK-NEXT: %[[CAPPED:.*]] = math.tanh %[[PRODUCT]]
// CHECK-NEXT: baton.internal.yield %[[CAPPED]] : f32
!square = tensor<16x16xf32>
func.func @plain(%q: !square, %k: !square, %v: !square) -> !square {
  %zeros = arith.constant dense<0.0> : !square
  %none = arith.constant dense<0.0> : tensor<16xf32>
  %s = linalg.matmul ins(%q, %k : !square, !square) outs(%zeros : !square) -> !square
  %t = linalg.tanh ins(%s : !square) outs(%zeros : !square) -> !square
  %e = linalg.exp ins(%t : !square) outs(%zeros : !square) -> !square
  %sum = linalg.reduce { arith.addf } ins(%e : !square) outs(%none : tensor<16xf32>) dimensions = [1]
  %sums = linalg.broadcast ins(%sum : tensor<16xf32>) outs(%zeros : !square) dimensions = [1]
  %p = linalg.div ins(%e, %sums : !square, !square) outs(%zeros : !square) -> !square
  %y = linalg.matmul ins(%p, %v : !square, !square) outs(%zeros : !square) -> !square
  return %y : !square
}

// CHECK-LABEL: @one_query
// CHECK: baton_ext.attention
func.func @one_query(%q: tensor<1x16xf32>, %k: !square) -> tensor<1x16xf32> {
  %y = baton_ext.attention ins(%q, %k, %k : tensor<1x16xf32>, !square, !square) outs(%q : tensor<1x16xf32>)
  return %y : tensor<1x16xf32>
}

// A GPU's libraries get all that they can do in one call.
// RUN: baton-opt %s --baton-select-attention --baton-select-gemms=device=cuda --canonicalize --cse \
// RUN:   --baton-fuse=device=cuda --canonicalize --baton-fit-libraries --canonicalize | FileCheck %s

!t = tensor<16x16xbf16>

// CHECK-LABEL: @addend_and_relu
// CHECK: library_product<addend = true, relu = true>} {{.*}} -> tensor<1x16x16xbf16>
// CHECK-NOT: arith.
func.func @addend_and_relu(%x: !t, %w: !t, %start: !t) -> !t {
  %zero = arith.constant dense<0.0> : !t
  %empty = tensor.empty() : !t
  %sums = linalg.matmul ins(%x, %w : !t, !t) outs(%start : !t) -> !t
  %y = linalg.max ins(%sums, %zero : !t, !t) outs(%empty : !t) -> !t
  return %y : !t
}

// CHECK-LABEL: @only_the_rounding
// CHECK: library_product<>} {{.*}} -> tensor<1x16x16xbf16>
// CHECK-NOT: arith.truncf
// CHECK: math.exp
func.func @only_the_rounding(%x: !t, %w: !t) -> !t {
  %zero = arith.constant dense<0.0> : !t
  %empty = tensor.empty() : !t
  %sums = linalg.matmul ins(%x, %w : !t, !t) outs(%zero : !t) -> !t
  %y = linalg.exp ins(%sums : !t) outs(%empty : !t) -> !t
  return %y : !t
}

// CHECK-LABEL: @siblings
// CHECK: tensor.concat dim(2)
// CHECK: baton.internal.gemm {{.*}} -> tensor<1x16x32xbf16>
// CHECK-NOT: baton.internal.gemm
// CHECK-COUNT-2: tensor.extract_slice
func.func @siblings(%x: !t, %a: !t {baton.param = "a"}, %b: !t {baton.param = "b"}) -> (!t, !t) {
  %zero = arith.constant dense<0.0> : !t
  %y = linalg.matmul ins(%x, %a : !t, !t) outs(%zero : !t) -> !t
  %z = linalg.matmul ins(%x, %b : !t, !t) outs(%zero : !t) -> !t
  return %y, %z : !t, !t
}

!q = tensor<2x4x16x16xbf16>
!k = tensor<2x2x16x16xbf16>
!padding = tensor<2x1x1x16xi1>

// CHECK-LABEL: @padded_and_causal
// CHECK: %[[BIAS:.*]] = linalg.generic
// CHECK: -> tensor<2x16xbf16>
// CHECK: tiled_attention {{.*}}, %[[BIAS]] :
// CHECK-SAME: library_attention<scale = 2.500000e-01 : f64, causal = true, batch_loop = 0, head_loop = 1, group = 2>
func.func @padded_and_causal(%q: !q, %k: !k, %v: !k, %seen: !padding) -> !q {
  %empty = tensor.empty() : !q
  %y = baton_ext.attention {causal} ins(%q, %k, %v : !q, !k, !k) mask(%seen : !padding) outs(%empty : !q)
  return %y : !q
}

!one = tensor<2x1x16x16xbf16>

// CHECK-LABEL: @one_head_of_keys
// CHECK: library_attention<{{.*}} group = 4>
func.func @one_head_of_keys(%q: !q, %k: !one, %v: !one) -> !q {
  %empty = tensor.empty() : !q
  %y = baton_ext.attention ins(%q, %k, %v : !q, !one, !one) outs(%empty : !q)
  return %y : !q
}

!wide = tensor<2x16x16xf32>

// CHECK-LABEL: @in_f32
// CHECK: tiled_attention
// CHECK-NOT: library
func.func @in_f32(%q: !wide, %k: !wide, %v: !wide) -> !wide {
  %empty = tensor.empty() : !wide
  %y = baton_ext.attention ins(%q, %k, %v : !wide, !wide, !wide) outs(%empty : !wide)
  return %y : !wide
}

// RUN: baton-opt %s --baton-decompose --canonicalize | FileCheck %s --implicit-check-not=baton_ext

// CHECK-DAG: #[[SHARED:.*]] = affine_map<(d0, d1, d2, d3) -> (d0 floordiv 2, d2, d3)>
// CHECK-LABEL: @attention
// CHECK: linalg.generic {indexing_maps = [{{.*}}, #[[SHARED]], {{.*}} outs({{.*}} : tensor<4x3x5xf32>)
// CHECK: arith.maximumf
// CHECK: math.exp
// CHECK: arith.divf
// CHECK-NEXT: arith.truncf
func.func @attention(%q: tensor<4x3x8xbf16>, %k: tensor<2x5x8xbf16>) -> tensor<4x3x8xbf16> {
  %y = baton_ext.attention ins(%q, %k, %k : tensor<4x3x8xbf16>, tensor<2x5x8xbf16>, tensor<2x5x8xbf16>) outs(%q : tensor<4x3x8xbf16>)
  return %y : tensor<4x3x8xbf16>
}

// Nine elements take four levels of merging.
// CHECK-LABEL: @sort
// CHECK: scf.for %{{.*}} = %c0 to %c4 step %c1
// CHECK: scf.while
func.func @sort(%x: tensor<9xi32>) -> tensor<9xi32> {
  %y = baton_ext.sort dimension(0) outs(%x : tensor<9xi32>) {
  ^bb0(%a: i32, %b: i32):
    %less = arith.cmpi slt, %a, %b : i32
    baton_ext.yield %less : i1
  }
  return %y : tensor<9xi32>
}

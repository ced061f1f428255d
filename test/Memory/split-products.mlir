// A GPU's product is cut into the calls that suit its number of rows.
// RUN: baton-opt %s --baton-split-products --canonicalize | FileCheck %s

#int8 = #baton.encoding<level = i8, per_word = 1, group = 16>
!x = memref<1x?x32xbf16>
!levels = memref<1x1x32x32xi8>
!scales = memref<1x1x2x32xbf16>

// CHECK-LABEL: @scaled
// CHECK: arith.cmpi ult, %{{.*}}, %c33
// CHECK: scf.if
// CHECK-NEXT: baton.internal.gemm %arg0, %arg1 with
// CHECK-NEXT: else
// CHECK-NEXT: %[[DECODED:.*]] = memref.alloc() : memref<1x32x32xbf16>
// CHECK: baton.internal.gemm %arg0, %[[DECODED]] into %arg3
func.func @scaled(%x: !x, %w: !levels, %s: !scales, %y: !x) {
  baton.internal.gemm %x, %w with(%s : !scales) into %y
      {encoding = #int8, library = #baton.library_product<>} : !x, !levels, !x
  return
}

!rows = memref<1x2049x8xbf16>
!w = memref<1x515x8xbf16>
!y = memref<1x2049x515xbf16>

// The two edges, the last row, and eight matrices whose strides are aligned.
// CHECK-LABEL: @skewed
// CHECK: baton.internal.gemm {{.*}} memref<1x2049x35xbf16
// CHECK: baton.internal.gemm {{.*}} memref<1x2049x35xbf16, {{.*}} offset: 480>>
// CHECK: baton.internal.gemm {{.*}} memref<1x1x515xbf16
// CHECK: baton.internal.gemm {{.*}} memref<8x256x480xbf16, strided<[520, 4120, 1]>>
func.func @skewed(%x: !rows, %w: !w, %y: !y) {
  baton.internal.gemm %x, %w into %y {transposed, library = #baton.library_product<>} : !rows, !w, !y
  return
}

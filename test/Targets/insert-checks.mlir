// Asserts what would otherwise crash or hang, unless it is known to hold.
// RUN: baton-opt %s --baton-insert-checks --canonicalize | FileCheck %s --implicit-check-not=cf.assert

// CHECK-LABEL: @index
// CHECK: %[[INSIDE:.*]] = arith.cmpi ult, %arg1, %c8
// CHECK-NEXT: cf.assert %[[INSIDE]], "an index is out of range"
// CHECK-NEXT: memref.load
func.func @index(%m: memref<4x8xf32>, %i: index) -> f32 {
  %three = arith.constant 3 : index
  %x = memref.load %m[%three, %i] : memref<4x8xf32>
  return %x : f32
}

// CHECK-LABEL: @loop_counter
// CHECK: memref.load %arg0
// CHECK: cf.assert %{{.*}}, "an index is out of range"
// CHECK-NEXT: memref.load %arg1
func.func @loop_counter(%enough: memref<8xf32>, %short: memref<7xf32>, %out: memref<8xf32>) {
  linalg.map outs(%out : memref<8xf32>) (%unused: f32) {
    %i = linalg.index 0 : index
    %a = memref.load %enough[%i] : memref<8xf32>
    %b = memref.load %short[%i] : memref<7xf32>
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  }
  return
}

// CHECK-LABEL: @slice
// CHECK-DAG: %[[LAST:.*]] = arith.addi %arg1, %c4
// CHECK-DAG: %[[STARTS:.*]] = arith.cmpi ult, %arg1, %c8
// CHECK-DAG: %[[ENDS:.*]] = arith.cmpi ult, %[[LAST]], %c8
// CHECK: %[[INSIDE:.*]] = arith.andi %[[STARTS]], %[[ENDS]]
// CHECK-NEXT: cf.assert %[[INSIDE]], "a slice reaches outside its tensor"
func.func @slice(%m: memref<8xf32>, %start: index) {
  %known = memref.subview %m[3] [3] [2] : memref<8xf32> to memref<3xf32, strided<[2], offset: 3>>
  %moving = memref.subview %m[%start] [3] [2] : memref<8xf32> to memref<3xf32, strided<[2], offset: ?>>
  return
}

// CHECK-LABEL: @window
// CHECK: cf.assert %{{.*}}, "this op reaches outside one of its operands"
// CHECK-NEXT: linalg.conv_1d
func.func @window(%x: memref<?xf32>, %w: memref<3xf32>, %out: memref<6xf32>) {
  linalg.conv_1d ins(%x, %w : memref<?xf32>, memref<3xf32>) outs(%out : memref<6xf32>)
  return
}

// CHECK-LABEL: @division
// CHECK: %[[NONZERO:.*]] = arith.cmpi ne, %arg1, %c0_i8
// CHECK-NEXT: cf.assert %[[NONZERO]], "integer division by zero"
// CHECK-DAG: arith.cmpi ne, %arg0, %c-128_i8
// CHECK-DAG: arith.cmpi ne, %arg1, %c-1_i8
// CHECK: cf.assert %{{.*}}, "integer division overflows"
// CHECK-NEXT: arith.divsi
// CHECK: cf.assert %{{.*}}, "integer division by zero"
// CHECK-NEXT: arith.remui
// CHECK-NEXT: arith.remsi
func.func @division(%x: i8, %y: i8) -> (i8, i8, i8) {
  %three = arith.constant 3 : i8
  %signed = arith.divsi %x, %y : i8
  %unsigned = arith.remui %x, %y : i8
  %safe = arith.remsi %x, %three : i8
  return %signed, %unsigned, %safe : i8, i8, i8
}

// CHECK-LABEL: @step
// CHECK: %[[POSITIVE:.*]] = arith.cmpi sgt, %arg2, %c0
// CHECK-NEXT: cf.assert %[[POSITIVE]], "a loop's step is not positive"
func.func @step(%begin: index, %end: index, %step: index) {
  scf.for %i = %begin to %end step %step {
  }
  return
}
